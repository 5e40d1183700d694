"""Finding rows that are exact copies of each other."""

import numpy as np

from offbeat.arrays import Floats, Ints
from offbeat.kernels import kernel


@kernel
def _number_copies(bits: Ints, slots: Ints, first: Ints, rank: Ints) -> None:
    n, d = bits.shape
    latest = np.empty(n, np.int64)
    for i in range(n):
        code = 0
        for j in range(d):
            code = (code ^ bits[i, j]) * 0x2545F4914F6CDD1D
            code ^= (code >> 32) & 0xFFFFFFFF
        while True:
            code &= len(slots) - 1
            other = slots[code]
            if other < 0:
                slots[code], first[i], rank[i], latest[i] = i, i, 0, 0
                break
            j = 0
            while j < d and bits[i, j] == bits[other, j]:
                j += 1
            if j == d:
                latest[other] += 1
                first[i], rank[i] = other, latest[other]
                break
            code += 1


def copies(x: Floats) -> tuple[Ints, Ints]:
    """For each row, the position of its first copy and the number of copies before it.

    >>> copies(np.array([[1.0], [2.0], [1.0], [1.0]]))
    (array([0, 1, 0, 0]), array([0, 0, 1, 2]))
    """
    first, rank = np.empty((2, len(x)), np.int64)
    slots = np.full(2 << len(x).bit_length(), -1)
    _number_copies(np.add(x, 0.0, order="C").view(np.int64), slots, first, rank)  # -0.0 + 0.0 is 0.0
    return first, rank
