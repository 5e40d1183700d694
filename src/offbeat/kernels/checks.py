"""Checking an array in one pass."""

from offbeat.arrays import Floats
from offbeat.kernels import kernel


@kernel
def all_below(x: Floats, limit: float) -> bool:
    """Whether every entry of a contiguous matrix is smaller in size than `limit`, and so not NaN."""
    flat, good = x.reshape(x.size), 0
    for i in range(len(flat)):
        good += abs(flat[i]) < limit
    return good == len(flat)
