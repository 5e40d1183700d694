import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import cloud

import offbeat
from offbeat.calibration import Calibration
from offbeat.evaluation.metrics import Costs, Curve
from offbeat.evaluation.tuning import choose_threshold

SCORES = st.one_of(st.integers(-3, 6).map(float), st.sampled_from([0.1, np.nextafter(0.1, 1), 1e300, 0.0]))
DEAR_MISSES = {"cost_miss": 100, "cost_false_alarm": 1}
EVEN = {"cost_miss": 1, "cost_false_alarm": 1}


@given(
    st.lists(SCORES, min_size=1, max_size=25),
    st.lists(SCORES, min_size=1, max_size=25),
    SCORES,
    st.sampled_from([(None, None), (1, 1), (7, 2), (0, 1), (1, 0)]),
    st.sampled_from([None, 0.02]),
)
def test_the_least_move_to_the_least_loss_against_brute_force(normal, anomalies, current, costs, prevalence):
    scores, labels = np.array(normal + anomalies), np.arange(len(normal + anomalies)) >= len(normal)
    share = labels.mean()
    weights = np.where(labels, (prevalence or share) / share, (1 - (prevalence or share)) / (1 - share))

    def loss(threshold):
        flagged = scores > threshold
        if costs[0] is None:
            return -2 * weights[flagged & labels].sum() / (weights[flagged].sum() + weights[labels].sum())
        return costs[0] * weights[labels & ~flagged].sum() + costs[1] * weights[flagged & ~labels].sum()

    calibration = Calibration.of(np.array(normal), len(normal), "split")
    choice = choose_threshold(Curve(scores, labels, Costs(*costs, prevalence)), current, calibration)
    least = min(map(loss, [-np.inf, *scores]))
    assert loss(choice.threshold) <= loss(current) + 1e-9
    assert choice.restraint or loss(choice.threshold) == pytest.approx(least)
    passed = scores[(scores > min(current, choice.threshold)) & (scores < max(current, choice.threshold))]
    if choice.threshold != current and not choice.restraint:
        assert all(loss(stop) > least + 1e-9 for stop in [current, *passed] if not close(stop, choice.threshold))


def close(one, other):
    return one == pytest.approx(other, rel=2e-6, abs=1e-300)


@pytest.fixture(scope="module")
def traffic():
    """A model, 3,000 normal rows and 300 anomalies, and the positions of the rows from the highest score."""
    random = np.random.default_rng(0)
    model = offbeat.fit(cloud(2000).to_numpy())
    rows = np.r_[random.normal(size=(3000, 4)), random.normal(size=(300, 4)) + random.uniform(1.5, 6, (300, 1))]
    return model, rows, np.arange(3300) >= 3000, np.argsort(-model.score(rows))


@pytest.mark.parametrize("costs", [{}, DEAR_MISSES, EVEN])
@pytest.mark.parametrize("false", [[4, 14, 24], [29], [28, 29], range(15, 30)])
@pytest.mark.parametrize("spot_checks", [0, 20])
def test_the_top_alarms_alone_leave_the_threshold(traffic, costs, false, spot_checks):
    model, rows, _, ranked = traffic
    reviewed = np.r_[ranked[:30], ranked[2000 : 2000 + spot_checks]]
    verdicts = np.r_[~np.isin(np.arange(30), false), np.zeros(spot_checks, bool)]
    tuned = model.tune(rows[reviewed], verdicts, **costs)
    assert (tuned.threshold, tuned.false_alarm_rate) == (model.threshold, 0.01)
    assert any("stays" in notice or "leave out many alarms" in notice for notice in tuned.notices)


@pytest.mark.parametrize(("costs", "moves"), [({}, True), (EVEN, True), (DEAR_MISSES, False)])
def test_alarms_that_are_nearly_all_false_raise_it_just_past_them(traffic, costs, moves):
    model, rows, _, ranked = traffic
    tuned = model.tune(rows[ranked[:60]], np.arange(60) < 10, **costs)
    assert tuned.threshold == pytest.approx(model.score(rows[ranked[[10]]])[0] if moves else model.threshold, rel=1e-5)


def test_a_review_of_every_alarm_gives_the_least_cost(traffic):
    model, rows, truth, _ = traffic
    alarms = model.score(rows) > model.threshold
    on_alarms, on_all = model.tune(rows[alarms], truth[alarms], **EVEN), model.tune(rows, truth, **EVEN)
    assert on_alarms.threshold == on_all.threshold > model.threshold


@pytest.mark.parametrize("costs", [{}, {"cost_miss": 5, "cost_false_alarm": 1}])
def test_one_miss_among_reviewed_alarms_does_not_flag_half_of_the_traffic(traffic, costs):
    model, rows, truth, ranked = traffic
    alarms = np.flatnonzero(model.score(rows) > model.threshold)
    tuned = model.tune(rows[np.r_[alarms, ranked[1800]]], np.r_[truth[alarms], True], **costs)
    assert (tuned.score(rows[~truth]) > tuned.threshold).mean() < 0.02


def test_it_falls_no_lower_than_the_lowest_miss():
    curve = Curve(np.array([0.0, 0.1, 0.2, 4.0, 9.0]), np.array([False, False, False, True, True]))
    assert choose_threshold(curve, 5.0, Calibration.of(np.arange(5.0), 5, "split")).threshold == pytest.approx(4, 1e-5)


def test_mixed_verdicts_at_the_top_do_not_silence_everything(traffic):
    model, rows, _, ranked = traffic
    tuned = model.tune(rows[ranked[:60]], np.arange(60) % 3 > 0, cost_miss=1, cost_false_alarm=10)
    assert tuned.threshold == model.threshold


@pytest.mark.parametrize("lowest", [1, 3])
@pytest.mark.parametrize("costs", [{}, EVEN])
def test_a_few_of_the_lowest_alarms_do_not_speak_for_those_between(traffic, lowest, costs):
    model, rows, truth, ranked = traffic
    alarms = ranked[: (model.score(rows) > model.threshold).sum()]
    verdicts = np.r_[np.arange(60) < 52, np.zeros(lowest, bool)]
    tuned = model.tune(rows[np.r_[alarms[:60], alarms[-lowest:]]], verdicts, **costs)
    assert (tuned.score(rows[truth]) > tuned.threshold).mean() > (
        model.score(rows[truth]) > model.threshold
    ).mean() - 0.02


@pytest.mark.parametrize("costs", [{}, EVEN])
def test_a_prevalence_does_not_turn_reviewed_alarms_into_all_the_traffic(traffic, costs):
    model, rows, truth, _ = traffic
    alarms = model.score(rows) > model.threshold
    tuned = model.tune(rows[alarms], truth[alarms], prevalence=0.01, **costs)
    assert tuned.threshold == model.tune(rows[alarms], truth[alarms], **costs).threshold
    assert "prevalence was not used" in " ".join(tuned.notices)
