"""Ranking quality, and outcomes at every threshold, from one sort of the scores."""

import math
from dataclasses import dataclass
from functools import cached_property
from numbers import Real

import numpy as np

from offbeat.arrays import Bools, Floats
from offbeat.calibration import check_rate
from offbeat.errors import OffbeatError

Z95 = 1.959964
FEW = 20  # anomalies, below which figures are rough
LEAST_FOR_DELONG = 10  # rows of each class; with fewer, DeLong's variance is mostly luck and the interval too narrow


@dataclass(frozen=True)
class Costs:
    """What a mistake costs, and the share of anomalies in real traffic if the labelled data has another."""

    miss: float | None = None
    false_alarm: float | None = None
    prevalence: float | None = None

    def __post_init__(self) -> None:
        given = [cost for cost in (self.miss, self.false_alarm) if cost is not None]
        if len(given) == 1:
            raise OffbeatError("Give both --cost-miss and --cost-false-alarm, or neither.")
        if given and not (all(isinstance(cost, Real) and 0 <= float(cost) < math.inf for cost in given) and any(given)):
            raise OffbeatError(
                f"Costs must be numbers from 0, and not both 0; got {self.miss!r} and {self.false_alarm!r}."
            )
        if self.prevalence is not None:
            check_rate(self.prevalence, "The prevalence")


class Curve:
    """The scores of normal and of anomalous rows. A row is flagged if its score is above the threshold.

    Counts are plain. Precision, F1 and cost are as they would be on as many rows at `costs.prevalence`.

    >>> curve = Curve(np.array([0.1, 0.4, 0.35, 0.8]), np.array([False, False, True, True]))
    >>> curve.auroc()[0], round(curve.average_precision()[0], 3)
    (0.75, 0.833)
    """

    def __init__(self, scores: Floats, anomalous: Bools, costs: Costs | None = None) -> None:
        self.normal, self.anomalies = np.sort(scores[~anomalous]), np.sort(scores[anomalous])
        self.costs = costs or Costs()
        share = len(self.anomalies) / len(scores)
        self.prevalence = self.costs.prevalence or share
        self.weights = self.prevalence / share, (1 - self.prevalence) / (1 - share)

    @cached_property
    def scores(self) -> Floats:
        """The scores of all rows, in ascending order."""
        return np.sort(np.r_[self.normal, self.anomalies])

    def thresholds(self) -> Floats:
        """Return, from the highest, a threshold that flags nothing and one just low enough to catch each anomaly."""
        just_under = np.nextafter(np.unique(self.anomalies), -np.inf)
        return np.asarray(np.r_[np.inf, just_under[::-1]])

    def outcomes(self, thresholds: Floats, least_false_alarms: Floats | float = 0) -> dict[str, Floats]:
        """The confusion matrix and what follows from it, at each of `thresholds`.

        `least_false_alarms` stands in for the count where more are known to occur than were labelled.
        """
        misses = np.searchsorted(self.anomalies, thresholds, "right").astype(float)
        passed = np.searchsorted(self.normal, thresholds, "right").astype(float)
        caught, false_alarms = len(self.anomalies) - misses, np.maximum(len(self.normal) - passed, least_false_alarms)
        hits, lost, wrong = caught * self.weights[0], misses * self.weights[0], false_alarms * self.weights[1]
        result = {
            "true_positives": caught, "false_negatives": misses, "false_positives": false_alarms,
            "true_negatives": passed,
            "precision": hits / np.maximum(hits + wrong, 1e-300),
            "recall": caught / len(self.anomalies),
            "f1": 2 * hits / (2 * hits + lost + wrong),
            "false_alarm_rate": false_alarms / len(self.normal),
        }  # fmt: skip
        if self.costs.miss is not None and self.costs.false_alarm is not None:
            result["cost"] = lost * self.costs.miss + wrong * self.costs.false_alarm
        return result

    def at(self, threshold: float) -> dict[str, float]:
        """`outcomes` at one threshold."""
        return {name: float(values[0]) for name, values in self.outcomes(np.array([threshold])).items()}

    def scarcity(self) -> str | None:
        """A warning if there are too few anomalies for firm figures."""
        count = len(self.anomalies)
        if count >= FEW:
            return None
        return f"With only {count} labelled anomal{'y' if count == 1 else 'ies'}, these figures are rough."

    def auroc(self) -> tuple[float, tuple[float, float]]:
        """The chance that an anomaly outscores a normal row (a tie counts half), and a 95% interval.

        The interval is Wilson's, for as many trials as would have DeLong's variance. Where that variance is 0, or a
        class has under ten rows, the trials are the rows of the smaller class, which gives a wider interval.
        """

        def placements(own: Floats, other: Floats) -> Floats:
            return (np.searchsorted(other, own, "left") + np.searchsorted(other, own, "right")) / (2 * len(other))

        above, below = placements(self.anomalies, self.normal), placements(self.normal, self.anomalies)
        area, fewer = float(above.mean()), min(len(above), len(below))
        variance = float(above.var() / max(len(above) - 1, 1) + below.var() / max(len(below) - 1, 1))
        trials = area * (1 - area) / variance if variance > 0 and fewer >= LEAST_FOR_DELONG else fewer
        return area, wilson_interval(area, trials)

    def average_precision(self) -> tuple[float, tuple[float, float]]:
        """Precision averaged over the anomalies, and a 95% interval as for a share of that many (Boyd et al., 2013)."""
        outcomes = self.outcomes(self.thresholds())
        area = min(float(np.diff(outcomes["recall"]) @ outcomes["precision"][1:]), 1.0)
        return area, wilson_interval(area, len(self.anomalies))


def wilson_interval(share: float, n: float) -> tuple[float, float]:
    """Wilson's 95% interval for a share that is as certain as if it came from `n` trials."""
    pull = Z95**2 / n
    middle, half = share + pull / 2, math.sqrt(pull * share * (1 - share) + pull**2 / 4)
    return min(max((middle - half) / (1 + pull), 0.0), share), max(min((middle + half) / (1 + pull), 1.0), share)
