"""Isolation trees in flat arrays.

Each tree is padded to full depth: node 1 is the root, node i has children 2i and 2i + 1, and a leaf
that ends early sends every row left. So every walk takes the same steps and needs no branch.
"""

import numpy as np
from numpy.typing import NDArray

from offbeat.arrays import Floats, Ints
from offbeat.kernels import kernel

TOGETHER = 64  # rows that walk a tree side by side, hiding each other's memory latency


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
def walk(x: Floats, columns: NDArray[np.uint32], cuts: Floats, lengths: Floats, total: Floats) -> None:
    """Set `total` to the sum over trees of `lengths` at the position that each row reaches."""
    trees, width = cuts.shape
    nodes = np.empty(TOGETHER, np.uint64)
    for start in range(0, len(x), TOGETHER):
        rows = x[start : start + TOGETHER]
        sums = total[start : start + TOGETHER]
        for i in range(len(rows)):
            sums[i] = 0
        for t in range(trees):
            for i in range(len(rows)):
                nodes[i] = 1
            reach = 1
            while reach < width:
                for i in range(len(rows)):
                    node = nodes[i]
                    nodes[i] = node + node + np.uint64(rows[i, columns[t, node]] > cuts[t, node])
                reach *= 2
            for i in range(len(rows)):
                sums[i] += lengths[t, nodes[i] - np.uint64(width)]
