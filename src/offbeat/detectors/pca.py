"""Reconstruction error after principal component analysis."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from offbeat.arrays import Floats
from offbeat.context import Context
from offbeat.detectors.base import Detector, fitted, setting
from offbeat.detectors.linear import mean_and_covariance, squared_lengths
from offbeat.errors import OffbeatError
from offbeat.storage import stored
from offbeat.validation import require_finite, require_shapes

KEPT_VARIANCE = 0.9


@stored("detector.pca")
@dataclass(kw_only=True)
class PCA(Detector):
    """The squared error left when a row is projected onto the first `n_components` principal axes and back.

    It cannot see a row that is extreme along the axes that it keeps.

    >>> PCA().fit([[0, 0], [1, 1], [2, 2]]).score([[9, 9], [2, 0]]).round(9)
    array([0., 2.])
    """

    name = "pca"
    summary = "For many columns that move together: flags rows that break their linear relations."
    cross_fit_rows = 500
    most_values = 28 * 28

    n_components: int | str = setting(
        "auto", "How many axes to keep; auto keeps 90% of the variance.", int, 1, words=("auto",)
    )
    mean: Floats = fitted()
    discarded: Floats = fitted()  # the other axes: the error is the row's length along them
    noise: float = fitted()  # errors below this are rounding

    def _fit(self, x: Floats, context: Context) -> None:
        self.mean, covariance = mean_and_covariance(x)
        variances, axes = np.linalg.eigh(covariance)  # ascending
        d, total = len(variances), variances.sum()
        if isinstance(self.n_components, str):
            left = max(int(np.searchsorted(np.maximum(variances, 0).cumsum(), (1 - KEPT_VARIANCE) * total, "right")), 1)
        elif (left := d - self.n_components) < 1:
            raise OffbeatError(
                f'The setting "n_components" must be below the number of features, {d}, '
                f"or nothing is left to measure; got {self.n_components}."
            )
        self.discarded, self.noise = np.ascontiguousarray(axes[:, :left].T), float(1e-20 * total)

    def _score(self, x: Floats) -> Floats:
        errors = squared_lengths(x, self.mean, self.discarded)
        errors[errors < self.noise] = 0
        return errors

    def validate(self) -> None:
        super().validate()
        d = math.prod(self.shape)
        require_shapes(self, mean=(d,), discarded=(None, d))
        require_finite(self, "mean", "discarded", "noise")

    def reconstruct(self, x: ArrayLike) -> Floats:
        """Each item projected onto the kept axes and back, in the shape of `x`."""
        rows = self._new_rows(x)
        return (rows - (rows - self.mean) @ self.discarded.T @ self.discarded).reshape(np.shape(x))
