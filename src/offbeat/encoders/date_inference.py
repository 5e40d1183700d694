"""What a training column shows about its dates: whether it holds any, in which style, and what they leave open.

`dates` reads the cells once that is settled.
"""

import numpy as np
import polars as pl

from offbeat.arrays import Floats
from offbeat.encoders import periods
from offbeat.encoders.date_spellings import DOUBTFUL_ZONES, lacks_year, zone_abbreviations
from offbeat.encoders.dates import (
    DAY,
    UNMARKED,
    USUAL_STYLE,
    from_packed,
    read_clock,
    read_timestamps,
    split_parts,
    with_marks,
)
from offbeat.encoders.periods import DateStyle
from offbeat.encoders.text import folded, spread, without_empties

LEAST_PERIOD = 13  # days between dates that stand for periods, such as the 1st and the 15th of each month
_THREE_PAIRS = "^([0-9]{2}[-/.][0-9]{2}[-/.][0-9]{2})(?:$|[^0-9])"


def is_clock(column: pl.Series) -> bool:
    """Whether a column holds times of day with no date, as 18:30, 18.30.00 or 6 PM."""
    if column.dtype != pl.String:
        return column.dtype == pl.Time
    values = read_clock(spread(column, 500))
    return bool(np.isfinite(values).sum() > 0.9 * (~np.isnan(values)).sum())


def pass_a_day(column: pl.Series) -> bool:
    """Whether cells such as 23:59:00 go on to 25:00:00, as lengths of time do. One may be mistyped."""
    if column.dtype != pl.String:
        return False
    return bool(column.str.contains("^(24:[1-5][0-9]|(2[5-9]|[3-9][0-9]|[0-9]{3,}):[0-5][0-9])").sum() > 1)


def doubtful_zone(column: pl.Series) -> tuple[str, str] | None:
    """Return an abbreviation that several zones share, and another in the column that makes its offset matter."""
    if column.dtype != pl.String:
        return None
    names = set(zone_abbreviations(folded(spread(column, 5000))).drop_nulls())
    for name in sorted(names & DOUBTFUL_ZONES.keys()):
        if strangers := names - {name} - DOUBTFUL_ZONES[name]:
            return name.upper(), min(strangers).upper()
    return None


def are_packed(values: Floats) -> bool:
    """Whether finite numbers are all dates written without marks, such as 20240131 or 2024013118."""
    clock_digits = len(str(int(values[0]))) - 8
    if clock_digits not in (0, 2, 4, 6) or (values != np.round(values)).any():
        return False
    in_range = (values >= 19_000_101 * 10**clock_digits) & (values < 22_000_000 * 10**clock_digits)
    return bool(in_range.mean() > 0.98 and np.isfinite(from_packed(values[in_range], clock_digits)).mean() > 0.98)


def _turns(values: Floats) -> int:
    """Return how many steps from one finite value to the next go against the usual direction."""
    steps = np.diff(values[np.isfinite(values)])
    return int(min((steps > 0).sum(), (steps < 0).sum()))


def lack_marks(column: pl.Series) -> bool:
    """Whether cells are dates with the year last and no marks, such as 25032023."""
    sample = without_empties(spread(column, 500))
    if sample.is_empty() or sample.str.contains(UNMARKED).to_numpy().mean() <= 0.98:
        return False
    if sample.str.extract(UNMARKED, 2).n_unique() == sample.str.extract(UNMARKED, 1).n_unique() == 1:
        return False  # a count, or years, which are in order as numbers
    marked = with_marks(column)
    readings = [read_timestamps(marked, order, None) for order in ("day-first", "month-first")]
    if np.isinf(readings[0]).mean() > 0.02:
        return False
    if not sample.str.contains(r"^[0-9]{5,6}(\.0)?$").any():
        return True
    # Six digits could be a count, or have the year first. Only the order of the rows can tell.
    numbers = column.cast(pl.Float64, strict=False).to_numpy()
    return 2 * min(map(_turns, readings)) < _turns(numbers)


