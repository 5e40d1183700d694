"""Finding serial dependence: training rows that resemble the rows just before them more than those further off.

Such rows (a machine's log, successive shots of one object) must be held out in blocks. A file that is merely sorted,
by a column or by a class, must not be: its blocks would be values that the fit never saw, and the threshold far too
high. So the rows are first divided into strata by what they are sorted by, and compared only within one.
"""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from offbeat.arrays import Bools, Floats, Ints

#: Rows that are compared with their successors, and columns that take part. More find weaker dependence, slowly.
PROBES, MOST_COLUMNS = 1500, 64
#: Successors among which the nearest counts, tried in turn. More see through more interleaved machines, at more cost.
SUCCESSORS = (1, 6, 40)
#: How far above a half the share of nearer successors must be, and in standard errors. Lower values hold out blocks
#: for dependence that does no harm; higher ones miss slow drift under noise.
LEAST_EXCESS, LEAST_ERRORS = 0.06, 3.5
#: The most stretches between abrupt changes that are taken for sorted classes, and their least usual length. More,
#: or shorter ones, are taken for objects, of which the future brings new ones.
MOST_REGIMES, LEAST_REGIME = 16, 30
#: How far the change between the means of two adjoining windows must stand out to be abrupt, in robust deviations.
ABRUPT = 5.0
#: A likeness is faint if successors are further off than this share of the distance to other rows. Digits of one
#: class are at 0.8 to 0.9, and shots of one object that moved by a twentieth of the picture at 0.6.
FAINT = 0.75


@dataclass(frozen=True)
class Dependence:
    """Serial dependence among training rows.

    Attributes:
        strata: A number for each row. Blocks are cut within each stratum, so that every fit sees them all.
        reach: About how many rows apart two rows of a stratum must be to be independent.
    """

    strata: Ints
    reach: int


