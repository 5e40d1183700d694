import dataclasses
import pickle
import random

import numpy as np
import pandas as pd
import polars as pl
import pytest
from samples import alarm_rate, changed, cloud, fit_any, payments

import offbeat
from offbeat.detectors import KNN, Detector
from offbeat.detectors.base import fitted


def test_results_have_four_columns_and_a_reason_for_each_alarm(model, fresh):
    results = model.detect(changed(fresh, fee=500.0))
    assert results.schema == {
        "anomaly_score": pl.Float64,
        "p_value": pl.Float64,
        "is_anomaly": pl.Boolean,
        "reason": pl.String,
    }
    assert len(results) == len(fresh)
    assert results["is_anomaly"].equals(results["p_value"] <= 0.01)
    assert results["is_anomaly"].equals(results["reason"] != "")


def test_pandas_keeps_its_index(model, fresh):
    frame = changed(fresh, 1, city="Oslo").to_pandas().set_axis([f"r{i}" for i in range(len(fresh))])
    before = frame.copy()
    results = model.detect(frame)
    assert isinstance(results, pd.DataFrame)
    assert results.index.equals(frame.index)
    assert results.loc["r1", "is_anomaly"]
    assert model.explain(frame).loc[["r1"], "column"].iloc[0] == "city"
    pd.testing.assert_frame_equal(frame, before)


def test_explain_is_the_reason_as_data():
    x = np.random.default_rng(0).uniform(100, 200, 2000)
    model = offbeat.fit({"volts": x, "watts": 10 * x + np.sin(x), "amps": 2 * x, "noise": np.cos(x * x)})
    new = [
        {"volts": 150, "watts": 1500, "amps": 300, "noise": 0},
        {"volts": 120, "watts": 1800, "amps": 240, "noise": 0},
    ]
    lines = model.explain(new)
    assert lines.select("row", "rank", "column", "value", "expected").row(0) == (1, 1, "watts", "1800", "1200")
    assert lines["text"][0] == "watts 1800 (expected about 1200)"
    assert model.detect(new)["reason"].to_list() == ["", "; ".join(lines["text"])]
    assert model.explain(new[:1]).is_empty()


def test_reasons_follow_the_detector_not_the_data():
    @dataclasses.dataclass(kw_only=True)
    class SecondColumn(Detector):
        name = "second"
        centre: float = fitted()

        def _fit(self, x, context):
            self.centre = x[:, 1].mean()

        def _score(self, x):
            return np.abs(x[:, 1] - self.centre)

    model = offbeat.fit(cloud(500), SecondColumn())
    assert model.explain(changed(cloud(1), x0=7.0, x1=4.0))["column"].to_list() == ["x1"]
    assert model.info()["training_rows_held"] == 0
    with pytest.raises(offbeat.OffbeatError, match="cannot be saved"):
        model.save("never-written")


def test_a_training_row_is_judged_and_explained_without_itself():
    rows = changed(payments(1000), 7, city="Oslo")
    results = offbeat.fit(rows).detect(rows)
    assert 0.003 < results["is_anomaly"].mean() < 0.02
    assert results["reason"][7].startswith('city "Oslo"')


@pytest.mark.parametrize("rate", [0.01, 0.05])
def test_the_false_alarm_rate_holds(rate):
    got = [
        alarm_rate(offbeat.fit(payments(600, seed), false_alarm_rate=rate), payments(1500, 100 + seed))
        for seed in range(30)
    ]
    assert 0.6 < np.mean(got) / rate < 1.25


def test_a_split_ships_the_fit_that_it_calibrated(monkeypatch):
    monkeypatch.setattr(KNN, "cross_fit_rows", 0)
    rows = cloud(1000)
    model = offbeat.fit(rows, "knn")
    assert model.info()["calibration"] == "split"
    assert (model.info()["training_rows_held"], model.info()["held_out_rows"]) == (800, 200)
    assert np.isclose(model.calibration.scores[:, None], model.score(rows), rtol=1e-8).any(axis=1).all()


