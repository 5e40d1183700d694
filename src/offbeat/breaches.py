"""Plain breaches of what the training rows showed, which some detectors cannot see."""

from dataclasses import dataclass
from enum import IntEnum
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from offbeat.arrays import Bools, Floats, Ints
from offbeat.encoders.columns import Field
from offbeat.encoders.features import moments
from offbeat.storage import stored
from offbeat.validation import require, require_finite, require_indexes, require_shapes

Kinds = NDArray[np.uint8]  # a `Breach` for each row and field

FAR_DEVIATIONS, EXTREME_DEVIATIONS = 10, 500  # beyond the training range


class Breach(IntEnum):
    """What is wrong with a cell. The numbers are part of the model format."""

    NONE = 0
    UNREADABLE = 1
    EXTREME = 2
    FIRST_EMPTY = 3
    NEW_CATEGORY = 4
    CHANGED_CONSTANT = 5
    FAR = 6

    @property
    def label(self) -> str:
        """The name in results."""
        return self.name.lower().replace("_", " ")


@stored("limits")
@dataclass
class Limits:
    """For each field: its range, whether it was ever empty, and the categories it had."""

    possible: ClassVar = tuple(Breach)[1:]

    low: Floats
    high: Floats
    deviation: Floats  # infinite unless the field is a number
    constant: Bools
    ever_empty: Bools
    closed: Ints  # fields with a fixed set of categories
    seen: list[Bools]

    @classmethod
    def fit(cls, values: Floats, fields: list[Field]) -> "Limits":
        """Record what the rows `values` show."""
        known = np.isfinite(values)
        numbers = np.array([field.kind == "number" for field in fields]) & known.any(axis=0)
        _, deviation, constant = moments(values)
        low = np.where(numbers, values.min(axis=0, where=known, initial=np.inf), 0)
        high = np.where(numbers, values.max(axis=0, where=known, initial=-np.inf), 0)
        closed = np.array([j for j, field in enumerate(fields) if field.labels and not field.open], np.int64)
        seen = [
            np.bincount(values[known[:, j], j].astype(np.int64), minlength=len(fields[j].labels) + 1) > 0
            for j in closed
        ]
        deviation = np.where(numbers, deviation, np.inf)
        return cls(low, high, deviation, constant & numbers, np.asarray(np.isnan(values).any(axis=0)), closed, seen)

    def validate_for(self, fields: list[Field]) -> None:
        """Check that there is an entry for each of the `fields`, and for each of their categories."""
        each = (len(fields),)
        require_shapes(self, low=each, high=each, deviation=each, constant=each, ever_empty=each)
        require_finite(self, "low", "high")
        require((self.deviation > 0).all(), '"deviation"')
        require_indexes(self, "closed", len(fields))
        require(all(fields[j].labels for j in self.closed), 'the indexes "closed"')
        codes = [(len(fields[j].labels) + 1,) for j in self.closed]
        require([seen.shape for seen in self.seen] == codes, 'the shape of "seen"')

    def check(self, values: Floats) -> Kinds:
        """The breach, if any, in each cell."""
        kinds = np.zeros(values.shape, np.uint8, order="F")
        margin = np.where(self.constant, 1e-12 * np.abs(self.low), FAR_DEVIATIONS * self.deviation)
        inside = (values >= self.low - margin) & (values <= self.high + margin) & (values != np.inf)
        if not inside.all():
            rows, j = np.nonzero(~inside)
            odd = values[rows, j]
            beyond = np.maximum(odd - self.high[j], self.low[j] - odd)
            kinds[rows, j] = np.select(
                [
                    np.isinf(odd),
                    np.isnan(odd),
                    beyond > EXTREME_DEVIATIONS * self.deviation[j],
                    self.constant[j],
                ],
                [
                    Breach.UNREADABLE,
                    np.where(self.ever_empty[j], Breach.NONE, Breach.FIRST_EMPTY),
                    Breach.EXTREME,
                    Breach.CHANGED_CONSTANT,
                ],
                Breach.FAR,
            )
        for field, seen in zip(self.closed, self.seen, strict=True):
            rows = np.flatnonzero(inside[:, field])
            kinds[rows[~seen[values[rows, field].astype(np.int64)]], field] = Breach.NEW_CATEGORY
        return kinds


