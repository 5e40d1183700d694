"""The RBF kernel between many rows and a fixed set of centres."""

import math

import numpy as np

from offbeat.arrays import Floats
from offbeat.kernels import in_blocks, kernel

BLOCK_WORK = 2**18  # multiply-adds in a product that BLAS still does on the calling thread
_TAYLOR = tuple(1 / math.factorial(power) for power in range(11, -1, -1))


class RadialBasis:
    """exp(-gamma |x - centre|^2), with the whole exponent from one matrix product."""

    def __init__(self, centres: Floats, gamma: float) -> None:
        self._origin, self._scale = centres.mean(axis=0), np.sqrt(gamma)
        near = self._extended(centres)
        self._columns = np.ascontiguousarray(np.vstack([2 * near[:, :-2].T, -near[:, -1], -near[:, -2]]))

    def _extended(self, x: Floats) -> Floats:
        """Each row about the origin, then its squared length, then 1."""
        out = np.ones((len(x), x.shape[1] + 2))
        z = np.clip((x - self._origin) * self._scale, -1e100, 1e100, out=out[:, :-2])
        np.einsum("ij,ij->i", z, z, out=out[:, -2])
        return out

    def matrix(self, x: Floats) -> Floats:
        """The kernel's values, of shape (rows, centres)."""
        return np.exp(np.minimum(self._extended(x) @ self._columns, 0))

    def weighted_sums(self, x: Floats, weights: Floats) -> Floats:
        """`matrix(x) @ weights`, without holding the matrix."""
        out = np.zeros(len(x))

        def add(part: slice) -> None:
            rows = self._extended(x[part])
            size = min(max(BLOCK_WORK // rows.size, 8), 1024) // 8 * 8
            for start in range(0, len(weights), size):
                some = slice(start, start + size)
                _add_exponentials(rows @ self._columns[:, some], weights[some], out[part])

        rows_at_once = 64 if x.shape[1] > 16 else 128
        in_blocks(add, len(x), least=rows_at_once, most=rows_at_once)
        return out


@kernel
def _add_exponentials(exponents: Floats, weights: Floats, out: Floats) -> None:
    """Add `exp(exponents) @ weights` to `out`, for exponents up to 0, with a relative error below 1e-13.

    Unlike the C library's exp this is vectorised: a Taylor series for exp(e / 256), squared 8 times.
    """
    for i in range(len(out)):
        total = 0.0
        for j in range(len(weights)):
            small, value = min(max(exponents[i, j], -64.0), 0.0) / 256, 0.0
            for coefficient in _TAYLOR:
                value = value * small + coefficient
            for _ in range(8):
                value *= value
            total += value * weights[j]
        out[i] += total
