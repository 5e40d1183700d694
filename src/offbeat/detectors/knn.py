"""Distance to the nearest normal rows."""

import math
from dataclasses import dataclass
from functools import cached_property

from offbeat.arrays import Floats
from offbeat.context import Context
from offbeat.detectors.base import Detector, fitted, setting
from offbeat.kernels.neighbours import Index
from offbeat.storage import stored
from offbeat.validation import require_finite, require_shapes


@stored("detector.knn")
@dataclass(kw_only=True)
class KNN(Detector):
    """The mean Euclidean distance to the `n_neighbors` nearest training rows (Angiulli and Pizzuti, 2002).

    Exact, and keeps every row. It fails where normal data has both tight and loose clusters, or many
    irrelevant columns.

    >>> KNN(n_neighbors=2).fit([[0], [1], [5]]).score([[2]])
    array([1.5])
    """

    name = "knn"
    summary = "A strong, simple baseline when columns matter about equally."
    keeps_typical_rows = True

    n_neighbors: int = setting(5, "How many neighbours to average over.", int, 1, 1000)
    rows: Floats = fitted()

    @cached_property
    def _index(self) -> Index:
        return Index(self.rows, self.n_neighbors)

    def _fit(self, x: Floats, context: Context) -> None:
        self.rows = x.copy()

    def _score(self, x: Floats) -> Floats:
        return self._index.map(x, lambda _, distances, found: distances.mean(axis=1))

    def validate(self) -> None:
        super().validate()
        require_shapes(self, rows=(None, math.prod(self.shape)))
        require_finite(self, "rows")

    def kept_rows(self) -> Floats:
        return self.rows
