"""The exact nearest-neighbour index that all distance-based methods share."""

from collections.abc import Callable

import numpy as np

from offbeat.arrays import Floats, Ints, Singles
from offbeat.errors import OffbeatError
from offbeat.kernels import in_blocks, tree
from offbeat.kernels.copies import copies
from offbeat.kernels.simd import LANES

ROTATED_COLUMNS = range(6, 257)  # where turning to principal axes repays its cost
BOXED_AXES = 24
#: Rescaled rows that are nearer than this are copies, read with another rounding: 2.01 s and 2010 ms.
SAME = 1e-12
LARGEST = 1e300  # of a row's entries, so that their sum over a sample is finite


def _check(condition: object) -> None:
    """Keep from the tree what would make it read outside its arrays, such as NaN from an overflow."""
    if not condition:
        raise OffbeatError("The model holds numbers that no fit gives, and cannot be searched. Fit it again.")


class Index:
    """Finds up to `k` nearest rows by Euclidean distance, exactly as double-precision brute force would.

    Rows are turned to their principal axes, so that boxes fit tightly and the first few axes already
    rule most leaves out. Memory is the rows plus one block of queries.

    >>> Index(np.array([[0.0], [1.0], [5.0]]), 2).query(np.array([[4.0]]))
    (array([[1., 3.]]), array([[2, 1]]))
    """

    def __init__(self, rows: Floats, k: int) -> None:
        _check(rows.ndim == 2 and rows.size > 0 and k > 0 and -LARGEST < rows.min() <= rows.max() < LARGEST)
        self.rows, self.k = np.ascontiguousarray(rows), min(k, len(rows))
        ids = np.flatnonzero(copies(rows)[1] < self.k)  # later copies can never be among the k nearest
        kept = self.rows if len(ids) == len(rows) else rows[ids]
        n, d = kept.shape
        sample = kept[:: max(1, n // 1000)]
        self._centre = sample.mean(axis=0)
        self._scale = 1 / max(float(np.abs(sample - self._centre).max()), 1e-150)
        self._axes = np.empty((0, d))
        if d in ROTATED_COLUMNS and n > 16 * LANES + 24 * d:
            sample = (sample - self._centre) * self._scale
            self._axes = np.ascontiguousarray(np.linalg.eigh(sample.T @ sample)[1].T[::-1])

        leaves = -(-n // LANES)
        nodes = 2 << (leaves - 1).bit_length()
        order = np.arange(n)
        self._axis, self._cut = np.zeros(nodes, np.int64), np.zeros(nodes, np.float32)
        self._boxes = np.zeros((nodes, min(d, BOXED_AXES), 2), np.float32)
        self._tiles = np.empty((leaves, d, LANES), np.float32)
        tree.build(self._project(kept), order, self._axis, self._cut, self._boxes, self._tiles)
        self._sorted, self._ids = kept.take(order, axis=0), ids[order]

    def _project(self, x: Floats) -> Singles:
        _check(x.shape[1:] == self.rows.shape[1:])
        points = np.empty(x.shape, np.float32)
        frame = self._centre, self._axes, self._scale
        in_blocks(lambda part: tree.project(x[part], *frame, points[part]), len(x), least=4096, most=65_536)
        _check(np.isfinite(points).all())
        return points

    def query(self, x: Floats, k: int | None = None) -> tuple[Floats, Ints]:
        """Distances to the nearest rows and their positions, both of shape (n, k), nearest first."""
        k = min(k or self.k, self.k)
        distances, found = np.empty((len(x), k)), np.empty((len(x), k), np.int64)

        def keep(which: Ints, _: Floats, near: Floats, positions: Ints) -> None:
            distances[which], found[which] = near, positions

        self._visit(x, k, keep)
        return distances, found

    def map(
        self,
        x: Floats,
        reduce: Callable[[Floats, Floats, Ints], Floats],
        k: int | None = None,
        width: int = 0,
    ) -> Floats:
        """One number, or `width` of them, for each row, from `reduce(rows, distances, positions)` on blocks."""
        out = np.empty((len(x), width) if width else len(x))

        def keep(which: Ints, block: Floats, near: Floats, positions: Ints) -> None:
            out[which] = reduce(block, near, positions)

        self._visit(x, min(k or self.k, self.k), keep)
        return out

    def _visit(self, x: Floats, k: int, use: Callable[[Ints, Floats, Floats, Ints], None]) -> None:
        """Search in blocks of queries that lie close together, on all cores."""
        x = np.ascontiguousarray(x)
        points = self._project(x)
        home, order = np.empty((2, len(x)), np.int64)
        tree.group_by_leaf(points, self._axis, self._cut, len(self._tiles), home, order)
        index = self._sorted, self._ids, self._axis, self._cut, self._boxes, self._tiles

        def search(part: slice) -> None:
            which = order[part]
            block = x.take(which, axis=0)
            distances, found = np.empty((len(which), k)), np.empty((len(which), k), np.int64)
            tree.search(block, points.take(which, axis=0), home.take(which), *index, distances, found)
            use(which, block, distances, found)

        in_blocks(search, len(x), least=max(min(512, 20_000 // x.shape[1]), 128), most=4096)