@stored("limits.pixels")
@dataclass
class PixelLimits:
    """The range of the pixels, and the strongest colour in pictures that were taken for grey."""

    possible: ClassVar = (Breach.UNREADABLE, Breach.CHANGED_CONSTANT, Breach.FAR)

    low: float
    high: float
    colour: float

    @classmethod
    def fit(cls, values: Floats, fields: list[Field]) -> "PixelLimits":
        """Record what the pictures `values` show."""
        known = np.isfinite(values[:, -1:])
        low, high = values[:, :-1].min(where=known, initial=np.inf), values[:, :-1].max(where=known, initial=-np.inf)
        return cls(float(low), float(high), float(values[:, -1:].max(where=known, initial=0)))

    def check(self, values: Floats) -> Kinds:
        """For each picture, the breach in its pixels and in its colour."""
        span, kinds = self.high - self.low or abs(self.high) / 50 or 0.02, np.zeros((len(values), 2), np.uint8)
        beyond = np.maximum(values[:, :-1].max(axis=1) - self.high, self.low - values[:, :-1].min(axis=1))
        kinds[beyond > span, 0] = Breach.FAR
        kinds[np.isnan(beyond), 0] = Breach.UNREADABLE
        kinds[values[:, -1] > self.colour + span / 10, 1] = Breach.CHANGED_CONSTANT
        return kinds


@stored("limits.outputs")
@dataclass
class OutputLimits:
    """A classifier's outputs have no limits but that there are some."""

    possible: ClassVar = (Breach.UNREADABLE,)

    @classmethod
    def fit(cls, values: Floats, fields: list[Field]) -> "OutputLimits":
        """There is nothing to learn."""
        return cls()

    def check(self, values: Floats) -> Kinds:
        """For each item, whether it is unreadable."""
        return np.where(np.isnan(values[:, :1]), Breach.UNREADABLE, Breach.NONE).astype(np.uint8)


@stored("escalation")
@dataclass
class Escalation:
    """Lifts the score of a row with a telling breach above every ordinary held-out score.

    Held-out rows are lifted by the same rule, so p-values stay honest at any rate.
    """

    levels: Kinds  # (kinds, fields): 0 is ordinary evidence, 1 forces an alarm, 2 also outranks level 1
    ceiling: float
    span: float
    least_unreadable: float = -np.inf  # the score that an unreadable item gets at least, once a threshold is tuned

    @classmethod
    def fit(cls, kinds: Kinds, scores: Floats, rate: float) -> "Escalation":
        """Let breaches force alarms while held-out normal rows show them at half of `rate` or less."""
        levels = np.zeros((len(Breach), kinds.shape[1]), np.uint8)
        kinds = kinds[kinds.any(axis=1)]
        forced = np.zeros(len(kinds), bool)
        for kind in list(Breach)[1:]:
            hit = kinds == kind
            counts = hit.sum(axis=0)
            # A column with no breach is judged together with those that had one: in a wide, sparse
            # table it is no safer than they are, only luckier.
            for most in np.unique(np.maximum(counts, 1)):
                widened = forced | hit[:, counts <= most].any(axis=1)
                if widened.sum() > rate / 2 * len(scores):
                    break
                forced = widened
                levels[kind, counts <= most] = 1
            if not counts.any() or kind == Breach.UNREADABLE:
                levels[kind, counts == 0] = 2
        return cls(levels, float(scores.max()), float(np.ptp(scores)) or max(abs(float(scores[0])), 1.0))

    def validate(self) -> None:
        """Check that there is a level for each kind of breach, and a scale for the lifted scores."""
        require_shapes(self, levels=(len(Breach), None))
        require(self.levels.max() <= 2 and self.span > 0, '"levels" and "span"')
        require(not np.isnan([self.ceiling, self.least_unreadable]).any(), '"ceiling"')

    def forcing(self, kinds: Kinds) -> Kinds:
        """The level of each cell's breach."""
        return self.levels[kinds, np.arange(kinds.shape[1])]

    def apply(self, scores: Floats, kinds: Kinds) -> Floats:
        """`scores`, lifted where a breach forces an alarm. Lifted rows of one level keep their order."""
        rows = np.flatnonzero(kinds.any(axis=1))
        level = self.forcing(kinds[rows]).max(axis=1)
        rows, level = rows[level > 0], level[level > 0]
        order = np.arctan((scores[rows] - self.ceiling) / self.span) / np.pi
        lifted = scores.copy()
        lifted[rows] = np.maximum(scores[rows], self.ceiling + self.span * (level + order))
        unreadable = rows[(kinds[rows] == Breach.UNREADABLE).any(axis=1)]
        lifted[unreadable] = np.maximum(lifted[unreadable], self.least_unreadable)
        return lifted

    @property
    def floor(self) -> float:
        """All lifted scores lie above this."""
        return self.ceiling + 0.499 * self.span
