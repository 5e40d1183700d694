import json
import math
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import cloud

import offbeat
from offbeat.io.stacking import common_types, stacked
from offbeat.io.write import write_frames, write_table

ID = 1234567890123456789
NOON = datetime(2024, 1, 1, 12)
NANOSECOND = pl.Series([1_700_000_000_000_000_001]).cast(pl.Datetime("ns"))

PAIRS = {
    "small whole numbers and floats": ([1, 2], [2.5], [1.0, 2.0, 2.5]),
    "long ids and whole floats": ([ID], [None, 7.0], [ID, None, 7]),
    "long ids and fractions": ([ID], [7.5], [str(ID), "7.5"]),
    "long ids and no values": ([ID], pl.Series([None], dtype=pl.Float64), [ID, None]),
    "unsigned and positive": (pl.Series([2**64 - 1], dtype=pl.UInt64), [5], [2**64 - 1, 5]),
    "unsigned and negative": (pl.Series([2**64 - 1], dtype=pl.UInt64), [-5], [str(2**64 - 1), "-5"]),
    "single floats": (pl.Series([0.5], dtype=pl.Float32), pl.Series([2**24 + 1], dtype=pl.Int32), [0.5, 2**24 + 1.0]),
    "short decimals and floats": ([Decimal("0.10")], [0.25], [0.1, 0.25]),
    "long decimals and floats": ([Decimal("0.12345678901234567891")], [0.25], ["0.12345678901234567891", "0.25"]),
    "decimals of two scales": ([Decimal("1.5")], [Decimal("0.125")], [Decimal("1.5"), Decimal("0.125")]),
    "decimals and ids": ([Decimal("1.5")], [ID], [Decimal("1.5"), Decimal(ID)]),
    "decimals too far apart": ([Decimal(10**35)], [Decimal("0.00001")], [str(10**35), "0.00001"]),
    "dates and datetimes": ([date(9999, 1, 1)], [NOON], [datetime(9999, 1, 1), NOON]),
    "units of time": (
        pl.Series([NOON]).dt.cast_time_unit("ms"),
        [NOON.replace(microsecond=1)],
        [NOON, NOON.replace(microsecond=1)],
    ),
    "far dates and nanoseconds": ([date(9999, 1, 1)], NANOSECOND, ["9999-01-01", "2023-11-14 22:13:20.000000001"]),
    "zones": (
        [NOON.replace(tzinfo=UTC)],
        pl.Series([NOON]).dt.replace_time_zone("Asia/Tokyo"),
        ["2024-01-01 12:00:00.000000+00:00", "2024-01-01 12:00:00.000000+09:00"],
    ),
    "durations": (
        pl.Series([timedelta(1)]).dt.cast_time_unit("ms"),
        [timedelta(microseconds=1)],
        [timedelta(1), timedelta(microseconds=1)],
    ),
    "dates and numbers": ([date(2024, 1, 1)], [5], ["2024-01-01", "5"]),
    "times and text": ([time(1, 2, 3, 400)], ["x"], ["01:02:03.000400", "x"]),
    "truth values and numbers": ([True], [5], ["true", "5"]),
    "lists and text": ([[ID]], ["x"], [f"[{ID}]", "x"]),
}


def through_a_file(frames, folder):
    write_table([(frame, []) for frame in frames], folder / "out.parquet")
    return pl.read_parquet(folder / "out.parquet")


@pytest.mark.parametrize("pair", PAIRS)
def test_no_value_changes_at_any_depth(pair, tmp_path):
    *parts, expected = PAIRS[pair]
    value = pl.col("v")
    nesting = {"record": pl.struct(value), "list": value.implode(), "deep": pl.struct(value).implode()}
    frames = [pl.DataFrame({"v": part}).with_columns(**nesting) for part in parts]
    for whole in (stacked(frames), through_a_file(frames, tmp_path)):
        assert [(type(one), one) for one in whole["v"]] == [(type(one), one) for one in expected]
        assert whole["record"].struct.field("v").to_list() == expected
        assert whole["list"][0].to_list() + whole["list"][-1].to_list() == expected
        assert [one["v"] for one in (*whole["deep"][0], *whole["deep"][-1])] == expected


def test_records_of_different_shapes_lose_no_member(tmp_path):
    frames = [
        pl.DataFrame({"device": [{"os": "a", "*": {"x": 1}}, None]}),
        pl.DataFrame({"device": [{"v": 2, "*": {"y": [1.5]}}]}),
        pl.DataFrame({"device": ["unknown"]}),
        pl.DataFrame({"other": [1]}),
    ]
    blank = dict.fromkeys(["os", "*", "v", ""])
    for whole in (stacked(frames), through_a_file(frames, tmp_path)):
        assert whole["device"].to_list() == [
            blank | {"os": "a", "*": {"x": 1, "y": None}},
            None,
            blank | {"v": 2, "*": {"x": None, "y": [1.5]}},
            blank | {"": "unknown"},
            None,
        ]


