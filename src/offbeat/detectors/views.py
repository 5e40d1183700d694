"""Ways to rescale columns before distances are measured."""

from dataclasses import dataclass

import numpy as np

from offbeat.arrays import Bools, Floats, Ints
from offbeat.storage import stored
from offbeat.validation import require_finite, require_indexes, require_shapes

SAMPLE = 4000  # rows from which each column's shape is judged
FLIP = 0.3  # what a change in a two-valued column counts, as a share of another column's range
KNEES = (1, 0.3, 0.1, 0.03, 0.01, 0.003, 0.001)  # where a logarithm may turn straight, in deviations


@stored("view")
@dataclass
class View:
    """`(x - origin) * scale`, and then `asinh(.) * gain` in the columns `bent`."""

    origin: Floats
    scale: Floats
    bent: Ints
    gain: Floats

    def __call__(self, x: Floats) -> Floats:
        z = x - self.origin
        z *= self.scale
        if len(self.bent):
            z[:, self.bent] = np.arcsinh(z[:, self.bent]) * self.gain
        return z

    def validate(self) -> None:
        """Check the arrays' shapes and indexes."""
        require_shapes(self, origin=(None,), scale=self.origin.shape, gain=self.bent.shape)
        require_indexes(self, "bent", len(self.origin))
        require_finite(self, "origin", "scale", "gain")

    @classmethod
    def by_range(cls, x: Floats) -> "View":
        """Each column's range is one unit, so that a column that is nearly always the same counts little."""
        low, high = x.min(axis=0), x.max(axis=0)
        inner = np.subtract(*np.quantile(_sample(x), [0.99, 0.01], axis=0))
        span = np.where(inner > 0, np.minimum(high - low, 30 * inner), high - low)  # a wild cell cannot mute it
        span = np.where(two_valued(x), span / FLIP, span)
        return cls(low, 1 / np.where(span > 0, span, 1), np.empty(0, np.int64), np.empty(0))

    @classmethod
    def standard(cls, x: Floats) -> "View":
        """Each column's deviation is one unit."""
        deviation = (x - x[0]).std(axis=0)
        return cls(x.min(axis=0), 1 / np.where(deviation > 0, deviation, 1), np.empty(0, np.int64), np.empty(0))

    @classmethod
    def unskewed(cls, x: Floats, zeros: Floats | None) -> "View":
        """Standardised, after a logarithm from the near edge in columns that it makes less lopsided.

        Ratios between amounts become differences, and small values can be told apart. The edge is the
        column's own 0, at `zeros`, if that serves about as well: only then are ratios exactly straight.
        """
        plain = cls.standard(x)
        low, high, deviation = plain.origin, x.max(axis=0), 1 / plain.scale
        origin, scale = low.copy(), plain.scale

        sample = _sample(x)
        skew = _skewness((sample - low) * scale)
        columns = np.flatnonzero(~two_valued(x) & (np.abs(skew) > 0.2))
        origin[columns] = np.where(skew > 0, low, high)[columns]
        part = sample[:, columns] - origin[columns]
        upper = np.quantile(np.abs(part), 0.9, axis=0)
        base = np.where(upper > 0, np.minimum(deviation[columns], upper), deviation[columns])
        best, gain = np.abs(skew[columns]) - 0.2, np.zeros(len(columns))
        for knee in KNEES:
            trial = np.arcsinh(part / (knee * base))
            lopsided = np.abs(_skewness(trial))
            better = lopsided < 0.9 * best
            scale[columns[better]], gain[better] = 1 / (knee * base[better]), 1 / trial.std(axis=0)[better]
            best = np.where(better, lopsided, best)

        zero = np.zeros(len(columns)) if zeros is None else zeros[columns]
        margin = low[columns] - zero
        positive = np.flatnonzero((margin > 1e-9 * deviation[columns]) & (skew[columns] > 0))
        trial = np.arcsinh((sample[:, columns[positive]] - zero[positive]) * (10 / margin[positive]))
        fits = np.abs(_skewness(trial)) < np.minimum(skew[columns[positive]] / 2, 6 * np.sqrt(6 / len(sample)) + 0.1)
        own = positive[fits]
        origin[columns[own]], scale[columns[own]], gain[own] = zero[own], 10 / margin[own], 1 / trial.std(axis=0)[fits]
        return cls(origin, scale, columns[gain > 0], gain[gain > 0])


def _sample(x: Floats) -> Floats:
    return x[:: -(-len(x) // SAMPLE)]


def two_valued(x: Floats) -> Bools:
    """Which columns have at most two values."""
    return np.asarray(((x == x.min(axis=0)) | (x == x.max(axis=0))).all(axis=0))


def _skewness(x: Floats) -> Floats:
    centred = x - x.mean(axis=0)
    squares = centred * centred
    return np.asarray((squares * centred).mean(axis=0) / np.maximum(squares.mean(axis=0) ** 1.5, 1e-300))
