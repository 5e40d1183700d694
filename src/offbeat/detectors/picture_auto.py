"""The default detector for small pictures."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offbeat.arrays import Bools, Floats, Ints, Singles
from offbeat.context import Context
from offbeat.detectors import descriptors
from offbeat.detectors.auto import distinct_sample, without_itself
from offbeat.detectors.base import Detector, fitted, setting
from offbeat.kernels.neighbours import Index
from offbeat.kernels.residual import MOST_NEIGHBOURS, local_residual
from offbeat.storage import stored
from offbeat.validation import require_finite, require_shapes

RIDGE = 1.0
SCALE_ROWS, TAIL = 500, (0.95, 0.99)
WEIGHTS = (1, 0.5, 0.7)  # of shapes, light and colours


@stored("detector.picture-auto")
@dataclass(kw_only=True)
class PictureAuto(Detector):
    """Describes a picture's shapes, light and colours, and asks how well the most similar normal ones explain each.

    Each description is ridge-regressed on its nearest normal ones. The three residuals are divided by their sizes
    in the upper tail of the training pictures, weighted, and joined by a 4-norm, so that the largest leads.
    A picture that training held once is scored as if it had been left out.

    It takes in the whole picture at once, so it misses a defect of a few pixels, and subjects must be roughly aligned.
    """

    name = "auto"
    summary = "The most accurate default for small pictures; needs no PyTorch."
    takes = ("pictures",)
    kept_as = descriptors.KEPT_AS
    most_values = 3 * 64 * 64

    n_neighbors: int = setting(24, "How many similar pictures explain each one.", int, 2, MOST_NEIGHBOURS)
    max_rows: int = setting(10_000, "The most training pictures whose descriptions are kept.", int, 10)
    rows: Singles = fitted()  # distinct
    repeated: Bools = fitted()
    weights: Floats = fitted()

    def _rows(self, items: NDArray[Any]) -> Floats:
        return descriptors.describe(items).astype(np.float32).astype(float)

    def _parts(self, x: Floats) -> list[Floats]:
        return np.split(x, np.cumsum(descriptors.widths(self.shape))[:-1], axis=1)

    @cached_property
    def _indexes(self) -> list[Index]:
        return [Index(part, self.n_neighbors + 1) for part in self._parts(self.kept_rows())]

    def _fit(self, x: Floats, context: Context) -> None:
        kept, self.repeated = distinct_sample(x, self.max_rows, context)
        self.rows = x[kept].astype(np.float32)
        usual = np.quantile(self._residuals(x[kept[:SCALE_ROWS]], np.zeros_like(self.repeated)), TAIL, axis=0)
        brightness = float(np.linalg.norm(self._parts(x[kept[:SCALE_ROWS]])[1], axis=1).mean()) or 1.0
        least = np.array([0.01, 0.005 * brightness, 0.005 * brightness])[: usual.shape[1]]  # about a level in 255
        self.weights = np.array(WEIGHTS[: len(least)]) / np.maximum(usual.mean(axis=0), least)

    def _residuals(self, x: Floats, familiar: Bools) -> Floats:
        def residual(rows: Floats, z: Floats, distances: Floats, found: Ints) -> Floats:
            out = np.empty(len(z))
            distances, found = without_itself(distances, found, familiar)
            local_residual(z, rows, found, RIDGE, 1e-20, out)
            return np.minimum(out, distances[:, 0])

        pairs = zip(self._indexes, self._parts(x), strict=True)
        return np.column_stack([index.map(part, partial(residual, index.rows)) for index, part in pairs])

    def _score(self, x: Floats) -> Floats:
        return np.asarray(np.linalg.norm(self._residuals(x, self.repeated) * self.weights, 4, axis=1))

    def validate(self) -> None:
        super().validate()
        widths = descriptors.widths(self.shape)
        require_shapes(self, repeated=(None,), rows=(self.repeated.size, sum(widths)), weights=(len(widths),))
        require_finite(self, "rows", "weights")

    def kept_rows(self) -> Floats:
        return self.rows.astype(float)
