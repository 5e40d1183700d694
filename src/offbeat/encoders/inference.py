"""Deciding, once at fit, what each column of a table is."""

import numpy as np
import polars as pl

from offbeat.arrays import Floats
from offbeat.encoders import dates, running
from offbeat.encoders.columns import (
    BOOLEANS,
    CategoryColumn,
    Column,
    NumberColumn,
    Spelling,
    TimeColumn,
    TimestampColumn,
    UnscoredColumn,
    category_keys,
    unclear_date,
)
from offbeat.encoders.numbers import common_unit, read_numbers
from offbeat.encoders.text import EMPTY, cleaned, folded, spread, without_empties
from offbeat.errors import OffbeatError

TYPES = ("number", "category", "boolean", "timestamp", "time", "id")
OPEN_SHARE = 0.005  # of rows whose category occurs once, which estimates how often a new one comes
COMMON_SHARE = 0.02  # a category of an open column that is worth telling from the rest


def infer(cells: pl.Series, spelling: Spelling, wanted: str | None = None) -> Column:
    """The type of a training column; `wanted` is one of `TYPES` if the user has said."""
    name = cells.name
    if wanted == "id":
        return UnscoredColumn(name, "an id")
    if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object):
        return UnscoredColumn(name, "holds lists or other compound values")
    if cells.dtype in (pl.Categorical, pl.Enum, pl.Null):
        cells = cells.cast(pl.String)
    is_text = cells.dtype == pl.String
    if (
        name in spelling.table.folder_columns
        and not wanted
        and (cells.n_unique() == 1 or cells.str.contains(r"^\d").all())
    ):
        return UnscoredColumn(name, "a partition's name, such as a date, that new data will not share")
    sample = without_empties(spread(cells, 500)) if is_text else cells.drop_nulls()
    if is_text and sample.is_empty():
        sample = spread(without_empties(cells), 500)
    if sample.is_empty() or (cells.dtype.is_float() and sample.is_nan().all()):
        return UnscoredColumn(name, "always empty")

    if wanted in ("category", "boolean") or (not wanted and cells.dtype == pl.Boolean):
        return _category(cells, spelling, wanted)
    if wanted == "time" or (not wanted and cells.dtype == pl.Time):
        return _time(cells, spelling, wanted)
    if wanted == "timestamp" or (not wanted and cells.dtype in (pl.Date, pl.Datetime)):
        return _timestamp(cells, spelling, wanted)

    unit = common_unit(sample) if is_text and sample.cast(pl.Float64, strict=False).has_nulls() else ""
    if wanted or not is_text or _mostly_numbers(sample, spelling, unit):
        return _number(cells, sample, spelling, unit, wanted)
    if dates.is_clock(sample):
        return _time(cells, spelling, None)
    if np.isfinite(dates.read_timestamps(sample, None, None)).mean() > 0.8:
        return _timestamp(cells, spelling, None)
    return _category(cells, spelling, None)


def holds_numbers(cells: pl.Series) -> bool:
    """Whether nearly all of a column's values are numbers, whatever they stand for."""
    if cells.dtype != pl.String:
        return cells.dtype.is_numeric() or cells.dtype == pl.Boolean
    return bool(np.isinf(read_numbers(cells.head(500), None)).mean() <= 0.2)


def _mostly_numbers(sample: pl.Series, spelling: Spelling, unit: str) -> bool:
    """Nearly all cells are numbers, or many different ones are and a few words stand in for the rest."""
    values = read_numbers(sample, spelling.decimal, unit)
    readable = np.isfinite(values) | sample.cast(pl.Float64, strict=False).is_not_null().to_numpy()
    if readable.mean() >= 0.8:
        return True
    return len(np.unique(values[readable])) > 10 and sample.filter(~readable).n_unique() <= 3


def _check_fits(values: Floats, cells: pl.Series, spelling: Spelling, wanted: str | None) -> None:
    if wanted and np.isinf(values).sum() > np.isfinite(values).sum():
        raise OffbeatError(
            f'{spelling.table.source}, column "{cells.name}": most cells, such as '
            f'"{cells[int(np.isinf(values).argmax())]}", cannot be read as a {wanted}. Check --type.'
        )


