"""Deciding, once at fit, what each column of a table is."""

from dataclasses import replace

import numpy as np
import polars as pl

from offbeat.arrays import Floats
from offbeat.encoders import date_inference, dates, running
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
from offbeat.encoders.measure_inference import DURATION_NAMES, learn_measure, plain_measure, why_not_comparable
from offbeat.encoders.measures import SECONDS, Measure
from offbeat.encoders.numbers import read_at_face_value, read_numbers
from offbeat.encoders.periods import FIRST_YEAR, DateStyle, are_short_labels, may_be_labels
from offbeat.encoders.text import EMPTY, cleaned, folded, spread, without_empties
from offbeat.errors import OffbeatError

TYPES = ("number", "category", "boolean", "timestamp", "time", "id")
OPEN_SHARE = 0.005  # of rows whose category occurs once, which estimates how often a new one comes
COMMON_SHARE = 0.02  # a category of an open column that is worth telling from the rest
MOST_BANDS = 10  # labels such as "1 month", "2 years" and "never" are categories while there are this few
#: Periods that are told apart, as codes such as MAR25 should be. More are likely a calendar, and a new month would
#: then be judged by the season of another.
MOST_PERIOD_CODES = 5
ABSURD_DEVIATIONS = 10  # beyond the largest value, so that a misfit read at face value is a breach
ABSURD_FACTOR = 2  # times the largest misfit, so that usual amounts in a smaller currency stay quiet
MOST_SHAPES = 100  # of cells, such as "9.9 CR", that are added to a sample so that rare units and marks are seen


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

    spelt = is_text and sample.cast(pl.Float64, strict=False).has_nulls()
    if wanted:
        return _number(cells, sample, spelling, wanted)
    if _are_numbered_periods(sample):
        return UnscoredColumn(name, running.PERIOD)
    return _from_text(cells, sample, spelling) if spelt else _number(cells, sample, spelling, None)


def _from_text(cells: pl.Series, sample: pl.Series, spelling: Spelling) -> Column:
    """Return the type of a column of text in which some cells are more than plain numbers."""
    numbers = sample.cast(pl.Float64, strict=False).drop_nulls()
    if numbers.is_empty() and not sample.str.contains("[0-9]").any():
        return _category(cells, spelling, None)
    if len(numbers) < len(sample) / 2 and _are_period_labels(sample):
        return _periods(cells, spelling) or UnscoredColumn(cells.name, running.PERIOD)
    if _are_times_of_day(sample):
        return _time(cells, spelling, None)
    if _mostly_numbers(sample, spelling, learn_measure(sample, spelling.decimal)):
        return _number(cells, sample, spelling, None)
    if _are_timestamps(sample):
        column = _timestamp(cells, spelling, None)
        if column.fields() or np.isfinite(dates.read_timestamps(sample, None, None, style=None)).any():
            return column
        return _periods(cells, spelling) or column  # rarer spellings, such as 21MAR25, also serve as codes
    column = _category(cells, spelling, None)
    if isinstance(column, UnscoredColumn) and (why := why_not_comparable(sample, spelling.decimal)):
        return replace(column, why=why)
    return column


def _periods(cells: pl.Series, spelling: Spelling) -> CategoryColumn | None:
    """Return a category that takes any further period; None unless the labels are a fixed set.

    A few that are mixed through the rows, under no name such as "month", are told apart. Others all count as one.
    """
    column = _category(cells, spelling, None)
    if not isinstance(column, CategoryColumn) or column.open:
        return None
    style = date_inference.learn_style(cells)
    style = replace(style, first_year=style.first_year or FIRST_YEAR)
    labels = pl.Series(column.labels)
    is_period = np.isfinite(dates.read_timestamps(labels, None, None, style))
    periods, others = labels.filter(is_period).to_list(), labels.filter(~is_period).to_list()
    are_mixed = len(cells.drop_nulls().rle()) > 2 * len(labels)
    are_codes = are_mixed and len(periods) <= MOST_PERIOD_CODES and not running.may_be_periods(cells.name, 0)
    return CategoryColumn(cells.name, (periods if are_codes else periods[:1]) + others, periods=style)


def _are_timestamps(sample: pl.Series) -> bool:
    seconds = dates.read_timestamps(sample, None, None)
    if np.isfinite(seconds).mean() <= 0.8:
        return False
    numbered = sample.str.contains(r"^[0-9]{4}(-?[0-9]{2}-?[0-9]{2}[-_][0-9]+|-[0-9]{3})$").all()
    return not (numbered and running.may_be_serials(seconds, sample.name))


