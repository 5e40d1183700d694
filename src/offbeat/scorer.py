"""One fit of an encoder and a detector to some items."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from offbeat.arrays import Details, Floats, Ints
from offbeat.context import Context, Progress, silent
from offbeat.detectors.base import Described, Detector
from offbeat.encoders.base import Encoder, Values
from offbeat.errors import OffbeatError
from offbeat.storage import stored

BATCH_CELLS = 4_000_000  # features held at once


@dataclass(frozen=True)
class Scored:
    """Each item's score, and what else the detector says about it."""

    scores: Floats
    details: Details


def batches(n: int, size: int, weight: int = 1) -> Iterator[slice]:
    """Slices of `n` items of `size` numbers that fit in memory when each item is held `weight` times."""
    step = max(min(BATCH_CELLS // size, 200_000) // weight // 4 * 4, 4)
    return (slice(start, min(start + step, n)) for start in range(0, n, step))


@stored("scorer")
@dataclass
class Scorer:
    """A schema's inputs in, the detector's scores out."""

    features: Encoder
    detector: Detector

    def assess(
        self,
        inputs: Values,
        progress: Progress = silent,
        adjust: Callable[[Floats, slice, Floats], Floats] | None = None,
    ) -> Scored:
        """`adjust(scores, positions, inputs)` sees each batch, so that no item is fetched twice."""
        scores, parts = np.empty(len(inputs)), []
        for part in self.batches(len(inputs)):
            progress("Scoring", part.start, len(inputs))
            own, details = self.detector.assess(self.features.encode(rows := inputs[part]))
            own = own / self.detector.unit()
            if np.isnan(own).any():  # which no threshold would flag
                raise OffbeatError(
                    f'The detector "{self.detector.name}" gave a score that is not a number. Fit it again.'
                )
            scores[part] = adjust(own, part, rows) if adjust else own
            parts.append(details)
        progress("Scoring", len(inputs), len(inputs))
        return Scored(scores, {name: np.concatenate([one[name] for one in parts]) for name in (parts or [{}])[0]})

    def batches(self, n: int, weight: int = 1) -> Iterator[slice]:
        """`batches` for this encoder's items."""
        return batches(n, self.features.size, weight)


@dataclass(frozen=True)
class Material:
    """Training items, made ready for any number of fits on parts of them.

    Where the encoder learns nothing, each item is encoded and described just once, before any split.
    """

    items: Floats | Described
    encoder: Callable[[Floats], Encoder]  # fits one to some inputs
    template: Detector
    context: Context  # with a class for each item, and outliers that are not yet encoded

    @classmethod
    def of(
        cls,
        inputs: Values,
        rows: Ints,
        encoder: Callable[[Floats], Encoder],
        template: Detector,
        context: Context,
        *,
        learns: bool,
    ) -> "Material":
        """From those `rows` of a schema's `inputs`, for an `encoder` that `learns` from them or not."""
        if learns:
            whole_array = isinstance(inputs, np.ndarray) and len(rows) == len(inputs)
            return cls(inputs[:] if whole_array else inputs[rows], encoder, template, context)
        fixed = encoder(np.empty((0, 0)))
        for part in batches(len(rows), fixed.size):
            context.progress("Describing the pictures", part.start, len(rows))
            some = template.describe(fixed.encode(inputs[rows[part]]))
            if not part.start:
                whole = Described(some.shape, np.empty((len(rows), *some.rows.shape[1:]), some.rows.dtype))
            whole.rows[part] = some.rows
        return cls(whole, lambda _: fixed, template, context)

    def only(self, rows: Ints) -> "Material":
        """With just those items."""
        classes = None if self.context.classes is None else self.context.classes[rows]
        return replace(self, items=self.items[rows], context=replace(self.context, classes=classes))

    def fit(self, without: Ints | None = None) -> Scorer:
        """Fit both parts to all items but those; the template is left as it is."""
        if without is not None:
            return self.only(np.delete(np.arange(len(self.items)), without)).fit()
        items, outliers = self.items, self.context.outliers
        encoder = self.encoder(items.rows if isinstance(items, Described) else items)
        outliers = None if outliers is None else encoder.encode(outliers)
        context = replace(self.context, zeros=encoder.zeros, outliers=outliers)
        x = items if isinstance(items, Described) else encoder.encode(items)
        return Scorer(encoder, self.template.configured().fit(x, context))

    def score(self, scorer: Scorer, rows: Ints, progress: Progress = silent) -> Floats:
        """Some of the items, by one of the fits."""
        if isinstance(self.items, Described):
            return scorer.detector.score(self.items[rows]) / scorer.detector.unit()
        return scorer.assess(self.items[rows], progress).scores
