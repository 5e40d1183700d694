import os
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics

import offbeat
from offbeat.detectors import Gaussian
from offbeat.evaluation.metrics import Curve

SCORES = st.one_of(st.integers(-3, 6).map(float), st.sampled_from([0.1, np.nextafter(0.1, 1), 1e300, 0.0]))
CLASSES = st.tuples(*[st.lists(SCORES, min_size=1, max_size=25)] * 2)


def joined(classes):
    return np.array(classes[0] + classes[1]), np.arange(sum(map(len, classes))) >= len(classes[0])


@given(CLASSES)
def test_areas_against_scikit_learn(classes):
    scores, labels = joined(classes)
    curve = Curve(scores, labels)
    assert curve.auroc()[0] == pytest.approx(metrics.roc_auc_score(labels, scores))
    assert curve.average_precision()[0] == pytest.approx(metrics.average_precision_score(labels, scores))
    for value, (low, high) in (curve.auroc(), curve.average_precision()):
        assert 0 <= low <= value <= high <= 1
        assert low < high


def test_the_interval_of_auroc_has_the_width_of_a_bootstrap():
    random, labels = np.random.default_rng(0), np.arange(1500) >= 1200
    scores = random.normal(size=1500) + labels
    draws = (np.r_[random.integers(1200, size=1200), random.integers(1200, 1500, 300)] for _ in range(300))
    bootstrap = np.quantile([metrics.roc_auc_score(labels, scores[draw]) for draw in draws], [0.025, 0.975])
    assert Curve(scores, labels).auroc()[1] == pytest.approx(bootstrap, abs=0.006)


def test_below_ten_anomalies_the_interval_is_that_of_so_many_trials():
    curve = Curve(np.r_[np.arange(100.0), [59.5, 69.5, 79.5, 89.5, 100]], np.arange(105) >= 100)
    assert curve.auroc()[1] == pytest.approx(tuple(stats.binomtest(4, 5).proportion_ci(method="wilson")))


@pytest.mark.parametrize("anomalies", [5, 40])
def test_intervals_cover_the_truth(anomalies):
    random, normals = np.random.default_rng(0), 400

    def curve(times=1):
        labels = np.arange((normals + anomalies) * times) >= normals * times
        return Curve(random.normal(size=len(labels)) + 1.5 * labels, labels)

    truth = stats.norm.cdf(1.5 / np.sqrt(2)), curve(1000).average_precision()[0]
    intervals = np.array([[one.auroc()[1], one.average_precision()[1]] for one in (curve() for _ in range(500))])
    assert ((intervals[..., 0] < truth) & (truth < intervals[..., 1])).mean(axis=0).min() > 0.91
    if anomalies == 40:
        assert np.ptp(intervals[:, 0], axis=1).mean() < 0.15


@pytest.mark.skipif("OFFBEAT_DATA" not in os.environ, reason="needs the public data; see docs/benchmarks.md")
@pytest.mark.parametrize(
    ("name", "density", "f1", "outliers"), [("set1", 8.99e-05, 0.875, 6), ("set2", 1.38e-18, 0.615, 117)]
)
def test_the_known_answers_of_the_gaussian_exercise(name, density, f1, outliers):
    folder = Path(os.environ["OFFBEAT_DATA"]) / "gaussian_course"
    train, dev = pl.read_csv(folder / f"{name}_train.csv"), pl.read_csv(folder / f"{name}_dev.csv")
    gaussian = Gaussian(covariance="diagonal").fit(train)
    scores = gaussian.score(dev.drop("yval"))
    steps = np.linspace(np.exp(-scores).min(), np.exp(-scores).max(), 1001)
    found = Curve(scores, dev["yval"].to_numpy() == 1).outcomes(-np.log(steps))["f1"]
    assert (steps[found.argmax()], found.max()) == pytest.approx((density, f1), rel=5e-3, abs=0)
    assert (gaussian.score(train) > -np.log(steps[found.argmax()])).sum() == outliers
    tuned = offbeat.fit(train, gaussian).tune(dev, "yval")
    assert tuned.evaluate(dev, "yval").f1 >= found.max() - 1e-12
