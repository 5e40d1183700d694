"""The default detector for series."""

from dataclasses import dataclass

import numpy as np

from offbeat.arrays import Floats
from offbeat.context import Context
from offbeat.detectors.base import setting
from offbeat.detectors.knn import KNN
from offbeat.kernels.coreset import coreset
from offbeat.storage import stored

LEAST = 0.01  # in a series without noise, smaller distances are mere rounding
POOL = 8  # times `max_rows`: the most windows that the coreset chooses from


@stored("detector.series-auto")
@dataclass(kw_only=True)
class SeriesAuto(KNN):
    """The mean distance from a row's windows to the nearest normal ones.

    Successive windows are much alike, so many are thinned by a farthest-point coreset, which keeps the rare states.
    """

    name = "auto"
    summary = "The default for --time; start here."
    takes = ("series",)
    keeps_typical_rows = False

    max_rows: int = setting(4000, "The most normal windows to keep.", int, 10)

    def _fit(self, x: Floats, context: Context) -> None:
        if len(x) > self.max_rows:
            x = x[context.random().permutation(len(x))[: POOL * self.max_rows]]
            x = x[coreset(x.astype(np.float32), self.max_rows)]
        super()._fit(x, context)

    def _score(self, x: Floats) -> Floats:
        return np.maximum(super()._score(x), LEAST)
