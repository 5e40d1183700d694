"""Dates and times as people write them, read as seconds on the local clock since 1970.

Functions take the `style` that was learnt with a column. Columns of format 1 have None: for them only the usual
spellings of a full date are read, and not those of `date_spellings` or the labels of `periods`.
"""

from functools import lru_cache

import numpy as np
import polars as pl

from offbeat.arrays import Floats
from offbeat.encoders import periods
from offbeat.encoders.date_spellings import (
    DOUBTFUL_ZONES,
    MONTH,
    MONTHS,
    WEEKDAY,
    lacks_year,
    respelt,
    zone_abbreviations,
)
from offbeat.encoders.numbers import UNREADABLE
from offbeat.encoders.periods import DateStyle
from offbeat.encoders.text import EMPTY, folded, spread, without_empties

DAY = 86_400
USUAL_STYLE = DateStyle()
LEAST_PERIOD = 13  # days between dates that stand for periods, such as the 1st and the 15th of each month

_PARTS = (
    rf"^(?:{WEEKDAY},? )?"
    rf"(?:(?<a>[0-9]{{1,4}}|{MONTH})(?:st|nd|rd|th)?(?<gap>[-/. 年]+)"
    rf"(?<b>[0-9]{{1,2}}|{MONTH})(?:st|nd|rd|th)?[-/., 月]+(?<c>[0-9]{{1,4}})日?(?:$|[t ,:]+))?"
    r"(?:(?<hour>[0-9]{1,2})[:.](?<minute>[0-9]{2})(?:[:.](?<second>[0-9]{2}(?:[.,][0-9]+)?))? ?(?<half>[ap]m)?"
    r" ?(?<offset>z|utc|gmt|[-+][0-9]{2}(?::?[0-9]{2})?)?)?$"
)
_THREE_PAIRS = "^([0-9]{2}[-/.][0-9]{2}[-/.][0-9]{2})(?:$|[^0-9])"
_DAY_OR_MONTH = "(?:0[1-9]|[12][0-9]|3[01])"
_UNMARKED = (
    rf"^ *([1-9]|{_DAY_OR_MONTH})({_DAY_OR_MONTH})"
    r"(?:((?:19|20)[0-9]{2})(?:[ T_-]?([0-9]{4}|[0-9]{6}|[0-9]{1,2}:.*))?|([0-9]{2}))(?:\.0)? *$"
)
_YEAR_LAST = r"^\s*\[?([A-Za-z]+\.?,? |\d{1,2}:[\d:.]+( ?[APap][Mm])?,? )?\d{1,2}[-/. ]+\d{1,2}[-/. ]"


def _parts(text: pl.Series, style: DateStyle | None) -> pl.DataFrame:
    """Return the groups of `_PARTS` in `folded` text."""
    parts = text.str.extract_groups(_PARTS).struct.unnest()
    if style is None:
        return parts
    doubtful = parts["a"].is_null() & parts["hour"].is_null()
    if parts["hour"].is_not_null().any():
        doubtful |= parts["second"].is_null() & text.str.contains("[0-9]:[0-9]{2}:[0-9]")  # an hour read as a year
    if not doubtful.any():
        return parts
    plain = respelt(text.filter(doubtful))
    plain = plain.set(lacks_year(plain).fill_null(False), "")
    return text.clone().scatter(doubtful.arg_true(), plain).str.extract_groups(_PARTS).struct.unnest()


def is_clock(column: pl.Series) -> bool:
    """Whether a column holds times of day with no date, as 18:30, 18.30.00 or 6 PM."""
    if column.dtype != pl.String:
        return column.dtype == pl.Time
    values = _clock(spread(column, 500), USUAL_STYLE)
    return bool(np.isfinite(values).sum() > 0.9 * (~np.isnan(values)).sum())


def pass_a_day(column: pl.Series) -> bool:
    """Whether cells such as 23:59:00 go on to 25:00:00, as lengths of time do. One may be mistyped."""
    if column.dtype != pl.String:
        return False
    return bool(column.str.contains("^(24:[1-5][0-9]|(2[5-9]|[3-9][0-9]|[0-9]{3,}):[0-5][0-9])").sum() > 1)


