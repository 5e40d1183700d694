"""Isolation trees in flat arrays.

Each tree is padded to full depth: node 1 is the root, node i has children 2i and 2i + 1, and a leaf
that ends early sends every row left. So every walk takes the same steps and needs no branch.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from offbeat.arrays import Floats, Ints
from offbeat.kernels import kernel

TOGETHER = 64  # rows that walk one tree while it is in the cache


@kernel
def grow(
    x: Floats,
    random: np.random.Generator,
    size: int,
    columns: NDArray[np.uint32],
    cuts: Floats,
    depths: Ints,
    counts: Ints,
) -> None:
    """Grow each tree on `size` rows: a row goes right if `row[columns[t, node]] > cuts[t, node]`.

    For each position on the last level, `depths` and `counts` get the depth and size of its leaf.
    """
    n, d = x.shape
    trees, width = cuts.shape
    pool, untried = np.empty(n, np.int64), np.empty(d, np.int64)
    for i in range(n):
        pool[i] = i
    for j in range(d):
        untried[j] = j
    keys = np.empty(size)
    spans = np.empty((2 * width, 3), np.int64)  # of each node: first row in `pool`, last + 1, depth
    for t in range(trees):
        for i in range(size):
            other = i + int(random.random() * (n - i))
            pool[i], pool[other] = pool[other], pool[i]
        spans[1, 0], spans[1, 1], spans[1, 2] = 0, size, 0
        for node in range(1, width):
            start, stop, depth = spans[node, 0], spans[node, 1], spans[node, 2]
            columns[t, node], cuts[t, node], edge = 0, np.inf, stop
            ended = node > 1 and cuts[t, node >> 1] == np.inf
            for left in range(0 if ended or stop - start < 2 else d, 0, -1):  # draw columns until one varies
                pick = int(random.random() * left)
                untried[pick], untried[left - 1] = untried[left - 1], untried[pick]
                column, low, high = untried[left - 1], np.inf, -np.inf
                for i in range(start, stop):
                    keys[i] = x[pool[i], column]
                    low, high = min(low, keys[i]), max(high, keys[i])
                if low < high:
                    cut = low + random.random() * (high - low)
                    cut = cut if cut < high else low
                    columns[t, node], cuts[t, node], edge = column, cut, start
                    depth += 1
                    for i in range(start, stop):
                        pool[i], pool[edge] = pool[edge], pool[i]
                        edge += keys[i] <= cut
                    break
            spans[2 * node, 0], spans[2 * node, 1], spans[2 * node, 2] = start, edge, depth
            spans[2 * node + 1, 0], spans[2 * node + 1, 1], spans[2 * node + 1, 2] = edge, stop, depth
        for leaf in range(width):
            depths[t, leaf], counts[t, leaf] = spans[width + leaf, 2], spans[width + leaf, 1] - spans[width + leaf, 0]


@kernel
def ordinals(bits: Ints) -> Ints:
    """Integers in the order of the floats whose `bits` are given. They compare twice as fast."""
    out = np.empty(bits.shape, np.int64)
    for i in range(len(bits)):
        for j in range(bits.shape[1]):
            out[i, j] = bits[i, j] if bits[i, j] >= 0 else -(bits[i, j] & 0x7FFFFFFFFFFFFFFF)
    return out


@kernel
def walk(x: Ints, places: NDArray[np.uint32], cuts: Ints, lengths: Floats, total: Floats) -> None:
    """Set `total` to the sum over trees of `lengths` at the position that each row reaches.

    `x` is the bits of the rows, `cuts` are `ordinals`, and `places` the columns times `TOGETHER`.
    """
    trees, width = cuts.shape
    tile = np.empty(x.shape[1] * TOGETHER, np.int64)  # some rows, column by column
    sums = np.empty(TOGETHER)
    leaves = np.uint64(width)
    for start in range(0, len(x), TOGETHER):
        size = min(TOGETHER, len(x) - start)
        rows = ordinals(x[start : start + size])
        for i in range((size + 7) // 8 * 8):
            sums[i], row = 0, rows[min(i, size - 1)]
            for j in range(len(row)):
                tile[j * TOGETHER + i] = row[j]
        for t in range(trees):
            place, cut, length = places[t], cuts[t], lengths[t]

            def down(node: Any, i: int) -> Any:
                return node + node + np.uint64(tile[place[node] + np.uint64(i)] > cut[node])  # noqa: B023

            for i in range(0, size, 8):  # eight walks in registers hide each other's memory latency
                a = b = c = d = e = f = g = h = np.uint64(1)
                while a < leaves:
                    a, b, c, d = down(a, i), down(b, i + 1), down(c, i + 2), down(d, i + 3)
                    e, f, g, h = down(e, i + 4), down(f, i + 5), down(g, i + 6), down(h, i + 7)
                for lane, node in enumerate((a, b, c, d, e, f, g, h)):
                    sums[i + lane] += length[node - leaves]
        for i in range(size):
            total[start + i] = sums[i]
