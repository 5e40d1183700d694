"""Choosing which training rows to hold out, so that they stand for fresh normal rows."""

from dataclasses import dataclass

import numpy as np

from offbeat.arrays import Bools, Floats, Ints
from offbeat.kernels.copies import copies

FOLDS, FOLDS_IF_SCARCE, SCARCE = 5, 10, 1000
ENOUGH, MOST = 20_000, 100_000  # held-out rows: cross-fitting stops at the first, a fold at the second
STAPLE_SHARE, STAPLE_COUNT = 0.01, 20


@dataclass(frozen=True)
class Plan:
    """The rows to hold out of each fit, and the staples: rows so common that no fit goes without them."""

    folds: list[Ints]
    staples: Ints
    independent: int


def plan(values: Floats, groups: Ints | None, random: np.random.Generator, *, cross_fit: bool, every_row: bool) -> Plan:
    """Split rows into folds.

    A row whose copy stays in training scores too well, unless fresh rows have copies there too. So
    copies share a fold, except those that chance explains: staples, and rows of common values. If
    there are `groups`, it is they that share a fold.
    """
    n = len(values)
    first, rank = copies(values)
    count = np.bincount(first, minlength=n)[first]
    few = (rank == 0).sum() <= 1 / STAPLE_SHARE
    staple = (few | (count > STAPLE_SHARE * n)) & (count >= min(STAPLE_COUNT, n))
    unit = np.where(staple | _likely_by_chance(values, count), np.arange(n), first) if groups is None else groups

    units, unit = np.unique(unit, return_inverse=True)
    position = random.permutation(len(units))[unit]
    k = min(FOLDS_IF_SCARCE if cross_fit and len(units) < SCARCE else FOLDS, len(units))
    k = k if every_row else min(max(k, -(-n // MOST)), len(units))
    taken = (k if every_row else min(k, -(-ENOUGH * k // len(units)))) if cross_fit else 1
    fold = position % k
    folds = [np.flatnonzero((fold == i) & ~staple) for i in range(taken)]
    return Plan(folds, np.flatnonzero((fold < taken) & staple), len(np.unique(unit[fold < taken])))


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