def _clock(column: pl.Series, style: DateStyle | None) -> Floats:
    text = folded(column)
    plain = text.str.replace(r"^([0-9]{1,2})\.([0-9]{2})\.([0-9]{2})$", "$1:$2:$3").str.replace(r"^1899-12-3[01] ", "")
    if style:
        plain = plain.str.replace(r" ?([ap])\. ?m\.?$", "${1}m").str.replace("^(0?[1-9]|1[0-2]) ?([ap]m)$", "$1:00$2")
    seconds = _parts(plain, None).select(pl.when(pl.col("a").is_null() & plain.str.contains(":")).then(_time_of_day()))
    return _finish(seconds.to_series(), text)


def _whole(name: str) -> pl.Expr:
    return pl.col(name).cast(pl.Int64, strict=False)


def _time_of_day() -> pl.Expr:
    hour = (
        pl.when(pl.col("half").is_null())
        .then(_whole("hour"))
        .otherwise(_whole("hour") % 12 + 12 * (pl.col("half") == "pm"))
    )
    second = pl.col("second").str.replace(",", ".").cast(pl.Float64).fill_null(0)
    total = hour * 3600 + _whole("minute") * 60 + second
    return pl.when((total <= DAY) & (_whole("minute") < 60) & (second < 61)).then(total)


def _finish(seconds: pl.Series, text: pl.Series) -> Floats:
    empty = text.is_in(EMPTY).fill_null(True).to_numpy()
    return np.where(empty, np.nan, seconds.cast(pl.Float64).fill_null(UNREADABLE).to_numpy())


def read_clock(column: pl.Series, style: DateStyle | None = USUAL_STYLE) -> Floats:
    """Seconds since midnight: NaN where empty, `UNREADABLE` where not a time."""
    if column.dtype == pl.Time:
        return (column.cast(pl.Int64) / 1e9).to_numpy()
    if column.dtype == pl.Duration:  # a workbook's times of day may have the format of durations
        seconds = (column.dt.total_microseconds() / 1e6).to_numpy()
        return np.where((seconds < 0) | (seconds >= DAY), UNREADABLE, seconds)
    return _clock(column, style)


def date_order(
    column: pl.Series, learnt: str | None, style: DateStyle | None = USUAL_STYLE
) -> tuple[str | None, str | None]:
    """A column's order, "day-first", "month-first" or unknown, and a cell that could be either.

    A stray cell or two cannot overturn the order `learnt` from the training data.
    """
    if column.dtype != pl.String:
        return learnt, None
    cells = column.filter(column.str.contains(_YEAR_LAST)).unique(maintain_order=True)
    if cells.is_empty():
        return learnt, None
    parts = _parts(folded(cells), style).select(_whole("a"), _whole("b"), "gap")
    first, second = parts["a"], parts["b"]
    unclear = cells.filter((first <= 12) & (second <= 12) & (first != second))
    example = unclear[0] if len(unclear) else None
    days_first, months_first = ((first > 12) & (second <= 12)).sum(), ((second > 12) & (first <= 12)).sum()
    if abs(int(days_first) - int(months_first)) >= 3 or ((days_first or months_first) and not learnt):
        return "day-first" if days_first >= months_first else "month-first", example
    return "day-first" if parts["gap"].str.contains(".", literal=True).all() else learnt, example


def time_zone(column: pl.Series, style: DateStyle | None = USUAL_STYLE) -> str | None:
    """The zone whose clock a column follows, if it names one for all its cells."""
    if isinstance(column.dtype, pl.Datetime):
        return column.dtype.time_zone
    if column.dtype != pl.String:
        return None
    offsets = _parts(folded(spread(column, 500)), style)["offset"].drop_nulls()
    return "UTC" if len(offsets) and offsets.str.contains("^([a-z]+|[-+0:]+)$").all() else None


def is_zone(name: str | None) -> bool:
    """Whether `name` is None or a zone that times can be converted to."""
    if name is None or name == "UTC":
        return True
    try:
        times = pl.Series([0], dtype=pl.Datetime("us", "UTC")).dt.convert_time_zone(name)
    except pl.exceptions.PolarsError:
        return False
    return bool(name) and time_zone(times) not in (None, "*")


