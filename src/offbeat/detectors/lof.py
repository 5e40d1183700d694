"""Local Outlier Factor."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from offbeat.arrays import Floats, Ints
from offbeat.context import Context
from offbeat.detectors.base import Detector, fitted, setting
from offbeat.kernels.copies import copies
from offbeat.kernels.neighbours import Index
from offbeat.storage import stored
from offbeat.validation import require_finite, require_shapes


@stored("detector.lof")
@dataclass(kw_only=True)
class LOF(Detector):
    """The neighbours' local reachability density over the row's own (Breunig et al., 2000); about 1 is normal.

        density(p) = 1 / mean over neighbours o of max(distance(p, o), k-distance(o))

    A row with k or more copies would have an infinite density. As the paper suggests, its k-distance
    counts distinct rows instead. LOF misses a row beside a loose group of training outliers.
    """

    name = "lof"
    summary = "For normal data with both tight and loose clusters."
    keeps_typical_rows = True

    n_neighbors: int = setting(20, "How many neighbours make a neighbourhood.", int, 1, 1000)
    rows: Floats = fitted()
    k_distances: Floats = fitted()
    densities: Floats = fitted()

    @cached_property
    def _index(self) -> Index:
        return Index(self.rows, self.n_neighbors + 1)

    def _fit(self, x: Floats, context: Context) -> None:
        self.rows = x.copy()
        distances, found = self._index.query(x)
        self.k_distances = distances[:, -1].copy()
        if (piled := self.k_distances == 0).any():
            first, rank = copies(x)
            piles, pile = np.unique(first[piled], return_inverse=True)
            apart = Index(x[rank == 0], self.n_neighbors + 1).query(x[piles])[0][:, -1]
            self.k_distances[piled] = np.where(apart > 0, apart, 1e-10)[pile]
        own = min(1, len(x) - 1)  # the nearest is the row itself, or a copy, which serves as well
        self.densities = 1 / self._reach(distances[:, own:], found[:, own:])

    def _reach(self, distances: Floats, found: Ints) -> Floats:
        return np.asarray(np.maximum(distances, self.k_distances.take(found)).mean(axis=1))

    def _score(self, x: Floats) -> Floats:
        def factor(_: Floats, distances: Floats, found: Ints) -> Floats:
            return np.asarray(self.densities.take(found).mean(axis=1) * self._reach(distances, found))

        return self._index.map(x, factor, k=max(self._index.k - 1, 1))

    def validate(self) -> None:
        super().validate()
        require_shapes(self, rows=(None, math.prod(self.shape)))
        require_shapes(self, k_distances=(len(self.rows),), densities=(len(self.rows),))
        require_finite(self, "rows", "k_distances", "densities")

    def kept_rows(self) -> Floats:
        return self.rows
