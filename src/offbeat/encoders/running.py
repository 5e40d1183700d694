"""Telling ids, counters and clocks from measurements: their next values lie outside all that training showed.

The numbers alone do not always tell, since a file may be sorted by a measurement. Then the name decides.
"""

import re

import numpy as np
import polars as pl

from offbeat.arrays import Floats
from offbeat.encoders import dates

COUNTER = "a counter that keeps rising or falling"
ID = "a running id"
CLOCK = "a time that keeps rising"
PERIOD = "a period, such as a month or a week, of which new ones keep coming"
LEAST_PERIODS = 6  # distinct numbers that must fit a calendar before chance is ruled out, if the name says nothing
LEAST_HOURS = 12  # of the day that such numbers must show, since a serial number starts each day at 1


def _set(words: str) -> set[str]:
    return set(words.split())


_ID_ENDINGS = _set("id uid uuid udi idx serial seq rowid rownum no nr num number")
_ID_NAMES = _set("index key unnamed row")
_CODE_ENDINGS = _set("id zip zipcode postcode plz sku")
_DATES = _set("date datetime timestamp ts when at day created updated modified logged")
_TIMES = _DATES | _set("time t epoch elapsed uptime seconds sec minutes hours days week odometer cumulative counter")
_BATCHES = _DATES | _set("batch lot week month quarter period run session")
_PERIODS = _DATES | _set("period month quarter qtr week year yearmonth yyyymm ym yearweek yyyyww fy monat periode")
_MEASURES = _set(
    "age amount balance cost delay distance duration height income latency length level load mass pressure price "
    "quantity response salary score size speed temp temperature value voltage wait weight"
)


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)] or [""]


def has_word(name: str, words: str) -> bool:
    """Whether a column's name has one of `words`, which spaces separate."""
    return not _set(words).isdisjoint(_words(name))


def may_be_periods(name: str, distinct: int) -> bool:
    """Whether numbers that all fit a calendar, such as 201501, are periods or dates rather than codes or measures."""
    words = _words(name)
    if words[-1] in _CODE_ENDINGS | _ID_ENDINGS and not _PERIODS.intersection(words):
        return False
    if _PERIODS.intersection(words):
        return True
    return distinct >= LEAST_PERIODS and not _MEASURES.intersection(words)


def may_be_serials(seconds: Floats, name: str) -> bool:
    """Whether cells such as 20150131-0007, which were read as these times, may be the day's serial numbers."""
    hours = np.unique(seconds[np.isfinite(seconds)] % dates.DAY // 3600)
    words = _words(name)
    return words[-1] in _ID_ENDINGS or (len(hours) < LEAST_HOURS and not _TIMES.intersection(words))


def is_code(name: str, *, padded: bool) -> bool:
    """Whether whole numbers are labels, by the name or because some are `padded` with zeros."""
    words = _words(name)
    return words[-1] in _CODE_ENDINGS or (padded and not _MEASURES.intersection(words))


def is_date(values: Floats, name: str) -> bool:
    """Whether numbers stand for dates. Their size alone does not show it; the name must, too."""
    words = set(_words(name))
    if words & _MEASURES or not words & _TIMES or np.isfinite(dates.from_numbers(values)).mean() < 0.95:
        return False
    return bool(words & _DATES or np.median(values) > 9e8)


def moves_on(values: Floats) -> bool:
    """Whether each fifth of the rows lies almost wholly beyond the fifth before it."""
    if len(values) < 10:
        return False
    low, high = np.array([np.quantile(part, [0.1, 0.9]) for part in np.array_split(values, 5)]).T
    return bool(((low[1:] >= high[:-1]).all() or (high[1:] <= low[:-1]).all()) and len(np.unique(low)) == 5)


def why_running(values: Floats, name: str, *, whole: bool, duration: bool) -> str | None:
    """`ID`, `CLOCK` or `COUNTER` if that is what these numbers are."""
    n, words = len(values), _words(name)
    named_id = words[-1] in _ID_ENDINGS or (len(words) == 1 and words[0] in _ID_NAMES)
    if _MEASURES.intersection(words) and not named_id:
        return None
    distinct = len(np.unique(values))
    # Chance would have repeated some of so many numbers in so small a range.
    if whole and distinct == n and (n >= 5 if named_id else n * n > 30 * float(np.ptp(values))):
        return ID
    if distinct < 10:
        return None
    named_time = duration or bool(_TIMES.intersection(words))
    if not moves_on(values):
        restarts = (
            named_time and 4 * distinct > n and 0.99 < (np.diff(values) > 0).mean() < 1
        )  # such as logs end to end
        return CLOCK if restarts else None
    if named_id and whole and distinct >= 20:
        return ID
    # A file sorted by a measurement follows a curve, steep at the ends; a counter follows a line.
    along = np.quantile(values, np.linspace(0.01, 0.99, 50))
    span = along[-1] - along[0]
    straight = np.abs(along - np.linspace(along[0], along[-1], 50)).max() < 0.11 * span
    if named_time and (straight or words != ["t"]):
        return CLOCK
    dated = (9e8 < along[0] < 5e9 and span > n / 1e3) or 35_000 < along[0] < 60_000 > 15 * span  # Unix or Excel time
    # An object's number comes once for each of its rows. A file sorted by a percentage has no more than 101 values.
    counts = 2 * distinct > n or (distinct > 101 and 30 * distinct > n) or (distinct >= 20 and names_batches(name))
    return COUNTER if (straight and whole and counts) or (dated and (straight or along[0] > 9e8)) else None


def is_rising_clock(seconds: Floats) -> bool:
    """Whether times of day are one stretch of a log, too short to have gone round twice."""
    unrolled = np.unwrap(seconds, period=dates.DAY)
    return moves_on(unrolled) and float(np.ptp(unrolled)) < 2 * dates.DAY


def names_batches(name: str) -> bool:
    """Whether a column's name says that its values are periods or lots."""
    return bool(_BATCHES.intersection(_words(name)))


def are_batches(text: pl.Series, labels: pl.Series, name: str) -> bool:
    """Whether categories are periods or lots, each of which comes once and gives way to the next."""
    if len(labels) < 3 or not labels.str.contains("[0-9]").all():
        return False
    if labels.str.contains(r"^(19|20)\d\d([-/]\d\d?|[-/ ]?[MWQmwq]\d\d?)$").all():
        return True
    enough = 3 if names_batches(name) else 20
    return len(labels) >= enough and len(text.rle()) <= 1.1 * len(labels)
