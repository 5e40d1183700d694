"""One fit of an encoder and a detector to some rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from offbeat.arrays import Floats
from offbeat.context import Context, Progress, silent
from offbeat.detectors import Detector
from offbeat.encoders.features import Features
from offbeat.encoders.pictures import PictureSchema, Pixels
from offbeat.encoders.schema import Schema, Values
from offbeat.storage import stored

BATCH_CELLS = 4_000_000  # features held at once


@stored("scorer")
@dataclass
class Scorer:
    """Fields in, the detector's scores out."""

    features: Features | Pixels
    detector: Detector

    @classmethod
    def fit(cls, values: Floats, schema: Schema | PictureSchema, detector: Detector, context: Context) -> "Scorer":
        """Fit both parts to `values` alone; `detector` itself is left as it is."""
        features = schema.encoder(values, detector.most_values)
        return cls(features, detector.configured().fit(features.encode(values), replace(context, zeros=features.zeros)))

    def score(
        self, values: Values, progress: Progress = silent, adjust: Callable[[Floats, Floats], Floats] | None = None
    ) -> Floats:
        """One score for each row. `adjust(scores, rows)` sees each batch, so that no row is fetched twice."""
        scores = np.empty(len(values))
        for part in self.batches(len(values)):
            progress("Scoring", part.start, len(values))
            rows = values[part]
            own = self.detector.score(self.features.encode(rows)) / self.detector.unit()
            scores[part] = adjust(own, rows) if adjust else own
        progress("Scoring", len(values), len(values))
        return scores

    def batches(self, n: int, weight: int = 1) -> Iterator[slice]:
        """Slices of `n` rows that fit in memory when each row is held `weight` times."""
        size = max(min(BATCH_CELLS // self.features.size, 200_000) // weight, 16)
        return (slice(start, min(start + size, n)) for start in range(0, n, size))
