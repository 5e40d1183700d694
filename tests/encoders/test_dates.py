from datetime import UTC, date, datetime, timedelta
from email.utils import format_datetime
from functools import partial
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import offbeat
from offbeat.encoders import running
from offbeat.encoders.clock import Clock
from offbeat.encoders.columns import Spelling, TimestampColumn
from offbeat.encoders.dates import read_clock, read_timestamps
from offbeat.encoders.inference import infer
from offbeat.io.table import Table
from offbeat.validation import InconsistentError

MONTHS = pd.date_range("2015-01-01", periods=40, freq="MS")
QUARTERS = pd.date_range("1995-01-01", periods=40, freq="QS")
HALVES = pd.date_range("2000-01-01", periods=40, freq="6MS")
WEEKS = pd.date_range("2020-01-06", periods=80, freq="7D")
HOURS = pd.date_range("2014-06-11", periods=80, freq="h")
DAYS = pd.date_range("2019-12-20", periods=80)
YEARS = pd.date_range("1990-01-01", periods=30, freq="YS")
LONG_AGO = pd.date_range("1949-01-01", "1975-12-01", freq="MS")


def labels(times, pattern):
    """`strftime`, with {q} for the quarter, {h} for the half, {m} for the bare month and {next} for the next year."""
    return [
        t.strftime(pattern).format(q=t.quarter, h=(t.quarter + 1) // 2, m=t.month, next=f"{(t.year + 1) % 100:02}")
        for t in times
    ]


def seconds(times):
    return [time.replace(tzinfo=time.tzinfo or UTC).timestamp() for time in times]


def table(cells):
    return Table(pl.DataFrame({"t": cells}))


PERIODS = [
    *((MONTHS, p) for p in ["%Y-%m", "%Y/{m}", "%m/%Y", "{m}-%Y", "%Y%m", "%YM%m", "%Ym{m}", "%m.%Y", "%Y.%m"]),
    *((MONTHS, p) for p in ["%b %Y", "%B %Y", "%b-%y", "%y-%b", "%b%y", "%b '%y", "%Y %b", "%Y-%B", "%b. %Y", "%b%Y"]),
    (MONTHS, "%Y年{m}月"), (MONTHS, "%B, %Y"), (LONG_AGO, "%b-%y"), (QUARTERS, "%b-%y"),
    *((QUARTERS, p) for p in ["%YQ{q}", "%Y-Q{q}", "%Y Q{q}", "Q{q} %Y", "Q{q}/%Y", "{q}Q%y", "Q{q} FY%y"]),
    *((HALVES, p) for p in ["%YH{h}", "%Y-S{h}", "H{h} %Y"]),
    *((WEEKS, p) for p in ["%G-W%V", "%GW%V", "%G-%V", "W%V %G", "Week %V, %G", "KW %V/%G"]),
    *((YEARS, p) for p in ["FY%Y", "%Y-{next}", "%Y/{next}"]),
]  # fmt: skip
MOMENTS = [
    (WEEKS, "%G%V"), (MONTHS, "%m%Y"), (QUARTERS, "%Y/{q}"), (HALVES, "%Y-{h}"), (QUARTERS, "%Y{q}"),
    *((DAYS, p) for p in ["%G-W%V-%u", "%GW%V%u", "%Y-%j", "%Y%m%d", "%d%b%Y", "%d%b%y", "%Y_%m_%d"]),
    *((HOURS, p) for p in ["%m/%d/%y %H", "%d/%m/%Y %H", "%Y-%m-%dT%H", "%Y-%m-%d %Hh", "%m/%d/%Y %I %p"]),
    *((HOURS, p) for p in ["%Y%m%d%H", "%Y%m%d%H%M", "%Y%m%d%H%M%S", "%Y%m%dT%H", "%Y%m%d %H:%M", "%Y-%m-%d-%H"]),
]  # fmt: skip


@pytest.mark.parametrize(("times", "pattern"), PERIODS + MOMENTS, ids=lambda one: one if isinstance(one, str) else "")
def test_labels_tell_the_time_of_a_series(times, pattern):
    cells = labels(times, pattern)
    clock = Clock.learn(table(cells[:-5]), "t")
    assert clock.read(table(cells))[0].tolist() == seconds(times)
    assert clock.read(table(cells[-1:]))[0].tolist() == seconds(times[-1:])


@pytest.mark.parametrize(("times", "pattern"), PERIODS, ids=lambda one: one if isinstance(one, str) else "")
def test_a_table_scores_no_period_apart_from_another(times, pattern):
    cells = labels(times, pattern)
    rows = table(np.random.default_rng(0).choice(cells[:-3], 600))
    column = infer(rows.frame["t"], Spelling(rows, None))
    if column.describe() != running.PERIOD:
        assert column.read(pl.Series([*cells, "garbage"]), None)[0].tolist() == [0] * len(cells) + [1]


@pytest.mark.parametrize(
    ("codes", "further"),
    [
        (["Q1-01", "Q2-02", "Q3-01", "Q4-03"], "Q1-04"), (["MAR25", "JUN25", "SEP25", "DEC25"], "MAR26"),
        (["21MAR25", "20JUN25"], "19SEP25"), (["FY20", "FY21"], "FY22"),
    ],
)  # fmt: skip
def test_a_few_codes_like_periods_are_a_category(codes, further, tmp_path):
    rng = np.random.default_rng(0)
    which = rng.integers(len(codes), size=300)
    offbeat.fit({"code": np.array(codes)[which], "x": rng.normal(which, 0.02)}, "knn").save(tmp_path / "m.offbeat")
    usual = int(np.bincount(which).argmax())
    new = {"code": [codes[0], codes[1], "garbage", further], "x": [0, 0, 0, usual]}
    assert offbeat.load(tmp_path / "m.offbeat").detect(new)["is_anomaly"].to_list() == [False, True, True, False]


@pytest.mark.parametrize(("name", "count"), [("x", 24), ("month", 4)])
def test_new_months_after_a_shuffled_table_are_no_alarm(name, count):
    rng = np.random.default_rng(0)
    months, which = np.array(labels(MONTHS, "%b %Y")), rng.integers(count, size=900)
    model = offbeat.fit({name: months[which], "sales": rng.normal(which % 12, 0.1)}, "knn")
    new = {name: [months[count], "Jan-19", "2019-02-01", "2019-03", "garbage"], "sales": [0, 1, 2, 3, 3]}
    assert model.detect(new)["is_anomaly"].to_list() == [False, False, False, False, True]


@pytest.mark.parametrize("dtype", [pl.String, pl.Int64, pl.Float64])
@pytest.mark.parametrize(
    ("times", "pattern"),
    [(DAYS, "%d%m%Y"), (DAYS, "%m%d%Y"), (DAYS, "%d%m%y"), (DAYS, "%m%d%y"), (HOURS, "%d%m%Y%H%M")],
    ids=lambda one: one if isinstance(one, str) else "",
)
def test_dates_without_marks_may_have_the_year_last(times, pattern, dtype):
    cells = pl.Series(labels(times, pattern)).cast(dtype)
    clock = Clock.learn(table(cells), "t")
    assert clock.read(table(cells))[0].tolist() == seconds(times)
    assert clock.read(table(cells[15:16]))[0].tolist() == seconds(times[15:16])
    assert clock.read(table(["2020-03-25"]))[0].tolist() == seconds([datetime(2020, 3, 25)])


def test_dates_without_marks_follow_the_option_or_ask_for_it():
    cells = pl.DataFrame({"t": labels(MONTHS, "%d%m%Y")})
    with pytest.raises(offbeat.OffbeatError, match="day or the month first"):
        Clock.learn(Table(cells), "t")
    rows = Table(cells, options={"dates": "day-first"})
    assert Clock.learn(rows, "t").read(rows)[0].tolist() == seconds(MONTHS)


@pytest.mark.parametrize("cells", [range(1012000, 1012090), range(110100, 113100, 7), labels(DAYS, "%y%m%d")])
def test_numbers_in_order_are_not_taken_for_dates_with_the_year_last(cells):
    assert Clock.learn(table(list(cells)), "t").form == "numbers"


@pytest.mark.parametrize("stored", [partial(Clock, "t", "dates"), partial(TimestampColumn, "t", True, True)])
def test_a_stored_zone_must_exist(stored):
    for zone in (None, "UTC", "Europe/Berlin", "+01:00"):
        stored(zone=zone).validate()
    for zone in ("Mars/Olympus", "", "*", "../x", "+99:00"):
        with pytest.raises(InconsistentError, match="the time zone"):
            stored(zone=zone).validate()


@pytest.mark.parametrize("dtype", [pl.Int64, pl.Float64])
@pytest.mark.parametrize(("times", "pattern"), [(MONTHS, "%Y%m"), (DAYS, "%Y%m%d"), (HOURS, "%Y%m%d%H")])
def test_labels_may_be_typed_as_numbers(times, pattern, dtype):
    rows = table(pl.Series(labels(times, pattern)).cast(dtype))
    assert Clock.learn(rows, "t").read(rows)[0].tolist() == seconds(times)


def test_excels_days_are_dates_under_a_name_that_says_so():
    serials = (HOURS - pd.Timestamp("1899-12-30")) / pd.Timedelta(days=1)
    rows = Table(pl.DataFrame({"date": serials.to_numpy(), "t": serials.to_numpy()}))
    assert Clock.learn(rows, "date").read(rows)[0].tolist() == seconds(HOURS)
    assert Clock.learn(rows, "t").form == "numbers"


def test_october_may_lose_its_zero():
    rows = table([float(label) for label in labels(MONTHS, "%Y.%m")])
    assert Clock.learn(rows, "t").read(rows)[0].tolist() == seconds(MONTHS)


@pytest.mark.parametrize(
    "cells", [range(201501, 201560), range(1990, 2030), np.arange(2015, 2018, 1 / 12), range(20151, 20199)]
)
def test_other_numbers_stay_numbers(cells):
    assert Clock.learn(table(list(cells)), "t").form == "numbers"


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("month", [201501, 201502], "not scored"), ("salary", [201501, 201502, 201603], "number"),
        ("x", [201501, 201599, 200000, 199950], "number"), ("year", [2015, 2016], "number"),
        ("x", ["Jan", "Feb"], "category"), ("x", ["Q1", "Q2"], "category"), ("x", ["3 PM", "11 a.m."], "time"),
        ("x", labels(MONTHS, "%Y-%m-%d"), "not scored"), ("x", [int(d) for d in labels(DAYS, "%Y%m%d")], "timestamp"),
        ("x", labels(DAYS, "%G-W%V-%u"), "timestamp"), ("x", ["Marketing 10", "Junior 11"], "category"),
        ("x", [2015.3, 2015.7, 2016.1], "number"),
        ("room", ["Q101", "Q102", "Q215"], "category"),
        ("invoice", labels(DAYS, "%Y-%j"), "category"), ("order", labels(DAYS, "%Y%m%d-0007"), "category"),
    ],
)  # fmt: skip
def test_inferred_types(name, cells, kind):
    rows = Table(pl.DataFrame({name: cells * 5}))
    assert infer(rows.frame[name], Spelling(rows, None)).type == kind


