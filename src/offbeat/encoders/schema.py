"""A table's columns as learnt at fit, and reading any table through them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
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
from offbeat.io.indexes import index_columns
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


def _marked_unreadable(rows: pl.Series | pl.Expr, others: pl.Expr) -> pl.Expr:
    """Text that no type of column can read in those `rows`, and `others` in the rest."""
    return pl.when(rows).then(pl.lit("a list or record")).otherwise(others)


def _records_in_place_of(name: str, table: Table) -> pl.Expr | None:
    """The cells of a field that some records of a flattened table fill with a record; None if that is all it holds."""
    plain = f"{name}."  # where the other records' values are
    members = [cells for cells in table.frame if cells.name.startswith(plain) and cells.name != plain]
    has_values = plain in table.frame and not table.frame[plain].dtype.is_nested()
    if not (has_values or (members and table.continued)):
        return None
    is_record = pl.any_horizontal(False, *(cells.is_not_null() for cells in members))
    return _marked_unreadable(is_record, pl.lit(table.frame[plain] if has_values else None).cast(pl.String))


@stored("schema")
@dataclass
class Schema:
    """The name and type of each training column. `named` is False if the names were made up."""

    kind: ClassVar[str] = "tables"

    columns: list[Column]
    named: bool
    decimal: str | None
    optional: list[str] = field(default_factory=list)  # scored columns with empty cells, which records may leave out
    index: list[str] = field(default_factory=list)  # columns that held a pandas index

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
        index = [name for name in index_columns(table) if name not in wanted]
        unscored = dict.fromkeys(index, "the index of a data frame") | dict.fromkeys(ignored, "ignored")
        unsettled = [n for n in table.frame.columns if n not in unscored and wanted.get(n, "number") == "number"]
        spelling = Spelling(table, decimal_mark(table, unsettled))
        columns = [
            UnscoredColumn(cells.name, unscored[cells.name])
            if cells.name in unscored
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
        schema = cls(columns, table.named, spelling.decimal, index=index)
        read = schema.read(replace(table, heads=[]))
        ever_empty = np.isnan(read.values[:]).any(axis=0)
        optional = (one.column for one, is_empty in zip(schema.fields, ever_empty, strict=True) if is_empty)
        schema.optional = list(dict.fromkeys(optional))
        return schema, read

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
            own = [name for name in own if name not in table.index_columns]
            every = [column.name for column in self.columns]
            without_index = [name for name in every if name not in self.index]
            for names in (without_index, every, self.names):
                if len(names) == len(own):
                    return dict(zip(names, own, strict=True))
            if len(every) == table.frame.width and not {*every[: len(table.index_columns)]} & {*self.names}:
                return dict(zip(every, table.frame.columns, strict=True))  # training had a running id in its place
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

    def _with_absent_fields(self, table: Table) -> Table:
        """The flattened table, with a column for each scored field that is empty, or faulty, rather than missing."""
        table = _flattened(table)
        found = table.match([column.name for column in self.columns])
        if not table.continued and all(name in found for name in self.names):
            return table
        frame = table.frame
        voids = tuple(f"{cells.name}." for cells in frame if cells.null_count() == len(cells))  # records, all null
        may_lack = set(self.names if table.continued else self.optional) if table.records else set()
        if table.records and not self.named and not found:  # then fields are matched by position
            may_lack = set()
        added = []
        for name in self.names:
            if name in found:
                cells = frame[found[name]]
                if table.records and table.continued and cells.dtype.is_nested():
                    added.append(_marked_unreadable(cells.is_not_null(), pl.lit(None, pl.String)).alias(cells.name))
            elif table.records and (faulty := _records_in_place_of(name, table)) is not None:
                added.append(faulty.alias(name))
            elif name in may_lack or name.startswith(voids):
                added.append(pl.lit(None).alias(name))
        return replace(table, frame=frame.with_columns(added)) if added else table

    def lacking(self, table: Table) -> set[str]:
        """The scored columns that the table must have, and has not or fills only with lists."""
        table = self._with_absent_fields(table)
        found = table.match(self.names)
        return {name for name in self.names if name not in found or table.frame[found[name]].dtype.is_nested()}

    def read(self, table: Table) -> Cells:
        """Read the scored columns as their learnt types."""
        if table.pictures is not None:
            raise OffbeatError(f"This model takes a table, and {table.source} holds pictures.")
        for head in table.heads:  # one file's fields do not make up for another's
            self._locate(self._with_absent_fields(head))
        given, table = table, self._with_absent_fields(table)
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
