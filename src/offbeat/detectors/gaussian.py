"""One Gaussian density."""

import math
from dataclasses import dataclass

import numpy as np

from offbeat.arrays import Floats
from offbeat.context import Context
from offbeat.detectors.base import Detector, fitted, setting
from offbeat.detectors.linear import mean_and_covariance, squared_lengths
from offbeat.storage import stored
from offbeat.validation import require_finite, require_shapes

FLOOR = 1e-10  # the least variance in any direction, once each column's variance is 1


@stored("detector.gaussian")
@dataclass(kw_only=True)
class Gaussian(Detector):
    """The negative log density under the maximum-likelihood Gaussian:

        ((x - mean)' S^-1 (x - mean) + log det S + d log 2 pi) / 2

    Where the covariance S is singular, the flat directions get a tiny variance, so a row that leaves
    the training data's subspace scores very high. It fails on several clusters and on heavy tails.

    >>> Gaussian().fit([[-1], [1]]).score([[0], [2]]).round(3)
    array([0.919, 2.919])
    """

    name = "gaussian"
    summary = "For one roughly elliptical cloud, such as steady sensor readings; tiny and very fast."
    cross_fit_rows = 1000
    most_values = 28 * 28

    covariance: str = setting("full", "Whether to model how columns vary together.", words=("full", "diagonal"))
    mean: Floats = fitted()
    whitening: Floats = fitted()
    offset: float = fitted()

    def _fit(self, x: Floats, context: Context) -> None:
        diagonal = self.covariance == "diagonal"
        self.mean, covariance = mean_and_covariance(x, diagonal=diagonal)
        variances = covariance if diagonal else np.diag(covariance)
        varies = variances > 0
        deviations = np.sqrt(np.where(varies, variances, 1))
        if diagonal:
            spread = np.where(varies, 1, FLOOR)
            self.whitening = 1 / (deviations * np.sqrt(spread))
        else:
            spread, directions = np.linalg.eigh(covariance / np.outer(deviations, deviations))
            spread = np.maximum(spread, FLOOR)
            self.whitening = np.ascontiguousarray(directions.T / np.outer(np.sqrt(spread), deviations))
        self.offset = float(np.log(2 * np.pi * spread).sum() / 2 + np.log(deviations).sum())

    def validate(self) -> None:
        super().validate()
        d = math.prod(self.shape)
        require_shapes(self, mean=(d,), whitening=(d,) if self.covariance == "diagonal" else (d, d))
        require_finite(self, "mean", "whitening", "offset")

    def _score(self, x: Floats) -> Floats:
        return squared_lengths(x, self.mean, self.whitening) / 2 + self.offset
