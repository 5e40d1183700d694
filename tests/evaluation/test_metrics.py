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
from offbeat.evaluation.metrics import Costs, Curve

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


@given(CLASSES, st.sampled_from([(None, None), (1, 1), (7, 2), (0, 1), (1, 0)]), st.sampled_from([None, 0.02]))
def test_the_best_threshold_against_brute_force(classes, costs, prevalence):
    scores, labels = joined(classes)
    share = labels.mean()
    weights = np.where(labels, (prevalence or share) / share, (1 - (prevalence or share)) / (1 - share))

    def loss(threshold):
        flagged = scores > threshold
        if costs[0] is None:
            return -2 * weights[flagged & labels].sum() / (weights[flagged].sum() + weights[labels].sum())
        return costs[0] * weights[labels & ~flagged].sum() + costs[1] * weights[flagged & ~labels].sum()

    every = {threshold: loss(threshold) for threshold in [-np.inf, *scores]}
    best = Curve(scores, labels, Costs(*costs, prevalence)).best_threshold()
    assert loss(best) == pytest.approx(min(every.values()))
    assert (scores > best).sum() == min((scores > t).sum() for t in every if every[t] < loss(best) + 1e-9)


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
