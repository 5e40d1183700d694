"""A table's columns as learnt at fit, and reading any table through them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np
import polars as pl

from offbeat.arrays import Floats, Ints
from offbeat.context import Progress
from offbeat.encoders.base import Cells, Needs, Values
from offbeat.encoders.columns import Column, Field, NumberColumn, Spelling, UnscoredColumn
from offbeat.encoders.features import Features
from offbeat.encoders.inference import TYPES, infer
from offbeat.encoders.numbers import decimal_mark
from offbeat.encoders.running import COUNTER, ID
from offbeat.errors import MissingColumnError, OffbeatError, choices, listing
from offbeat.io.table import Table, distinct_names
from offbeat.storage import stored


def _flattened(table: Table) -> Table:
    """Give each member of a nested record a column, named like `device.os`."""
    if pl.Struct not in table.frame.dtypes:
        return table
    columns = [
        member.alias(f"{column.name}.{member.name}") if column.dtype == pl.Struct else column
        for column in table.frame
        for member in (column.struct.unnest() if column.dtype == pl.Struct else [column])
    ]
    names = distinct_names(column.name for column in columns)
    return _flattened(replace(table, frame=pl.DataFrame(dict(zip(names, columns, strict=True)))))


@stored("schema")
@dataclass
class Schema:
    """The name and type of each training column. `named` is False if the names were made up."""

    kind: ClassVar[str] = "tables"

    columns: list[Column]
    named: bool
    decimal: str | None

    @classmethod
    def learn(
        cls, table: Table, ignore: Collection[str], types: Mapping[str, str], progress: Progress
    ) -> tuple["Schema", Cells]:
        """Infer the type of each column that `ignore` and `types` do not settle, and read the table so."""
        table = _flattened(table)
        for name, kind in types.items():
            if kind not in TYPES:
                raise OffbeatError(f'Column "{name}" cannot have the type "{kind}". {choices(str(kind), TYPES)}')
        ignored = {table.column(name) for name in ignore}
        wanted = {table.column(name): kind for name, kind in types.items()}
        unsettled = [n for n in table.frame.columns if n not in ignored and wanted.get(n, "number") == "number"]
        spelling = Spelling(table, decimal_mark(table, unsettled))
        columns = [
            UnscoredColumn(cells.name, "ignored")
            if cells.name in ignored
            else infer(cells, spelling, wanted.get(cells.name))
            for cells in table.frame
        ]
        if not any(column.fields() for column in columns):
            rising = [c.name for c in columns if c.describe() == COUNTER or (not table.named and c.describe() == ID)]
            if len(rising) < 2:  # several that rise together, and nothing else, are a sorted table
                why = "; ".join(f'"{c.name}": {c.describe()}' for c in columns[:8])
                raise OffbeatError(
                    f"{table.source} has no column that can be scored ({why}). --type overrides a guess."
                )
            columns = [NumberColumn(c.name) if c.name in rising else c for c in columns]
        schema = cls(columns, table.named, spelling.decimal)
        return schema, schema.read(table)

    def describe(self) -> str:
        """What is scored, in words."""
        return f"rows of {len(self.scored)} columns"

    def keys(self, cells: Cells, rows: Ints) -> Floats:
        """Rows that are equal where the items are."""
        return np.asarray(cells.values[:] if len(rows) == len(cells.values) else cells.values[rows])

    def inputs(self, cells: Cells, detector: Needs) -> Values:
        """What the encoder takes."""
        return cells.values

    def encoder(self, detector: Needs, inputs: Floats) -> Features:
        """Fitted to those rows. A table's columns are all kept, however many."""
        return Features.fit(inputs, self.fields)

    @cached_property
    def scored(self) -> list[Column]:
        """The columns that new data must have."""
        return [column for column in self.columns if column.fields()]

    @cached_property
    def names(self) -> list[str]:
        """Of the `scored` columns."""
        return [column.name for column in self.scored]

    @cached_property
    def fields(self) -> list[Field]:
        """What each column of `Cells.values` holds."""
        return [one for column in self.scored for one in column.fields()]

    def _locate(self, table: Table) -> dict[str, str]:
        """The table's name for each scored column: by name, or by position if either side has no names."""
        own = table.frame.columns
        found = table.match([column.name for column in self.columns])
        missing = [column.name for column in self.scored if column.name not in found]
        if table.named and not missing:
            return found
        if not (self.named and table.named):
            for columns in (self.columns, self.scored):
                if len(columns) == len(own):
                    return dict(zip((column.name for column in columns), own, strict=True))
            raise MissingColumnError(
                f"{table.source} has {len(own)} column(s) and the training data had {len(self.columns)}. Without "
                "names on both sides columns are matched by position; one row has the shape (1, columns)."
            )
        spare = [name for name in own if name not in found.values()]
        raise MissingColumnError(
            f"{table.source} lacks the column{'s' * (len(missing) > 1)} {listing(missing)}, which the model scores."
            + (f" It has {listing(spare)}, which the model does not know." if spare else "")
            + " Add what is missing, or fit again with --ignore."
        )

    def read(self, table: Table) -> Cells:
        """Read the scored columns as their learnt types."""
        if table.pictures is not None:
            raise OffbeatError(f"This model takes a table, and {table.source} holds pictures.")
        given, table = table, _flattened(table)
        voids = tuple(
            f"{cells.name}." for cells in table.frame if cells.null_count() == len(cells)
        )  # nested records, all null
        absent = [pl.lit(None).alias(name) for name in self.names if name.startswith(voids) and name not in table.frame]
        table = replace(table, frame=table.frame.with_columns(absent)) if absent else table
        own = self._locate(table)
        numbers = [own[column.name] for column in self.scored if isinstance(column, NumberColumn)]
        spelling = Spelling(table, decimal_mark(table, numbers, self.decimal))
        written = {column.name: table.frame[own[column.name]] for column in self.scored}
        values = np.empty((table.frame.height, len(self.fields)), order="F")
        at = 0
        for column in self.scored:
            cells = written[column.name]
            if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object):
                raise OffbeatError(
                    f'{table.source}, column "{cells.name}": it holds {cells.dtype}, not a {column.type}.'
                )
            for part in column.read(cells, spelling):
                values[:, at] = part
                at += 1
        return Cells(given, values, written, [] if spelling.decimal == "," else numbers, decimal=spelling.decimal)
