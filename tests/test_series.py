"""Series, through `offbeat.fit` with `time=`."""

import subprocess
import sys
from datetime import timedelta
from itertools import pairwise

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from samples import changed, fit_any, pump, quick

import offbeat
from offbeat.detectors import taking
from offbeat.encoders import rhythms
from offbeat.kernels.windows import summarise

ROWS = pump(2600)
HEAD, REST = ROWS[:2000], ROWS[2000:]
FAULTY = REST.with_columns(pl.col("flow") + 4 * pl.int_range(600).is_between(200, 259))


@pytest.fixture(scope="module")
def model():
    return offbeat.fit(HEAD, time="when")


def sine(n, first=0, noise=0.02, period=50):
    step = np.arange(first, first + n)
    wave = np.sin(step * 2 * np.pi / period) + np.random.default_rng(first).normal(0, noise, n)
    return pl.DataFrame({"t": step, "value": wave})


def test_summaries_against_numpy():
    series = 1e6 + np.random.default_rng(0).normal(size=(2, 60))
    places, out = np.arange(60), np.empty((60, 2, 10))
    summarise(series, places, places + 1, np.array([4, 16]), out)
    windows = sliding_window_view(series, 16, axis=1)
    mean = windows.mean(2)
    expected = np.stack([mean, windows.std(2), mean - windows.min(2), windows.max(2) - mean], 2).swapaxes(0, 1)
    assert out[15:, :, 6:] == pytest.approx(expected, abs=1e-8)
    assert out[1:, :, 1] == pytest.approx(np.diff(series).T)
    assert np.isnan(out[:15, :, 6:]).all()
    assert np.isfinite(out[3:, :, :6]).all()


@pytest.mark.parametrize("period", [17, 50, 300])
def test_the_period_sets_the_windows(period):
    assert offbeat.fit(sine(3000, period=period), time="t").schema.lengths[-1] == pytest.approx(period, abs=2)
    assert rhythms.period(np.random.default_rng(period).normal(size=(3000, 1))) is None


@pytest.mark.parametrize("noise", [0, 0.02])
@pytest.mark.parametrize("first", [1000, 5013])
def test_a_spike_in_a_sine_wave(first, noise):
    new = changed(sine(600, first, noise), 300, value=3.0)
    found = offbeat.fit(sine(1000, noise=noise), time="t").examine(new)
    assert found.scores.argmax() == 300
    assert found.results["reason"][300].startswith("value ")
    assert found.flagged[300]
    assert found.flagged[:100].sum() + found.flagged[-100:].sum() <= (6 if noise else 0)


def test_a_series_shorter_than_the_window(model):
    assert np.isfinite(scores := model.score(REST[300:303])).all()
    assert (scores > 0).all()
    with pytest.raises(offbeat.OffbeatError, match="too short for a series"):
        offbeat.fit(HEAD[:10], time="when")
    assert np.isfinite(offbeat.fit(HEAD[:25], time="when").score(REST)).all()
    with pytest.raises(offbeat.OffbeatError, match="too short"):
        offbeat.fit(HEAD[:40], "seq2seq", time="when", settings={"window": 64})


@pytest.mark.parametrize("name", list(taking("series")))
def test_every_detector_finds_the_fault_from_earlier_rows_alone(name, tmp_path):
    fit_any(HEAD[1000:], name, time="when", settings=quick(name)).save(tmp_path / "m")
    model = offbeat.load(tmp_path / "m")
    scores = model.score(FAULTY)
    assert np.median(scores[210:260]) > np.quantile(scores[:200], 0.9)
    for end in (1, 5, 230):
        assert model.score(FAULTY[:end]) == pytest.approx(scores[:end], rel=1e-5)
    assert model.detect(changed(REST, 50, heat=1e5))["reason"][50].startswith("heat ")


def test_the_settings_of_series_detectors_have_an_effect():
    for name, key, value in [("auto", "max_rows", 50), ("auto", "n_neighbors", 1), ("seq2seq", "window", 4)]:
        usual, other = (
            offbeat.fit(HEAD[:300], name, time="when", settings=quick(name) | s) for s in ({}, {key: value})
        )
        assert not np.allclose(usual.score(REST), other.score(REST))


@pytest.mark.parametrize("seed", range(3))
def test_a_stream_scores_as_the_whole(model, seed):
    random = np.random.default_rng(seed)
    rows = FAULTY.filter(~pl.int_range(600).is_between(300, 479))  # a long gap
    rows = rows.with_columns(pl.when(pl.Series(random.random(len(rows)) > 0.05)).then("heat"))
    cuts, stream = [0, *np.sort(random.choice(np.arange(1, len(rows)), 12, replace=False)), len(rows)], model.stream()
    parts = pl.concat([stream.detect(rows[start:end]) for start, end in pairwise(cuts)])
    assert parts.equals(model.detect(rows))
    late = stream.examine(rows[50:90])
    assert "started afresh" in " ".join(late.notices)
    assert np.array_equal(late.scores, model.score(rows[50:90].with_columns(pl.col("when").dt.offset_by("1y"))))


