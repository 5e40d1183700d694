"""A row of a series with its recent past, as a detector's input."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from offbeat.arrays import Floats, Ints
from offbeat.encoders.columns import Field
from offbeat.encoders.features import FAR, Features, moments
from offbeat.encoders.timeline import Timeline
from offbeat.errors import OffbeatError
from offbeat.kernels import in_blocks
from offbeat.kernels.windows import summarise
from offbeat.storage import stored
from offbeat.validation import require, require_finite, require_shapes

EXAMPLES = 1000
OWN_SCALE = 0.3  # the power of its own deviation that a summary is divided by, beside its sensor's
MEANS, STEPS, OTHERS = 1.3, 0.25, 1.5  # the weights of means, of the last step, and of categories and cycles


@dataclass(frozen=True)
class Recent:
    """Indexed by rows like an array, it gives some numbers for each sensor, and then the other fields.

    They are `summarise`'s, or with `lags` that many last values, the oldest first. What is not known yet is NaN.
    """

    timeline: Timeline
    others: Floats
    lengths: list[int]
    lags: int
    step: float  # the longest usual time between rows; after more, the change from the last row means nothing

    def __len__(self) -> int:
        return len(self.others)

    def __getitem__(self, which: Any) -> Any:
        series, places, runs = self.timeline.series, self.timeline.places[which], self.timeline.runs[which]
        if self.lags:
            back = np.arange(self.lags)[::-1]
            return np.moveaxis(series[:, np.where(back < runs[:, None], places[:, None] - back, 0)], 0, 1).reshape(
                len(places), -1
            )
        out, lengths = np.empty((len(places), len(series), 2 + 4 * len(self.lengths))), np.array(self.lengths)
        in_blocks(
            lambda part: summarise(series, places[part], runs[part], lengths, out[part]), len(out), least=512, most=8192
        )
        out[self.timeline.since[which] > self.step, :, 1] = np.nan
        return np.hstack([out.reshape(len(out), -1), self.others[which]])


@stored("windows")
@dataclass
class Windows:
    """Scales `Recent`'s numbers. Those that are not known yet are taken from the most similar normal example.

    So the first rows of a stretch are judged on what they show, and raise no alarm for lack of a past.
    """

    zeros: ClassVar[None] = None

    mean: Floats  # (sensors, numbers for each)
    gain: Floats
    others: Features | None
    examples: Floats  # encoded

    @classmethod
    def fit(cls, inputs: Floats, trust: Floats, others: list[Field], *, lags: int) -> "Windows":
        """Unless they are plain `lags`, the numbers of a sensor with little `trust` count less."""
        width, others = inputs.shape[1] - len(others) * (not lags), [] if lags else others
        mean, deviation, constant = (
            np.asarray(one, float).reshape(len(trust), -1) for one in moments(inputs[:, :width])
        )
        now = slice(-1, None) if lags else slice(0, 1)
        gain = np.ones_like(mean) / deviation[:, now]
        if not lags:
            own = np.where(constant, 0, deviation * gain)
            level = np.isin(np.arange(mean.shape[1]), [0, *range(2, mean.shape[1], 4)])
            weights = np.where(level, MEANS * trust[:, None], trust[:, None] ** 0.7) / trust.max() ** 0.7
            weights = weights / (own + 0.05) ** OWN_SCALE
            weights[:, 0], weights[:, 1] = weights[:, 0] / MEANS, STEPS / (own[:, 1] + 0.01)
            gain *= weights
        fitted = cls(mean, gain, Features.fit(inputs[:, width:], others) if others else None, np.empty((0, 0)))
        x = fitted._scaled(inputs[:: max(len(inputs) // (4 * EXAMPLES), 1)])
        if not (whole := np.flatnonzero(~np.isnan(x).any(axis=1))).size:
            raise OffbeatError(
                "The series is too short: no stretch of it has a reading of every sensor for a whole window. "
                "Give more rows, or --ignore a sensor that is mostly empty."
            )
        fitted.examples = x[whole[:: -(-len(whole) // EXAMPLES)]]
        return fitted

    def validate_for(self, sensors: int, numbers: int, others: list[Field]) -> None:
        """Check that it takes that many `numbers` for each of the `sensors`, and then the `others`."""
        require((self.others is not None) == bool(others), '"others"')
        if self.others:
            self.others.validate_for(others)
        size = sensors * numbers + (self.others.size if self.others else 0)
        require_shapes(self, mean=(sensors, numbers), gain=(sensors, numbers), examples=(None, size))
        require_finite(self, "mean", "gain", "examples")
        require((self.gain > 0).all(), '"gain"')

    @property
    def size(self) -> int:
        """How many numbers an item takes."""
        return int(self.examples.shape[1])

    @cached_property
    def owner(self) -> Ints:
        """For each feature its sensor's position, or after those its other field's."""
        sensors = np.repeat(np.arange(len(self.mean)), self.mean.shape[1])
        return np.concatenate([sensors, len(self.mean) + self.others.owner]) if self.others else sensors

    def _scaled(self, inputs: Floats) -> Floats:
        x = (inputs[:, : self.mean.size] - self.mean.ravel()) * self.gain.ravel()
        if (far := np.abs(x) > FAR).any():
            x[far] = np.sign(x[far]) * FAR * (1 + np.log(np.abs(x[far]) / FAR))
        return np.hstack([x, OTHERS * self.others.encode(inputs[:, self.mean.size :])]) if self.others else x

    def encode(self, values: Floats) -> Floats:
        """Always finite."""
        x = self._scaled(values)
        rows = np.flatnonzero(np.isnan(x.sum(axis=1)))
        for some in np.split(rows, range(2048, len(rows), 2048)) if len(rows) else []:
            known = ~np.isnan(x[some])
            distances = known @ (self.examples**2).T - 2 * np.where(known, x[some], 0) @ self.examples.T
            x[some] = np.where(known, x[some], self.examples[distances.argmin(axis=1)])
        return x

    def decode(self, x: Floats) -> Floats:
        """The sensors' numbers of the rows `x` in their own units, (rows, sensors, numbers)."""
        return np.asarray(x[:, : self.mean.size].reshape(-1, *self.mean.shape) / self.gain + self.mean)
