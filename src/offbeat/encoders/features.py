"""From a table's fields to the array that a detector sees, and back."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from offbeat.arrays import Bools, Floats, Ints
from offbeat.encoders.columns import Field
from offbeat.encoders.dates import DAY
from offbeat.storage import stored
from offbeat.validation import require, require_finite, require_indexes, require_shapes

MOST_LEVELS = 48  # categories of one column that get a feature each; rarer ones share one
FAR = 1e3  # deviations beyond which values are compressed, so that no square overflows
PERIODS = {"time of day": DAY, "weekday": 7}


def moments(values: Floats) -> tuple[Floats, Floats, Bools]:
    """Each column's mean and deviation over its finite cells, and whether it is constant.

    A constant column's deviation is taken to be its own size, or 1 if that is 0.
    """
    known = np.isfinite(values)
    count = np.maximum(known.sum(axis=0), 1)
    first = np.where(known.any(axis=0), values[known.argmax(axis=0), np.arange(values.shape[1])], 0)
    shifted = np.where(known, values - first, 0)
    offset = shifted.sum(axis=0) / count
    deviation = np.sqrt(np.maximum(np.einsum("ij,ij->j", shifted, shifted) / count - offset**2, 0))
    mean = first + offset
    constant = deviation <= 1e-15 * np.abs(mean)
    return mean, np.where(constant, np.where(mean == 0, 1, np.abs(mean)), deviation), constant


@stored("features")
@dataclass
class Features:
    """Numbers are standardised, empty ones filled with the median and marked; each category is a 0/1
    feature; time of day and weekday are points on a circle.

    The features are the numbers, then the marks, then one block for each other field.
    """

    numbers: Ints  # positions among the fields
    mean: Floats
    deviation: Floats
    median: Floats
    marked: Ints  # positions among `numbers` of those that were ever empty
    categories: Ints
    slots: list[Ints]  # for each category field, the feature of each code; the last two are new and empty
    cycles: Ints
    periods: Floats

    @classmethod
    def fit(cls, values: Floats, fields: list[Field]) -> "Features":
        """Learn scales and category lists from the rows `values`."""

        def positions(*kinds: str) -> Ints:
            return np.array([j for j, field in enumerate(fields) if field.kind in kinds], np.int64)

        numbers, categories, cycles = positions("number"), positions("category"), positions(*PERIODS)
        part = values[:, numbers]
        mean, deviation, _ = moments(part)
        marked = np.flatnonzero(np.isnan(part).any(axis=0))
        sample = np.sort(part[:: max(1, len(part) // 2000)], axis=0)  # NaN and infinity sort last
        known = np.isfinite(sample).sum(axis=0)
        median = np.where(known > 0, sample[np.maximum(known - 1, 0) // 2, np.arange(len(numbers))], mean)
        slots = [_slots(values[:, j], fields[j]) for j in categories]
        periods = np.array([PERIODS[fields[j].kind] for j in cycles], float)
        return cls(numbers, mean, deviation, median, marked, categories, slots, cycles, periods)

    def validate_for(self, fields: list[Field]) -> None:
        """Check that these features are those of the `fields`."""
        for name, kinds in (("numbers", ["number"]), ("categories", ["category"]), ("cycles", list(PERIODS))):
            positions = [j for j, field in enumerate(fields) if field.kind in kinds]
            require(getattr(self, name).tolist() == positions, f'the indexes "{name}"')
        numbers = self.numbers.shape
        require_shapes(self, mean=numbers, deviation=numbers, median=numbers, periods=self.cycles.shape)
        require_indexes(self, "marked", len(self.numbers))
        require_finite(self, "mean", "deviation", "median", "periods")
        require((self.deviation > 0).all() and (self.periods > 0).all(), "the scales")
        codes = [(len(fields[j].labels) + 2,) for j in self.categories]
        require([slots.shape for slots in self.slots] == codes, 'the shape of "slots"')
        for slots in self.slots:
            used = np.unique(slots)
            require(np.array_equal(used, np.arange(len(used))), 'the indexes "slots"')

    @cached_property
    def owner(self) -> Ints:
        """The field that each feature comes from."""
        widths = np.array([slots.max() + 1 for slots in self.slots], np.int64)
        blocks = np.repeat(self.categories, widths), np.repeat(self.cycles, 2)
        return np.concatenate([self.numbers, self.numbers[self.marked], *blocks])

    @property
    def size(self) -> int:
        """How many numbers an item takes."""
        return len(self.owner)

    @cached_property
    def zeros(self) -> Floats:
        """Where a number of 0 lies in each feature."""
        return np.pad(-self.mean / self.deviation, (0, len(self.owner) - len(self.numbers)))

    def encode(self, values: Floats) -> Floats:
        """Fields to features, always finite."""
        x = np.zeros((len(values), len(self.owner)))
        part = values[:, self.numbers]
        at = len(self.numbers) + len(self.marked)
        if not (known := np.isfinite(part)).all():
            x[:, len(self.numbers) : at] = ~known[:, self.marked]
            part = np.where(known, part, self.median)
        part -= self.mean
        part /= self.deviation
        if (far := np.abs(part) > FAR).any():
            part[far] = np.sign(part[far]) * FAR * (1 + np.log(np.abs(part[far]) / FAR))
        x[:, : len(self.numbers)] = part
        for j, slots in zip(self.categories, self.slots, strict=True):
            x[np.arange(len(x)), at + slots[np.nan_to_num(values[:, j], nan=-1).astype(np.int64)]] = 1
            at += slots.max() + 1
        for j, period in zip(self.cycles, self.periods, strict=True):
            known = np.isfinite(values[:, j])
            angle = values[known, j] * (2 * np.pi / period)
            x[known, at], x[known, at + 1] = np.cos(angle), np.sin(angle)
            at += 2
        return x

    def decode(self, x: Floats, field: int) -> Floats:
        """One field of the rows `x`, in the user's units; NaN for empty."""
        part = x[:, self.owner == field]
        if field in self.numbers:
            j = int(np.searchsorted(self.numbers, field))
            values = part[:, 0] * self.deviation[j] + self.mean[j]
            values[np.abs(values) < 1e-12 * self.deviation[j]] = 0
            return np.where(part[:, 1:].sum(axis=1) > 0.5, np.nan, values)
        if field in self.categories:
            slots = self.slots[int(np.searchsorted(self.categories, field))]
            codes = np.unique(slots, return_index=True)[1][part.argmax(axis=1)]
            return np.where(codes == len(slots) - 1, np.nan, codes)
        period = float(self.periods[np.searchsorted(self.cycles, field)])
        angle: Floats = np.arctan2(part[:, 1], part[:, 0])
        return np.where(part.any(axis=1), angle / (2 * np.pi) % 1 * period, np.nan)


def _slots(codes: Floats, field: Field) -> Ints:
    """Give each category that the rows have a feature, and the rest one between them."""
    new = len(field.labels)
    counts = np.bincount(np.nan_to_num(codes, nan=new + 1).astype(np.int64), minlength=new + 2)
    own = np.zeros(new + 2, bool)
    own[np.argsort(-counts, kind="stable")[:MOST_LEVELS]] = True
    own &= counts > 0
    own[new] = False
    slots: Ints = np.where(own, np.cumsum(own) - 1, own.sum())
    if field.open and counts[~own].sum() < 0.1 * len(codes):  # too few to hide among: pass as the commonest
        slots[~own] = slots[np.where(own, counts, -1).argmax()]
    return slots