def test_the_false_alarm_rate_on_steady_data():
    rates = [offbeat.fit(pump(4000, s), time="when", false_alarm_rate=0.05).detect(pump(3000, s + 9)) for s in range(8)]
    assert 0.015 < np.mean([results["is_anomaly"].mean() for results in rates]) < 0.075


def test_incidents_and_their_evaluation(model):
    labels = np.isin(np.arange(600), [*range(200, 260), *range(500, 510)])
    incident = model.incidents(FAULTY).sort("peak_score").row(-1, named=True)
    assert incident["start"] == FAULTY["when"][incident["start_row"]]
    assert 200 <= incident["start_row"] <= 203 <= incident["peak_row"] <= 265 <= incident["end_row"] < 400
    assert incident["sensors"][0] == "flow"
    judged = model.evaluate(FAULTY, labels)
    assert (judged.incidents, judged.incidents_caught) == (2, 1)
    assert judged.delay_seconds == 60 * judged.delay_rows == 60 * (incident["start_row"] - 200)
    assert judged.false_incidents == len(model.incidents(FAULTY)) - 1
    assert judged.recall == model.detect(FAULTY)["is_anomaly"].to_numpy()[labels].mean()  # no point adjustment
    assert model.incidents(REST[:3]).is_empty()
    assert isinstance(model.incidents(FAULTY.to_pandas()), pd.DataFrame)


def test_unsorted_rows_score_as_sorted_ones(model):
    order = np.random.default_rng(0).permutation(600)
    found = model.examine(FAULTY[order])
    assert np.array_equal(found.scores, model.score(FAULTY)[order])
    assert "not in order of time" in " ".join(found.notices)
    assert offbeat.fit(HEAD.reverse(), time="when").threshold == pytest.approx(model.threshold)


def test_ways_to_write_the_time(model):
    expected, when = model.score(FAULTY), pl.col("when")
    for written in [
        when.dt.to_string("%d/%m/%Y %H:%M"),
        when.dt.to_string("%Y-%m-%dT%H:%M:%SZ"),
        when.dt.epoch("ms"),
        when.dt.replace_time_zone("UTC").dt.convert_time_zone("Asia/Tokyo"),
        pl.when(pl.int_range(600) < 220)  # the clocks go back
        .then((when + timedelta(hours=2)).dt.to_string("%Y-%m-%d %H:%M:%S+02:00"))
        .otherwise((when + timedelta(hours=1)).dt.to_string("%Y-%m-%d %H:%M:%S+01:00")),
    ]:
        assert np.array_equal(model.score(FAULTY.with_columns(when=written)), expected)
    indexed = offbeat.fit(HEAD.to_pandas().set_index("when"), time="when")
    assert np.array_equal(indexed.score(FAULTY.to_pandas().set_index("when")), expected)
    for time, form in (
        (True, lambda rows: rows.drop("when")),
        ("when", lambda rows: rows.with_columns(when.dt.time())),
    ):
        own = offbeat.fit(form(HEAD), time=time)
        stream = own.stream()
        assert own.score(form(FAULTY))[128:] == pytest.approx(expected[128:])
        assert np.array_equal(
            np.r_[*(stream.examine(part).scores for part in form(ROWS).iter_slices(700))], own.score(form(ROWS))
        )


def test_repeats_gaps_and_empty_cells_are_named(model):
    rows = changed(changed(pl.concat([REST[:100], REST[99:200], REST[400:]]), 20, when=None), 30, heat=None)
    found = model.examine(rows)
    assert found.results["reason"][20] == "the time is empty or unreadable"
    assert found.results["reason"][30].startswith("heat is empty (never empty in training)")
    assert found.flagged.sum() < 20
    for words in ("repeat the time", "1 gap(s)", "unreadable"):
        assert words in " ".join(found.notices)


def test_groups_keep_machines_apart():
    def two(rows, seed):
        other = pump(2600, seed).join(rows.select("when"), "when").with_columns(pl.col("flow") + 30)
        return pl.concat([rows.with_columns(unit=pl.lit("A")), other.with_columns(unit=pl.lit("B"))]).sort("when")

    model, new = offbeat.fit(two(HEAD, 5), time="when", group="unit"), two(FAULTY, 5)
    assert np.array_equal(model.score(new)[new["unit"] == "B"], model.score(new.filter(unit="B")))
    assert model.incidents(new).sort("peak_score")["group"][-1] == "A"
    assert model.detect(new.filter(unit="B").with_columns(unit=pl.lit("A")))["is_anomaly"].all()
    renamed = model.examine(changed(new.filter(unit="B"), 300, flow=70.0).with_columns(unit=pl.lit("C")))
    assert renamed.flagged[:300].mean() < 0.1
    assert renamed.explanation.filter(row=300)["value"][0] == "70"
    with pytest.raises(offbeat.OffbeatError, match='--group "unit"'):
        offbeat.fit(two(HEAD, 5), time="when")


