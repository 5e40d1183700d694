"""A request's body as a table. Nothing in it is ever taken for a path."""

import io
import re
from collections.abc import Hashable
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl

from offbeat.encoders.columns import CategoryColumn, NumberColumn
from offbeat.errors import OffbeatError
from offbeat.io.chunks import text_chunks
from offbeat.io.delimited import delimited_batches
from offbeat.io.json_records import parse_json
from offbeat.io.read import checked, joined
from offbeat.io.records import from_records
from offbeat.io.table import ReadOptions, Table, fold, made_up_name
from offbeat.model import Model

SOURCE = "the request"
Record = dict[str, Any]
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d([T ][\d:.]+(Z|[-+][\d:]+)?)?")


class NoRecordsError(OffbeatError):
    """The body is an empty list, so there is nothing to score."""


class Bodies:
    """Reads bodies for one model."""

    def __init__(self, model: Model) -> None:
        self.names, self.columns = model.schema.names, {column.name: column for column in model.schema.columns}
        self._name_set = set(self.names)
        folded = {fold(name) for name in self.names}
        roots = folded | {name[: dot.start()] for name in folded for dot in re.finditer(r"\.", name)}
        self._wanted = lru_cache(1024)(lambda key: fold(key) in roots)
        self._longest = 2 * max(map(len, self.names), default=0) + 100

    def records(self, body: bytes) -> list[Record]:
        """A JSON list of records, or one record, with just the fields that the model reads."""
        value, records = parse_json(body, SOURCE), []
        for number, one in enumerate(value if isinstance(value, list) else [value], 1):
            if isinstance(one, list) and self.names == [*map(made_up_name, range(len(one)))]:  # fitted on an array
                one = dict(zip(self.names, one, strict=True))
            if not isinstance(one, dict):
                raise OffbeatError(f'Record {number} must be an object like {{"{self.names[0]}": value}}.')
            if not one.keys() <= self._name_set:
                one = {key: cell for key, cell in one.items() if len(key) < self._longest and self._wanted(key)}
            records.append(one)
            if not one:
                raise OffbeatError(
                    f'Record {number} has none of the fields that the model scores, such as "{self.names[0]}".'
                )
        if not records:
            raise NoRecordsError
        return records

    def likeness(self, records: list[Record]) -> Hashable | None:
        """Equal for requests whose rows can share a table; None if other rows might change how these are read."""
        if len(records) != 1 or records[0].keys() != self._name_set:
            return None
        kinds = []
        for name in self.names:
            cell, column = records[0][name], self.columns[name]
            if isinstance(column, NumberColumn):
                plain = cell is None or (type(cell) in (int, float) and abs(cell) < 2**53)
            else:
                plain = cell is None or type(cell) in (bool, int, str)
                plain &= (
                    isinstance(column, CategoryColumn) or not isinstance(cell, str) or bool(_ISO_TIME.fullmatch(cell))
                )
                kinds.append(type(cell).__name__)
            if not plain:
                return None
        return tuple(kinds)

    def of_records(self, records: list[Record]) -> Table:
        """Each field is a column."""
        return joined(checked([Table(from_records(records), SOURCE, records=True)]))

    def of_csv(self, body: bytes, options: ReadOptions) -> Table:
        """As a file's text is read."""
        blank = Table(pl.DataFrame(), SOURCE, options=options)
        return joined(
            checked(delimited_batches(text_chunks(iter([(body, True)]), blank, quoted=True), blank, self.names))
        )

    def of_picture(self, body: bytes) -> Table:
        """One picture file."""
        return Table(pl.DataFrame({"picture": [1]}), SOURCE, pictures=np.fromiter([io.BytesIO(body)], object))
