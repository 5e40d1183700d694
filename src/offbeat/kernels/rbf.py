"""The RBF kernel between many rows and a fixed set of centres."""

import numpy as np

from offbeat.arrays import Floats
from offbeat.kernels import in_blocks

BLOCK_WORK = 2**18  # multiply-adds in a product that BLAS still does on the calling thread


class RadialBasis:
    """exp(-gamma |x - centre|^2), with the whole exponent from one matrix product."""

    def __init__(self, centres: Floats, gamma: float) -> None:
        self._origin, self._scale = centres.mean(axis=0), np.sqrt(gamma)
        near = self._extended(centres)
        self._centres = np.column_stack([2 * near[:, :-2], -near[:, -1], -near[:, -2]])

    def _extended(self, x: Floats) -> Floats:
        """Each row about the origin, then its squared length, then 1."""
        out = np.ones((len(x), x.shape[1] + 2))
        z = np.clip((x - self._origin) * self._scale, -1e100, 1e100, out=out[:, :-2])
        np.einsum("ij,ij->i", z, z, out=out[:, -2])
        return out

    @staticmethod
    def _values(rows: Floats, centres: Floats) -> Floats:
        exponents = rows @ centres.T
        np.clip(exponents, -600, 0, out=exponents)  # smaller values would take exp's slow path
        return np.exp(exponents, out=exponents)

    def matrix(self, x: Floats) -> Floats:
        """The kernel's values, of shape (rows, centres)."""
        return self._values(self._extended(x), self._centres)

    def weighted_sums(self, x: Floats, weights: Floats) -> Floats:
        """`matrix(x) @ weights`, without holding the matrix."""
        out = np.zeros(len(x))

        def add(part: slice) -> None:
            rows = self._extended(x[part])
            size = max(BLOCK_WORK // rows.size, 1)
            for start in range(0, len(weights), size):
                some = slice(start, start + size)
                out[part] += self._values(rows, self._centres[some]) @ weights[some]

        in_blocks(add, len(x), least=48, most=48)
        return out
