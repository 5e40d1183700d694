"""The default detector for tables."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from offbeat.arrays import Bools, Floats, Ints
from offbeat.context import Context
from offbeat.detectors.base import Detector, fitted, setting
from offbeat.detectors.linear import mean_and_covariance
from offbeat.detectors.views import View, two_valued
from offbeat.kernels import each, in_blocks
from offbeat.kernels.copies import copies
from offbeat.kernels.neighbours import SAME, Index
from offbeat.kernels.residual import MOST_NEIGHBOURS, least_city_block, local_residual, whitened_length
from offbeat.storage import stored
from offbeat.validation import require, require_finite, require_indexes, require_shapes

RIDGE = 0.2
SCALE_ROWS = 2000  # training rows on which the measures' usual sizes are found
KEPT_CELLS = 1_800_000
TAIL = (0.95, 0.99, 0.998)  # so far out that a long-tailed measure cannot drown the others at the threshold
MEASURES = 7
MOST_GRADED = 1000  # columns in the Mahalanobis distance, whose cost grows with their square


def distinct_sample(x: Floats, most: int, context: Context) -> tuple[Ints, Bools]:
    """The positions of up to `most` distinct rows in random order, and which of them `x` repeats."""
    first = copies(x)[0]
    drawn = first[context.random().permutation(len(x))]  # a common row is drawn early
    kept = drawn[np.sort(np.unique(drawn, return_index=True)[1])[:most]]
    return kept, (np.bincount(first)[kept] > 1) | (len(kept) == 1)


def without_itself(distances: Floats, found: Ints, familiar: Bools) -> tuple[Floats, Ints]:
    """One neighbour fewer: the row's own copy, unless that is `familiar`, or else the furthest."""
    if found.shape[1] == 1:
        return distances, found
    itself = (distances[:, :1] < SAME) & ~familiar[found[:, :1]]
    return np.where(itself, distances[:, 1:], distances[:, :-1]), np.where(itself, found[:, 1:], found[:, :-1])


@stored("detector.auto")
@dataclass(kw_only=True)
class Auto(Detector):
    """Compares a row with its nearest normal rows, on two scales, and with all normal rows together.

    One scale divides each column by its range; the other takes logarithms of lopsided columns and
    standardises. On both it measures the city-block distance to the closest row, and the residual of a
    ridge regression of the row on its neighbours, which catches a broken relation between columns. The
    second scale adds the mean distance to the neighbours, the least distance over the neighbours' own
    spacing, and the Mahalanobis distance. Each of the seven is divided by its size in the upper tail of
    the training rows, and the score is their root mean square.

    A row that training held once is scored as if it had been left out. One that it held repeatedly
    scores 0, so an anomaly that recurs in the training data is taken for normal.
    """

    name = "auto"
    summary = "The most accurate default; start here."
    takes = ("tables",)
    keeps_typical_rows = True

    n_neighbors: int = setting(20, "How many neighbours describe a row's surroundings.", int, 2, MOST_NEIGHBOURS)
    max_rows: int | str = setting(
        "auto",
        "The most training rows to keep; auto is 50,000, down to 10,000 for wide tables.",
        int,
        10,
        words=("auto",),
    )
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
        return each(
            lambda view: Index(view(self.rows), self.n_neighbors + 1), self.views, worth=self.rows.size > 50_000
        )

    def _fit(self, x: Floats, context: Context) -> None:
        most = min(max(KEPT_CELLS // x.shape[1], 10_000), 50_000) if isinstance(self.max_rows, str) else self.max_rows
        kept, self.repeated = distinct_sample(x, most, context)
        self.rows = x[kept]
        self.views = [View.by_range(self.rows), View.unskewed(self.rows, context.zeros)]

        self.graded = np.flatnonzero(~two_valued(self.rows))
        self.graded = self.graded[:: len(self.graded) // MOST_GRADED + 1]
        z = self._indexes[1].rows[:10_000, self.graded]
        self.centre, covariance = mean_and_covariance(z)
        covariance += np.eye(len(covariance)) * (1e-4 + (len(covariance) / len(z)) ** 2 / 2)
        self.whitening = np.linalg.inv(np.linalg.cholesky(covariance))

        self.spacing, self.weights = np.ones((2, len(kept))), np.full(MEASURES, MEASURES**-0.5)
        if len(kept) > 1:
            for v, index in enumerate(self._indexes):
                self.spacing[v] = index.map(index.rows, lambda _, near, found: near[:, 1:].mean(axis=1), k=6)
                self.spacing[v] += 0.1 * self.spacing[v].mean() + 1e-12
            measures = self._measures(self.rows[:SCALE_ROWS], np.zeros_like(self.repeated))
            usual = np.quantile(measures, TAIL, axis=0).mean(axis=0)
            self.weights /= np.maximum(usual, 1e-12) + (usual == 0)

    def _measures(self, x: Floats, familiar: Bools) -> Floats:
        """The seven measures of each row. A copy of a row that is not `familiar` may not use that row."""
        ranged, unskewed = (view(x) for view in self.views)
        out = np.empty((len(x), MEASURES))
        out[:, :2] = self._indexes[0].map(ranged, partial(self._local, 0, familiar), width=4)[:, :2]
        out[:, 2:6] = self._indexes[1].map(unskewed, partial(self._local, 1, familiar), width=4)
        centred, lengths = np.subtract(unskewed[:, self.graded], self.centre, order="C"), np.empty(len(x))
        in_blocks(
            lambda part: whitened_length(centred[part], self.whitening, lengths[part]), len(x), least=4096, most=65_536
        )
        out[:, 6] = lengths
        out[(out[:, 0] < SAME) & (out[:, 2] < SAME * 1e3)] = 0  # a logarithm magnifies small values' rounding
        return out

    def _local(self, v: int, familiar: Bools, z: Floats, distances: Floats, found: Ints) -> Floats:
        distances, found = without_itself(distances, found, familiar)
        rows, nearest = self._indexes[v].rows, distances[:, 0]
        spacing = self.spacing[v][found[:, :10]].mean(axis=1)
        city_block, residual = np.empty((2, len(z)))
        least_city_block(z, rows, found, 3, city_block)
        local_residual(z, rows, found, RIDGE, 1e-3 * float(self.spacing[v, :SCALE_ROWS].mean()) ** 2, residual)
        residual = np.minimum(residual, nearest) / np.sqrt(spacing)
        return np.stack([city_block, residual, distances.mean(axis=1), nearest / spacing], axis=1)

    def _score(self, x: Floats) -> Floats:
        scaled = np.minimum(self._measures(x, self.repeated) * self.weights, 1e150)
        scaled[:, :2] = np.arcsinh(scaled[:, :2])  # by range, a long tail's next record would drown all else
        return np.asarray(np.sqrt(np.einsum("ij,ij->i", scaled, scaled)))

    def validate(self) -> None:
        super().validate()
        require_shapes(self, rows=(None, self.shape[0]))
        require_indexes(self, "graded", self.shape[0])
        n, graded = len(self.rows), len(self.graded)
        require_shapes(
            self, repeated=(n,), spacing=(2, n), centre=(graded,), whitening=(graded, graded), weights=(MEASURES,)
        )
        require([view.origin.size for view in self.views] == 2 * self.shape, '"views"')
        require_finite(self, "rows", "spacing", "centre", "whitening", "weights")
        require((self.spacing > 0).all(), '"spacing"')

    def kept_rows(self) -> Floats:
        return self.rows
