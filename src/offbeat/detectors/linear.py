"""Second moments and projections, in blocks that stay in the processor's cache."""

from collections.abc import Iterator

import numpy as np

from offbeat.arrays import Floats
from offbeat.errors import OffbeatError

MOST_FEATURES = 4000  # of a full covariance, whose factorisation takes time with their cube


def _centred(x: Floats, centre: Floats) -> Iterator[tuple[slice, Floats]]:
    """Blocks of `x - centre`, transposed. Narrow tables are also laid out so, for NumPy's long loops."""
    d = x.shape[1]
    size = max(32_768 // max(d, 1), 512)
    for start in range(0, len(x), size):
        part = slice(start, start + size)
        yield part, np.subtract(x[part].T, centre[:, None], order="C" if d < 24 else "F")


def mean_and_covariance(x: Floats, *, diagonal: bool = False) -> tuple[Floats, Floats]:
    """The maximum-likelihood estimates; with `diagonal`, the variances alone."""
    if x.shape[1] > MOST_FEATURES and not diagonal:
        raise OffbeatError(
            f"This detector relates every feature to every other, and takes {MOST_FEATURES:,} at most; there are "
            f'{x.shape[1]:,}. Choose "auto", "knn" or "isolation-forest".'
        )
    sample = x[:: max(1, len(x) // 100)]
    guess = sample[0] + (sample - sample[0]).mean(axis=0)  # near enough that no digits cancel
    sums, products = np.zeros(x.shape[1]), np.zeros(x.shape[1:] * (1 if diagonal else 2))
    for _, block in _centred(x, guess):
        sums += block.sum(axis=1)
        products += np.einsum("ij,ij->i", block, block) if diagonal else block @ block.T
    offset = sums / len(x)
    return guess + offset, products / len(x) - (offset**2 if diagonal else np.outer(offset, offset))


def squared_lengths(x: Floats, centre: Floats, axes: Floats) -> Floats:
    """|axes (x - centre)|^2 for each row. `axes` has one row for each direction, or is a diagonal."""
    out = np.empty(len(x))
    with np.errstate(over="ignore"):
        for part, block in _centred(x, centre):
            mapped = axes @ block if axes.ndim == 2 else axes[:, None] * block
            np.einsum("ij,ij->j", mapped, mapped, out=out[part])
    return out
