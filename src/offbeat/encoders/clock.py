"""A series' time column: when each row was taken."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import polars as pl

from offbeat.arrays import Floats
from offbeat.encoders import date_inference, dates, units
from offbeat.encoders.columns import order_in_files, unclear_date
from offbeat.encoders.inference import holds_numbers
from offbeat.encoders.measure_inference import learn_measure
from offbeat.encoders.measures import SECONDS, Measure
from offbeat.encoders.numbers import decimal_mark, read_numbers
from offbeat.encoders.periods import DateStyle
from offbeat.encoders.running import has_word
from offbeat.encoders.text import spread, without_empties
from offbeat.errors import OffbeatError
from offbeat.io.memory import from_pandas
from offbeat.io.table import Table
from offbeat.storage import stored
from offbeat.validation import require

EXCEL_DAYS = 30_000, 55_000  # 1982 to 2050; a wider range would take more counts for dates
YEARS_BACK = 70  # of the hundred years that two digits can mean, those up to the end of the training data


def plain_column(table: Table, name: str) -> pl.Series:
    """Refuse a column of lists or other compound values."""
    cells = table.frame[table.column(name)]
    if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object):
        raise OffbeatError(f'{table.source}, column "{cells.name}": it holds {cells.dtype}, not single values.')
    return cells


def _cells(table: Table, name: str) -> pl.Series:
    """The column, or else a pandas index of that name; any index answers to "index"."""
    if table.index is not None and name in (table.index.name, "index") and not table.match([name]):
        return from_pandas(table.index.to_series()).alias(name)
    return plain_column(table, name)


def _duration_measure(cells: pl.Series) -> Measure | None:
    """Return the measure of a column of lengths of time, and None for any other."""
    if cells.dtype != pl.String:
        return SECONDS if cells.dtype == pl.Duration else None
    sample = without_empties(spread(cells, 100))
    if sample.is_empty() or not sample.str.contains(r"^-?(P|[0-9.,]+( ?\pL|:| days?))").any():
        return None
    measure = learn_measure(sample, None)
    if units.DURATION not in measure.quantities or np.isinf(read_numbers(sample, None, measure)).mean() > 0.2:
        return None
    return replace(measure, quantities=[units.DURATION])


def _numbers_are_dates(cells: pl.Series, style: DateStyle) -> bool:
    """Whether numbers are Unix or Excel times, or dates and periods without marks, such as 20150131 and 201501."""
    numbers = read_numbers(cells, None)
    numbers = numbers[np.isfinite(numbers)]
    if not len(numbers):
        return False
    if style.numbered and date_inference.may_be_numbered_periods(np.quantile(numbers, [0.01, 0.99], method="nearest")):
        # A count that runs through 201513 or 20155 is no calendar.
        return date_inference.period_share(without_empties(spread(cells, 500)), style) > 0.98
    if date_inference.are_packed(numbers[:: max(1, len(numbers) // 500)]):
        return True
    low, high = np.quantile(numbers, [0.01, 0.99])
    if EXCEL_DAYS[0] < low <= high < EXCEL_DAYS[1] and has_word(cells.name, "date datetime day when datum"):
        return bool(high - low > len(numbers) / dates.DAY)  # they are read to the second
    return bool(9e8 < low <= high < 1.5 * low and np.isfinite(dates.from_numbers(np.array([low, high]))).all())


@stored("clock")
@dataclass
class Clock:
    """How the times are written: as "dates", as "times" of day, as plain "numbers", or not at all ("rows")."""

    column: str | None
    form: Literal["dates", "times", "numbers", "rows"]
    order: str | None = None
    zone: str | None = None
    ahead: float = 0  # of UTC, in seconds, where the training data's times said so
    style: DateStyle | None = None
    measure: Measure | None = None  # of "numbers" that are lengths of time, such as "1.5 s"
    unmarked: bool = False  # "dates" are written like 25032023

    def validate(self) -> None:
        """Check a loaded clock."""
        require(dates.is_zone(self.zone), "the time zone")

    @classmethod
    def learn(cls, table: Table, time: str | bool) -> "Clock":
        """`time` is a column's name, or True if the rows are simply in order."""
        if not isinstance(time, str):
            return cls(None, "rows")
        cells = _cells(table, time)
        if date_inference.is_clock(cells) and not date_inference.pass_a_day(cells):
            return cls(cells.name, "times", style=dates.USUAL_STYLE)
        style = date_inference.learn_style(cells)
        if measure := _duration_measure(cells):
            return cls(cells.name, "numbers", measure=measure)
        are_numbers = holds_numbers(cells) and not _numbers_are_dates(cells, style)
        if (are_numbers or not style.numbered) and date_inference.lack_marks(cells):
            return cls._learn_dates(table, dates.with_marks(cells), dates.USUAL_STYLE, unmarked=True)
        return cls(cells.name, "numbers") if are_numbers else cls._learn_dates(table, cells, style)

    @classmethod
    def _learn_dates(cls, table: Table, cells: pl.Series, style: DateStyle, *, unmarked: bool = False) -> "Clock":
        where = f'{table.source}, column "{cells.name}"'
        if zones := date_inference.doubtful_zone(cells):
            raise OffbeatError(
                f"{where}: several time zones are called {zones[0]}, so those times cannot be ordered among the ones "
                f"in {zones[1]}. Write offsets, such as +01:00."
            )
        order = table.options.get("dates") or dates.date_order(cells, None)[0]
        clock = cls(cells.name, "dates", order, dates.time_zone(cells), style=style, unmarked=unmarked)
        instants, local = clock.read(table)
        known = np.isfinite(instants)
        if known.mean() < 0.5:
            example = cells[int(known.argmin())]
            if cause := date_inference.why_unreadable(cells):
                raise OffbeatError(f'{where}: "{example}" {cause}')
            raise OffbeatError(
                f'{where}: most cells, such as "{example}", are neither times nor numbers. Check --time.'
            )
        if not table.options.get("dates") and date_inference.may_have_year_first(cells, local):
            raise OffbeatError(
                f'{where}: "{cells[int(known.argmax())]}" could have the year first or last. If it is first, write it '
                "with four digits; if last, give --dates day-first or --dates month-first."
            )
        clock.ahead = float(local[known][-1] - instants[known][-1])
        days = np.unique(local[known][-500:] // dates.DAY)
        if not style.first_year and date_inference.stand_for_periods(days):
            # A spreadsheet may save new months as Jan-15.
            clock.style = replace(style, first_year=1970 + int(days[-1] / 365.25) - YEARS_BACK)
        return clock

    def cells(self, table: Table) -> pl.Series:
        """The times as they were given; without any, the rows' numbers."""
        return _cells(table, self.column) if self.column else pl.int_range(1, table.frame.height + 1, eager=True)

    def read(self, table: Table, decimal: str | None = None) -> tuple[Floats, Floats]:
        """Each row's instant, for order and gaps, and its time on the local clock. Unreadable ones are not finite."""
        cells = self.cells(table)
        if self.form != "dates":
            if self.form == "numbers" and cells.dtype == pl.String and cells.name in table.frame:
                decimal = decimal or decimal_mark(table, [cells.name])
            if self.form == "times":
                numbers = dates.read_clock(cells, self.style)
            else:
                numbers = read_numbers(cells, decimal, self.measure or "")
            return numbers, numbers
        if self.unmarked:
            cells = dates.with_marks(cells)
        shown, unclear = order_in_files(table, cells, self.order, self.style)
        order = table.options.get("dates") or shown
        if unclear and not order and cells.str.extract(r"(\d+\D+\d+\D+\d+)").drop_nulls().n_unique() > 1:
            raise unclear_date(table, cells.name, unclear)
        instants = dates.read_timestamps(cells, order, "UTC", self.style)
        if self.zone == "UTC" or (self.ahead and not self.zone and dates.time_zone(cells, self.style) == "UTC"):
            return instants, instants + self.ahead
        return instants, dates.read_timestamps(cells, order, self.zone, self.style)