def doubtful_zone(column: pl.Series) -> tuple[str, str] | None:
    """Return an abbreviation that several zones share, and another in the column that makes its offset matter."""
    if column.dtype != pl.String:
        return None
    names = set(zone_abbreviations(folded(spread(column, 5000))).drop_nulls())
    for name in sorted(names & DOUBTFUL_ZONES.keys()):
        if strangers := names - {name} - DOUBTFUL_ZONES[name]:
            return name.upper(), min(strangers).upper()
    return None


def from_numbers(values: Floats, style: DateStyle | None = USUAL_STYLE) -> Floats:
    """Numbers as times, by their size: Excel's days, 20240131, 202401311830, or Unix seconds down to nanoseconds."""
    seconds = np.where(np.isnan(values), np.nan, UNREADABLE)
    for unit in (1, 1e3, 1e6, 1e9):
        seconds = np.where((values >= 3e8 * unit) & (values < 5e9 * unit), values / unit, seconds)
    with np.errstate(over="ignore"):
        seconds = np.where((values >= 20_000) & (values < 80_000), np.round((values - 25_569) * DAY), seconds)
    clock_digits = [0] if style is None else [0, 2, 4, 6] if style.numbered == "hour" else [0, 4, 6]
    for digits in clock_digits:
        packed = (values >= 19_000_101 * 10**digits) & (values < 22_000_000 * 10**digits)
        if packed.any():
            seconds[packed] = _from_packed(values[packed], digits)
    return seconds


def _from_packed(values: Floats, clock_digits: int) -> Floats:
    """Return the times of numbers such as 202401311830, which have `clock_digits` digits after the date."""
    text = pl.Series(values.astype(np.int64) * 10 ** (6 - clock_digits)).cast(pl.String)
    times = text.str.to_datetime("%Y%m%d%H%M%S", strict=False)
    return times.dt.epoch("s").cast(pl.Float64).fill_null(UNREADABLE).to_numpy()


def are_packed(values: Floats) -> bool:
    """Whether finite numbers are all dates written without marks, such as 20240131 or 2024013118."""
    clock_digits = len(str(int(values[0]))) - 8
    if clock_digits not in (0, 2, 4, 6) or (values != np.round(values)).any():
        return False
    in_range = (values >= 19_000_101 * 10**clock_digits) & (values < 22_000_000 * 10**clock_digits)
    return bool(in_range.mean() > 0.98 and np.isfinite(_from_packed(values[in_range], clock_digits)).mean() > 0.98)


def with_marks(column: pl.Series) -> pl.Series:
    """Return dates such as 25032023, 1032023 and 250323 as 25/03/2023 and so on, and other cells as they are."""
    if column.dtype.is_temporal():
        return column
    return column.cast(pl.String).str.replace(_UNMARKED, "$1/$2/$3$5 $4").str.strip_chars_end()


def _turns(values: Floats) -> int:
    """Return how many steps from one finite value to the next go against the usual direction."""
    steps = np.diff(values[np.isfinite(values)])
    return int(min((steps > 0).sum(), (steps < 0).sum()))


def lack_marks(column: pl.Series) -> bool:
    """Whether cells are dates with the year last and no marks, such as 25032023."""
    sample = without_empties(spread(column, 500))
    if sample.is_empty() or sample.str.contains(_UNMARKED).to_numpy().mean() <= 0.98:
        return False
    if sample.str.extract(_UNMARKED, 2).n_unique() == sample.str.extract(_UNMARKED, 1).n_unique() == 1:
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
    if most(_parts(sample.str.replace(" [a-z_/]{2,}$", ""), USUAL_STYLE)["hour"].is_not_null()):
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


