"""What the schemas and encoders of all kinds of data have in common."""

from dataclasses import dataclass, field
from typing import Any, Protocol

import polars as pl

from offbeat.arrays import Floats
from offbeat.encoders.timeline import Timeline
from offbeat.io.table import Table


class Values(Protocol):
    """A row of numbers for each item: an array, or something that makes the rows asked for."""

    def __len__(self) -> int: ...
    def __getitem__(self, which: Any, /) -> Any: ...


@dataclass(frozen=True)
class Cells:
    """A table read through a schema."""

    table: Table
    values: Values  # for a table, (rows, fields)
    written: dict[str, pl.Series] = field(default_factory=dict)  # the cells as given, by the schema's column name
    plain_numbers: list[str] = field(default_factory=list)  # the table's columns of numbers with a decimal point
    problems: dict[int, str] = field(default_factory=dict)  # items that are wholly unreadable, and why
    decimal: str | None = None  # the mark by which numbers were read
    timeline: Timeline | None = None
    notices: list[str] = field(default_factory=list)

    @property
    def line(self) -> Timeline:
        """The `timeline` of a series."""
        assert self.timeline is not None
        return self.timeline

    def unreadable(self) -> str:
        """Those items in words."""
        named = [f"{self.table.name(row)} ({why})" for row, why in sorted(self.problems.items())]
        return f"{len(named):,} unreadable {self.table.noun}(s): {'; '.join(named[:5])}{' and more' * (len(named) > 5)}"


class Needs(Protocol):
    """What a schema must know of a detector to give it its inputs."""

    @property
    def most_values(self) -> int:
        """The most pixels x channels that it takes of a picture."""

    @property
    def lags(self) -> int:
        """How many last values of a series it reads; 0 if it takes summaries."""


class Encoder(Protocol):
    """Turns rows of a schema's inputs into the array that a detector takes."""

    @property
    def size(self) -> int:
        """How many numbers an item takes."""

    @property
    def zeros(self) -> Floats | None:
        """Where a number of 0 lies in each feature."""

    def encode(self, values: Floats) -> Any:
        """Always finite."""
