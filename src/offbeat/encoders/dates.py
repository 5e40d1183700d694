"""Dates and times as people write them, read as seconds on the local clock since 1970."""

import numpy as np
import polars as pl

from offbeat.arrays import Floats
from offbeat.encoders.numbers import UNREADABLE
from offbeat.encoders.text import EMPTY, folded, spread

DAY = 86_400

_MONTHS = {
    name: str(i)
    for i, name in enumerate(["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"], 1)
}
_MONTH = f"(?:{'|'.join(_MONTHS)})[a-z]*"
_PARTS = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    rf"(?:(?<a>[0-9]{{1,4}}|{_MONTH})(?:st|nd|rd|th)?(?<gap>[-/. 年]+)"
    rf"(?<b>[0-9]{{1,2}}|{_MONTH})(?:st|nd|rd|th)?[-/., 月]+(?<c>[0-9]{{1,4}})日?(?:$|[t ,:]+))?"
    r"(?:(?<hour>[0-9]{1,2})[:.](?<minute>[0-9]{2})(?:[:.](?<second>[0-9]{2}(?:[.,][0-9]+)?))? ?(?<half>[ap]m)?"
    r" ?(?<offset>z|utc|gmt|[-+][0-9]{2}(?::?[0-9]{2})?)?)?$"
)


def _parts(column: pl.Series) -> pl.DataFrame:
    return folded(column).str.extract_groups(_PARTS).struct.unnest()


def is_clock(column: pl.Series) -> bool:
    """Whether a column holds times of day with no date, as 18:30 or 18.30.00."""
    if column.dtype != pl.String:
        return column.dtype == pl.Time
    values = _clock(spread(column, 500))
    return bool(np.isfinite(values).sum() > 0.9 * (~np.isnan(values)).sum())


def _clock(column: pl.Series) -> Floats:
    text = folded(column)
    plain = text.str.replace(r"^([0-9]{1,2})\.([0-9]{2})\.([0-9]{2})$", "$1:$2:$3").str.replace(r"^1899-12-3[01] ", "")
    parts = _parts(plain)
    seconds = parts.select(pl.when(pl.col("a").is_null() & plain.str.contains(":")).then(_time_of_day()))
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


def read_clock(column: pl.Series) -> Floats:
    """Seconds since midnight: NaN where empty, `UNREADABLE` where not a time."""
    if column.dtype == pl.Time:
        return (column.cast(pl.Int64) / 1e9).to_numpy()
    return _clock(column)


def date_order(column: pl.Series, learnt: str | None) -> tuple[str | None, str | None]:
    """A column's order, "day-first", "month-first" or unknown, and a cell that could be either.

    A stray cell or two cannot overturn the order `learnt` from the training data.
    """
    if column.dtype != pl.String:
        return learnt, None
    cells = column.filter(column.str.contains(r"^\s*([A-Za-z]+,? )?\d{1,2}[-/. ]+\d{1,2}[-/. ]")).unique(
        maintain_order=True
    )
    if cells.is_empty():
        return learnt, None
    parts = _parts(cells).select(_whole("a"), _whole("b"), "gap")
    first, second = parts["a"], parts["b"]
    unclear = cells.filter((first <= 12) & (second <= 12) & (first != second))
    example = unclear[0] if len(unclear) else None
    days_first, months_first = ((first > 12) & (second <= 12)).sum(), ((second > 12) & (first <= 12)).sum()
    if abs(int(days_first) - int(months_first)) >= 3 or ((days_first or months_first) and not learnt):
        return "day-first" if days_first >= months_first else "month-first", example
    return "day-first" if parts["gap"].str.contains(".", literal=True).all() else learnt, example


def time_zone(column: pl.Series) -> str | None:
    """The zone whose clock a column follows, if it names one for all its cells."""
    if isinstance(column.dtype, pl.Datetime):
        return column.dtype.time_zone
    if column.dtype != pl.String:
        return None
    offsets = _parts(spread(column, 500))["offset"].drop_nulls()
    return "UTC" if len(offsets) and offsets.str.contains("^([a-z]+|[-+0:]+)$").all() else None


def from_numbers(values: Floats) -> Floats:
    """Numbers as times, by their size: Excel's days, 20240131, or Unix seconds down to nanoseconds."""
    seconds = np.where(np.isnan(values), np.nan, UNREADABLE)
    for unit in (1, 1e3, 1e6, 1e9):
        seconds = np.where((values >= 3e8 * unit) & (values < 5e9 * unit), values / unit, seconds)
    with np.errstate(over="ignore"):
        seconds = np.where((values >= 20_000) & (values < 80_000), np.round((values - 25_569) * DAY), seconds)
    if (packed := (values >= 19_000_101) & (values < 22_000_000)).any():
        dates = pl.Series(values[packed]).cast(pl.Int64).cast(pl.String).str.to_date("%Y%m%d", strict=False)
        seconds[packed] = dates.dt.epoch("s").cast(pl.Float64).fill_null(UNREADABLE).to_numpy()
    return seconds


def read_timestamps(column: pl.Series, order: str | None, zone: str | None) -> Floats:
    """Seconds on the clock as written, or on `zone`'s clock for cells that give their own zone."""
    if column.dtype in (pl.Date, pl.Datetime):
        if own := time_zone(column):
            column = column.dt.convert_time_zone(zone or own).dt.replace_time_zone(None)
        return (column.dt.epoch("us") / 1e6).to_numpy()
    if not column.dtype.is_numeric():
        column = column.cast(pl.String)
    numbers = column.cast(pl.Float64, strict=False)
    seconds = from_numbers(numbers.to_numpy())
    if column.dtype == pl.String:
        iso = column.str.replace("T", " ", literal=True).str.to_datetime("%Y-%m-%d %H:%M:%S%.f", strict=False)
        iso = iso.set(iso.dt.year().fill_null(0) < 1000, None)
        seconds = np.where(iso.is_null().to_numpy(), seconds, iso.dt.epoch("us").to_numpy() / 1e6)
        rest = column.is_not_null() & numbers.is_null() & iso.is_null()
        if rest.any():
            words = column.filter(rest).unique()
            read = pl.Series(_read_spelt(words, order, zone))
            seconds[rest.to_numpy()] = column.filter(rest).replace_strict(words, read).to_numpy()
    return seconds


def _read_spelt(words: pl.Series, order: str | None, zone: str | None) -> Floats:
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
    month = pl.when(~year_first & month_first).then(a).otherwise(b).str.head(3).replace(_MONTHS)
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
    return _finish(_parts(words).select(seconds).to_series(), folded(words))
