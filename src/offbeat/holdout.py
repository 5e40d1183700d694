"""Choosing which training rows to hold out, so that they stand for fresh normal rows."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from offbeat.arrays import Bools, Floats, Ints
from offbeat.dependence import Dependence
from offbeat.kernels.copies import copies

FOLDS, FOLDS_IF_SCARCE, SCARCE = 5, 10, 1000
ENOUGH, MOST = 20_000, 100_000  # held-out rows: cross-fitting stops at the first, a fold at the second
STAPLE_SHARE, STAPLE_COUNT = 0.01, 20
#: A block's least length, in reaches of the dependence. Longer blocks also cover a slower dependence beneath the one
#: that was measured; shorter ones spread each fold over more of the data.
BLOCK_REACHES = 20


@dataclass(frozen=True)
class Plan:
    """The rows to hold out of each fit, and the staples: rows so common that no fit goes without them."""

    folds: list[Ints]
    staples: Ints
    independent: int
    withheld: list[Ints]  # from each fit: its fold, and the rows that depend on those


def plan(
    values: Floats,
    groups: Ints | None,
    dependence: Dependence | None,
    random: np.random.Generator,
    *,
    cross_fit: bool,
    every_row: bool,
) -> Plan:
    """Split rows into folds.

    A row whose copy stays in training scores too well, unless fresh rows have copies there too. So
    copies share a fold, except those that chance explains: staples, and rows of common values. If
    there are `groups`, it is they that share a fold. Rows with a `dependence` are held out in blocks.
    """
    n = len(values)
    first, rank = copies(values)
    count = np.bincount(first, minlength=n)[first]
    few = (rank == 0).sum() <= 1 / STAPLE_SHARE
    staple = (few | (count > STAPLE_SHARE * n)) & (count >= min(STAPLE_COUNT, n))
    leader = np.where(staple | _likely_by_chance(values, count), np.arange(n), first) if groups is None else groups

    units, unit = np.unique(leader, return_inverse=True)
    k = min(FOLDS_IF_SCARCE if cross_fit and len(units) < SCARCE else FOLDS, len(units))
    k = k if every_row else min(max(k, -(-n // MOST)), len(units))
    taken = (k if every_row else min(k, -(-ENOUGH * k // len(units)))) if cross_fit else 1
    fold = random.permutation(len(units))[unit] % k
    blocks: list[Ints] = []
    held_in, reach = fold, 1
    if dependence is not None:
        blocks, reach = _blocks(dependence, k, random), dependence.reach
        if groups is None:
            held_in = fold = blocks[0][leader]
        else:  # a row is fresh only to a fit without its group and without its block
            fold = _with_most_rows(unit, blocks[0], fold, k)
            held_in = np.where(fold == blocks[0], fold, k)

    folds = [np.flatnonzero((held_in == i) & ~staple) for i in range(taken)]
    assignments = np.array([fold, *blocks])
    withheld = [np.flatnonzero((assignments == i).any(axis=0) & ~staple) for i in range(taken)]
    held = held_in < taken
    if dependence is not None and not held.any():  # the few groups of these folds have no rows in their blocks
        return plan(values, groups, None, random, cross_fit=cross_fit, every_row=every_row)
    independent = max(min(len(np.unique(unit[held])), int(held.sum()) // reach), 1)
    return Plan(folds, np.flatnonzero(held & staple), independent, withheld)


def _with_most_rows(groups: Ints, by_block: Ints, by_chance: Ints, k: int) -> Ints:
    """Give each group the fold whose blocks hold most of its rows, or if there is none, the one that chance gave it."""
    counts = np.bincount(groups * k + by_block, minlength=(groups.max() + 1) * k).reshape(-1, k)
    compact = 2 * counts.max(axis=1) >= counts.sum(axis=1)
    return np.where(compact[groups], counts.argmax(axis=1)[groups], by_chance)


def _blocks(dependence: Dependence, k: int, random: np.random.Generator) -> list[Ints]:
    """Cut each stratum into blocks, and deal those to `k` folds. Fold 0 gets the last block.

    Returns the fold of each row, and of the rows within reach before and after it: a fit goes without those too.
    """
    strata = dependence.strata
    sizes = np.bincount(strata)
    place = np.empty(len(strata))
    place[np.argsort(strata, kind="stable")] = np.arange(len(strata)) - np.repeat(sizes.cumsum() - sizes, sizes)
    place += random.random(len(sizes))[strata]  # so that strata of fewer than k rows do not all go to one fold
    size = sizes[strata]
    blocks = k * np.maximum(size // (k * BLOCK_REACHES * dependence.reach), 1)
    margin = np.minimum(dependence.reach, size // max(k, FOLDS_IF_SCARCE))

    def fold_at(places: Floats) -> Ints:
        block = np.clip(places * blocks // size, 0, blocks - 1).astype(np.int64)
        return np.asarray((blocks - 1 - block) % k)

    return [fold_at(place), fold_at(place - margin), fold_at(place + margin)]


def by_time(groups: Ints, window: int, *, cross_fit: bool) -> Plan:
    """Split the rows of a series, which come by group and time. Each fit is tested on what came after it.

    Three stretches at the end of each machine's rows are held out: quarters of a short series, which cannot show
    that it is steady, down to tenths of a long one. A split holds out the last quarter.
    """
    sizes = np.bincount(groups)[groups]
    starts = np.maximum.accumulate(np.where(np.diff(groups, prepend=-1) != 0, np.arange(len(groups)), 0))
    place, share = np.arange(len(groups)) - starts, min(max(3 * window / len(groups), 0.1), 0.25)
    ahead = place + np.minimum(window // 4, sizes // 16)  # rows just before a stretch share its windows
    edges = [*(1 - share * np.arange(3, 0, -1) if cross_fit else [0.75]), 2]
    folds = [np.flatnonzero((place >= start * sizes) & (place < end * sizes)) for start, end in pairwise(edges)]
    withheld = [np.flatnonzero(ahead >= start * sizes) for start, fold in zip(edges, folds, strict=False) if len(fold)]
    folds = [fold for fold in folds if len(fold)]
    return Plan(folds, np.empty(0, np.int64), max(sum(map(len, folds)) // max(window // 4, 1), 1), withheld)


def _likely_by_chance(values: Floats, count: Ints) -> Bools:
    """Whether independent columns, with the frequencies that *other* rows show, would give such copies."""
    n = len(values)
    likely = np.zeros(n, bool)
    rows = np.flatnonzero(count > 1)
    expected = np.full(len(rows), float(n))
    for column in values.T:
        if not len(rows):
            break
        ordered, own = np.sort(column), column[rows]
        sharing = np.searchsorted(ordered, own, "right") - np.searchsorted(ordered, own, "left")
        expected *= (sharing - count[rows]) / np.maximum(n - count[rows], 1)
        plausible = expected >= count[rows] / 10
        rows, expected = rows[plausible], expected[plausible]
    likely[rows] = True
    return likely
