"""Data seen through a classifier that is already trained: each item is its row of logits or probabilities."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import polars as pl

from offbeat.arrays import Floats, Ints
from offbeat.context import Progress
from offbeat.encoders import classifiers
from offbeat.encoders.base import Cells, Needs, Values
from offbeat.encoders.columns import Column, Field, NumberColumn, UnscoredColumn
from offbeat.encoders.inference import holds_numbers
from offbeat.encoders.numbers import read_numbers
from offbeat.encoders.schema import Schema
from offbeat.errors import OffbeatError
from offbeat.io.pictures import pixels
from offbeat.io.table import Table
from offbeat.storage import stored

BATCH = 256  # pictures in one call of a classifier


@stored("schema.outputs")
@dataclass
class OutputSchema:
    """Without a `classifier`, the table's own columns are the outputs. An unreadable item's row is NaN."""

    kind: ClassVar[str] = "outputs"
    fields: ClassVar[list[Field]] = [Field("outputs", "number")]

    classifier: Any
    table: Schema | None  # of the classifier's input; None for pictures
    gaps: bool  # the classifier has been seen to take empty cells
    labels: list[Any]

    @classmethod
    def learn(
        cls, table: Table, ignore: Collection[str], types: Mapping[str, str], progress: Progress, classifier: Any = None
    ) -> tuple["OutputSchema", Cells]:
        """Every column that is not ignored goes to the classifier as it is, numbers as numbers."""
        inner = None
        if table.pictures is None:
            wanted = [table.column(str(name)) for name in getattr(classifier, "feature_names_in_", []) if table.named]
            unused = [*ignore, *(name for name in table.frame.columns if wanted and name not in wanted)]
            unused += [] if wanted else [name for name in table.index_columns if name not in types]
            unused += _not_outputs(table, unused) if classifier is None else []
            typed = classifier is not None and table.separator is None  # then text is meant as text
            text = [
                c.name
                for c in table.frame
                if (typed and c.dtype == pl.String) or not (classifier is None or holds_numbers(c))
            ]
            guessed = dict.fromkeys(table.frame.columns, "number") | dict.fromkeys(text, "category")
            inner = Schema.learn(table, unused, guessed | dict(types), progress)[0]
        elif classifier is None:
            raise OffbeatError(f"Expected a table of logits or probabilities, and {table.source} holds pictures.")
        gaps = inner is not None and classifier is not None and bool(np.isnan(inner.read(table).values[:]).any())
        schema = cls(classifier, inner, gaps, [])
        cells = schema.read(table)
        width = cells.values[:1].shape[1]
        if hasattr(classifier, "classes_") and max(width, 2) == len(classifier.classes_):
            schema.labels = np.asarray(classifier.classes_).tolist()
        else:
            schema.labels = (
                schema.names if classifier is None and table.named and width > 1 else [*range(max(width, 2))]
            )
        return schema, cells

    @property
    def columns(self) -> list[Column]:
        """Of a table."""
        return self.table.columns if self.table else []

    @cached_property
    def names(self) -> list[str]:
        """Of the columns that new data must have."""
        return self.table.names if self.table else []

    def describe(self) -> str:
        """What is scored, in words."""
        return f"{'rows' if self.table else 'pictures'}, by a classifier's outputs for {len(self.labels)} classes"

    def keys(self, cells: Cells, rows: Ints) -> Floats:
        """Rows that are equal where the items are."""
        return np.asarray(cells.values[:] if len(rows) == len(cells.values) else cells.values[rows])

    def inputs(self, cells: Cells, detector: Needs) -> Values:
        """What the encoder takes."""
        return cells.values

    def encoder(self, detector: Needs, inputs: Floats) -> "Unchanged":
        """It learns nothing but the width."""
        return Unchanged(inputs.shape[1])

    def read(self, table: Table) -> Cells:
        """Run the classifier on each item that it can take."""
        problems: dict[int, str] = {}
        if self.table is None:
            parts = self._of_pictures(table, problems)
            return Cells(table, _with_gaps(parts, problems, table), problems=problems)
        cells = self.table.read(table)
        values = cells.values[:]
        numeric = np.array([field.kind == "number" for field in self.table.fields])
        wrong = numeric & (np.isinf(values) if self.gaps else ~np.isfinite(values))
        for row in np.flatnonzero(wrong.any(axis=1)).tolist():
            problems[row] = f'"{self.table.fields[wrong[row].argmax()].column}" is not a usable number'
        good = ~wrong.any(axis=1)
        if self.classifier is None:
            outputs = [values[good]]
        else:
            columns = {
                column.name: pl.Series(values[:, j]) if isinstance(column, NumberColumn) else cells.written[column.name]
                for j, column in enumerate(c for c in self.table.columns if not isinstance(c, UnscoredColumn))
            }
            outputs = [classifiers.on_rows(self.classifier, pl.DataFrame(columns).filter(good))] if good.any() else []
        return Cells(table, _with_gaps(outputs, problems, table), cells.written, cells.plain_numbers, problems)

    def _of_pictures(self, table: Table, problems: dict[int, str]) -> list[Floats]:
        if table.pictures is None:
            raise OffbeatError(f"This model takes pictures, and {table.source} is a table.")
        parts: list[Floats] = []
        alike: list[Any] = []
        for row, item in enumerate(table.pictures):
            try:
                x = pixels(item)
                if not np.isfinite(x).all():
                    raise OffbeatError("some pixels are not finite numbers")
            except OffbeatError as error:
                problems[row] = str(error)
                continue
            if alike and (len(alike) == BATCH or (x.shape, x.dtype) != (alike[0].shape, alike[0].dtype)):
                parts.append(classifiers.on_pictures(self.classifier, np.stack(alike)))
                alike = []
            alike.append(x)
        return [*parts, classifiers.on_pictures(self.classifier, np.stack(alike))] if alike else parts


def _not_outputs(table: Table, ignored: Collection[str]) -> list[str]:
    """Columns of whole numbers beside fractions: an index or a label. A probability may be always 0 or 1, though."""
    columns = {c.name: read_numbers(c, None) for c in table.frame if c.name not in ignored and holds_numbers(c)}
    whole = [name for name, x in columns.items() if (x == x.round())[np.isfinite(x)].all()]
    if len(whole) == len(columns):
        return []
    binary = [name for name in whole if np.isin(columns[name], [0, 1]).all()]
    total = sum(x for name, x in columns.items() if name in binary or name not in whole)
    return [name for name in whole if not (name in binary and np.isclose(total, 1, atol=0.05).mean() > 0.9)]


def _with_gaps(parts: list[Floats], problems: dict[int, str], table: Table) -> Floats:
    """The outputs of the readable items, with a row of NaN for each of the others."""
    values = np.full((table.frame.height, parts[0].shape[1] if parts else 1), np.nan)
    if parts:
        values[np.delete(np.arange(len(values)), list(problems))] = np.concatenate(parts)
    for row in np.flatnonzero(~np.isfinite(values).all(axis=1)).tolist():
        values[row] = np.nan
        problems.setdefault(row, "the classifier's outputs are not finite")
    return values


@stored("unchanged")
@dataclass
class Unchanged:
    """Passes outputs on. Those of an unreadable item are taken to favour no class."""

    zeros: ClassVar[None] = None

    size: int

    def encode(self, values: Floats) -> Floats:
        """An array of shape (n, classes)."""
        return np.where(np.isnan(values), np.full(self.size, 1 / max(self.size, 2)), values)
