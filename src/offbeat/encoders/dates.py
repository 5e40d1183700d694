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
    MONTH,
    MONTHS,
    WEEKDAY,
    lacks_year,
    respelt,
)
from offbeat.encoders.numbers import UNREADABLE
from offbeat.encoders.periods import DateStyle
from offbeat.encoders.text import EMPTY, folded, spread

DAY = 86_400
USUAL_STYLE = DateStyle()

_PARTS = (
    rf"^(?:{WEEKDAY},? )?"
    rf"(?:(?<a>[0-9]{{1,4}}|{MONTH})(?:st|nd|rd|th)?(?<gap>[-/. 年]+)"
    rf"(?<b>[0-9]{{1,2}}|{MONTH})(?:st|nd|rd|th)?[-/., 月]+(?<c>[0-9]{{1,4}})日?(?:$|[t ,:]+))?"
    r"(?:(?<hour>[0-9]{1,2})[:.](?<minute>[0-9]{2})(?:[:.](?<second>[0-9]{2}(?:[.,][0-9]+)?))? ?(?<half>[ap]m)?"
    r" ?(?<offset>z|utc|gmt|[-+][0-9]{2}(?::?[0-9]{2})?)?)?$"
)
_DAY_OR_MONTH = "(?:0[1-9]|[12][0-9]|3[01])"
UNMARKED = (
    rf"^ *([1-9]|{_DAY_OR_MONTH})({_DAY_OR_MONTH})"
    r"(?:((?:19|20)[0-9]{2})(?:[ T_-]?([0-9]{4}|[0-9]{6}|[0-9]{1,2}:.*))?|([0-9]{2}))(?:\.0)? *$"
)
_YEAR_LAST = r"^\s*\[?([A-Za-z]+\.?,? |\d{1,2}:[\d:.]+( ?[APap][Mm])?,? )?\d{1,2}[-/. ]+\d{1,2}[-/. ]"


def split_parts(text: pl.Series, style: DateStyle | None) -> pl.DataFrame:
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


def _clock(column: pl.Series, style: DateStyle | None) -> Floats:
    text = folded(column)
    plain = text.str.replace(r"^([0-9]{1,2})\.([0-9]{2})\.([0-9]{2})$", "$1:$2:$3").str.replace(r"^1899-12-3[01] ", "")
    if style:
        plain = plain.str.replace(r" ?([ap])\. ?m\.?$", "${1}m").str.replace("^(0?[1-9]|1[0-2]) ?([ap]m)$", "$1:00$2")
    is_time_alone = pl.col("a").is_null() & plain.str.contains(":")
    seconds = split_parts(plain, None).select(pl.when(is_time_alone).then(_time_of_day()))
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
    parts = split_parts(folded(cells), style).select(_whole("a"), _whole("b"), "gap")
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
    offsets = split_parts(folded(spread(column, 500)), style)["offset"].drop_nulls()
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
            seconds[packed] = from_packed(values[packed], digits)
    return seconds


def from_packed(values: Floats, clock_digits: int) -> Floats:
    """Return the times of numbers such as 202401311830, which have `clock_digits` digits after the date."""
    text = pl.Series(values.astype(np.int64) * 10 ** (6 - clock_digits)).cast(pl.String)
    times = text.str.to_datetime("%Y%m%d%H%M%S", strict=False)
    return times.dt.epoch("s").cast(pl.Float64).fill_null(UNREADABLE).to_numpy()


def with_marks(column: pl.Series) -> pl.Series:
    """Return dates such as 25032023, 1032023 and 250323 as 25/03/2023 and so on, and other cells as they are."""
    if column.dtype.is_temporal():
        return column
    return column.cast(pl.String).str.replace(UNMARKED, "$1/$2/$3$5 $4").str.strip_chars_end()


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
    seconds = _finish(split_parts(text, style).select(_seconds(order, zone)).to_series(), text)
    unread = np.flatnonzero(np.isinf(seconds))
    if style and len(unread):
        days = periods.first_days(text.gather(unread), style)
        seconds[unread] = np.where(np.isnan(days), UNREADABLE, days * DAY)
    return seconds


@lru_cache(maxsize=64)
def _seconds(order: str | None, zone: str | None) -> pl.Expr:
    """Return the expression that turns `split_parts` into seconds."""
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
