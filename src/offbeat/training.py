"""A table, read and typed for fitting."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Unpack

import numpy as np

from offbeat.encoders.columns import UnscoredColumn
from offbeat.encoders.schema import Cells, Schema
from offbeat.errors import OffbeatError, listing
from offbeat.io.read import Data, read_table
from offbeat.io.table import ReadOptions, Table

LEAST_ROWS = 5


@dataclass(frozen=True)
class Training:
    """Read once; any number of fits can share it."""

    table: Table
    schema: Schema
    cells: Cells
    notices: list[str]

    @classmethod
    def read(
        cls,
        data: Data,
        *,
        ignore: str | Collection[str],
        types: Mapping[str, str] | None,
        **options: Unpack[ReadOptions],
    ) -> "Training":
        """The keywords are those of `offbeat.fit`."""
        table = read_table(data, **options)
        if table.frame.height < LEAST_ROWS:
            raise OffbeatError(
                f"{table.source} has only {table.frame.height} row(s). Fitting needs at least {LEAST_ROWS}, "
                "and 99 to promise a false-alarm rate of 1%."
            )
        ignored = [ignore] if isinstance(ignore, str) else [str(name) for name in (() if ignore is None else ignore)]
        schema = Schema.learn(table, ignored, {str(name): kind for name, kind in (types or {}).items()})
        cells = schema.read(table)
        return cls(table, schema, cells, [*table.notices, *_column_notices(schema, cells)])


def _column_notices(schema: Schema, cells: Cells) -> list[str]:
    notices = [
        f'"{column.name}" is carried to the output but not scored: {column.why}. --type overrides this.'
        for column in schema.columns
        if isinstance(column, UnscoredColumn) and column.why not in ("ignored", "an id")
    ]
    unreadable = np.isinf(cells.values).sum(axis=0)
    if names := dict.fromkeys(field.column for field, count in zip(schema.fields, unreadable, strict=True) if count):
        notices.append(f"Some cells in {listing(names)} do not fit their column's type; nothing was learnt from them.")
    return notices