def _numbers_are_dates(known: Floats, name: str) -> bool:
    """Whether finite numbers are Unix or Excel times, or dates without marks, such as 20150131."""
    if running.is_date(known, name):
        return True
    some = known[:: max(1, len(known) // 500)]
    if not date_inference.are_packed(some) or not running.may_be_periods(name, len(np.unique(some))):
        return False
    return bool(some[0] < 1e8) or not running.may_be_serials(dates.from_numbers(some, DateStyle("hour")), name)


def _are_period_labels(sample: pl.Series) -> bool:
    """Whether text cells are labels such as Jan 2015 or 2020-W02."""
    if not may_be_labels(sample):
        return False
    style = date_inference.learn_style(sample)
    return date_inference.period_share(sample, style) > 0.9 or are_short_labels(folded(sample))


def _are_numbered_periods(sample: pl.Series) -> bool:
    """Whether cells are numbers that stand for periods, such as 201501."""
    if not (sample.dtype == pl.String or sample.dtype.is_numeric()):
        return False
    numbers = spread(sample, 50).cast(pl.Float64, strict=False).to_numpy()
    numbers = numbers[np.isfinite(numbers)]
    if not len(numbers) or not date_inference.may_be_numbered_periods(numbers):
        return False
    name, sample = sample.name, without_empties(spread(sample, 500))
    if not running.may_be_periods(name, sample.n_unique()):
        return False
    style = date_inference.learn_style(sample)
    # Too many numbers would pass for weeks, for quarters or for 2015.1, so those need a name that says so.
    has_full_months = sample.str.contains(r"^([0-9]{6}(\.0)?|[0-9]{2}\.[0-9]{4}|[0-9]{4}\.[0-9]{2})$").all()
    is_clear = str(style.numbered).startswith("month") and has_full_months and np.ptp(numbers) > 0.5
    return bool(is_clear or running.may_be_periods(name, 0)) and date_inference.period_share(sample, style) > 0.98


def _are_times_of_day(sample: pl.Series) -> bool:
    """Whether cells such as 01:30:00 are times of day, and not lengths of time."""
    if not sample.str.contains("[0-9][:.][0-9]{2}[:.]|:|[Mm]\\.?$").any() or not date_inference.is_clock(sample):
        return False
    if sample.str.contains("[APap]\\.? ?[Mm]").any():
        return True
    return not (date_inference.pass_a_day(sample) or running.has_word(sample.name, DURATION_NAMES))


def holds_numbers(cells: pl.Series) -> bool:
    """Whether nearly all of a column's values are numbers, whatever they stand for."""
    if cells.dtype != pl.String:
        return cells.dtype.is_numeric() or cells.dtype == pl.Boolean
    return bool(np.isinf(read_numbers(cells.head(500), None)).mean() <= 0.2)


def _mostly_numbers(sample: pl.Series, spelling: Spelling, measure: Measure) -> bool:
    """Nearly all cells are numbers, or many different ones are and a few words stand in for the rest."""
    values = read_numbers(sample, spelling.decimal, measure)
    readable = np.isfinite(values) | sample.cast(pl.Float64, strict=False).is_not_null().to_numpy()
    distinct = len(np.unique(values[readable]))
    others = sample.filter(~readable)
    if distinct <= MOST_BANDS and len(measure.shown_units) > 1 and others.is_duplicated().any():
        return False
    if distinct <= MOST_BANDS and measure.clock_parts == 2 and not running.has_word(sample.name, DURATION_NAMES):
        return False  # ratios, such as 70:30
    return bool(readable.mean() >= 0.8) or (distinct > 10 and others.n_unique() <= 3)


def _with_rare_shapes(sample: pl.Series, spelt: pl.Series) -> pl.Series:
    """Return `sample` and one cell of each shape, such as "9.9 CR", that only other `spelt` cells have."""

    def shapes(text: pl.Series) -> pl.Series:
        return text.str.replace_all(r"[-0-9.,' ]+", "9")

    lettered = spelt.filter(spelt.str.contains(r"[^-0-9.,' ]"))
    own_shapes = shapes(lettered)
    rare = lettered.filter(own_shapes.is_first_distinct() & ~own_shapes.is_in(shapes(sample).implode()))
    return pl.concat([sample, without_empties(rare.head(MOST_SHAPES))])


def _measured(cells: pl.Series, sample: pl.Series, mark: str | None) -> tuple[Measure, Floats]:
    """Return a number column's measure and its values."""
    if cells.dtype != pl.String:
        measure = SECONDS if cells.dtype == pl.Duration else plain_measure(cells.name)
        return measure, read_numbers(cells, mark, measure)
    plain = cells.cast(pl.Float64, strict=False)
    if plain.null_count() == cells.null_count() and mark != ",":
        values = read_numbers(plain, mark)
        return plain_measure(cells.name), values
    measure = learn_measure(_with_rare_shapes(sample, cells.filter(plain.is_null()).drop_nulls()), mark)
    return measure, read_numbers(cells, mark, measure)


def _check_fits(values: Floats, cells: pl.Series, spelling: Spelling, wanted: str | None) -> None:
    if wanted and np.isinf(values).sum() > np.isfinite(values).sum():
        raise OffbeatError(
            f'{spelling.table.source}, column "{cells.name}": most cells, such as '
            f'"{cells[int(np.isinf(values).argmax())]}", cannot be read as a {wanted}. Check --type.'
        )


def _number(cells: pl.Series, sample: pl.Series, spelling: Spelling, wanted: str | None) -> Column:
    name = cells.name
    measure, values = _measured(cells, sample, spelling.decimal)
    _check_fits(values, cells, spelling, wanted)
    known = values[np.isfinite(values)]
    if not len(known):
        return UnscoredColumn(name, "holds no usable number")
    if not wanted:
        whole = bool((known == np.round(known)).all())
        if measure.is_plain and _numbers_are_dates(known, name):
            return _timestamp(cells, spelling, None)
        if why := running.why_running(known, name, whole=whole, duration=cells.dtype == pl.Duration):
            return UnscoredColumn(name, why)
        padded = cells.dtype == pl.String and sample.str.contains("^(0[0-9]|'0)[0-9]+$").any()
        if whole and running.is_code(name, padded=padded):
            return _category(cells, spelling, None)
    unit = (measure.currency + measure.unit).lower()
    if not np.isinf(values).any():
        return NumberColumn(name, unit, measure=measure)
    misfits = cells.filter(np.isinf(values))
    largest_misfit = np.nanmax(np.abs(read_at_face_value(misfits, spelling.decimal, measure)), initial=0)
    absurd = max(np.abs(known).max() + ABSURD_DEVIATIONS * known.std(), ABSURD_FACTOR * largest_misfit)
    words = folded(misfits).alias("word").value_counts().filter(pl.col("count") > 1)
    commonest = words.sort(["count", "word"], descending=[True, False])["word"].head(50)
    return NumberColumn(name, unit, commonest.to_list(), measure, float(absurd))


def _timestamp(cells: pl.Series, spelling: Spelling, wanted: str | None) -> Column:
    shown, unclear = dates.date_order(cells, None)
    order = spelling.table.options.get("dates") or shown
    zone, style = dates.time_zone(cells), date_inference.learn_style(cells)

    def cycles(order: str | None) -> tuple[bool, bool]:
        seconds = dates.read_timestamps(cells, order, zone, style)
        _check_fits(seconds, cells, spelling, wanted)
        return _cycles_covered(seconds[np.isfinite(seconds)])

    daily, weekly = cycles(order)
    if unclear and not order and (weekly or cycles("month-first") != (daily, weekly)):
        raise unclear_date(spelling.table, cells.name, unclear)
    if not (daily or weekly):
        return UnscoredColumn(cells.name, "a timestamp that covers too little of the day and the week")
    return TimestampColumn(cells.name, daily, weekly, order, zone, style)


def _cycles_covered(seconds: Floats) -> tuple[bool, bool]:
    """Whether the times have gone round the day, and round the week, often enough to show what is usual."""
    days = np.unique(seconds // dates.DAY)
    hour_slots = np.unique(seconds // 3600)
    seen_twice = int((np.bincount((hour_slots % 24).astype(int), minlength=24) >= 2).sum())
    daily = seen_twice == 24 or (len(days) >= 5 and seen_twice >= 4)
    weekly = (np.bincount((days % 7).astype(int), minlength=7) >= 2).sum() >= 5
    return daily, bool(weekly and np.ptp(days) >= 11 and not date_inference.stand_for_periods(days))


def _time(cells: pl.Series, spelling: Spelling, wanted: str | None) -> Column:
    seconds = dates.read_clock(cells)
    _check_fits(seconds, cells, spelling, wanted)
    if wanted or not running.is_rising_clock(seconds[np.isfinite(seconds)]):
        return TimeColumn(cells.name, dates.USUAL_STYLE)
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