@settings(max_examples=30)
@given(st.lists(st.datetimes(datetime(1970, 1, 1), datetime(2060, 1, 1)), min_size=1, max_size=4))
def test_spellings_agree_with_datetime(moments):
    moments = [moment.replace(microsecond=0) for moment in moments]
    patterns = [
        "%Y%m%dT%H%M%S", "%Y%m%dT%H%M%SZ", "%Y%m%d_%H%M%S", "%d%b%Y:%H:%M:%S", "%a %b %e %H:%M:%S %Y",
        "%a %b %d %H:%M:%S UTC %Y", "%Y-%m-%d_%H-%M-%S", "%Y-%m-%d-%H.%M.%S", "%Y:%m:%d %H:%M:%S", "%H:%M:%S %d/%m/%Y",
        "%B %d, %Y at %I:%M:%S %p", "%Y-%m-%d %H:%M:%S:000", "%Y-%m-%d %H:%M:%S +0000 UTC", "%Y%m%d%H%M%S",
    ]  # fmt: skip
    cells = [moment.strftime(pattern) for pattern in patterns for moment in moments]
    assert read_timestamps(pl.Series(cells), "day-first", None).tolist() == seconds(moments) * len(patterns)


@settings(max_examples=30)
@given(
    st.datetimes(datetime(2012, 1, 1), datetime(2030, 1, 1)),
    st.sampled_from(["America/New_York", "America/Los_Angeles", "Europe/Berlin", "Europe/London", "Asia/Kolkata"]),
)
def test_zones_agree_with_zoneinfo(moment, zone):
    moment = moment.replace(microsecond=0, tzinfo=UTC).astimezone(ZoneInfo(zone))
    patterns = [
        "%d/%b/%Y:%H:%M:%S %z", "[%d/%b/%Y:%H:%M:%S %z]", "%Y-%m-%d %H:%M:%S %Z", "%a %b %d %H:%M:%S %Z %Y",
        "%a %b %d %H:%M:%S %z %Y", "%a %b %d %H:%M:%S %Y %z", "%a %b %d %Y %H:%M:%S GMT%z (Some Standard Time)",
        "%Y-%m-%d %H:%M:%S %z %Z", "%Y%m%dT%H%M%S%z", "%m/%d/%Y %I:%M:%S %p %Z", "%a, %d %b %Y %H:%M:%S %Z",
    ]  # fmt: skip
    cells = [format_datetime(moment), f"{moment.isoformat()}[{zone}]", *map(moment.strftime, patterns)]
    assert read_timestamps(pl.Series(cells), "month-first", "UTC").tolist() == [moment.timestamp()] * len(cells)