def test_a_usual_value_at_an_unusual_time():
    when = pl.datetime_range(pl.datetime(2024, 1, 1), pl.datetime(2024, 3, 3, 23), "1h", eager=True)
    busy = (when.dt.hour().is_between(9, 17) & (when.dt.weekday() < 6)).to_numpy()
    rows = pl.DataFrame({"when": when, "load": 10 + 50 * busy + np.random.default_rng(0).normal(size=len(when))})
    model, week = offbeat.fit(rows[:-168], time="when"), rows[-168:]
    assert "daily and weekly" in model.info()["data"]
    assert model.detect(week)["is_anomaly"].mean() < 0.1
    assert model.detect(week.with_columns(pl.col("when") + timedelta(days=5)))["is_anomaly"].mean() > 0.5
    assert not offbeat.fit(pump(6000), time="when").schema.daily


def test_a_wandering_sensor_raises_few_alarms_but_its_jumps_do():
    walk = np.random.default_rng(3).normal(0.004, 0.02, 2600).cumsum()
    rows = ROWS.with_columns(level=walk)
    model = offbeat.fit(rows[:2000], time="when")
    assert model.detect(rows[2000:])["is_anomaly"].mean() < 0.1
    assert model.detect(changed(rows[2000:], 70, level=walk[2070] - 2))["reason"][70].startswith("level changed by")


def test_times_are_read_with_the_tables_decimal_mark(tmp_path):
    rows = pump(4000).with_columns(when=pl.int_range(4000) / 1000, flow=pl.col("flow").round(2))
    model = offbeat.fit(rows[:2000], time="when")
    for comma in (False, True):
        rows[2000:].write_csv(tmp_path / "a.csv", separator="\t" if comma else ";", decimal_comma=comma)
        assert np.array_equal(model.score(tmp_path / "a.csv"), model.score(rows[2000:]))


def test_fine_times_counters_and_shifts_keep_their_order():
    step, expected = pl.int_range(2600), offbeat.fit(HEAD.drop("when"), time=True).score(ROWS.drop("when"))[-400:]
    for when in (pl.datetime(2024, 1, 1) + pl.duration(microseconds=100 * step), step * 2 * 10**6):
        rows = ROWS.with_columns(when=when)
        assert offbeat.fit(rows[:2000], time="when").score(rows.reverse())[399::-1] == pytest.approx(expected)
    shifts = ROWS.with_columns(when=pl.time(8 + step % 540 // 60, step % 60))
    assert offbeat.fit(shifts[:540], time="when").examine(shifts).cells.line.order.tolist() == list(range(2600))


def test_a_late_sensor_a_young_machine_and_a_slower_pace():
    late = HEAD.with_columns(pl.when(pl.int_range(2000) > 700).then("heat"))
    assert offbeat.fit(late, time="when").detect(REST)["is_anomaly"].mean() < 0.1
    a, b, c = (pump(900, i).with_columns(pl.col("flow") + 90 * (i > 0), unit=i) for i in range(3))
    assert offbeat.fit(pl.concat([a, b, c[:10]]), time="when", group="unit").detect(c)["is_anomaly"].mean() < 0.2
    with pytest.raises(offbeat.OffbeatError, match="new pace"):
        offbeat.fit(sine(1000), time="t").detect(sine(1000, 1000)[::2])


def test_calibrate_and_refusals(model):
    assert len(model.calibrate(ROWS).calibration.scores) == 600
    for call, message in [
        (lambda: model.detect(REST, fdr=0.1), "no false discovery rate"),
        (lambda: model.detect(REST.drop("when")), 'no column "when"'),
        (lambda: offbeat.fit(HEAD, "seq2seq"), "--time"),
        (lambda: offbeat.fit(HEAD.with_columns(when=pl.lit("x")), time="when"), "neither times nor numbers"),
        (lambda: offbeat.fit(HEAD).incidents(REST), "--time"),
    ]:
        with pytest.raises(offbeat.OffbeatError, match=message):
            call()


def test_the_command_line(model, tmp_path):
    HEAD.write_csv(tmp_path / "healthy.csv")
    FAULTY.write_csv(tmp_path / "today.csv")
    for line in ("fit healthy.csv --time when -o m", "info m", "detect m today.csv -o alarms.csv"):
        command = [sys.executable, "-m", "offbeat", *line.split()]
        printed = subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True).stdout
    assert "incident" in printed
    assert "flow" in printed
    assert pl.read_csv(tmp_path / "alarms.csv")["anomaly_score"].to_numpy() == pytest.approx(model.score(FAULTY))