def read_timestamps(
    column: pl.Series, order: str | None, zone: str | None, style: DateStyle | None = USUAL_STYLE
) -> Floats:
    """Seconds on the clock as written, or on `zone`'s clock for cells that give their own zone.

    A period, such as a month, is read as its start. Empty cells are NaN, and those that are no time `UNREADABLE`.
    """
    if column.dtype in (pl.Date, pl.Datetime):
        if own := time_zone(column):
            column = column.dt.convert_time_zone(zone or own).dt.replace_time_zone(None)
        return (column.dt.epoch("us") / 1e6).to_numpy()
    numbered = style is not None and style.numbered not in (None, "hour")
    if numbered or not column.dtype.is_numeric():
        column = column.cast(pl.String)
    numbers = column.cast(pl.Float64, strict=False)
    seconds = from_numbers(numbers.to_numpy(), style)
    if column.dtype == pl.String:
        iso = column.str.replace("T", " ", literal=True).str.to_datetime("%Y-%m-%d %H:%M:%S%.f", strict=False)
        iso = iso.set(iso.dt.year().fill_null(0) < 1000, None)
        seconds = np.where(iso.is_null().to_numpy(), seconds, iso.dt.epoch("us").to_numpy() / 1e6)
        rest = column.is_not_null() & (numbers.is_null() | numbered) & iso.is_null()
        if rest.any():
            words = column.filter(rest).unique()
            read = pl.Series(_read_spelt(folded(words), order, zone, style))
            spelt = column.filter(rest).replace_strict(words, read).to_numpy()
            rows = rest.to_numpy()
            if numbered:  # a number that is no period may be another time
                spelt = np.where(np.isinf(spelt) & np.isfinite(seconds[rows]), seconds[rows], spelt)
            seconds[rows] = spelt
    return seconds


def _read_spelt(text: pl.Series, order: str | None, zone: str | None, style: DateStyle | None) -> Floats:
    seconds = _finish(_parts(text, style).select(_seconds(order, zone)).to_series(), text)
    unread = np.flatnonzero(np.isinf(seconds))
    if style and len(unread):
        days = periods.first_days(text.gather(unread), style)
        seconds[unread] = np.where(np.isnan(days), UNREADABLE, days * DAY)
    return seconds


@lru_cache(maxsize=64)
def _seconds(order: str | None, zone: str | None) -> pl.Expr:
    """Return the expression that turns `_parts` into seconds."""
    a, b, c = pl.col("a"), pl.col("b"), pl.col("c")
    year_first = a.str.contains("^[0-9]{4}$")
    month_first = a.str.contains("^[a-z]") | (
        b.str.contains("^[0-9]") & ((_whole("b") > 12) | ((_whole("a") <= 12) & (order == "month-first")))
    )
    year = pl.when(year_first).then(a).otherwise(c)
    year = (
        pl.when(year.str.len_bytes() == 2)
        .then(pl.when(year < "69").then("20" + year).otherwise("19" + year))
        .otherwise(year)
    )
    month = (
        pl.when(~year_first & month_first)
        .then(a)
        .otherwise(b)
        .str.head(3)
        .replace({name: str(n) for name, n in MONTHS.items()})
    )
    day = pl.when(year_first).then(c).when(month_first).then(b).otherwise(a)
    date = (
        pl.when(year.str.contains("^[12][0-9]{3}$"))
        .then(pl.concat_str(year, month, day, separator="-"))
        .str.to_date("%Y-%m-%d", strict=False)
    )
    seconds = date.dt.epoch("s") + pl.when(pl.col("hour").is_null()).then(0).otherwise(_time_of_day())
    if zone:
        offset = pl.col("offset").str.replace(":", "")
        ahead = offset.str.slice(1, 2).cast(pl.Int64, strict=False).fill_null(0) * 3600
        ahead += offset.str.slice(3, 2).cast(pl.Int64, strict=False).fill_null(0) * 60
        utc = seconds - pl.when(offset.str.starts_with("-")).then(-ahead).otherwise(ahead)
        local = (
            (utc * 1e6)
            .cast(pl.Int64)
            .cast(pl.Datetime("us", "UTC"))
            .dt.convert_time_zone(zone)
            .dt.replace_time_zone(None)
        )
        seconds = pl.when(offset.is_null()).then(seconds).otherwise(local.dt.epoch("us") / 1e6)
    return seconds
