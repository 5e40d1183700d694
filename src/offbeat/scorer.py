"""One fit of an encoder and a detector to some rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from offbeat.arrays import Bools, Floats
from offbeat.context import Context, Progress, silent
from offbeat.detectors import Detector
from offbeat.encoders.columns import Field
from offbeat.encoders.features import Features
from offbeat.kernels.copies import copies
from offbeat.storage import stored

BATCH_CELLS = 4_000_000  # features held at once


@stored("scorer")
@dataclass
class Scorer:
    """Fields in, the detector's scores out."""

    features: Features
    detector: Detector

    @classmethod
    def fit(cls, values: Floats, fields: list[Field], detector: Detector, context: Context) -> "Scorer":
        """Fit both parts to `values` alone; `detector` itself is left as it is."""
        features = Features.fit(values, fields)
        return cls(features, detector.configured().fit(features.encode(values), replace(context, zeros=features.zeros)))

    def score(self, values: Floats, progress: Progress = silent) -> Floats:
        """One score for each row."""
        scores = np.empty(len(values))
        for part in self.batches(len(values)):
            progress("Scoring", part.start, len(values))
            scores[part] = self.detector.score(self.features.encode(values[part]))
        progress("Scoring", len(values), len(values))
        return scores / self.detector.unit()

    def remembers(self, values: Floats) -> Bools:
        """Which rows the detector keeps; none, in data where rows repeat by themselves."""
        kept = self.detector.kept_rows()
        if not len(kept) or (copies(values)[1] > 0).mean() > 0.05:
            return np.zeros(len(values), bool)
        return copies(np.vstack([kept, self.features.encode(values)]))[0][len(kept) :] < len(kept)

    def batches(self, n: int, weight: int = 1) -> Iterator[slice]:
        """Slices of `n` rows that fit in memory when each row is held `weight` times."""
        size = max(min(BATCH_CELLS // len(self.features.owner), 200_000) // weight, 16)
        return (slice(start, min(start + size, n)) for start in range(0, n, size))
