"""How badly a row's neighbours reproduce it."""

import numpy as np

from offbeat.arrays import Floats, Ints
from offbeat.kernels import kernel
from offbeat.kernels.simd import AT_ONCE, LANES, ROOMY, load, multiply_add, splat, store

MOST_NEIGHBOURS = LANES - 1


@kernel
def local_residual(x: Floats, rows: Floats, found: Ints, ridge: float, floor: float, out: Floats) -> None:
    """Set `out[i]` to the root of the least value of |r - w A|^2 + penalty |w|^2 over weights w.

    A holds the neighbours `rows[found[i]]` and r is `x[i]`, both less the neighbours' mean. The
    penalty is `ridge` times the mean squared length of A's rows, plus `floor`.
    """
    k, d = found.shape[1], x.shape[1]
    size = (k + 4) // 4 * 4
    mean = np.empty(d)
    columns = np.empty((d, LANES), np.float32)  # A's rows in the first lanes, then r
    gram = np.empty((LANES, LANES), np.float32)
    for j in range(d):
        store(columns, j * LANES, splat(0))
    for i in range(len(x)):
        for j in range(d):
            mean[j] = 0
        for a in range(k):
            row = found[i, a]
            for j in range(d):
                mean[j] += rows[row, j]
        length = 1e-300
        for j in range(d):
            mean[j] /= k
            length += (x[i, j] - mean[j]) ** 2
        length = np.sqrt(length)
        for j in range(d):  # as a unit vector, which single precision can hold however far the row lies
            columns[j, k] = (x[i, j] - mean[j]) / length
        for a in range(k):
            row = found[i, a]
            for j in range(d):
                columns[j, a] = rows[row, j] - mean[j]

        for a in range(0, size, AT_ONCE):
            g0 = g1 = g2 = g3 = splat(0)
            for j in range(d):
                column = load(columns, j * LANES)
                g0 = multiply_add(column, splat(columns[j, a]), g0)
                g1 = multiply_add(column, splat(columns[j, a + 1]), g1)
                if ROOMY:
                    g2 = multiply_add(column, splat(columns[j, a + 2]), g2)
                    g3 = multiply_add(column, splat(columns[j, a + 3]), g3)
            store(gram, a * LANES, g0)
            store(gram, (a + 1) * LANES, g1)
            if ROOMY:
                store(gram, (a + 2) * LANES, g2)
                store(gram, (a + 3) * LANES, g3)
        trace = 0.0
        for a in range(k):
            trace += gram[a, a]
        penalty = ridge * trace / k + floor

        for a in range(k):  # Gaussian elimination leaves the least value in the last corner
            pivot, inverse = load(gram, a * LANES), np.float32(-1 / (gram[a, a] + penalty))
            for b in range(a + 1, k + 1):
                store(gram, b * LANES, multiply_add(pivot, splat(gram[a, b] * inverse), load(gram, b * LANES)))
        out[i] = length * np.sqrt(max(float(gram[k, k]), 0.0))


@kernel
def whitened_length(x: Floats, lower: Floats, out: Floats) -> None:
    """Set `out[i]` to |lower x[i]|, for a lower triangle. Unlike a matrix product's, no bit depends on other rows."""
    for i in range(len(x)):
        total = 0.0
        for a in range(len(lower)):
            along = 0.0
            for j in range(a + 1):
                along += lower[a, j] * x[i, j]
            total += along * along
        out[i] = np.sqrt(total)


@kernel
def least_city_block(x: Floats, rows: Floats, found: Ints, count: int, out: Floats) -> None:
    """Set `out[i]` to the smallest sum of absolute differences from the first `count` neighbours."""
    for i in range(len(x)):
        out[i] = np.inf
        for a in range(min(count, found.shape[1])):
            row, total = found[i, a], 0.0
            for j in range(x.shape[1]):
                total += abs(x[i, j] - rows[row, j])
            out[i] = min(out[i], total)
