"""The default detector for tables."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from offbeat.arrays import Bools, Floats, Ints
from offbeat.context import Context
from offbeat.detectors.base import Detector, fitted, setting
from offbeat.detectors.views import View, two_valued
from offbeat.kernels.copies import copies
from offbeat.kernels.neighbours import Index
from offbeat.kernels.residual import MOST_NEIGHBOURS, least_city_block, local_residual
from offbeat.storage import stored

RIDGE = 0.2
SCALE_ROWS = 2000  # training rows on which the measures' usual sizes are found
MEASURES = 7


@stored("detector.auto")
@dataclass(kw_only=True)
class Auto(Detector):
    """Compares a row with its nearest normal rows, in three ways and on two scales, and with all of them.

    The local measures are the city-block distance to the closest row; the Euclidean distance to it,
    over the neighbours' own spacing; and the residual of a ridge regression of the row on its
    neighbours, which catches a broken relation between columns. One scale divides each column by its
    range; the other takes logarithms of lopsided columns and standardises. The seventh measure is the
    Mahalanobis distance on that second scale. Each is divided by its 95th percentile on the training
    rows, and the score is their mean.

    A row that training held once is scored as if it had been left out. One that it held repeatedly
    scores 0, so an anomaly that recurs in the training data is taken for normal.
    """

    name = "auto"
    summary = "The most accurate default; start here."

    n_neighbors: int = setting(
        20, "How many neighbours describe a row's surroundings.", int, 2, MOST_NEIGHBOURS
    )
    max_rows: int = setting(50_000, "The most training rows to keep; fewer score faster.", int, 10)
    rows: Floats = fitted()  # distinct
    repeated: Bools = fitted()
    views: list[View] = fitted()
    spacing: Floats = fitted()  # (views, rows): each row's mean distance to its nearest others
    graded: Ints = fitted()  # columns with more than two values, which the Mahalanobis distance covers
    centre: Floats = fitted()
    whitening: Floats = fitted()
    weights: Floats = fitted()  # of the measures

    @cached_property
    def _indexes(self) -> list[Index]:
        return [Index(view(self.rows), self.n_neighbors + 1) for view in self.views]

    def _fit(self, x: Floats, context: Context) -> None:
        first = copies(x)[0]
        drawn = first[context.random().permutation(len(x))]  # a common row is drawn early
        kept = drawn[np.sort(np.unique(drawn, return_index=True)[1])[: self.max_rows]]
        self.rows = x[kept]
        self.repeated = (np.bincount(first)[kept] > 1) | (len(kept) == 1)
        self.views = [View.by_range(self.rows), View.unskewed(self.rows)]

        self.graded = np.flatnonzero(~two_valued(self.rows))
        z = self._indexes[1].rows[:10_000, self.graded]
        self.centre = z.mean(axis=0)
        covariance = (z - self.centre).T @ (z - self.centre) / len(z)
        covariance += np.eye(len(covariance)) * (0.01 + len(covariance) / len(z))
        self.whitening = np.linalg.inv(np.linalg.cholesky(covariance)).T

        self.spacing, self.weights = np.ones((2, len(kept))), np.full(MEASURES, 1 / MEASURES)
        if len(kept) > 1:
            for v, index in enumerate(self._indexes):
                self.spacing[v] = index.map(index.rows, lambda _, near, found: near[:, 1:].mean(axis=1), k=6)
                self.spacing[v] += 0.1 * self.spacing[v].mean() + 1e-12
            usual = np.quantile(
                self._measures(self.rows[:SCALE_ROWS], np.zeros_like(self.repeated)), 0.95, axis=0
            )
            self.weights /= np.maximum(usual, 1e-12) + (usual == 0)

    def _measures(self, x: Floats, familiar: Bools) -> Floats:
        """The seven measures of each row. A copy of a row that is not `familiar` may not use that row."""
        out = np.empty((len(x), MEASURES))
        for v, (view, index) in enumerate(zip(self.views, self._indexes, strict=True)):
            z = view(x)
            out[:, 3 * v : 3 * v + 3] = index.map(z, partial(self._local, v, familiar), width=3)
        white = (z[:, self.graded] - self.centre) @ self.whitening
        out[:, 6] = np.sqrt(np.einsum("ij,ij->i", white, white)) * (out[:, 3] > 0)
        return out

    def _local(self, v: int, familiar: Bools, z: Floats, distances: Floats, found: Ints) -> Floats:
        nearest = distances[:, 0]
        if found.shape[1] > 1:
            itself = (nearest == 0) & ~familiar[found[:, 0]]
            nearest = np.where(itself, distances[:, 1], nearest)
            found = np.where(itself[:, None], found[:, 1:], found[:, :-1])
        rows, spacing = self._indexes[v].rows, self.spacing[v][found[:, :10]].mean(axis=1)
        city_block, residual = np.empty((2, len(z)))
        least_city_block(z, rows, found, 3, city_block)
        local_residual(
            z, rows, found, RIDGE, 1e-3 * float(self.spacing[v, :SCALE_ROWS].mean()) ** 2, residual
        )
        return np.stack(
            [city_block, nearest / spacing, np.minimum(residual, nearest) / np.sqrt(spacing)], axis=1
        )

    def _score(self, x: Floats) -> Floats:
        return np.asarray((self._measures(x, self.repeated) * self.weights).sum(axis=1))

    def kept_rows(self) -> Floats:
        return self.rows
