"""Classifiers: Offbeat's own, and those that users bring."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from samples import changed, cloud, digits, discs, payments, write_pictures
from scipy.special import logsumexp, softmax
from scipy.stats import entropy
from sklearn.compose import make_column_transformer
from sklearn.ensemble import IsolationForest, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import LocalOutlierFactor, NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import OneClassSVM

import offbeat
from offbeat.detectors import Confidence, Context, Logits

TRAIN, CLASSES, KNOWN, TRUTH, UNKNOWN = digits()


def auroc(model, known=KNOWN, unknown=UNKNOWN):
    scores = np.r_[model.score(known), model.score(unknown)]
    return roc_auc_score(np.arange(len(scores)) >= len(known), scores)


def flat(pictures):
    return pictures.reshape(len(pictures), -1).astype(float)


def blobs(n, seed=0):
    kind = np.random.default_rng(seed + 50).choice(["pump", "fan", "mill"], n)
    return cloud(n, 3, seed).with_columns(
        pl.col("x0") + 8 * (kind == "fan"), pl.col("x1") + 8 * (kind == "mill"), kind=kind
    )


@pytest.fixture(scope="module")
def trained():
    return offbeat.fit(TRAIN, classes=CLASSES, false_alarm_rate=0.05)


def test_auto_names_known_digits_and_flags_unknown_ones(trained):
    results = trained.detect(KNOWN)
    assert results.columns[4:] == ["predicted_class", "confidence"]
    assert (results["predicted_class"] == TRUTH).mean() > 0.97
    assert results["is_anomaly"].mean() < 0.12
    assert auroc(trained) > 0.95


def test_generated_outliers_cure_overconfidence(trained):
    plain = offbeat.fit(TRAIN, classes=CLASSES, settings={"outliers": "none"})
    cured, sick = ((model.detect(UNKNOWN)["confidence"] > 0.9).mean() for model in (trained, plain))
    assert cured < sick / 3
    assert trained.detector.generated_outliers().shape[1:] == (8, 8, 1)
    assert not len(plain.detector.generated_outliers())


def test_info_says_what_a_classifier_holds_of_its_pictures(trained):
    held = trained.info()["holds"]
    assert f"the network's last hidden layer for each of {len(trained.detector.hidden)} training pictures" in held
    assert "16 training pictures, distorted or spliced, as examples of outliers" in held


def test_a_missed_anomaly_can_be_fed_back():
    normal, odd = blobs(600), cloud(40, 3, 9) * 0.2 + pl.DataFrame({"x0": [12.0] * 40, "x1": -3.0, "x2": 0.0})
    before, after = (
        offbeat.fit(normal, "confidence", classes="kind", outliers=known, settings={"score": "softmax"}).detect(odd[3:])
        for known in (None, odd[:3])
    )
    assert before["is_anomaly"].mean() < 0.3
    assert after["is_anomaly"].mean() > 0.9


@pytest.mark.parametrize("detector", ["auto", "confidence"])
def test_a_subtle_anomaly_that_is_fed_back_is_flagged_by_default(detector):
    odd = cloud(40, 3, 9) * 0.05 + pl.DataFrame({"x0": [9.3] * 40, "x1": -1.3, "x2": 1.3})
    before, after = (
        offbeat.fit(blobs(1500), detector, classes="kind", outliers=known).detect(odd[5:]) for known in (None, odd[:5])
    )
    assert before["is_anomaly"].mean() < 0.3
    assert after["is_anomaly"].mean() > 0.7


def test_auto_on_a_table_still_sees_columns_that_say_nothing_of_the_class():
    model, new = offbeat.fit(blobs(900), classes="kind"), blobs(300, 1)
    results = model.detect(changed(new, x2=7.0).drop("kind"))
    assert results["reason"][0].startswith("x2 7 ")
    assert (results["predicted_class"] == new["kind"]).mean() > 0.98


def test_labels_that_name_the_classes_need_no_normal_value(trained):
    labels = np.r_[TRUTH, [7] * len(UNKNOWN)]
    evaluation = trained.evaluate(np.vstack([KNOWN, UNKNOWN]), labels)
    assert evaluation.auroc == pytest.approx(auroc(trained))
    assert evaluation.class_accuracy == (trained.detect(KNOWN)["predicted_class"] == TRUTH).mean()
    for other in (labels == 7, np.where(labels == 7, 9, 0)):
        assert trained.evaluate(np.vstack([KNOWN, UNKNOWN]), other).anomalies == len(UNKNOWN)
    with pytest.raises(offbeat.OffbeatError, match="is labelled normal"):
        trained.tune(KNOWN, TRUTH)
    assert trained.evaluate(KNOWN, TRUTH, normal=[0, 1]).anomalies == (TRUTH > 1).sum()


def test_classes_stay_with_their_rows_when_some_are_left_out():
    rows, new = blobs(400), blobs(100, 1)
    model = offbeat.fit(rows.drop("kind"), classes=rows["kind"], label=np.arange(400) % 3 == 0, trim=0.05)
    assert (model.detect(new)["predicted_class"] == new["kind"]).mean() > 0.97


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"classes": ["a"] * 60}, 'every row has the class "a"'),
        ({"classes": ["a"] * 30 + ["b"] * 28 + ["c"] * 2}, 'at least 5 rows.*"c"'),
        ({"classes": ["a"] * 30 + ["b"] * 29 + [None]}, "empty, the first in row 60"),
        ({"classes": [0, 1]}, "one label for each of 60"),
        ({"detector": "confidence"}, "--classes"),
        ({"classes": "kind", "group": "kind"}, "hold out all of the class"),
        ({"outliers": blobs(3)}, "cannot learn from outliers"),
        ({"detector": LogisticRegression()}, "not fitted"),
        ({"detector": StandardScaler()}, "no detector"),
    ],
)
def test_clear_refusals(options, message):
    with pytest.raises(offbeat.OffbeatError, match=message):
        offbeat.fit(blobs(60), **options)


def test_the_command_line(tmp_path):
    for name, tint in (("red", [1, 0.2, 0.2]), ("blue", [0.2, 0.2, 1])):
        write_pictures(tmp_path / "known" / name, discs(20, tint=tint))
    write_pictures(tmp_path / "odd", discs(3, tint=[0.2, 1, 0.2]))
    for line in ("fit known --classes folder --outliers odd --set epochs=40 -o m", "detect m known -o out.csv"):
        subprocess.run([sys.executable, "-m", "offbeat", *line.split()], cwd=tmp_path, check=True)
    results = pl.read_csv(tmp_path / "out.csv")
    assert results["predicted_class"].equals(results["folder"], check_names=False)


def test_scores_from_logits_against_scipy():
    train, new = np.random.default_rng(0).normal(size=(2, 200, 4)) * 3
    expected = {
        "softmax": 1 - softmax(new, 1).max(1),
        "entropy": entropy(softmax(new, 1), axis=1),
        "energy": -logsumexp(new, 1),
        "distance": NearestNeighbors().fit(train).kneighbors(new)[0].mean(1),
    }
    for score, values in expected.items():
        assert Logits(score=score).fit(train).score(new) == pytest.approx(values)
    assert Logits().fit(softmax(train, 1)).score(softmax(new, 1)) == pytest.approx(expected["entropy"])
    assert len(set(Logits(score="softmax").fit(train).score([[0, 0, 0, 50], [0, 0, 0, 60]]))) == 2


def test_a_bare_classifier_keeps_the_callers_class_numbers():
    rows = blobs(200)
    x, classes = rows.drop("kind").to_numpy(), np.where(rows["kind"] == "fan", 70, -3)
    scores, details = Confidence(score="softmax").fit(x, Context(classes=classes)).assess(x)
    assert np.array_equal(details["predicted_class"], classes)
    assert scores == pytest.approx(1 - details["confidence"])


def test_saved_outputs_are_calibrated_saved_and_checked(tmp_path):
    held, new = (pl.DataFrame(softmax(cloud(2000, 3, s).to_numpy() * 4, 1), ["cat", "dog", "fox"]) for s in (0, 1))
    offbeat.fit(held, "logits", false_alarm_rate=0.05).save(tmp_path / "m")
    model = offbeat.load(tmp_path / "m")
    assert offbeat.fit(held.with_row_index().with_columns(label=pl.col("index") % 2), "logits").classes == held.columns
    assert model.detect(new)["is_anomaly"].mean() == pytest.approx(0.05, abs=0.02)
    results = model.detect([{"cat": 0.3, "dog": 0.4, "fox": 0.3}, {"cat": None, "dog": 1, "fox": 0}])
    assert results["reason"].to_list() == [
        'fits no class well; the likeliest is "dog" (40%)',
        '"cat" is not a usable number',
    ]
    assert results["predicted_class"].to_list() == ["dog", None]
    with pytest.raises(offbeat.OffbeatError, match="fitted on probabilities"):
        model.score(new * 7)
    with pytest.raises(offbeat.OffbeatError, match="same energy"):
        offbeat.fit(held, "logits", settings={"score": "energy"})


@pytest.mark.parametrize("classifier", [LogisticRegression(max_iter=500), RandomForestClassifier(30, random_state=0)])
@pytest.mark.parametrize("form", [flat, np.asarray])
def test_a_fitted_classifier_sees_the_data_as_given(classifier, form, tmp_path):
    classifier.fit(flat(TRAIN), CLASSES + 10)
    model = offbeat.fit(form(KNOWN), classifier, settings={"score": "softmax"})
    results = model.detect(form(UNKNOWN))
    assert results["confidence"].to_numpy() == pytest.approx(classifier.predict_proba(flat(UNKNOWN)).max(1))
    assert np.array_equal(results["predicted_class"], classifier.predict(flat(UNKNOWN)))
    assert len(model.calibration.scores) == len(KNOWN)
    with pytest.raises(offbeat.OffbeatError, match=f"cannot be saved: it holds a {type(classifier).__name__}"):
        model.save(tmp_path / "m")
    assert not list(tmp_path.iterdir())


def test_a_pipeline_gets_its_own_columns_also_from_a_file(tmp_path):
    rows = payments(400).to_pandas()
    steps = make_column_transformer((OneHotEncoder(), ["city"]), (StandardScaler(), ["balance"]))
    pipeline = make_pipeline(steps, LogisticRegression()).fit(
        rows[["balance", "city"]][:200], rows["balance"][:200] > 0
    )
    model = offbeat.fit(rows[200:], pipeline)
    changed(payments(400), balance="oops").write_csv(tmp_path / "new.csv")
    results = model.detect(tmp_path / "new.csv")
    assert results["confidence"][1:].to_numpy() == pytest.approx(pipeline.predict_proba(rows[1:]).max(1))
    assert results["is_anomaly"][0]
    assert isinstance(model.detect(rows), pd.DataFrame)


def test_a_pytorch_module_is_run_in_evaluation_mode_and_left_alone():
    nn = torch.nn
    module = nn.Sequential(nn.Conv2d(1, 3, 3), nn.BatchNorm2d(3), nn.Dropout(), nn.Flatten(), nn.Linear(108, 4))
    x = torch.tensor(KNOWN[:, None] / 50 - 1, dtype=torch.float32)
    model = offbeat.fit(x, module, settings={"score": "energy"})
    assert module.training
    assert not module[1].running_mean.any()
    assert model.score(x) == pytest.approx(-module.eval()(x).logsumexp(1).detach().numpy(), rel=1e-5)
    with pytest.raises(offbeat.OffbeatError, match="Sequential failed on data of shape"):
        model.score(discs(2))


class LikePyOD(OneClassSVM):
    """PyOD's conventions: `decision_scores_` after a fit, and a higher `decision_function` is odder."""

    def fit(self, X):
        self.decision_scores_ = super().fit(X).decision_function(X)
        return self

    def decision_function(self, X):
        return -super().decision_function(X)


@pytest.mark.parametrize(
    "estimator", [IsolationForest(), LocalOutlierFactor(), make_pipeline(StandardScaler(), OneClassSVM()), LikePyOD()]
)
def test_foreign_outlier_detectors(estimator, tmp_path):
    model, new = offbeat.fit(cloud(2000, 2), estimator, false_alarm_rate=0.05), changed(cloud(2000, 2, 1), x1=6.0)
    results = model.detect(new)
    assert results["reason"][0].startswith("x1 6 ")
    assert results["is_anomaly"].mean() == pytest.approx(0.05, abs=0.03)
    assert np.array_equal(offbeat.fit(cloud(2000, 2), estimator, false_alarm_rate=0.05).score(new), model.score(new))
    assert not hasattr(estimator, "n_features_in_")
    with pytest.raises(offbeat.OffbeatError, match="cannot be saved"):
        model.save(tmp_path / "m")