def _number(cells: pl.Series, sample: pl.Series, spelling: Spelling, unit: str, wanted: str | None) -> Column:
    name = cells.name
    values = read_numbers(cells, spelling.decimal, unit)
    _check_fits(values, cells, spelling, wanted)
    known = values[np.isfinite(values)]
    if not len(known):
        return UnscoredColumn(name, "holds no usable number")
    if not wanted:
        whole = bool((known == np.round(known)).all())
        if running.is_date(known, name):
            return _timestamp(cells, spelling, None)
        if why := running.why_running(known, name, whole=whole, duration=cells.dtype == pl.Duration):
            return UnscoredColumn(name, why)
        padded = cells.dtype == pl.String and sample.str.contains("^0[0-9]{2,}$").any()
        if whole and running.is_code(name, padded=padded):
            return _category(cells, spelling, None)
    if not np.isinf(values).any():
        return NumberColumn(name, unit)
    words = folded(cells.filter(np.isinf(values))).alias("word").value_counts().filter(pl.col("count") > 1)
    return NumberColumn(name, unit, words.sort(["count", "word"], descending=[True, False])["word"].head(50).to_list())


def _timestamp(cells: pl.Series, spelling: Spelling, wanted: str | None) -> Column:
    shown, unclear = dates.date_order(cells, None)
    order = spelling.table.options.get("dates") or shown
    zone = dates.time_zone(cells)

    def cycles(order: str | None) -> tuple[bool, bool]:
        seconds = dates.read_timestamps(cells, order, zone)
        _check_fits(seconds, cells, spelling, wanted)
        return _cycles_covered(seconds[np.isfinite(seconds)])

    daily, weekly = cycles(order)
    if unclear and not order and (weekly or cycles("month-first") != (daily, weekly)):
        raise unclear_date(spelling.table, cells.name, unclear)
    if not (daily or weekly):
        return UnscoredColumn(cells.name, "a timestamp that covers too little of the day and the week")
    return TimestampColumn(cells.name, daily, weekly, order, zone)


def _cycles_covered(seconds: Floats) -> tuple[bool, bool]:
    """Whether the times have gone round the day, and round the week, often enough to show what is usual."""
    days = np.unique(seconds // dates.DAY)
    hour_slots = np.unique(seconds // 3600)
    seen_twice = int((np.bincount((hour_slots % 24).astype(int), minlength=24) >= 2).sum())
    daily = seen_twice == 24 or (len(days) >= 5 and seen_twice >= 4)
    weekly = (np.bincount((days % 7).astype(int), minlength=7) >= 2).sum() >= 5
    return daily, bool(weekly and np.ptp(days) >= 11)


def _time(cells: pl.Series, spelling: Spelling, wanted: str | None) -> Column:
    seconds = dates.read_clock(cells)
    _check_fits(seconds, cells, spelling, wanted)
    if wanted or not running.is_rising_clock(seconds[np.isfinite(seconds)]):
        return TimeColumn(cells.name)
    return UnscoredColumn(cells.name, running.CLOCK)


def _category(cells: pl.Series, spelling: Spelling, wanted: str | None) -> Column:
    name = cells.name
    text = cells.cast(pl.String).drop_nulls().alias("label")
    spellings = text.value_counts().sort(["count", "label"], descending=[True, False])
    spellings = spellings.with_columns(key=category_keys(spellings["label"]), label=cleaned(spellings["label"]))
    real = spellings.filter(~pl.col("key").is_in(EMPTY))
    boolean = real["key"].is_in([*BOOLEANS, *(["0", "1"] if wanted else [])]).all() and wanted != "category"
    if wanted == "boolean" and not boolean:
        odd = real.filter(~pl.col("key").is_in([*BOOLEANS, "0", "1"]))["label"][0]
        raise OffbeatError(
            f'{spelling.table.source}, column "{name}": "{odd}" is neither true nor false. Check --type.'
        )
    if not boolean:  # "None" is a fair answer, and "NA" beside "EU" is a place
        codes = real["label"].str.contains("^[A-Z]{2,5}$").all() and (real["label"].str.len_bytes() == 2).any()
        real = spellings.filter(
            ~pl.col("key").is_in(EMPTY) | pl.col("key").is_in(["none", "na"] if codes else ["none"])
        )
    levels = (
        real.group_by(category_keys(real["label"], boolean=boolean).alias("level"))
        .agg(pl.col("label").first(), pl.col("count").sum())
        .sort(["count", "level"], descending=[True, False])
    )
    counts, rows = levels["count"].to_numpy(), len(cells)
    once = int((counts == 1).sum())
    in_batches = not wanted and running.are_batches(text, levels["label"], name)
    if not (in_batches or (once >= 3 and once > OPEN_SHARE * rows)):
        return CategoryColumn(name, levels["label"].to_list(), boolean=boolean)
    common = levels.filter(counts >= max(COMMON_SHARE * rows, 3))["label"].to_list()
    if common and not in_batches:
        return CategoryColumn(name, common, open=True)
    if wanted:
        return CategoryColumn(name, levels.filter(counts > 1)["label"].head(50).to_list(), open=True)
    unique = 2 * once > counts.sum()
    return UnscoredColumn(name, "an id or free text" if unique else "new values keep coming and none is common")
