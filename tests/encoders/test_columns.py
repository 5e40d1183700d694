import re
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import changed, cloud

import offbeat
from offbeat.encoders.dates import read_timestamps
from offbeat.encoders.numbers import read_numbers


def with_column(name, cells):
    return cloud(len(cells), 2).with_columns(pl.Series(name, cells))


def understood(name, cells, **options):
    return offbeat.fit(with_column(name, cells), "knn", **options).schema.columns[-1]


@pytest.mark.parametrize(
    ("cell", "mark", "unit", "value"),
    [
        ("1,234", ".", "", 1234), ("1,234", ",", "", 1.234), ("1.234", ",", "", 1234), ("0.234", ",", "", 0.234),
        ("1,5", ".", "", 1.5), ("1'234.5", ".", "", 1234.5), ("12,34,567", ".", "", 1234567), (" 7 ", ".", "", 7),
        ("\u22123", ".", "", -3), ("3-", ".", "", -3), ("($3)", ".", "", -3), ("-€3", ".", "€", -3),
        ("5%", ".", "", 0.05),
        ("\uff11\uff12", ".", "", 12), ("7 kg", ".", "kg", 7), ("7 lb", ".", "kg", np.inf), ("$7", ".", "€", np.inf),
        ("1,2,3", ".", "", np.inf), ("(3", ".", "", np.inf),
        ("1 2", ".", "", np.inf), ("N/A", ".", "", np.nan),
    ],
)  # fmt: skip
def test_number_spellings(cell, mark, unit, value):
    assert read_numbers(pl.Series([cell]), mark, unit)[0] == pytest.approx(value, nan_ok=True)


@given(
    st.datetimes(datetime(1970, 1, 1), datetime(2060, 1, 1)),
    st.sampled_from(
        ["%Y-%m-%dT%H:%M:%S", "%Y/%m/%d %H:%M:%S", "%d.%m.%y %H:%M:%S", "%B %d, %Y %I:%M:%S %p", "%d-%b-%Y %H:%M:%S"]
    ),
)
def test_date_spellings(moment, pattern):
    moment = moment.replace(microsecond=0)
    seconds = read_timestamps(pl.Series([moment.strftime(pattern)]), "day-first", None)
    assert seconds[0] == moment.replace(tzinfo=UTC).timestamp()


def test_other_ways_to_give_one_instant():
    cells = ["2024-07-01T12:00:00Z", "2024-07-01 08:00:00-04:00", "1719835200", "1719835200000", "45474.5"]
    assert read_timestamps(pl.Series(cells), None, "UTC").tolist() == [1719835200] * 5
    assert np.isinf(read_timestamps(pl.Series(["2024-02-30", "soon", "2024-01-01 25:00"]), None, None)).all()


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("code", ["01067", "10115", "80331"], "category"),
        ("store_id", [4, 9, 17], "category"),
        ("ok", ["Y", "n"], "boolean"),
        ("sex", ["F", "M"], "category"),
        ("grade", ["1", "2", "A", "B"], "category"),
        ("host", ["10.100.100.100", "10.100.100.101"], "category"),
        ("version", ["1.2.3", "1.10.0", "2.0.1"], "category"),
        ("level", [*map(str, range(30)), *["<0.1"] * 20], "number"),
        ("wait", [timedelta(seconds=s) for s in (1, 5, 3)], "number"),
        ("at", ["09:15", "17:40", "12:00"], "time"),
    ],
)
def test_inferred_types(name, cells, kind):
    assert understood(name, cells * 20).type == kind


def test_types_can_be_overridden():
    assert understood("area", [75001, 13001] * 30, types={"AREA": "category"}).labels == ["13001", "75001"]
    assert understood("n", list(range(60)), types={"n": "number"}).type == "number"
    assert understood("n", [1.5, 2.5] * 30, types={"n": "id"}).type == "not scored"


def test_learnt_types_are_not_guessed_anew():
    model = offbeat.fit(with_column("code", ["007", "012", "x1"] * 40))
    assert (
        model.score(with_column("code", [7, 12])).tolist() == model.score(with_column("code", ["007", "012"])).tolist()
    )


def test_na_can_be_a_place():
    model = offbeat.fit(with_column("region", ["NA", "EU", "APAC"] * 60))
    assert model.detect(changed(with_column("region", ["NA"]), region=None))["reason"][0].startswith("region is empty")


def test_an_ambiguous_number_names_its_option():
    rows = with_column("mass", [f"{1 + i % 9},{100 + i * 37 % 900}" for i in range(60)])
    with pytest.raises(offbeat.OffbeatError, match=r'"mass": 1,100 .* --decimal'):
        offbeat.fit(rows)
    model = offbeat.fit(rows, decimal=",")
    assert model.limits.high[-1] < 10
    assert model.score(rows[:1])[0] == pytest.approx(model.score(rows[:1].with_columns(mass=1.1))[0])


def test_an_ambiguous_date_names_its_option():
    rows = with_column("day", [f"{day:02}/{month:02}/2024" for month in range(1, 7) for day in range(1, 13)])
    with pytest.raises(offbeat.OffbeatError, match=r'"day": 02/01/2024 .* --dates'):
        offbeat.fit(rows)
    model = offbeat.fit(rows, dates="day-first")
    assert model.score(rows[1:2]) == model.score(rows[1:2].with_columns(day=pl.lit("2024-01-02")))


@pytest.mark.parametrize(
    ("step", "count", "scored"),
    [
        (timedelta(minutes=1), 600, []),
        (timedelta(minutes=10), 200, []),
        (timedelta(minutes=10), 600, ["time of day"]),
        (timedelta(hours=1), 600, ["time of day", "weekday"]),
        (timedelta(days=1), 100, ["weekday"]),
        (timedelta(days=7), 100, []),
    ],
)
def test_only_covered_cycles_are_scored(step, count, scored):
    column = understood("when", [datetime(2024, 1, 1) + i * step for i in range(count)])
    assert [field.kind for field in column.fields()] == scored


def test_nights_and_weekends_stand_out_from_office_hours():
    moments = [datetime(2024, 1, 1) + timedelta(minutes=17 * i) for i in range(5000)]
    model = offbeat.fit(with_column("when", [t for t in moments if t.weekday() < 5 and 9 <= t.hour < 17]))
    new = pl.DataFrame({"x0": 0.0, "x1": 0.0, "when": ["2025-03-04 11:00", "2025-03-04 03:00", "2025-03-09 11:00"]})
    reasons = model.detect(new)["reason"]
    assert reasons[0] == ""
    assert reasons[1].startswith("when 03:00 (expected about")
    assert reasons[2].startswith("when Sunday never seen")


@pytest.mark.parametrize(("spell", "typo"), [("{:,}".format, "50,00"), (lambda v: f"{v / 1000:.3f}", "1,2")])
def test_one_mistyped_cell_does_not_change_how_others_are_read(spell, typo):
    rows = with_column("p", [spell(4000 + i * 37 % 900) for i in range(200)])
    model = offbeat.fit(rows, decimal=".")
    assert model.score(changed(rows[:9], p=typo))[1:] == pytest.approx(model.score(rows[:9])[1:])


def test_a_breach_is_the_whole_reason_and_percentages_stay_so():
    model = offbeat.fit(with_column("load", [f"{40 + i * 7 % 20}%" for i in range(300)]))
    reasons = model.detect({"x0": ["oops", "0"], "x1": [0.3, 0.0], "load": ["50%", "195%"]})["reason"]
    assert reasons[0] == 'x0 "oops" is not a usable number'
    assert re.match(r"load 195% \(expected about \d\d%\)", reasons[1])
