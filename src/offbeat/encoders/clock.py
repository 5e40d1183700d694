"""A series' time column: when each row was taken."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from offbeat.arrays import Floats
from offbeat.encoders import dates
from offbeat.encoders.columns import order_in_files, unclear_date
from offbeat.encoders.inference import holds_numbers
from offbeat.encoders.numbers import decimal_mark, read_numbers
from offbeat.errors import OffbeatError
from offbeat.io.memory import from_pandas
from offbeat.io.table import Table
from offbeat.storage import stored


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


@stored("clock")
@dataclass
class Clock:
    """How the times are written: as "dates", as "times" of day, as plain "numbers", or not at all ("rows")."""

    column: str | None
    form: Literal["dates", "times", "numbers", "rows"]
    order: str | None = None
    zone: str | None = None
    ahead: float = 0  # of UTC, in seconds, where the training data's times said so

    @classmethod
    def learn(cls, table: Table, time: str | bool) -> "Clock":
        """`time` is a column's name, or True if the rows are simply in order."""
        if not isinstance(time, str):
            return cls(None, "rows")
        cells = _cells(table, time)
        if dates.is_clock(cells):
            return cls(cells.name, "times")
        if holds_numbers(cells) or cells.dtype == pl.Duration:
            numbers = read_numbers(cells, None)
            low, high = (
                np.quantile(numbers[np.isfinite(numbers)], [0.01, 0.99]) if np.isfinite(numbers).any() else (0, 0)
            )
            if not (9e8 < low <= high < 1.5 * low and np.isfinite(dates.from_numbers(np.array([low, high]))).all()):
                return cls(cells.name, "numbers")
        order = table.options.get("dates") or dates.date_order(cells, None)[0]
        clock = cls(cells.name, "dates", order, dates.time_zone(cells))
        instants, local = clock.read(table)
        if (known := np.isfinite(instants)).mean() < 0.5:
            raise OffbeatError(
                f'{table.source}, column "{cells.name}": most cells, such as "{cells[int(known.argmin())]}", are '
                "neither times nor numbers. Check --time."
            )
        clock.ahead = float(local[known][-1] - instants[known][-1])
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
            numbers = dates.read_clock(cells) if self.form == "times" else read_numbers(cells, decimal)
            return numbers, numbers
        shown, unclear = order_in_files(table, cells, self.order)
        order = table.options.get("dates") or shown
        if unclear and not order and cells.str.extract(r"(\d+\D+\d+\D+\d+)").drop_nulls().n_unique() > 1:
            raise unclear_date(table, cells.name, unclear)
        instants = dates.read_timestamps(cells, order, "UTC")
        if self.zone == "UTC" or (self.ahead and not self.zone and dates.time_zone(cells) == "UTC"):
            return instants, instants + self.ahead
        return instants, dates.read_timestamps(cells, order, self.zone)
