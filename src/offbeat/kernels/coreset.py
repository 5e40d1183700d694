"""Thinning many rows to a few that lie near all of them."""

import numpy as np

from offbeat.arrays import Ints, Singles

SHORTLIST, ROUND = 768, 256


def coreset(x: Singles, count: int) -> Ints:
    """The positions of up to `count` rows, each chosen as the farthest from those before it.

    The choice is made in rounds, among a shortlist of the farthest rows, so that the work is matrix products.

    >>> coreset(np.array([[0], [1], [10], [4], [4]], np.float32), 3)
    array([0, 2, 3])
    """
    lengths = np.einsum("ij,ij->i", x, x)
    left, right = np.column_stack([x, np.ones_like(lengths)]), np.column_stack([-2 * x, lengths])
    nearest, chosen, new = np.full(len(x), np.inf, np.float32), [], [0]
    while new:
        chosen += new
        for start in range(0, len(x), 2048):
            part = slice(start, start + 2048)
            np.minimum(nearest[part], (right[new] @ left[part].T).min(axis=0) + lengths[part], out=nearest[part])
        nearest[new] = 0
        listed = np.argpartition(-nearest, min(SHORTLIST, len(x) - 1))[:SHORTLIST]
        between, own, new = left[listed] @ right[listed].T + lengths[listed, None], nearest[listed], []
        for _ in range(min(ROUND, len(chosen), count - len(chosen))):
            if own[best := own.argmax()] <= 1e-5 * lengths[listed[best]]:  # all that are left are copies
                break
            new.append(int(listed[best]))
            np.minimum(own, between[best], out=own)
            own[best] = 0
    return np.array(chosen)
