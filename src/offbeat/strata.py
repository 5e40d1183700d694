"""What the rows of a file are sorted by. Rows with the same value there make one stratum, numbered from 0."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offbeat.arrays import Bools, Floats, Ints

#: The most strata that are taken for sorted classes when nothing names them, and their least usual length. More, or
#: shorter ones, are taken for objects, of which the future brings new ones.
MOST_CLASSES, LEAST_CLASS = 16, 30
#: The least usual size of strata within which a dependence can still be seen.
LEAST_STRATUM = 9
#: How far the change between the means of two adjoining windows must stand out to be abrupt, in robust deviations.
ABRUPT = 5.0
#: A column is a sort key, or part of a clock, if more than this share of its steps go one way.
ONE_WAY = 0.8
#: The most columns that make a clock, from the year to the second. More keys are a sort, whatever their steps.
CLOCK_PARTS = 6
#: Ranges of a sort key within which other columns' means are taken off. More would also take off a log's slow swings.
KEY_RANGES = 24


def refined(strata: Ints, codes: Ints) -> Ints:
    """Number the distinct pairs of a stratum and a code."""
    if not codes.any():
        return strata
    return np.unique(strata * (codes.max() + 1) + codes, return_inverse=True)[1]


def regimes(x: Floats) -> Ints:
    """Number the long stretches between abrupt changes, such as classes that were saved one after the other."""
    most = min(MOST_CLASSES, len(x) // LEAST_CLASS)
    if most < 2:
        return np.zeros(len(x), np.int64)
    stride = len(x) // 4000 + 1
    sums = np.cumsum(np.pad(x[::stride], [(1, 0), (0, 0)]), axis=0)
    window = max(len(sums) // 60, 8)
    changes = np.linalg.norm(sums[2 * window :] - 2 * sums[window:-window] + sums[: -2 * window], axis=1)

    # Peaks are taken from the highest. Each is judged against the places that are left, as other peaks would hide it.
    peaks: list[int] = []
    abrupt, left = 0, np.ones(len(changes), bool)
    while len(peaks) < MOST_CLASSES:
        peak = int(np.where(left, changes, -1).argmax())
        left[max(peak - window, 0) : peak + window] = False
        if left.mean() < 0.3:
            break
        peaks.append(peak)
        low, median = np.quantile(changes[left], [0.16, 0.5])
        if changes[peak] > median + ABRUPT * (median - low):
            abrupt = len(peaks)
    cuts = (np.sort(peaks[:abrupt]) + window) * stride if abrupt < most else []
    return np.searchsorted(cuts, np.arange(len(x)), "right")


def by_folder(folders: Ints, strata: Ints) -> Ints:
    """Divide `strata` further by the pictures' sub-folders, if those are few and large enough to be classes."""
    count = len(np.unique(folders))
    return refined(strata, folders) if count <= min(MOST_CLASSES, len(folders) / LEAST_CLASS) else strata


def by_categories(categories: Floats, strata: Ints) -> Ints:
    """Divide `strata` further by each value of a column of `categories` that comes in one run only."""
    for column in categories.T:
        codes = np.unique(column, return_inverse=True)[1]
        run_starts = np.flatnonzero(np.diff(codes, prepend=-1))
        in_one_run = np.bincount(codes[run_starts]) == 1
        strata = refined(strata, np.where(in_one_run[codes], codes + 1, 0))
    return strata


def by_runs(columns: Iterable[NDArray[Any]], strata: Ints) -> Ints:
    """Divide `strata` further by the values of each column that comes in runs, while they stay long enough to test."""
    for column in columns:
        changes = (column[1:] != column[:-1]).sum()
        if 0 < changes < len(column) / LEAST_STRATUM:
            finer = refined(strata, np.unique(column, return_inverse=True)[1])
            strata = finer if usual_size(finer) >= LEAST_STRATUM else strata
    return strata


def usual_size(strata: Ints) -> int:
    """Return the size of the median row's stratum."""
    return int(np.median(np.bincount(strata)[strata]))


def one_way(numbers: Floats) -> tuple[Bools, Ints]:
    """Return which columns nearly always step the same way, like a sort key or a clock, and how often each does not."""
    head = numbers[:5000]
    rises, falls = (head[1:] > head[:-1]).sum(axis=0), (head[1:] < head[:-1]).sum(axis=0)
    return np.maximum(rises, falls) > ONE_WAY * (rises + falls), np.minimum(rises, falls)


def has_second_key(numbers: Floats) -> bool:
    """Whether the rows are sorted by one column and then by another. A day, an hour and a minute do not count."""
    steps = np.diff(np.nan_to_num(numbers[:5000], posinf=0), axis=0)
    tied, level = np.ones(len(steps), bool), 0  # the pairs of rows that the keys so far leave in either order
    while (keys := (steps[tied] > 0).any(axis=0) != (steps[tied] < 0).any(axis=0)).any():
        for column in steps[tied][:, keys].T if level else ():
            moves = column[column != 0]
            if len(moves) >= 20 and (moves == np.median(moves)).mean() < 0.6:
                return True
        tied &= (steps[:, keys] == 0).all(axis=1)
        level += 1
    return level > CLOCK_PARTS


def without_keys(x: Floats, keys: Floats) -> Floats:
    """Return what is left of the columns of `x` once what the sort `keys` foretell is taken off.

    A column of which under a tenth of the variance is left follows the keys, and is dropped.
    """
    left = x.copy()
    for key in np.nan_to_num(keys, posinf=0).T:
        edges = np.unique(np.quantile(key, np.linspace(0, 1, KEY_RANGES + 1), method="nearest"))
        ranges = np.searchsorted(edges, key)
        counts = np.maximum(np.bincount(ranges), 1)
        for column in left.T:
            foretold = (np.bincount(ranges, column) / counts)[ranges]
            if foretold.var() > 3 * len(edges) / len(x) * column.var():  # three times what chance gives
                column -= foretold
    return left[:, left.var(axis=0) > 0.1 * x.var(axis=0)]
