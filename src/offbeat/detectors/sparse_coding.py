"""A learnt dictionary of normal patches."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from offbeat.arrays import Floats, Singles
from offbeat.context import Context
from offbeat.detectors.base import fitted, setting
from offbeat.detectors.linear import mean_and_covariance, squared_lengths
from offbeat.detectors.mapping import PartByPart
from offbeat.storage import stored
from offbeat.validation import require, require_finite, require_shapes

SAMPLE, ROUNDS, STEPS = 6000, 8, 30  # patches and rounds of learning; steps of the lasso


def lasso(x: Singles, atoms: Singles, penalty: float, steps: int = STEPS) -> Singles:
    """For each row, the code that minimises |x - code atoms|^2 / 2 + penalty |code|_1, by over-relaxed ADMM."""
    inverse = np.linalg.inv(atoms @ atoms.T + np.eye(len(atoms), dtype=np.float32))
    start = x @ (atoms.T @ inverse)
    code, slack = np.zeros((2, *start.shape), np.float32)
    for _ in range(steps):
        moved = 1.7 * (start + (code - slack) @ inverse) - 0.7 * code + slack
        slack = np.clip(moved, -penalty, penalty)
        code = moved - slack
    return np.asarray(code)


@stored("detector.sparse-coding")
@dataclass(kw_only=True)
class SparseCoding(PartByPart):
    """How badly a dictionary learnt on normal patches codes each new one (Boracchi, Carrera and Wohlberg, 2014).

    A patch, in grey and less its mean, is coded by the lasso. The logarithms of its error and of its code's L1 norm
    are watched jointly: a patch's oddness is their Mahalanobis distance under the normal patches. A picture's score
    is the mean of its top 1% of patches.

    It suits even textures. It sees neither colour nor overall brightness.
    """

    name = "sparse-coding"
    summary = "For defects in textures, with a map of where; needs no PyTorch and no pretrained network."
    most_values = 3 * 256 * 256

    patch_size: int = setting(15, "The side of a patch in pixels.", int, 2, 48)
    n_atoms: int = setting(32, "How many patterns the dictionary has.", int, 1, 1024)
    penalty: float = setting(0.1, "The weight of the code's L1 norm, for a patch of typical contrast.", float)
    contrast: float = fitted()
    atoms: Singles = fitted()
    mean: Floats = fitted()
    whitening: Floats = fitted()

    def validate(self) -> None:
        super().validate()
        require_shapes(self, atoms=(self.n_atoms, math.prod(self._sides)), mean=(2,), whitening=(2, 2))
        require_finite(self, "contrast", "atoms", "mean", "whitening")
        require(self.contrast > 0, '"contrast"')
        require(np.abs(self.atoms).max() <= 1.001, 'the lengths of "atoms"')

    @property
    def _sides(self) -> list[int]:
        """The height and width of a patch: at most half of the picture's."""
        return [min(self.patch_size, max(side // 2, 1)) for side in self.shape[:2]]

    def _rows(self, items: NDArray[Any]) -> Any:
        return items.mean(axis=3)

    def _patches(self, picture: Singles) -> Singles:
        """(rows, columns, pixels), about a quarter of a patch apart."""
        sides = self._sides
        padded = np.pad(picture, [((side - 1) // 2, side // 2) for side in sides], "reflect")
        down, across = (slice((step := -(-side // 4)) // 2, None, step) for side in sides)
        patches = sliding_window_view(padded, sides)[down, across]
        patches = patches.reshape(*patches.shape[:2], -1)
        return np.asarray(patches - patches.mean(axis=2, keepdims=True))

    def _fit(self, x: Floats, context: Context) -> None:
        random, picked = context.random(), context.random().permutation(len(x))[:500]
        every = (patches.reshape(-1, patches.shape[2]) for patches in map(self._patches, x[picked]))
        drawn = [patches[random.integers(len(patches), size=2 * -(-SAMPLE // len(picked)))] for patches in every]
        learning, checking = (np.concatenate([patches[half::2] for patches in drawn]) for half in (0, 1))
        self.contrast = float(np.linalg.norm(learning, axis=1).mean()) or 1.0
        learning /= self.contrast

        atoms = learning[random.integers(len(learning), size=self.n_atoms)]
        for _ in range(ROUNDS):  # the method of optimal directions
            atoms = atoms + 1e-6 * random.standard_normal(atoms.shape, np.float32)  # none may be all 0
            code = lasso(learning, atoms := atoms / np.linalg.norm(atoms, axis=1, keepdims=True), self.penalty, 12)
            gram = code.T @ code + 1e-2 * np.eye(len(atoms), dtype=np.float32)
            atoms = np.linalg.solve(gram, code.T @ learning + 1e-2 * atoms)
        self.atoms = atoms / np.linalg.norm(atoms, axis=1, keepdims=True)
        self.mean, covariance = mean_and_covariance(self._indicators(checking))
        self.whitening = np.linalg.inv(np.linalg.cholesky(covariance + 1e-4 * np.eye(2)))

    def _indicators(self, patches: Singles) -> Floats:
        x = np.clip(patches / np.float32(self.contrast), -1e9, 1e9)
        code = lasso(x, self.atoms, self.penalty)
        both = np.column_stack([np.linalg.norm(x - code @ self.atoms, axis=1), np.abs(code).sum(axis=1)])
        return np.asarray(np.log(0.5 + both.astype(float)))

    def _map(self, row: NDArray[Any]) -> Floats:
        patches = self._patches(row)
        indicators = self._indicators(patches.reshape(-1, patches.shape[2]))
        return np.sqrt(squared_lengths(indicators, self.mean, self.whitening)).reshape(patches.shape[:2])