NUMBERS = {
    pl.Int8: st.integers(-128, 127),
    pl.Int64: st.integers(-(2**63), 2**63 - 1),
    pl.UInt64: st.integers(0, 2**64 - 1),
    pl.Float64: st.floats(allow_nan=False, allow_infinity=False) | st.integers(-9, 9).map(float),
    pl.Decimal(38, 12): st.decimals(-(10**15), 10**15, places=12),
}
COLUMNS = st.one_of(
    [st.lists(values, max_size=3).map(lambda own, t=dtype: pl.Series("v", own, t)) for dtype, values in NUMBERS.items()]
)


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.lists(COLUMNS, min_size=2, max_size=3))
def test_any_numbers_keep_their_values(columns):
    whole = stacked([column.to_frame() for column in columns])["v"]
    for before, after in zip([value for column in columns for value in column], whole, strict=True):
        assert float(after) == before if isinstance(before, float) else Fraction(str(after)) == Fraction(before)


@pytest.mark.parametrize("odd", [7.5, ID])
def test_whole_numbers_in_one_file_and_floats_in_another_score_as_they_do_apart(tmp_path, odd):
    model = offbeat.fit(cloud(200, 2), "gaussian")
    files = [tmp_path / "1.parquet", tmp_path / "2.parquet"]
    pl.DataFrame({"x0": [1, int(odd)], "x1": [0, 1]}).write_parquet(files[0])
    pl.DataFrame({"x0": [0.125, None], "x1": [1.0, 2.0]}).write_parquet(files[1])
    assert model.score(files) == pytest.approx(np.concatenate([model.score(file) for file in files]))


@pytest.mark.parametrize(
    "cell",
    [
        "007",
        "-01.5",
        "1e5",
        "+4930123",
        "12345678901234567890",
        str(10**20),
        "0.12345678901234567891",
        "1e-400",
        "1e+400",
    ],
)
@pytest.mark.parametrize("same_batch", [True, False])
def test_text_that_a_number_would_change_stays_text(tmp_path, cell, same_batch):
    parts = [["1.50", cell]] if same_batch else [["1.50"], [cell]]
    write_table([(pl.DataFrame({"x": part}), ["x"]) for part in parts], tmp_path / "out.parquet")
    assert pl.read_parquet(tmp_path / "out.parquet")["x"].to_list() == ["1.50", cell]


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        ([["1", "-2"], ["1.50", None]], [1.0, -2.0, 1.5, None]),
        ([["1e-05", "1.5E7", "0.30000000000000004", "0.0000000", ".5"]], [1e-5, 1.5e7, 0.1 + 0.2, 0.0, 0.5]),
        ([[f"{0.1:.18e}"]], [0.1]),
        ([[str(ID)], ["7.0"]], [ID, 7]),
        ([[str(ID)], ["7.50"]], [str(ID), "7.50"]),
        ([[str(ID), "7.50"]], [str(ID), "7.50"]),
        ([["1.5", "-inf"]], ["1.5", "-inf"]),
    ],
)
def test_numbers_in_text_become_numbers_where_that_is_exact(tmp_path, parts, expected):
    write_table([(pl.DataFrame({"x": part}), ["x"]) for part in parts], tmp_path / "out.json")
    written = [row["x"] for row in json.loads((tmp_path / "out.json").read_text())]
    assert list(map(repr, written)) == list(map(repr, expected))


def test_json_keeps_infinity_and_bytes_as_text(tmp_path):
    frame = pl.DataFrame({"x": [math.inf], "deep": [{"x": [-math.inf], "raw": b"\xff"}]})
    write_table([(frame, [])], tmp_path / "out.json")
    assert json.loads((tmp_path / "out.json").read_text()) == [{"x": "inf", "deep": {"x": ["-inf"], "raw": "ff"}}]


def test_parquet_keeps_an_empty_record_as_text(tmp_path):
    frame = pl.DataFrame({"extra": [{}], "deep": [{"n": 1, "extra": {}}]})
    assert through_a_file([frame], tmp_path).to_dicts() == [{"extra": "{}", "deep": {"n": 1, "extra": "{}"}}]


def test_a_given_type_that_would_round_gives_way_to_text(tmp_path):
    frame = pl.DataFrame({"id": [ID], "n": [1]})
    types = common_types([frame.schema, pl.Schema({"id": pl.Float64, "n": pl.Float64})])
    with (tmp_path / "out").open("wb") as file:
        write_frames([(frame, [])], file, ".parquet", types=types)
    assert repr(pl.read_parquet(tmp_path / "out").row(0)) == repr((str(ID), 1.0))
