"""Finding serial dependence: training rows that resemble the rows just before them more than those further off.

Such rows (a machine's log, successive shots of one object) must be held out in blocks. A file that is merely sorted,
by a column or by a class, must not be: its blocks would be values that the fit never saw, and the threshold far too
high. So the dependence must remain within what the file is sorted by.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from offbeat import strata as sorted_by
from offbeat.arrays import Bools, Floats, Ints
from offbeat.profile import finite_quantiles

#: Rows that are compared with their successors, and columns that take part. More find weaker dependence, slowly.
PROBES, MOST_COLUMNS = 1500, 64
#: A row that is this many times nearer than another is a twin. A few twins tell more than many slight likenesses.
TWIN = 3
#: A likeness is faint if successors are further off than this share of the distance to other rows. Digits of one
#: class are at 0.8 to 0.9, and shots of one object that moved by a twentieth of the picture at 0.6.
FAINT = 0.75
#: An excursion is this share of the held-out scores at least, with a running median that many interquartile ranges
#: above the usual one. Lower values also find them in steady logs, whose false alarms then exceed the promise.
EXCURSION_SHARE, EXCURSION_HEIGHT = 0.05, 4


@dataclass(frozen=True)
class Evidence:
    """What the test of dependence tries and asks for. Asking less holds out blocks needlessly; more misses slow drift.

    Attributes:
        successors: How many the nearest is taken from, tried in turn. More see through more interleaved machines,
            but also show the faintest trace of sorting.
        excess: How far above a half the share of nearer successors must be.
        errors: The same in standard errors.
    """

    successors: tuple[int, ...]
    excess: float
    errors: float


TO_FIND = Evidence((1, 6, 40), excess=0.06, errors=3.5)
TO_CONFIRM = Evidence((1, 6), excess=0.06, errors=2.8)  # once the sorting is taken out
IN_SORTED_ROWS = Evidence((1, 6), excess=0.14, errors=2.8)  # where some trace of a sort key always remains


@dataclass(frozen=True)
class Dependence:
    """Serial dependence among training rows.

    Attributes:
        strata: A number for each row. Blocks are cut within each stratum, so that every fit sees them all.
        reach: About how many rows apart two rows of a stratum must be to be independent.
    """

    strata: Ints
    reach: int


def in_table(numbers: Floats, categories: Floats, carried: Sequence[Ints], classes: Ints) -> Dependence | None:
    """Return the dependence among a table's rows, if there is more than their sorting explains.

    Args:
        numbers: The scored number columns.
        categories: The codes of the scored category columns.
        carried: The codes of each unscored column that the rows may be sorted by.
        classes: Each row's class, or zeros.
    """
    keys, reversals = sorted_by.one_way(numbers)
    x = comparable(np.hstack([numbers[:, ~keys], categories]))
    strata = sorted_by.refined(sorted_by.by_categories(categories, classes), sorted_by.regimes(x))
    reach = find_reach(x, strata)
    if reach is None or sorted_by.has_second_key(numbers):
        return None

    key_values = numbers[:, np.flatnonzero(keys)[:8]]
    finer = sorted_by.by_runs([*carried, *categories.T, *key_values.T], strata)
    if keys.any() or finer is not strata:
        is_sorted = (reversals[keys] <= sorted_by.MOST_CLASSES).any()  # a clock starts again more often
        evidence = IN_SORTED_ROWS if is_sorted else TO_CONFIRM
        if find_reach(sorted_by.without_keys(x, key_values), finer, evidence) is None:
            return None
    return Dependence(strata, reach)


def in_pictures(thumbnails: Floats, folders: Ints, classes: Ints) -> Dependence | None:
    """Return the dependence among pictures, given as rows of a few pixels with each one's sub-folder and class."""
    strata = sorted_by.refined(sorted_by.by_folder(folders, classes), sorted_by.regimes(thumbnails))
    reach = find_reach(thumbnails, strata, slow_drift=False)
    return None if reach is None else Dependence(strata, reach)


def for_all_rows(found: Dependence, rows: Ints, n: int) -> Dependence:
    """Extend a dependence that was `found` among some ascending `rows`, the first among them, to all `n`."""
    latest = np.searchsorted(rows, np.arange(n), "right") - 1
    return replace(found, strata=found.strata[latest], reach=math.ceil(found.reach * n / len(rows)))


