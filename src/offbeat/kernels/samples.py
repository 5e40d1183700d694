"""Distances to small samples of rows, one sample in each vector."""

import numpy as np

from offbeat.arrays import Floats, Singles
from offbeat.kernels import kernel
from offbeat.kernels.simd import LANES, load, maximum, multiply_add, splat, store, subtract


@kernel
def mean_least_distance(x: Singles, samples: Singles, euclidean: bool, out: Floats) -> None:
    """Set `out[i]` to the mean, over `samples` (count, columns, 32), of the distance to the nearest member.

    The distance is city-block unless `euclidean`. Members equal to the row do not count.
    """
    count, d, _ = samples.shape
    totals = np.empty(LANES, np.float32)
    bits = totals.view(np.uint32)  # in the same order as the floats; less one, a zero comes last
    for i in range(len(x)):
        out[i] = 0
        for s in range(count):
            total = splat(0)
            for j in range(d):
                members, own = load(samples, (s * d + j) * LANES), splat(x[i, j])
                step = maximum(subtract(members, own), subtract(own, members))
                total = multiply_add(step, step if euclidean else splat(1), total)
            store(totals, 0, total)
            least = np.uint32(0xFFFFFFFF)
            for lane in range(LANES):
                least = min(least, np.uint32(bits[lane] - np.uint32(1)))
            bits[0] = least + np.uint32(1)
            out[i] += (np.sqrt(totals[0]) if euclidean else totals[0]) / count
