"""What the detectors share that score each part of a photograph."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offbeat.arrays import Details, Floats
from offbeat.detectors.base import Detector, fitted
from offbeat.validation import require


@dataclass(kw_only=True)
class PartByPart(Detector):
    """Subclasses write `_map`. `assess` gives the maps, of shape (n, rows, columns), as `map`."""

    takes = ("pictures",)
    cross_fit_rows = 500

    top: float = fitted(0.01)  # the share of a map's cells, the highest, whose mean is the picture's score

    def validate(self) -> None:
        super().validate()
        require(self.on_pictures, '"shape"')
        require(0 < self.top <= 1, '"top"')

    @abstractmethod
    def _map(self, row: NDArray[Any]) -> Floats:
        """How odd each cell of an even grid over one picture is."""

    def _assess(self, x: Floats) -> tuple[Floats, Details]:
        maps = np.array([self._map(row) for row in x])
        cells = np.sort(maps.reshape(len(maps), -1), axis=1)
        return cells[:, -max(round(self.top * cells.shape[1]), 1) :].mean(axis=1), {"map": maps.astype(np.float32)}

    def _score(self, x: Floats) -> Floats:
        return self._assess(x)[0]