def find_reach(x: Floats, strata: Ints, evidence: Evidence = TO_FIND, *, slow_drift: bool = True) -> int | None:
    """Test whether rows are nearer to their successors than to rows further on, and if so return how far that goes.

    Args:
        x: The rows in their given order, finite, with columns on comparable scales.
        strata: A number for each row. Only rows of one stratum are compared.
        evidence: What is tried, and how clear the outcome must be.
        slow_drift: Whether a faint likeness that lasts as far as the test looks counts. In a log it is drift under
            noise. Among pictures it is more often a few kinds of subject, saved one after the other.
    """
    order = np.argsort(strata, kind="stable")
    furthest = min(max(len(x) // 20, 10), sorted_by.usual_size(strata) // 3)
    if furthest < 3:
        return None
    for successors in sorted({min(count, furthest - 1) for count in evidence.successors}):
        span = furthest + successors - 1
        probes = np.flatnonzero(strata[order[:-span]] == strata[order[span:]])
        probes = probes[:: math.ceil(len(probes) / PROBES)]
        distances = partial(_nearest, x, order, probes, successors)
        near, far = distances(1), distances(furthest)
        if not any(_clearly_nearer(near, far, times, evidence) for times in (1, TWIN)):
            continue
        # The reach is where nine tenths of the rise in distance, from the next row to the furthest, are complete.
        level = near.mean() + 0.9 * (far.mean() - near.mean())
        lag = 2
        while lag < furthest and distances(lag).mean() < level:
            lag = math.ceil(1.4 * lag)
        if not slow_drift and lag >= furthest and near.mean() > FAINT * far.mean():
            return None
        return min(lag, furthest) + successors - 1
    return None


def _nearest(x: Floats, order: Ints, probes: Ints, successors: int, lag: int) -> Floats:
    """Return each probe's distance to the nearest of the `successors` rows that start `lag` after it in `order`."""
    own = x[order[probes]]
    least = np.full(len(probes), np.inf)
    for step in range(lag, lag + successors):
        differences = x[order[probes + step]] - own
        least = np.minimum(least, np.einsum("ij,ij->i", differences, differences))
    return np.asarray(np.sqrt(least))


def _clearly_nearer(near: Floats, far: Floats, times: float, evidence: Evidence) -> bool:
    """A sign test: in rows of no order, each of the two distances is as often that many `times` the smaller one."""
    nearer, further = int((times * near < far).sum()), int((near > times * far).sum())
    excess = (nearer - further) / 2
    return excess > max(evidence.excess * len(near), evidence.errors * math.sqrt(nearer + further) / 2)


def comparable(values: Floats) -> Floats:
    """Bring some of a table's columns to one scale, on which neither a long tail nor an empty cell counts much."""
    values = values[:, :: values.shape[1] // MOST_COLUMNS + 1]
    quantiles = finite_quantiles(values[:: len(values) // 2000 + 1], [0, 0.1, 0.5, 0.9, 1])
    lowest, low, median, high, highest = np.nan_to_num(quantiles, posinf=0)
    spread = np.where(high > low, high - low, highest - lowest)
    scaled = (values - median) / np.where(spread > 0, spread, 1)
    return np.where(np.isfinite(values), np.clip(scaled, -1.5, 1.5), 0)


def excursions(scores: Floats) -> Bools:
    """Mark where a log that wanders has left the states of its other rows, from held-out scores in the rows' order.

    Such a stretch scores high only because its block was held out, and would set a threshold that no fault reaches.
    Nothing is marked unless one is long and far: in a steady log, the highest stretches are what the future brings too.
    """
    window = max(len(scores) // 50, 9)
    level = pl.Series(scores).rolling_median(window, min_samples=1, center=True).to_numpy()
    lower, usual, upper = np.quantile(level, [0.25, 0.5, 0.75])
    raised = level > usual + (upper - lower) / 2
    stretch = np.cumsum(np.diff(raised, prepend=False))  # numbers the runs of raised rows, and those between
    far = stretch[level > usual + EXCURSION_HEIGHT * (upper - lower)]
    wanders = upper > lower and np.bincount(far, minlength=1).max() > max(EXCURSION_SHARE * len(level), window)
    return np.asarray(raised & wanders)
