"""`tune`: moving a model's threshold as far as labelled rows give reason to, and no further.

Labelled rows are often not a sample of the traffic but the alarms that someone has reviewed, from the top down. The
rows that nobody looked at are then missing from the counts, and a move across their scores would seem free.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from offbeat.arrays import Floats
from offbeat.calibration import Calibration, Tuning, percent
from offbeat.evaluation.metrics import Curve, wilson_interval
from offbeat.model import Model

#: A threshold keeps this far, relative to its size, from a labelled score, so that rounding cannot change a decision.
CLEARANCE = 1e-6
#: Alarms were left unreviewed if the labelled ones start further above the threshold than this many of them span.
#: In a complete review that happens once in 2 ** SPAN; a larger number overlooks narrower gaps.
SPAN = 8
#: Unreviewed alarms are silenced only along with this share of the labelled ones, of which beyond chance at most that
#: share is real. Real anomalies can lie below a cluster of false alarms, so a lesser cluster does not show their end.
LEAST_SILENCED, MOST_REAL = 0.75, 0.15


@dataclass(frozen=True)
class Choice:
    """The threshold that the labels call for, and why it is not the best one on them, if it is not."""

    threshold: float
    restraint: str | None = None


def as_evidence(curve: Curve, current: float) -> Curve:
    """Return `curve` without its prevalence if its rows are mostly alarms, which traffic has in that very mix."""
    if curve.costs.prevalence is None or not _mostly_alarms(curve, current):
        return curve
    scores = np.r_[curve.normal, curve.anomalies]
    return Curve(scores, np.arange(len(scores)) >= len(curve.normal), replace(curve.costs, prevalence=None))


def choose_threshold(curve: Curve, current: float, calibration: Calibration) -> Choice:
    """Return the threshold of least cost, or of best F1; of equal ones, the nearest to the `current` one."""
    thresholds = _candidates(curve, current)
    outcomes = curve.outcomes(thresholds)
    best = _least_loss(thresholds, outcomes, current)
    if best > current and not _may_raise(curve, current, best):
        loss = _loss(outcomes)
        better = thresholds[loss < loss[thresholds == current]]
        allowed = np.isin(thresholds, [current, *(one for one in better if _may_raise(curve, current, one))])
        return Choice(
            _least_loss(thresholds[allowed], curve.outcomes(thresholds[allowed]), current),
            "The labels seem to leave out many alarms, which a higher threshold would silence too, and they do not "
            "show that those are false. To raise it, label a random sample of the alarms, or all of them.",
        )

    false_alarms = curve.at(current)["false_positives"]
    if best < current and _mostly_alarms(curve, current):
        # The normal rows are mostly reviewed alarms. Held-out scores say how many more a lower threshold would bring.
        rates = np.array([calibration.rate_above(threshold) for threshold in thresholds[thresholds < current]])
        expected = np.zeros(len(thresholds))
        expected[thresholds < current] = false_alarms * rates / calibration.rate_above(current)
        cautious = _least_loss(thresholds, curve.outcomes(thresholds, least_false_alarms=expected), current)
        if cautious != best:
            return Choice(
                cautious,
                "The labelled normal rows are mostly alarms, so the false alarms of a lower threshold were estimated "
                "from the held-out scores. They would outweigh some of the labelled misses.",
            )
    return Choice(best)


def _candidates(curve: Curve, current: float) -> Floats:
    """Return `current`, and the least move that catches each missed anomaly or silences each false alarm."""
    scores = np.r_[-np.inf, np.unique(curve.scores), np.inf]
    missed = np.unique(curve.anomalies[curve.anomalies <= current])
    next_lower = scores[np.searchsorted(scores, missed) - 1]
    lowered = np.maximum(missed - CLEARANCE * np.abs(missed), missed / 2 + next_lower / 2)
    false = np.unique(curve.normal[curve.normal > current])
    next_higher = scores[np.searchsorted(scores, false) + 1]
    raised = np.minimum(false + CLEARANCE * np.abs(false), false / 2 + next_higher / 2)
    return np.asarray(np.r_[np.minimum(lowered, np.nextafter(missed, -np.inf)), current, raised])


def _loss(outcomes: dict[str, Floats]) -> Floats:
    return outcomes.get("cost", -outcomes["f1"])


def _least_loss(thresholds: Floats, outcomes: dict[str, Floats], current: float) -> float:
    loss = _loss(outcomes)
    best = thresholds[loss <= loss.min() + 1e-12 * abs(loss.min())]
    return float(best[np.abs(best - current).argmin()])


def _may_raise(curve: Curve, current: float, raised: float) -> bool:
    """Whether the labels speak for all the alarms between two thresholds. They always do for a lower one."""
    if raised <= current:
        return True
    unreviewed = _starts_high(curve, current) or (_mostly_alarms(curve, current) and _is_sparse(curve, current, raised))
    return not unreviewed or _clearly_false(curve, current, raised)


def _starts_high(curve: Curve, current: float) -> bool:
    """Whether there is a gap without labels between the threshold and the lowest labelled alarm."""
    alarms = [own[np.searchsorted(own, current, "right") :] for own in (curve.normal, curve.anomalies)]
    lowest = np.sort(np.concatenate([own[: SPAN + 1] for own in alarms]))[: SPAN + 1]
    only_alarms = min(curve.normal[0], curve.anomalies[0]) > current
    return bool((only_alarms or len(lowest) > SPAN) and lowest[0] - current > lowest[-1] - lowest[0])


def _is_sparse(curve: Curve, current: float, raised: float) -> bool:
    """Whether labels are missing along a move. In traffic the alarms thin out upwards, and leave no wide gap below."""
    scores = curve.scores
    start, middle, end = np.searchsorted(scores, [current, current / 2 + raised / 2, raised], "right")
    if end - 1 - middle > middle - start:  # the move ends at a labelled row, which is no evidence
        return True
    gaps = np.diff(scores[start:end], prepend=current)
    above = scores[start + gaps.argmax() :][: SPAN + 1]
    return bool(gaps.max() > max(above[-1] - above[0], (raised - current) / 3))


def _mostly_alarms(curve: Curve, current: float) -> bool:
    """Whether most of the rows that are labelled normal are flagged, which a sample of the traffic seldom is."""
    return 2 * curve.at(current)["false_positives"] > len(curve.normal)


def _clearly_false(curve: Curve, current: float, raised: float) -> bool:
    """Whether the labelled alarms between two thresholds are most of all, hardly ever real and not worth having.

    That is so when the normal data has shifted past the threshold, which also leaves a gap above it.
    """
    before, after = curve.at(current), curve.at(raised)
    real = before["true_positives"] - after["true_positives"]
    count = real + before["false_positives"] - after["false_positives"]
    if count < LEAST_SILENCED * (before["true_positives"] + before["false_positives"]):
        return False
    share = wilson_interval(real / count, count)[1]
    anomaly_weight, normal_weight = curve.weights
    if curve.costs.miss is None or curve.costs.false_alarm is None:
        miss, false_alarm = 2 - after["f1"], after["f1"]  # what each takes from F1, in proportion
    else:
        miss, false_alarm = curve.costs.miss, curve.costs.false_alarm
    return share <= MOST_REAL and share * anomaly_weight * miss < (1 - share) * normal_weight * false_alarm


def tune(model: Model, curve: Curve, notices: Sequence[str] = ()) -> Model:
    """Return a copy of `model` with the threshold that `curve` calls for."""
    given, curve = curve, as_evidence(curve, model.threshold)
    choice = choose_threshold(curve, model.threshold, model.calibration)
    threshold, costs, escalation = choice.threshold, curve.costs, model.escalation
    tuning = Tuning(
        cost_miss=costs.miss,
        cost_false_alarm=costs.false_alarm,
        prevalence=costs.prevalence,
        rows=len(curve.normal) + len(curve.anomalies),
        anomalies=len(curve.anomalies),
        before={"threshold": model.threshold, **curve.at(model.threshold)},
        after={"threshold": threshold, **curve.at(threshold)},
    )
    said = [*notices, curve.scarcity(), choice.restraint]
    if curve is not given:
        said.append("The labelled rows are mostly alarms and no sample of the traffic, so the prevalence was not used.")
    rate = model.false_alarm_rate
    if threshold == model.threshold:
        said.append(None if choice.restraint else "No other threshold does better on these rows, so it stays.")
    else:
        rate = model.calibration.rate_above(threshold)
        said.append(
            f"On data like the training data, the false-alarm rate moves from {percent(model.promised_rate)} to "
            f"{percent(rate)}."
        )
    if tuning.after["recall"] == 0:
        said.append("At these costs it is cheapest to catch none of the labelled anomalies.")
    if threshold > escalation.floor:
        escalation = replace(escalation, least_unreadable=threshold + max(escalation.span, abs(threshold) / 100))
        said.append("The labels put the threshold so high that only unreadable values are still sure to be flagged.")
    return replace(
        model,
        escalation=escalation,
        threshold=threshold,
        false_alarm_rate=rate,
        tuning=tuning,
        notices=list(filter(None, said)),
    )