@settings(max_examples=30)
@given(st.dates(date(1700, 1, 1), date(2190, 1, 1)))
def test_periods_agree_with_pandas(day):
    periods = [pd.Period(day, frequency) for frequency in ("M", "Q", "W", "D", "h")]
    year, week, weekday = day.isocalendar()
    cells = [*map(str, periods), f"{year}-W{week:02}-{weekday}"]
    starts = [*(period.start_time.to_pydatetime() for period in periods), datetime(day.year, day.month, day.day)]
    assert read_timestamps(pl.Series(cells), None, None).tolist() == seconds(starts)


def test_month_names_in_other_languages():
    cells = ["Mär 2015", "déc. 2015", "1. Okt. 2015", "agosto de 2015", "3 juin 2015 07:00", "juillet 2015"]
    times = [(3, 1), (12, 1), (10, 1), (8, 1), (6, 3, 7), (7, 1)]
    assert read_timestamps(pl.Series(cells), None, None).tolist() == seconds(datetime(2015, *time) for time in times)


def test_what_is_no_time_is_unreadable():
    cells = [
        "2015-13",
        "2000Q5",
        "2021-W53",
        "2015H3",
        "2015-366",
        "2014-06-01 25",
        "Jan-15",
        "Jan 15 10:10:00",
        "0/2015",
    ]
    assert np.isinf(read_timestamps(pl.Series(cells), None, None)).all()
    assert read_clock(pl.Series(["12 AM", "3 PM", "3:30 p.m.", "13 PM"])).tolist() == [0, 54_000, 55_800, np.inf]


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (labels(pd.date_range("2014-06-01", periods=80, freq="h"), "%m/%d/%y %H"), "day or the month first"),
        (labels(DAYS, "%b-%d"), "a day with no year"),
        (labels(DAYS, "%d-%b"), "a day with no year"),
        ([f"Dec-{year:02}" for year in range(1, 25)], "a day with no year"),
        (labels(MONTHS, "%m/%y"), "a day with no year"),
        (labels(HOURS, "%b %d %H:%M:%S"), "has no year"),
        (labels(HOURS, "%y/%m/%d %H"), "year first or last"),
        (labels(HOURS, "%Y-%m-%d %H:%M XYZ"), "zone that is not known"),
        (labels(HOURS[:40], "%Y-%m-%d %H:%M GMT") + labels(HOURS[40:], "%Y-%m-%d %H:%M IST"), "zones are called IST"),
    ],
)
def test_ambiguous_times_name_the_cause(cells, cause):
    with pytest.raises(offbeat.OffbeatError, match=cause):
        Clock.learn(table(cells), "t")


