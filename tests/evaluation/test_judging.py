import json
import re

import numpy as np
import polars as pl
import pytest
from samples import alarm_rate, changed, cloud, labelled, payments
from sklearn import metrics

import offbeat
from offbeat.detectors import KNN, PCA

DEV = labelled()


def test_figures_against_scikit_learn(model):
    evaluation, results = model.evaluate(DEV, label="fraud", cost_miss=10, cost_false_alarm=1), model.detect(DEV)
    y, flagged, scores = DEV["fraud"].to_numpy(), results["is_anomaly"].to_numpy(), results["anomaly_score"].to_numpy()
    tn, fp, fn, tp = metrics.confusion_matrix(y, flagged).ravel()
    expected = {
        "auroc": metrics.roc_auc_score(y, scores),
        "average_precision": metrics.average_precision_score(y, scores),
        "precision": metrics.precision_score(y, flagged),
        "recall": metrics.recall_score(y, flagged),
        "f1": metrics.f1_score(y, flagged),
        "false_alarm_rate": fp / (fp + tn),
        "promised_false_alarm_rate": 0.01,
        "cost": 10 * fn + fp,
        "true_positives": tp,
    }
    as_json = json.loads(json.dumps(evaluation.to_dict(), allow_nan=False))
    assert {key: as_json[key] for key in expected} == pytest.approx(expected)
    assert {key: getattr(evaluation, key) for key in expected} == pytest.approx(expected)
    assert evaluation.worst_misses[0]["row"] == np.where(y == 1, scores, np.inf).argmin()
    worst = evaluation.worst_false_alarms[0]
    assert (worst["row"], worst["reason"]) == (np.where(y == 0, scores, -1).argmax(), results["reason"][worst["row"]])


def test_recall_by_type(model):
    recalls = {
        kind["label"]: kind["recall"]
        for kind in model.evaluate(changed(DEV, 20, kind=" FEE"), "Kind", normal="OK").by_type
    }
    assert recalls == pytest.approx({"fee": 1, "hidden": 0}, abs=0.1)


@pytest.mark.parametrize(
    ("label", "normal"),
    [
        (DEV["fraud"].to_list(), None),
        (DEV["fraud"].to_numpy() == 1, None),
        (DEV["fraud"].to_pandas().astype(float), None),
        (DEV["fraud"].replace_strict({0: "No", 1: "yes"}), None),
        (1 - 2 * DEV["fraud"], 1),
        (DEV["fraud"] == 0, True),
    ],
)
def test_label_spellings(model, label, normal):
    assert model.evaluate(DEV, label, normal=normal).auroc == model.evaluate(DEV, "fraud").auroc


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (DEV.filter(fraud=0), {}, "both classes"),
        (DEV.filter(fraud=1), {}, "no label is 0 or false"),
        (changed(DEV, 3, fraud=None), {}, "empty, the first in row 4"),
        (DEV, {"label": "kind"}, '--normal; the labels are "fee"'),
        (DEV, {"label": "kind", "normal": "fine"}, 'no label is "fine"'),
        (DEV, {"label": "frod"}, 'Did you mean "fraud"'),
        (DEV, {"label": [0, 1]}, "one label for each of 600"),
        (DEV, {"label": "online"}, "reading the answer"),
        (DEV, {"cost_miss": 5}, "both"),
        (DEV, {"cost_miss": -5, "cost_false_alarm": 1}, "Costs must"),
        (DEV, {"prevalence": 3}, "prevalence"),
    ],
)
def test_bad_labels_and_costs(model, data, options, message):
    for method in (model.evaluate, model.tune):
        with pytest.raises(offbeat.OffbeatError, match=message):
            method(data, **{"label": "fraud"} | options)