def test_the_rate_can_change_without_refitting(model, fresh):
    results = model.detect(fresh, false_alarm_rate=0.2)
    assert results["is_anomaly"].equals(results["p_value"] <= 0.2)
    assert 0.12 < results["is_anomaly"].mean() < 0.28
    assert model.false_alarm_rate == 0.01


def test_fdr_finds_a_group_and_says_when_it_cannot(model, fresh):
    odd = fresh[:40].with_columns(pl.col("fee") * 9)
    flagged = model.detect(pl.concat([odd, fresh]), fdr=0.1)["is_anomaly"]
    assert flagged[:40].all()
    assert flagged[40:].sum() <= 10
    lone = model.examine(pl.concat([odd[:1], fresh]), fdr=0.01)
    assert not lone.results["is_anomaly"].any()
    assert "no discovery is possible" in lone.notices[0]


def test_a_flood_of_alarms_is_called_a_shift(model, fresh):
    assert model.examine(fresh).notices == []
    assert "may have shifted" in model.examine(fresh.with_columns(pl.col("balance") + 4000)).notices[0]


def test_arrays_are_matched_by_position():
    rows, new = cloud(200), cloud(5, seed=1)
    expected = offbeat.fit(rows).score(new)
    assert np.array_equal(offbeat.fit(rows).score(new.to_numpy()), expected)
    assert np.array_equal(offbeat.fit(rows.to_numpy()).score(new), expected)
    with pytest.raises(offbeat.MissingColumnError, match="3 column"):
        offbeat.fit(rows).score(np.zeros((2, 3)))


def test_the_library_is_silent_and_leaves_global_state_alone(capfd):
    before = pickle.dumps((np.random.get_state(), random.getstate()))  # noqa: NPY002
    steps = []
    offbeat.fit(payments(50), progress=lambda *step: steps.append(step)).detect(payments(50, 1))
    assert pickle.dumps((np.random.get_state(), random.getstate())) == before  # noqa: NPY002
    assert capfd.readouterr() == ("", "")
    assert ("Fitting", 11, 11) in steps


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (pl.DataFrame(), {}, "no rows"),
        (np.empty((0, 3)), {}, "no rows"),
        ([], {}, "no rows"),
        (cloud(1), {}, "only 1 row"),
        (None, {}, "Cannot read a NoneType"),
        ([[1, 2], [3]], {}, "different lengths"),
        (np.zeros((9, 2, 2, 2, 2)), {}, "Pictures have the shape"),
        ("absent.csv", {}, "absent.csv"),
        ({"id": range(50), "blank": [None] * 50}, {}, "no column that can be scored"),
        (cloud(50, 1), {"ignore": "x0"}, "no column that can be scored"),
        (cloud(50), {"ignore": ["x9"]}, 'no column "x9"'),
        (cloud(50), {"types": {"x0": "nmber"}}, 'Did you mean "number"'),
        (payments(50), {"types": {"city": "number"}}, "cannot be read as a number"),
        (payments(50), {"types": {"city": "boolean"}}, "neither true nor false"),
        (cloud(50), {"detector": "kn"}, 'Did you mean "knn"'),
        (cloud(50), {"settings": {"depth": 3}}, "n_neighbors"),
        (cloud(50), {"false_alarm_rate": 5}, "between 0 and 1"),
        (cloud(50), {"false_alarm_rate": float("nan")}, "between 0 and 1"),
        (cloud(50), {"seed": -1}, "seed"),
        (cloud(50), {"decimal": ";"}, "--decimal"),
    ],
)
def test_bad_input_gets_a_clear_error(data, options, message):
    with pytest.raises(offbeat.OffbeatError, match=message):
        offbeat.fit(data, **options)


@pytest.mark.parametrize("n", [5, 30])
def test_identical_rows_pass_and_any_other_is_flagged(detector, n):
    n = max(n, 10) if offbeat.detectors.named(detector).needs_classes else n  # five for each class
    model = fit_any([[1.0, "a"]] * n, detector)
    assert model.detect([[1.0, "a"], [1.5, "a"], [1.0, "b"]])["is_anomaly"].to_list() == [False, True, True]