@pytest.mark.parametrize(
    "spell", [str, lambda span: f"{span.total_seconds():g} s", lambda span: pd.Timedelta(span).isoformat()]
)
def test_elapsed_time_can_be_the_time(spell):
    rows = table([spell(timedelta(hours=hour)) for hour in range(60)])
    assert Clock.learn(rows, "t").read(rows)[0].tolist() == [3600 * hour for hour in range(60)]


def test_a_monthly_series_scores_as_with_full_dates(tmp_path):
    sales = np.random.default_rng(0).normal(1000, 30, 40).round()
    clean = pd.DataFrame({"month": MONTHS, "sales": sales})
    expected = offbeat.fit(clean[:30], time="month").score(clean[30:])
    periods = clean.assign(month=MONTHS.to_period("M"))
    for rows in (periods, periods.set_index("month"), clean.assign(month=labels(MONTHS, "%b-%y"))):
        offbeat.fit(rows[:30][::-1], time="month").save(tmp_path / "m.offbeat")
        model = offbeat.load(tmp_path / "m.offbeat")
        assert model.score(rows[30:]) == pytest.approx(expected)
        assert model.score(clean[30:].assign(month=labels(MONTHS[30:], "%b-%y"))) == pytest.approx(expected)
        assert not any("gap" in notice for notice in model.notices)