def test_tuning_is_recorded_and_used(model, tmp_path):
    costs = {"cost_miss": 40, "cost_false_alarm": 1}
    model.tune(DEV, label="fraud", **costs).save(tmp_path / "m")
    tuned = offbeat.load(tmp_path / "m")
    before, after = model.evaluate(DEV, "fraud", **costs), tuned.evaluate(DEV, "fraud", **costs)
    assert after.cost == tuned.tuning.after["cost"] < tuned.tuning.before["cost"] == before.cost
    assert tuned.detect(DEV)["is_anomaly"].sum() == after.true_positives + after.false_positives
    assert "40 a miss" in tuned.info()["threshold_origin"]
    assert model.tuning is None
    assert alarm_rate(tuned, DEV, false_alarm_rate=0.01) == alarm_rate(model, DEV)


def test_prevalence_equals_a_dev_set_with_more_normal_rows(model):
    costs = {"cost_miss": 12, "cost_false_alarm": 1}
    diluted = pl.concat([DEV, *[DEV.filter(fraud=0)] * 10])
    corrected = model.tune(DEV, "fraud", prevalence=diluted["fraud"].mean(), **costs)
    assert corrected.threshold == pytest.approx(model.tune(diluted, "fraud", **costs).threshold)
    assert corrected.threshold > model.tune(DEV, "fraud", **costs).threshold


def test_calibrate_restores_the_rate_after_drift(model):
    def drifted(seed):
        return payments(2000, seed).with_columns(pl.col("fee") * 1.3, pl.col("city").replace("Paris", "Oslo"))

    renewed = model.calibrate(drifted(7))
    assert alarm_rate(model, drifted(8)) > 0.3
    assert 0.004 < alarm_rate(renewed, drifted(8)) < 0.02
    assert renewed.detector is model.detector
    assert renewed.info()["calibration"] == "recent data"


def test_calibrate_leaves_out_training_rows():
    model = offbeat.fit(cloud(300), "knn")
    assert (
        model.calibrate(pl.concat([cloud(300), cloud(200, seed=1)])).threshold
        == model.calibrate(cloud(200, seed=1)).threshold
    )
    with pytest.raises(offbeat.OffbeatError, match="only 0 row"):
        model.calibrate(cloud(300))


def test_fit_on_a_labelled_file():
    own, plain = (
        offbeat.fit(DEV, label="kind", normal="ok", ignore="fraud"),
        offbeat.fit(DEV.filter(fraud=0).drop("kind", "fraud")),
    )
    assert np.array_equal(own.score(DEV.drop("kind")), plain.score(DEV))


def test_dirty_training_rows_are_named_and_can_be_trimmed():
    rows = cloud(1000).to_numpy().copy()
    rows[10:40] = 12 + rows[10:40] / 10
    dirty, trimmed = offbeat.fit(rows), offbeat.fit(rows, trim=0.03)
    named = re.match(r"3\d training row.* out of place \(rows (.*), \.\.\.", dirty.notices[-1])[1]
    assert {int(row) for row in named.split(",")} < set(range(11, 41))
    assert [model.detect([[12.0] * 4])["is_anomaly"][0] for model in (dirty, trimmed)] == [False, True]
    assert trimmed.training_rows == 970
    assert "(row 8)" in offbeat.fit(changed(cloud(1000), 7, x1=40.0)).notices[-1]
    assert offbeat.fit(cloud(1000)).notices == []


def test_groups_keep_the_rate_for_new_customers():
    def customers(seed):
        own = cloud(300, seed=seed).with_row_index("customer")[np.repeat(np.arange(300), 8)]
        rows = own.with_columns(own.drop("customer") + cloud(2400, seed=seed + 50) / 20)
        return rows.sample(fraction=1, shuffle=True, seed=0)

    assert alarm_rate(offbeat.fit(customers(0), ignore="customer", false_alarm_rate=0.05), customers(1)) > 0.5
    assert 0.02 < alarm_rate(offbeat.fit(customers(0), group="customer", false_alarm_rate=0.05), customers(1)) < 0.09
    with pytest.raises(offbeat.OffbeatError, match="two groups"):
        offbeat.fit(cloud(50).with_columns(g=1), group="g")