def find_dependence(x: Floats, strata: Ints, *, slow_drift: bool = True) -> Dependence | None:
    """Test whether rows are nearer to their successors than to rows further on; None if they are not.

    Args:
        x: The rows in their given order, finite, with columns on comparable scales.
        strata: A number for each row, as from `sort_strata`. Only rows of one stratum are compared.
        slow_drift: Whether a faint likeness that lasts as far as the test looks counts. In a log it is drift under
            noise. Among pictures it is more often a few kinds of subject, saved one after the other.
    """
    strata = _refined(strata, _regimes(x))
    order = np.argsort(strata, kind="stable")
    usual_size = int(np.median(np.bincount(strata)[strata]))
    furthest = min(max(len(x) // 20, 10), usual_size // 3)
    if furthest < 3:
        return None
    for successors in sorted({min(count, furthest - 1) for count in SUCCESSORS}):
        span = furthest + successors - 1
        probes = np.flatnonzero(strata[order[:-span]] == strata[order[span:]])
        probes = probes[:: math.ceil(len(probes) / PROBES)]
        distances = partial(_nearest, x, order, probes, successors)
        near, far = distances(1), distances(furthest)
        if not _clearly_nearer(near, far):
            continue
        # The reach is where nine tenths of the rise in distance, from the next row to the furthest, are complete.
        level = near.mean() + 0.9 * (far.mean() - near.mean())
        lag = 2
        while lag < furthest and distances(lag).mean() < level:
            lag = math.ceil(1.4 * lag)
        if not slow_drift and lag >= furthest and near.mean() > FAINT * far.mean():
            return None
        return Dependence(strata, min(lag, furthest) + successors - 1)
    return None


def _nearest(x: Floats, order: Ints, probes: Ints, successors: int, lag: int) -> Floats:
    """Return each probe's distance to the nearest of the `successors` rows that start `lag` after it in `order`."""
    own = x[order[probes]]
    least = np.full(len(probes), np.inf)
    for step in range(lag, lag + successors):
        differences = x[order[probes + step]] - own
        least = np.minimum(least, np.einsum("ij,ij->i", differences, differences))
    return np.asarray(np.sqrt(least))


def _clearly_nearer(near: Floats, far: Floats) -> bool:
    """A sign test: in rows of no order, each of the two distances is the smaller one half of the time."""
    nearer, further = int((near < far).sum()), int((near > far).sum())
    excess = (nearer - further) / 2
    return excess > max(LEAST_EXCESS * len(near), LEAST_ERRORS * math.sqrt(nearer + further) / 2)


def _regimes(x: Floats) -> Ints:
    """Number the long stretches between abrupt changes, such as classes that were saved one after the other."""
    most = min(MOST_REGIMES, len(x) // LEAST_REGIME)
    if most < 2:
        return np.zeros(len(x), np.int64)
    stride = len(x) // 4000 + 1
    sums = np.cumsum(np.pad(x[::stride], [(1, 0), (0, 0)]), axis=0)
    window = max(len(sums) // 60, 8)
    changes = np.linalg.norm(sums[2 * window :] - 2 * sums[window:-window] + sums[: -2 * window], axis=1)

    # Peaks are taken from the highest. Each is judged against the places that are left, as other peaks would hide it.
    peaks: list[int] = []
    abrupt, left = 0, np.ones(len(changes), bool)
    while len(peaks) < MOST_REGIMES:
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


def folder_strata(folders: Ints, strata: Ints) -> Ints:
    """Divide `strata` further by the pictures' sub-folders, if those are few and large enough to be classes."""
    count = len(np.unique(folders))
    return _refined(strata, folders) if count <= min(MOST_REGIMES, len(folders) / LEAST_REGIME) else strata


def sort_strata(numbers: Floats, categories: Floats, strata: Ints) -> Ints:
    """Divide `strata` further by the columns that the rows are sorted by.

    A category that comes in one run only is a stratum, and so is each value of a number that never turns back.
    A file sorted by a measurement has a stratum for each row.
    """
    for column in categories.T:
        codes = np.unique(column, return_inverse=True)[1]
        run_starts = np.flatnonzero(np.diff(codes, prepend=-1))
        in_one_run = np.bincount(codes[run_starts]) == 1
        strata = _refined(strata, np.where(in_one_run[codes], codes + 1, 0))

    unsorted = np.arange(numbers.shape[1])
    while (keys := _monotonic(numbers, unsorted, strata)).any():  # a second key is sorted within the first
        for column in unsorted[keys]:
            strata = _refined(strata, np.unique(numbers[:, column], return_inverse=True)[1])
        unsorted = unsorted[~keys]
    return strata


def _monotonic(numbers: Floats, columns: Ints, strata: Ints) -> Bools:
    """Return which of the `columns` move, and one way only, between successive rows of a stratum."""
    inside = np.flatnonzero(strata[1:] == strata[:-1])
    inside = inside[:: len(inside) // 20_000 + 1, None]
    before, after = numbers[inside, columns], numbers[inside + 1, columns]
    return np.asarray((after > before).any(axis=0) != (after < before).any(axis=0))


def _refined(strata: Ints, codes: Ints) -> Ints:
    """Number the distinct pairs of a stratum and a code."""
    if not codes.any():
        return strata
    return np.unique(strata * (codes.max() + 1) + codes, return_inverse=True)[1]


def comparable(values: Floats) -> Floats:
    """Bring some of a table's columns to one scale, on which neither a long tail nor an empty cell counts much.

    Columns that nearly always step the same way are left out: they are the hour or the day, or a sort key.
    """
    values = values[:, :: values.shape[1] // MOST_COLUMNS + 1]
    head = values[:5000]
    rises, falls = (head[1:] > head[:-1]).sum(axis=0), (head[1:] < head[:-1]).sum(axis=0)
    values = values[:, np.maximum(rises, falls) <= 0.8 * (rises + falls)]

    known = np.isfinite(values)
    sample = np.sort(values[:: len(values) // 2000 + 1], axis=0)  # NaN and infinity sort last
    last = np.maximum(np.isfinite(sample).sum(axis=0) - 1, 0)
    places = np.outer([0, 0.1, 0.5, 0.9, 1], last).round().astype(np.int64)
    lowest, low, median, high, highest = np.nan_to_num(np.take_along_axis(sample, places, axis=0), posinf=0)
    spread = np.where(high > low, high - low, highest - lowest)
    scaled = (values - median) / np.where(spread > 0, spread, 1)
    return np.where(known, np.clip(scaled, -1.5, 1.5), 0)
