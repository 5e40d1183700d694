"""Isolation Forest."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from offbeat.arrays import Floats, Ints
from offbeat.context import Context
from offbeat.detectors.base import Detector, fitted, setting
from offbeat.kernels import each, forest, in_blocks
from offbeat.storage import stored
from offbeat.validation import require, require_finite, require_shapes


def unbuilt_length(n: ArrayLike) -> Floats:
    """c(n), the mean path length that a tree on n rows would add.

    >>> unbuilt_length([1, 2, 256]).round(3)
    array([ 0.   ,  1.   , 10.245])
    """
    size = np.asarray(n, float)
    others = np.maximum(size - 1, 1)
    usual: Floats = 2 * (np.log(others) + np.euler_gamma) - 2 * others / (others + 1)
    return np.where(size > 2, usual, np.asarray(size == 2, float))


@stored("detector.isolation-forest")
@dataclass(kw_only=True)
class IsolationForest(Detector):
    """How few random cuts separate a row from the rest (Liu, Ting and Zhou, 2008).

    Each tree is grown on `sample_size` rows to a height of ceil(log2 sample_size). A row's path length
    is its depth plus c(leaf size), and its score is 2^(-mean path length / c(sample_size)).

    It misses broken relations between columns, and by itself scores all values beyond the training
    range alike.
    """

    name = "isolation-forest"
    summary = (
        "Very fast on millions of rows, and tolerant of dirty training data; finds extremes, not broken relations."
    )
    cross_fit_rows = 1000

    n_trees: int = setting(100, "How many trees to grow.", int, 1, 10_000)
    sample_size: int = setting(256, "How many rows each tree is grown on.", int, 2, 16_384)
    columns: NDArray[np.uint32] = fitted()
    cuts: Floats = fitted()
    lengths: Floats = fitted()  # each leaf's part of the exponent

    def _fit(self, x: Floats, context: Context) -> None:
        size = min(self.sample_size, len(x))
        shape = self.n_trees, 1 << (size - 1).bit_length()
        self.columns, self.cuts = np.zeros(shape, np.uint32), np.zeros(shape)
        depths, counts = np.empty((2, *shape), np.int64)
        randoms = context.random().spawn(2)

        def grow(half: int) -> None:  # always two halves, so that the trees do not depend on the cores
            part = slice(half * self.n_trees // 2, (half + 1) * self.n_trees // 2)
            forest.grow(x, randoms[half], size, self.columns[part], self.cuts[part], depths[part], counts[part])

        each(grow, range(2))
        unbuilt = unbuilt_length(np.arange(size + 1))
        self.lengths = (depths + unbuilt[counts]) / -(self.n_trees * max(unbuilt[size], 1))

    def validate(self) -> None:
        super().validate()
        require_shapes(self, cuts=(self.n_trees, None), columns=self.cuts.shape, lengths=self.cuts.shape)
        require(self.cuts.shape[1].bit_count() == 1, 'the depth of "cuts"')
        require((self.columns < math.prod(self.shape)).all(), 'the indexes "columns"')
        require_finite(self, "lengths")

    @cached_property
    def _trees(self) -> tuple[NDArray[np.uint32], Ints, Floats]:
        return self.columns * np.uint32(forest.TOGETHER), forest.ordinals(self.cuts.view(np.int64)), self.lengths

    def _score(self, x: Floats) -> Floats:
        total, bits, trees = np.empty(len(x)), x.view(np.int64), self._trees
        in_blocks(lambda part: forest.walk(bits[part], *trees, total[part]), len(x), least=192, most=16_384)
        return np.exp2(total)
