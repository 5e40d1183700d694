"""Data, read and typed for fitting."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from offbeat.arrays import Floats, Ints
from offbeat.context import Progress, silent
from offbeat.encoders.columns import UnscoredColumn, category_keys
from offbeat.encoders.schema import Cells
from offbeat.errors import OffbeatError, listing
from offbeat.io.table import Table
from offbeat.kinds import KINDS, AnySchema
from offbeat.labels import Label, Labels

LEAST_ROWS = 5


@dataclass(frozen=True)
class Training:
    """Read once; any number of fits can share it."""

    table: Table  # of the normal rows
    schema: AnySchema
    cells: Cells
    values: Floats  # of the rows to fit on
    rows: Ints  # where those are in `table`
    positions: Ints  # where the rows of `table` are in the input
    groups: Ints | None
    notices: list[str]

    @classmethod
    def read(
        cls,
        table: Table,
        *,
        ignore: str | Collection[str],
        types: Mapping[str, str] | None,
        label: Label = None,
        normal: object = None,
        group: str | None = None,
        progress: Progress = silent,
    ) -> "Training":
        """The keywords are those of `offbeat.fit`."""
        ignored = (
            [str(ignore)]
            if isinstance(ignore, str | int)
            else [str(name) for name in (() if ignore is None else ignore)]
        )
        positions, notices = np.arange(table.frame.height), list(table.notices)
        if label is not None:
            labels = Labels.read(table, label, normal)
            table, positions = table.only(~labels.anomalous), positions[~labels.anomalous]
            ignored += [labels.column] if labels.column else []
            if labels.anomalous.any():
                notices.append(f"Left out {labels.anomalous.sum():,} training {table.noun}(s) labelled as anomalies.")
        elif normal is not None:
            raise OffbeatError("--normal names a value of the label column, so it needs --label.")
        _check_count(len(positions), table)
        groups = None
        if group is not None:
            groups = (
                category_keys(table.frame[table.column(group)]).fill_null("").rank("dense").cast(pl.Int64).to_numpy()
            )
            ignored.append(group)
        wanted = {str(name): kind for name, kind in (types or {}).items()}
        schema, cells = KINDS[table.kind].schema.learn(table, ignored, wanted, progress)
        whole = cls(table, schema, cells, cells.values[:], np.arange(len(positions)), positions, groups, notices)
        if cells.problems:
            notices.append(f"Learnt nothing from {cells.unreadable(table)}.")
            _check_count(len(positions) - len(cells.problems), table, f" It has {cells.unreadable(table)}.")
            return whole.only(np.delete(whole.rows, list(cells.problems)))
        notices += _column_notices(schema, whole.values)
        return whole

    def __post_init__(self) -> None:
        if self.groups is not None and not np.ptp(self.groups):
            raise OffbeatError("--group needs at least two groups, so that one can be held out.")

    @cached_property
    def keys(self) -> Floats:
        """Rows that are equal where `values` are; for pictures they take a pass over all pixels."""
        return self.schema.keys(self.values)

    def only(self, rows: Ints) -> "Training":
        """With just these `rows` to fit on."""
        groups = None if self.groups is None else self.groups[rows]
        return replace(self, values=self.values[rows], rows=self.rows[rows], groups=groups)

    def name_rows(self, rows: Ints, most: int = 8) -> str:
        """Some of `rows` as the input names or counts them."""
        names = [
            self.table.name(row) if self.table.pictures is not None else str(self.positions[row] + 1)
            for row in self.rows[rows[:most]].tolist()
        ]
        return f"{self.table.noun}{'s' * (len(rows) > 1)} {', '.join(names)}{', ...' * (len(rows) > most)}"


def _check_count(count: int, table: Table, cause: str = "") -> None:
    if count < LEAST_ROWS:
        raise OffbeatError(
            f"{table.source} has only {count} {table.noun}(s) to fit on. That needs at least {LEAST_ROWS}, "
            f"and 99 to promise a false-alarm rate of 1%.{cause}"
        )


def _column_notices(schema: AnySchema, values: Floats) -> list[str]:
    notices = [
        f'"{column.name}" is carried to the output but not scored: {column.why}. --type overrides this.'
        for column in schema.columns
        if isinstance(column, UnscoredColumn) and column.why not in ("ignored", "an id")
    ]
    if names := dict.fromkeys(schema.fields[j].column for j in np.flatnonzero(np.isinf(values).any(axis=0))):
        notices.append(f"Some cells in {listing(names)} do not fit their column's type; nothing was learnt from them.")
    return notices
