"""Python values as Polars columns, and records whose fields may differ as a frame. No value is changed."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from offbeat.errors import OffbeatError
from offbeat.io.limits import MOST_COLUMNS
from offbeat.io.stacking import LARGEST_EXACT_INTEGER
from offbeat.io.table import numbered

MOST_DEPTH = 32  # of lists and records in each other; Polars' cost grows with the cube of the depth
MOST_LIST_DEPTH = 8  # deeper lists are never scored either, and are cheaper to carry as JSON text
MOST_INNER_LISTS = 1_000_000  # in the lists of a column; Polars takes 400 bytes for each, so more are text too
LONGEST_PATH = 1000  # characters in the name of a nested record, which each of its members repeats
# A field that one record has takes a cell in all. These trade sparse logs against memory, at up to 16 bytes a cell.
FREE_CELLS, CELLS_PER_VALUE, MOST_EMPTY_CELLS = 1_000_000, 100, 30_000_000

TOO_DEEP = f"Lists and records are nested more than {MOST_DEPTH} levels deep, the limit."
_CONTAINERS = (list, tuple, dict)


class TooManyCellsError(OffbeatError):
    """Records leave too many cells empty for one frame, though fewer of them would fit."""


@dataclass
class _Budget:
    """Counts what a frame takes, at all levels of nesting, before it is made."""

    columns: int = 0
    cells: int = 0
    values: int = 0

    def spend(self, columns: int, rows: int, values: int) -> None:
        self.columns += columns
        self.cells += columns * rows
        self.values += values
        if self.columns > MOST_COLUMNS:
            raise OffbeatError(f"The records have more than {MOST_COLUMNS:,} different fields, the limit of columns.")
        if self.cells > CELLS_PER_VALUE * self.values + FREE_CELLS:
            raise OffbeatError(
                f"The records have {self.columns:,} different fields between them, and share hardly any. "
                f"The limit is {CELLS_PER_VALUE} cells for each value."
            )
        if self.cells - self.values > MOST_EMPTY_CELLS:
            raise TooManyCellsError(
                f"The records leave more than {MOST_EMPTY_CELLS:,} cells empty, the limit. Give fewer at a time."
            )


def from_records(records: Sequence[Mapping[Any, Any]]) -> pl.DataFrame:
    """A frame with a row for each dictionary. Their keys and types may differ from one to the next."""
    return _frame(records, _Budget(), ())


def from_values(values: Any) -> pl.Series:
    """A column of one type from a list or an array. Mixed cells become text, which is read like a file's."""
    if isinstance(values, np.ma.MaskedArray):
        values = values.tolist()
    if isinstance(values, np.ndarray):
        if values.dtype.kind == "c":
            raise OffbeatError("Complex numbers cannot be scored. Split them into two columns.")
        if values.dtype.kind in "mM":
            return pl.Series(values.astype(f"{values.dtype.kind}8[us]"))
        if values.dtype.kind in "biuf":
            wide = values.dtype.kind == "f" and values.itemsize != 4
            return pl.Series(values.astype(np.float64 if wide else values.dtype.newbyteorder("="), copy=False))
        values = values.astype(str).tolist() if values.dtype.kind == "S" else values.tolist()
    return _column(list(values), _Budget(), ("",))


def _frame(records: Sequence[Mapping[Any, Any]], budget: _Budget, path: tuple[str, ...]) -> pl.DataFrame:
    """`path` has the names of the fields in which these records are nested."""
    if len(path) >= MOST_DEPTH:
        raise OffbeatError(TOO_DEEP)
    if sum(map(len, path)) > LONGEST_PATH:
        raise OffbeatError(f"The name of a nested record has more than {LONGEST_PATH:,} characters, the limit.")
    keys = dict.fromkeys(chain.from_iterable(records))
    budget.spend(len(keys), len(records), sum(map(len, records)))
    columns = {}
    for key, name in zip(keys, numbered(map(_text, keys)), strict=True):
        values = [record.get(key) for record in records]
        columns[name] = _column(values, budget, (*path, name))
    return pl.DataFrame(columns)


def _column(values: list[Any], budget: _Budget, path: tuple[str, ...]) -> pl.Series:
    kinds = _kinds(values)
    if dict in kinds and any(values):  # a cell that is no record keeps its value, under an empty name
        records = [value if isinstance(value, dict) else {} if value is None else {"": value} for value in values]
        return _frame(records, budget, path).to_struct()
    has_lists = any(issubclass(kind, _CONTAINERS) for kind in kinds)
    levels = _levels(values) if has_lists else []
    if len(path) + len(levels) > MOST_DEPTH:
        raise OffbeatError(TOO_DEEP)
    is_cheap = len(levels) <= MOST_LIST_DEPTH and sum(levels[1:]) <= MOST_INNER_LISTS
    typed = _typed(values, kinds) if is_cheap and _share_a_type(values, kinds) else None
    if typed is not None:
        return typed
    return pl.Series([None if value is None else _text(value) for value in values], dtype=pl.String)


def _kinds(values: list[Any]) -> set[type]:
    return set(map(type, values)) - {type(None)}


def _levels(values: list[Any]) -> list[int]:
    """How many containers there are among `values`, among their members, and so on to just past the limit."""
    levels: list[int] = []
    while len(levels) <= MOST_DEPTH and any(issubclass(kind, _CONTAINERS) for kind in _kinds(values)):
        containers = {id(value): value for value in values if isinstance(value, _CONTAINERS)}  # one may hold itself
        members = (one.values() if isinstance(one, dict) else one for one in containers.values())
        values = list(chain.from_iterable(members))
        levels.append(len(containers))
    return levels


def _share_a_type(values: list[Any], kinds: set[type]) -> bool:
    """Whether one Polars type holds all `values` exactly. `kinds` are their Python types."""
    if kinds == {int, float}:
        return not any(type(value) is int and abs(value) > LARGEST_EXACT_INTEGER for value in values)
    if len(kinds) != 1:
        return not kinds
    (kind,) = kinds
    if not issubclass(kind, (Decimal, datetime, *_CONTAINERS)):
        return True
    present = [value for value in values if value is not None]
    if issubclass(kind, Decimal):
        return all(value.is_finite() for value in present)
    if issubclass(kind, datetime):
        return len({value.tzinfo is None for value in present}) == 1
    if issubclass(kind, dict):
        keys = present[0].keys()
        if any(value.keys() != keys for value in present):
            return False
        fields = ([value[key] for value in present] for key in keys)
        return all(_share_a_type(field, _kinds(field)) for field in fields)
    members = list(chain.from_iterable(present))
    return _share_a_type(members, _kinds(members))


def _typed(values: list[Any], kinds: set[type]) -> pl.Series | None:
    """None if Polars has no type for the values, or would change them."""
    if not kinds:
        return pl.Series(values, dtype=pl.String)
    try:
        column = pl.Series(values, dtype=pl.Float64 if len(kinds) > 1 else None)
    except (TypeError, ValueError, OverflowError, RuntimeError, pl.exceptions.PolarsError):
        return None
    if column.dtype == pl.Object or (list in kinds and column.to_list() != values):
        return None
    return column


def _text(value: object) -> str:
    text = json.dumps(value, default=str, ensure_ascii=False) if isinstance(value, list) else str(value)
    return text.encode(errors="replace").decode()  # without lone surrogates
