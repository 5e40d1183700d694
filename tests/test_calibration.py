import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from offbeat.breaches import Breach, Escalation
from offbeat.calibration import Calibration, discoveries


def calibrated(scores):
    return Calibration.of(np.array(scores, float), len(scores), "split")


def test_p_values_by_hand():
    assert calibrated([1, 2, 2, 4]).p_values(np.array([0, 2, 3, 4, 5.0])).tolist() == [1, 0.8, 0.4, 0.4, 0.2]


@given(st.lists(st.integers(-5, 30), min_size=1, max_size=300), st.sampled_from([0.01, 0.05, 0.07, 0.29, 0.5, 0.99]))
def test_the_threshold_agrees_with_the_p_values(scores, rate):
    calibration, new = calibrated(scores), np.arange(-6, 32, 0.5)
    assert np.array_equal(new > calibration.threshold(rate), calibration.p_values(new) <= calibration.promised(rate))


@given(st.lists(st.floats(1e-6, 1), min_size=1, max_size=60), st.sampled_from([0.0501, 0.2003]))
def test_benjamini_hochberg_against_scipy(p, fdr):
    assert np.array_equal(discoveries(np.array(p), fdr), stats.false_discovery_control(p) <= fdr)


def test_the_interval_covers_the_true_rate_nine_times_in_ten():
    random = np.random.default_rng(0)
    true_rates = np.array([1 - calibrated(random.random(400)).threshold(0.05) for _ in range(2000)])
    low, high = calibrated(random.random(400)).interval(0.05)
    assert ((low < true_rates) & (true_rates < high)).mean() == pytest.approx(0.9, abs=0.02)


def test_only_rare_breaches_force_alarms():
    kinds = np.zeros((1000, 3), np.uint8)
    kinds[:100, 0], kinds[100:102, 1] = Breach.NEW_CATEGORY, Breach.NEW_CATEGORY
    escalation = Escalation.fit(kinds, np.linspace(0, 1, 1000), 0.01)
    new = np.eye(3, dtype=np.uint8) * Breach.NEW_CATEGORY
    assert (escalation.apply(np.full(3, 0.5), new) > 1).tolist() == [False, True, True]
