"""From scores to decisions: conformal p-values, thresholds and false discovery control."""

import math
from dataclasses import dataclass
from numbers import Real

import numpy as np

from offbeat.arrays import Bools, Floats, Ints
from offbeat.errors import OffbeatError
from offbeat.storage import stored
from offbeat.validation import require, require_shapes

#: A calibration's `method` is one of these, and after " by " may say what was held out whole.
METHODS = {
    "cross-fitting": "cross-fitting, then a final fit on all the data (approximate)",
    "split": "a split; the calibrated fit is the one in this file",
    "recent data": "the fit in this file, on recent normal data",
}
HELD_OUT = {
    "": "",
    "group": "; groups were held out whole",
    "block": "; the items depend on those before them, so blocks were held out whole",
    "group and block": "; groups were held out whole, and so were blocks, as the items depend on those before them",
    "time": "; later stretches were held out",
}


def check_rate(rate: float, name: str = "The false-alarm rate", below: float = 1) -> float:
    """Refuse anything but a share strictly between 0 and `below`."""
    if not isinstance(rate, Real) or not 0 < rate < below:
        raise OffbeatError(f"{name} must lie between 0 and {below}, such as 0.01 for 1%; got {rate!r}.")
    return float(rate)


def percent(share: float) -> str:
    """A share for people.

    >>> percent(0.01), percent(0.024390), percent(1)
    ('1%', '2.4%', '100%')
    """
    return np.format_float_positional(100 * share, 3 if share >= 0.1 else 2, fractional=False, trim="-") + "%"


def amount(cost: float) -> str:
    """A cost for people.

    >>> amount(3381.257), amount(12.5), amount(0.00123)
    ('3,381', '12.5', '0.00123')
    """
    return f"{cost:,.0f}" if cost >= 1000 else f"{cost:.4g}"


@stored("calibration")
@dataclass
class Calibration:
    """Scores of normal rows that the fit which scored them had not seen."""

    scores: Floats  # ascending
    independent: int  # how many of them are not mere copies of another
    method: str
    noun: str  # what messages call an item

    @classmethod
    def of(cls, scores: Floats, independent: int, method: str, noun: str = "row") -> "Calibration":
        """Scores are nudged up, so that rounding cannot break a tie towards an alarm."""
        return cls(np.sort(scores + 1e-9 * np.abs(scores)), independent, method, noun)

    def validate(self) -> None:
        """Check that there are scores, in order."""
        require_shapes(self, scores=(None,))
        require((self.scores[1:] >= self.scores[:-1]).all() and self.independent > 0, 'the held-out "scores"')
        method, _, held_out = self.method.partition(" by ")
        require(method in METHODS and held_out in HELD_OUT, '"method"')

    def describe(self) -> str:
        """How the scores were got, in words."""
        method, _, held_out = self.method.partition(" by ")
        return METHODS[method] + HELD_OUT[held_out]

    def p_values(self, scores: Floats) -> Floats:
        """(1 + held-out scores at least as high) / (n + 1)."""
        n = len(self.scores)
        return (1 + n - np.searchsorted(self.scores, scores, side="left")) / (n + 1)

    def _rank(self, rate: float) -> int:
        return min(max(math.floor(rate * (len(self.scores) + 1) + 1e-9), 1), len(self.scores))

    def threshold(self, rate: float) -> float:
        """The score above which p <= `rate`; the highest held-out score if no p-value is that small."""
        return float(self.scores[-self._rank(rate)])

    def promised(self, rate: float) -> float:
        """The false-alarm rate that `threshold(rate)` keeps to on average."""
        return max(rate, 1 / (len(self.scores) + 1))

    def rate_above(self, threshold: float) -> float:
        """The false-alarm rate that any other threshold keeps to on average."""
        n = len(self.scores)
        return min(1 + n - int(np.searchsorted(self.scores, threshold, side="right")), n) / (n + 1)

    def interval(self, rate: float) -> tuple[float, float]:
        """Where the true false-alarm rate of this one threshold lies, with 90% probability."""
        from scipy.special import betaincinv

        share = self._rank(rate) / (len(self.scores) + 1)
        low, high = betaincinv(share * (self.independent + 1), (1 - share) * (self.independent + 1), [0.05, 0.95])
        return float(low), float(high)

    def shortfall(self, rate: float) -> str | None:
        """What to tell a user who asked for a lower rate than so few scores can promise."""
        if self.promised(rate) <= rate * (1 + 1e-9):
            return None
        return (
            f"{len(self.scores):,} held-out {self.noun}s can promise a false-alarm rate of "
            f"{percent(self.promised(rate))} at best, so {self.noun}s are flagged above the highest held-out score. "
            f"{percent(rate)} needs at least {math.ceil(1 / rate - 1 - 1e-9):,} held-out {self.noun}s."
        )

    def shift(self, alarms: int, rows: int, rate: float) -> str | None:
        """A warning if a batch has more alarms than chance and the threshold's own uncertainty explain."""
        promised = self.promised(rate)
        noise = math.sqrt(promised * (1 / rows + 1 / self.independent))
        if alarms < 5 or alarms / rows <= max(min(3 * promised, (1 + promised) / 2), promised + 4 * noise):
            return None
        return (
            f"{percent(alarms / rows)} of the {self.noun}s are flagged, against a promised {percent(promised)} of "
            "normal ones. Unless that many are anomalous, the data may have shifted since training: fit or calibrate "
            f"on recent normal {self.noun}s."
        )

    def discovery_floor(self, rows: int, fdr: float) -> str | None:
        """What to tell a user whose batch is too large for a lone discovery at this `fdr`."""
        needed = math.ceil(rows / (fdr * (len(self.scores) + 1)) - 1e-9)
        if needed <= 1:
            return None
        outcome = (
            "no discovery is possible"
            if needed > rows
            else f"no discovery is possible unless at least {needed:,} {self.noun}s stand out together"
        )
        return (
            f"No p-value can be below 1/{len(self.scores) + 1:,}, so among {rows:,} {self.noun}s at a false "
            f"discovery rate of {percent(fdr)} {outcome}. Fit on more {self.noun}s, score smaller batches, or use the "
            "false-alarm rate."
        )


@stored("tuning")
@dataclass
class Tuning:
    """How a threshold was chosen on labelled rows, with the outcome there before and after."""

    cost_miss: float | None
    cost_false_alarm: float | None
    prevalence: float | None
    rows: int
    anomalies: int
    before: dict[str, float]
    after: dict[str, float]

    def describe(self) -> str:
        """In words."""
        goal = "the best F1"
        if self.cost_miss is not None:
            goal = f"the least cost ({self.cost_miss:g} a miss, {self.cost_false_alarm:g} a false alarm)"
        assumed = f", as if {percent(self.prevalence)} were anomalies" if self.prevalence else ""
        return f"tuned for {goal} on {self.rows:,} labelled rows with {self.anomalies:,} anomalies{assumed}"


def discovery_cut(p_values: Floats, counts: Ints, fdr: float) -> float:
    """The highest p-value that the Benjamini-Hochberg procedure flags, or 0, from ascending ones and their counts."""
    passing = p_values[(counts > 0) & (p_values <= fdr * (1 + 1e-12) * counts.cumsum() / counts.sum())]
    return float(passing.max(initial=0))


def discoveries(p_values: Floats, fdr: float) -> Bools:
    """The Benjamini-Hochberg procedure.

    >>> discoveries(np.array([0.01, 0.5, 0.03]), 0.05)
    array([ True, False,  True])
    """
    return p_values <= discovery_cut(*np.unique(p_values, return_counts=True), fdr)