def test_compare_finds_the_true_dimension_despite_failures():
    random = np.random.default_rng(0)
    x = random.normal(size=(900, 3)) @ random.normal(size=(3, 8)) + random.normal(size=(900, 8)) * 0.1
    y = np.arange(400) < 60
    dev = x[500:] + y[:, None] * random.normal(size=(400, 8)) * 0.15
    comparison = offbeat.compare(
        x[:500], dev, label=y, detectors=["pca", KNN(n_neighbors=2)], grid={"n_components": "1:9"}
    )
    board = comparison.leaderboard
    assert board.row(0)[:2] == ("pca", "n_components=3")
    assert board["error"].is_not_null().to_list() == [False] * 8 + [True] * 2
    assert board["average_precision"][:8].is_sorted(descending=True)
    assert "n_neighbors=2" in board["settings"]
    assert (
        board["auroc"][0]
        == comparison.evaluation.auroc
        == offbeat.fit(x[:500], PCA(n_components=3)).evaluate(dev, y).auroc
    )
    assert [value for value, _ in comparison.sweeps()["pca", "n_components"]] == list(range(1, 8))
    assert "optimistic" in comparison.notices[-1]


def test_compare_with_costs_tunes_each_candidate():
    comparison = offbeat.compare(
        labelled(400, seed=9), DEV, label="fraud", ignore="kind", cost_miss=5, cost_false_alarm=1
    )
    assert sorted(comparison.leaderboard["detector"]) == [
        "auto",
        "gaussian",
        "isolation-forest",
        "knn",
        "lof",
        "ocsvm",
        "pca",
        "samples",
    ]
    assert comparison.leaderboard["cost"].is_sorted()
    assert comparison.best.tuning.after["cost"] == comparison.leaderboard["cost"][0]
    assert comparison.best.training_rows == 360


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ({"depth": "1"}, 'setting "depth"'),
        ({"n_components": "9:1"}, "not a range"),
        ({"n_components": [99]}, "Every candidate"),
    ],
)
def test_bad_grids(grid, message):
    with pytest.raises(offbeat.OffbeatError, match=message):
        offbeat.compare(payments(50), DEV, label="fraud", detectors="pca", grid=grid)


def test_pandas_labels_in_another_order_are_refused(model):
    rows = DEV.to_pandas()
    with pytest.raises(offbeat.OffbeatError, match="another order"):
        model.evaluate(rows.sample(frac=1, random_state=0), rows["fraud"])


@pytest.mark.parametrize(("odd_normal", "still_forced"), [(0.0, True), (9.0, False)])
def test_tuning_keeps_forced_alarms(odd_normal, still_forced):
    model = offbeat.fit(cloud(300).with_columns(version=3), "gaussian")
    dev = changed(changed(cloud(50, seed=1).with_columns(version=3), 0, x0=30.0), 1, x0=odd_normal)
    tuned = model.tune(dev, [1] + [0] * 49)
    assert tuned.tuning.after["f1"] == 1
    new = changed(changed(cloud(2, seed=2).with_columns(version=3), 0, x1="oops"), 1, x2=None)
    assert tuned.detect(new)["is_anomaly"].to_list() == [True, still_forced]
    assert ("first empty" in tuned.info()["forced_alarms"]) == still_forced


@pytest.mark.parametrize("name", ["gaussian", "knn", "ocsvm"])
def test_training_rows_cannot_calibrate(name):
    rows = cloud(300)
    with pytest.raises(offbeat.OffbeatError, match="only 0 row"):
        offbeat.fit(rows, name).calibrate(rows.vstack(rows.head(40)))


def test_rows_that_recur_by_themselves_can_calibrate():
    old, new = (cloud(2000, 2, seed).select(pl.all().round(1)) for seed in (0, 1))
    assert len(offbeat.fit(old).calibrate(new).calibration.scores) == 2000
