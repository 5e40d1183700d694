"""The types of column. Each turns its cells into one or two fields of plain floats.

In a field, NaN is an empty cell and `UNREADABLE` one that does not fit the column's type.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar, Literal

import numpy as np
import polars as pl

from offbeat.arrays import Floats
from offbeat.encoders import dates
from offbeat.encoders.measures import Measure
from offbeat.encoders.numbers import read_at_face_value, read_numbers
from offbeat.encoders.periods import DateStyle
from offbeat.encoders.text import EMPTY, folded
from offbeat.errors import OffbeatError, listing
from offbeat.io.table import Table
from offbeat.storage import stored
from offbeat.validation import require

WEEKDAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]
BOOLEANS = dict.fromkeys(["true", "t", "yes", "y"], "true") | dict.fromkeys(["false", "f", "no", "n"], "false")


@dataclass(frozen=True)
class Field:
    """One scored quantity. Categories and weekdays hold positions in `labels`; one past the end is new."""

    column: str
    kind: Literal["number", "category", "time of day", "weekday"]
    labels: list[str] = field(default_factory=list)
    open: bool = False  # new categories keep coming, so that one more means nothing
    unit: str = ""
    measure: Measure | None = None


@dataclass(frozen=True)
class Spelling:
    """How to read the cells of one table where they could mean two things."""

    table: Table
    decimal: str | None


@stored("column.number")
@dataclass
class NumberColumn:
    """Quantities. `empty` lists words that the training data used in place of a number.

    A column of format 1 has no `measure`: it takes cells in its one `unit` only, and converts nothing.

    Where training had cells that do not fit, such as € among $, one more may be no alarm. So such a cell is read at
    face value if its number is larger than `absurd`.
    """

    type: ClassVar[str] = "number"
    name: str
    unit: str = ""
    empty: list[str] = field(default_factory=list)
    measure: Measure | None = None
    absurd: float | None = None

    def fields(self) -> list[Field]:
        return [Field(self.name, "number", unit=self.unit, measure=self.measure)]

    def read(self, cells: pl.Series, spelling: Spelling) -> list[Floats]:
        values = read_numbers(cells, spelling.decimal, self.measure or self.unit, self.empty)
        if self.measure and self.absurd is not None and (misfits := np.isinf(values)).any():
            amounts = read_at_face_value(cells.filter(misfits), spelling.decimal, self.measure)
            values[misfits] = np.where(np.abs(amounts) > self.absurd, amounts, values[misfits])
        return [values]

    def describe(self) -> str:
        notes = [f"in {self.unit}"] if self.unit else []
        notes = self.measure.describe() if self.measure else notes
        return "; ".join([*notes, f"{listing(self.empty, 3)} read as empty"] if self.empty else notes)


def category_keys(cells: pl.Series, *, boolean: bool = False) -> pl.Series:
    """What decides whether two cells are one category: " Rome" and "rome." are "rome", and 007 is 7 and 7.0."""
    keys = folded(cells).str.replace(r"^(-?)0*([0-9]+)([.,]0+)?$", "${1}${2}").str.replace(r"^(\pL{2,})\.$", "${1}")
    return keys.replace(BOOLEANS | {"1": "true", "0": "false"}) if boolean else keys


@stored("column.category")
@dataclass
class CategoryColumn:
    """Labels, the commonest first. An open column remembers only its common ones.

    With `periods`, the labels are periods or dates in that style, and any further one counts as the first label.
    """

    name: str
    labels: list[str]
    open: bool = False
    boolean: bool = False
    periods: DateStyle | None = None

    @property
    def type(self) -> str:
        return "boolean" if self.boolean else "category"

    @cached_property
    def _codes(self) -> dict[str | None, float]:
        keys = category_keys(pl.Series(self.labels, dtype=pl.String), boolean=self.boolean)
        return dict.fromkeys([None, *EMPTY], np.nan) | {key: float(code) for code, key in enumerate(keys)}

    def fields(self) -> list[Field]:
        return [Field(self.name, "category", self.labels, self.open)]

    def read(self, cells: pl.Series, spelling: Spelling) -> list[Floats]:
        text = cells.cast(pl.String).fill_null("")
        words = text.unique()
        new = float(len(self.labels))
        codes = np.array([self._codes.get(key, new) for key in category_keys(words, boolean=self.boolean)])
        if self.periods and (codes == new).any():
            is_period = np.isfinite(dates.read_timestamps(words, None, None, self.periods))
            codes[is_period & (codes == new)] = 0
        return [text.replace_strict(words, pl.Series(codes), return_dtype=pl.Float64).to_numpy()]

    def describe(self) -> str:
        if self.open:
            return f"new values keep coming, so one more is no alarm; common: {listing(self.labels, 3)}"
        if self.periods:
            return f"periods such as {listing(self.labels, 3)}; a further one is no alarm, but other text is"
        return listing(self.labels, 4)


@stored("column.timestamp")
@dataclass
class TimestampColumn:
    """Dates and times. Only their place in the day and the week is scored: time itself keeps rising."""

    type: ClassVar[str] = "timestamp"
    name: str
    daily: bool
    weekly: bool
    order: str | None = None
    zone: str | None = None
    style: DateStyle | None = None

    def validate(self) -> None:
        """Check a loaded column."""
        require(dates.is_zone(self.zone), "the time zone")

    def fields(self) -> list[Field]:
        both = [Field(self.name, "time of day"), Field(self.name, "weekday", WEEKDAYS)]
        return [one for one, wanted in zip(both, (self.daily, self.weekly), strict=True) if wanted]

    def read(self, cells: pl.Series, spelling: Spelling) -> list[Floats]:
        shown, unclear = order_in_files(spelling.table, cells, self.order, self.style)
        order = spelling.table.options.get("dates") or shown
        if unclear and not order and self.weekly:
            raise unclear_date(spelling.table, cells.name, unclear)
        seconds = dates.read_timestamps(cells, order, self.zone, self.style)
        readable = np.isfinite(seconds)
        day, clock = np.divmod(np.where(readable, seconds, 0), dates.DAY)
        both = [np.where(readable, clock, seconds), np.where(readable, (day + 3) % 7, seconds)]
        return [one for one, wanted in zip(both, (self.daily, self.weekly), strict=True) if wanted]

    def describe(self) -> str:
        scored = " and ".join(one.kind for one in self.fields())
        return f"{self.order + '; ' if self.order else ''}scored by {scored}; the rising date itself is not scored"


def order_in_files(
    table: Table, cells: pl.Series, learnt: str | None, style: DateStyle | None = dates.USUAL_STYLE
) -> tuple[str | None, str | None]:
    """`date_order`, which all the files in a table must share."""
    orders = {
        dates.date_order(one.frame[cells.name], learnt, style)[0]: one.source
        for one in table.files()
        if cells.name in one.frame
    }
    if {"day-first", "month-first"} <= orders.keys():
        raise OffbeatError(
            f'In the column "{cells.name}", {orders["day-first"]} has the day first and {orders["month-first"]} the '
            "month. Save them alike, or give them one at a time."
        )
    return dates.date_order(cells, learnt, style)


def unclear_date(table: Table, name: str, example: str) -> OffbeatError:
    """The error for dates like 01/02/2024 when nothing says which number is the day."""
    return OffbeatError(
        f'{table.source}, column "{name}": {example} could have the day or the month first. '
        "Give --dates day-first or --dates month-first."
    )


@stored("column.time")
@dataclass
class TimeColumn:
    """Times of day with no date."""

    type: ClassVar[str] = "time"
    name: str
    style: DateStyle | None = None

    def fields(self) -> list[Field]:
        return [Field(self.name, "time of day")]

    def read(self, cells: pl.Series, spelling: Spelling) -> list[Floats]:
        return [dates.read_clock(cells, self.style)]

    def describe(self) -> str:
        return "time of day"


@stored("column.unscored")
@dataclass
class UnscoredColumn:
    """Carried to the output, and not needed in new data."""

    type: ClassVar[str] = "not scored"
    name: str
    why: str

    def fields(self) -> list[Field]:
        return []

    def read(self, cells: pl.Series, spelling: Spelling) -> list[Floats]:
        return []

    def describe(self) -> str:
        return self.why


Column = NumberColumn | CategoryColumn | TimestampColumn | TimeColumn | UnscoredColumn