def _labels(column: pl.Series) -> pl.Series:
    """Return a column's distinct cells as `folded` text, without the empty ones."""
    return without_empties(column.unique(maintain_order=True)).str.to_lowercase()


def learn_style(column: pl.Series) -> DateStyle:
    """Return what a training column shows about cells such as 202002 or Jan-15."""
    if column.dtype.is_temporal():
        return USUAL_STYLE
    sample = without_empties(spread(column, 200))
    numbers = sample.cast(pl.Float64, strict=False).drop_nulls().to_numpy()
    numbers = numbers[np.isfinite(numbers)]
    if len(numbers) and 1e9 < numbers[0] < 1e10 and are_packed(numbers):
        return DateStyle("hour")
    is_short = sample.str.len_chars() <= periods.LONGEST_LABEL
    has_three_numbers = sample.str.contains("[0-9][^0-9]+[0-9]+[^0-9]+[0-9]")
    if (is_short & ~has_three_numbers).sum() <= len(sample) / 2 or (len(numbers) and np.median(numbers) > 1e6):
        return USUAL_STYLE
    return periods.learn_style(_labels(column))


def period_share(column: pl.Series, style: DateStyle) -> float:
    """Return the share of cells, none of them empty, that label a period longer than a day."""
    text = folded(column)
    is_period = np.isfinite(periods.first_days(text, style)) & ~periods.are_days(text)
    return float(is_period.mean())


def why_unreadable(column: pl.Series) -> str | None:
    """Return the rest of a sentence about a cell, if the column looks like dates that leave something open."""
    sample = _labels(spread(column, 500))

    def most(matches: pl.Series) -> bool:
        return bool(matches.sum() > len(sample) / 2)

    if periods.are_short_labels(sample) or most(sample.str.contains("^[0-9]{1,2}[-/][0-9]{1,2}$")):
        return "could be a month of some year or a day with no year. Write the year with four digits."
    if most(lacks_year(sample)):
        return "has no year, so the order of the rows is not known. Add the year."
    if most(split_parts(sample.str.replace(" [a-z_/]{2,}$", ""), USUAL_STYLE)["hour"].is_not_null()):
        return "has a time zone that is not known. Write its offset, such as +01:00."
    return None


def may_have_year_first(column: pl.Series, seconds: Floats) -> bool:
    """Whether cells such as 14/06/11, which were read as `seconds`, lie far closer together with the year first."""
    if column.dtype != pl.String or not spread(column, 20).str.contains(_THREE_PAIRS).all():
        return False
    days = pl.Series(seconds[np.isfinite(seconds)] // DAY).cast(pl.Int32).cast(pl.Date)
    is_yearly = days.n_unique() == len(days) and days.dt.strftime("%m%d").n_unique() == 1
    digits = column.str.extract(_THREE_PAIRS).unique().drop_nulls().str.replace_all("[-/.]", "")
    other_days = digits.str.to_date("%y%m%d", strict=False)
    if is_yearly or other_days.has_nulls() or len(other_days) < 3:
        return False
    span, other_span = (np.ptp(one.cast(pl.Int32).to_numpy()) for one in (days, other_days))
    return bool(other_span < 2 * len(other_days) and span > 5 * other_span)


def may_be_numbered_periods(numbers: Floats) -> bool:
    """Whether numbers are of the size of 201501, 20151, 012015, 2015.01 or 01.2015, which is quick to tell."""
    years = [numbers / 100, numbers / 10, numbers % 10_000, numbers % 1 * 10_000]
    return any(((year >= 1900) & (year < 2100)).all() for year in years)


def stand_for_periods(days: Floats) -> bool:
    """Whether sorted, distinct days lie so far apart that they stand for months or the like."""
    gaps = np.diff(days)
    return bool(len(gaps) and np.quantile(gaps, 0.1) >= LEAST_PERIOD)
