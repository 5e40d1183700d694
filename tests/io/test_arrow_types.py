"""Valid Parquet and Arrow columns of any type are read, and written to every format, with their values."""

from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import offbeat
from offbeat.io import batches
from offbeat.io.read import read_table
from offbeat.io.write import write_table

WIDE = "1" * 45 + ".50"
INSTANT = datetime(2024, 1, 1, 4, 30, tzinfo=UTC)
MONTHS = pa.array(pd.PeriodIndex(["2015-01", None], freq="M"))
FOREVER = pa.array([2**31 - 1, 0], pa.date32())
COLUMNS = {
    "period": (MONTHS, ["2015-01", None]),
    "interval": (pa.array(pd.arrays.IntervalArray.from_tuples([(0, 1.5), None], "left")), ["[0.0, 1.5)", None]),
    "offset": (pa.array([INSTANT, None], pa.timestamp("us", "+05:30")), ["2024-01-01T10:00:00+05:30", None]),
    "west": (pa.array([INSTANT, None], pa.timestamp("ms", "-03:30")), ["2024-01-01T01:00:00-03:30", None]),
    "wide decimal": (pa.array([Decimal(WIDE), None], pa.decimal256(76, 2)), [WIDE, None]),
    "narrow decimal": (pa.array([Decimal("1.5"), None], pa.decimal256(20, 2)), [Decimal("1.50"), None]),
    "infinity": (FOREVER, ["infinity", "1970-01-01"]),
    "infinite times": (pa.array([2**63 - 1, 1 - 2**63], pa.timestamp("us")), ["infinity", "-infinity"]),
    "far": (pa.array([2_932_897, None], pa.date32()), ["10000-01-01", None]),
    "last day": (pa.array([date.max, date.min]), [date.max, date.min]),
    "in a record": (
        pa.StructArray.from_arrays([MONTHS, FOREVER], ["a", "b"], mask=pa.array([False, True])),
        [{"a": "2015-01", "b": "infinity"}, None],
    ),
    "in a list": (
        pa.array([None, [2**31 - 1, None, 0]], pa.list_(pa.date32())),
        [None, ["infinity", None, "1970-01-01"]],
    ),
    "nested decimal": (pa.array([[Decimal(WIDE)], []], pa.list_(pa.decimal256(76, 2))), [[WIDE], []]),
    "nested offset": (
        pa.array([{"t": INSTANT}, None], pa.struct({"t": pa.timestamp("us", "+05:30")})),
        [{"t": INSTANT}, None],
    ),
}
if hasattr(pa, "json_"):
    COLUMNS["json"] = (pa.array(['{"a": 1}', None], pa.json_()), ['{"a": 1}', None])
    COLUMNS["bool8"] = (pa.array([1, 0], pa.bool8()), [True, False])


@pytest.mark.parametrize("name", COLUMNS)
def test_values_are_kept(tmp_path, monkeypatch, name):
    column, values = COLUMNS[name]
    table = pa.concat_tables([pa.table({"c": column})] * 5)
    pq.write_table(table, tmp_path / "a.parquet")
    frame = read_table(tmp_path / "a.parquet").frame
    assert frame["c"].to_list() == values * 5
    assert read_table(table).frame.equals(frame)
    for suffix in ("csv", "jsonl", "parquet", "xlsx", "npy"):
        write_table([(frame, [])], tmp_path / f"out.{suffix}")
    assert pl.read_parquet(tmp_path / "out.parquet").equals(frame)
    monkeypatch.setattr(batches, "PARQUET_CELLS", 4)  # streamed
    assert read_table(tmp_path / "a.parquet").frame.equals(frame)


def test_a_view_of_lists():
    lists = [[1, 2], None, [], [3]]
    assert read_table(pa.table({"c": pa.array(lists, pa.list_view(pa.int8()))})).frame["c"].to_list() == lists


@pytest.mark.parametrize("freq", ["Y", "Y-JUN", "Q", "Q-MAR", "2M", "W", "W-WED", "D", "h", "15min", "s", "ms", "ns"])
def test_periods_are_labelled_as_pandas_does(freq):
    periods = pd.period_range("1969-12-25", periods=30, freq=freq)
    assert read_table(pa.table({"c": pa.array(periods)})).frame["c"].to_list() == list(map(str, periods))


def test_periods_in_parquet_are_a_series_time(tmp_path):
    months = pd.period_range("2015-01", periods=120, freq="M")
    frame = pd.DataFrame({"month": months, "x": np.random.default_rng(0).normal(size=120)})
    frame.to_parquet(tmp_path / "a.parquet")
    model = offbeat.fit(tmp_path / "a.parquet", time="month")
    assert np.array_equal(model.score(tmp_path / "a.parquet"), offbeat.fit(frame, time="month").score(frame))


@pytest.mark.parametrize("cells", [2, 1000])
def test_int96_keeps_far_dates_or_else_nanoseconds(tmp_path, monkeypatch, cells):
    monkeypatch.setattr(batches, "PARQUET_CELLS", cells)
    far = pa.array([datetime(2020, 1, 1)] * 8 + [None, datetime(9999, 12, 31), datetime(1, 1, 1)])
    fine = pa.array([1_700_000_000_123_456_789] * 9, pa.timestamp("ns"))
    for column in (far, fine, pa.ListArray.from_arrays([0, 11], far)):
        table = pa.table({"c": column})
        pq.write_table(table, tmp_path / "a.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
        assert read_table(tmp_path / "a.parquet").frame.equals(pl.DataFrame(table))
