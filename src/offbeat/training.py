"""A table, read and typed for fitting."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Unpack

import numpy as np
import polars as pl

from offbeat.arrays import Floats, Ints
from offbeat.encoders.columns import UnscoredColumn, category_keys
from offbeat.encoders.schema import Cells, Schema
from offbeat.errors import OffbeatError, listing
from offbeat.io.read import Data, read_table
from offbeat.io.table import ReadOptions, Table
from offbeat.labels import Label, Labels

LEAST_ROWS = 5


@dataclass(frozen=True)
class Training:
    """Read once; any number of fits can share it."""

    table: Table  # of the normal rows
    schema: Schema
    cells: Cells
    values: Floats  # of the rows to fit on
    positions: Ints  # of those rows in the input
    groups: Ints | None
    notices: list[str]

    @classmethod
    def read(
        cls,
        data: Data,
        *,
        ignore: str | Collection[str],
        types: Mapping[str, str] | None,
        label: Label = None,
        normal: object = None,
        group: str | None = None,
        **options: Unpack[ReadOptions],
    ) -> "Training":
        """The keywords are those of `offbeat.fit`."""
        table = read_table(data, **options)
        ignored = (
            [str(ignore)]
            if isinstance(ignore, str | int)
            else [str(name) for name in (() if ignore is None else ignore)]
        )
        positions, notices = np.arange(table.frame.height), list(table.notices)
        if label is not None:
            labels = Labels.read(table, label, normal)
            table, positions = replace(table, frame=table.frame.filter(~labels.anomalous)), positions[~labels.anomalous]
            ignored += [labels.column] if labels.column else []
            if labels.anomalous.any():
                notices.append(f"Left out {labels.anomalous.sum():,} training row(s) labelled as anomalies.")
        elif normal is not None:
            raise OffbeatError("--normal names a value of the label column, so it needs --label.")
        if len(positions) < LEAST_ROWS:
            raise OffbeatError(
                f"{table.source} has only {len(positions)} row(s) to fit on. That needs at least {LEAST_ROWS}, "
                "and 99 to promise a false-alarm rate of 1%."
            )
        groups = None
        if group is not None:
            groups = (
                category_keys(table.frame[table.column(group)]).fill_null("").rank("dense").cast(pl.Int64).to_numpy()
            )
            ignored.append(group)
        schema = Schema.learn(table, ignored, {str(name): kind for name, kind in (types or {}).items()})
        cells = schema.read(table)
        return cls(table, schema, cells, cells.values, positions, groups, notices + _column_notices(schema, cells))

    def __post_init__(self) -> None:
        if self.groups is not None and not np.ptp(self.groups):
            raise OffbeatError("--group needs at least two groups, so that one can be held out.")

    def only(self, rows: Ints) -> "Training":
        """With just these `rows` to fit on."""
        groups = None if self.groups is None else self.groups[rows]
        return replace(self, values=self.values[rows], positions=self.positions[rows], groups=groups)

    def name_rows(self, rows: Ints, most: int = 8) -> str:
        """Some of `rows` as the input counts them, from 1."""
        numbers = ", ".join(str(position + 1) for position in self.positions[rows[:most]])
        return f"row{'s' * (len(rows) > 1)} {numbers}{', ...' * (len(rows) > most)}"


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
