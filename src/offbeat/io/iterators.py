"""Data that comes in parts from Python: database cursors, iterators and lists of frames."""

import io
from collections.abc import Collection, Iterable, Iterator, Mapping, Sized
from dataclasses import replace
from itertools import chain, islice, zip_longest
from os import PathLike
from typing import Any

import numpy as np
import polars as pl

from offbeat.errors import OffbeatError
from offbeat.io.layout import is_gap, is_number, number_columns
from offbeat.io.memory import is_collection_of_rows, is_frame, read_object
from offbeat.io.pictures import are_pictures
from offbeat.io.records import from_values
from offbeat.io.table import Table, distinct_names, fold

BATCH_CELLS = 500_000  # taken from a cursor or an iterator at once; as Python objects, each takes about 100 bytes
HEAD_ROWS = 20  # of plain rows, which show whether the first is a header
FIRST_ROWS = 1000  # fetched before a cursor's width is known


def _is_cursor(data: Any) -> bool:
    """Whether it is a DB-API cursor, or a result of SQLAlchemy that has columns."""
    if not hasattr(data, "fetchmany") or hasattr(data, "__arrow_c_stream__"):
        return False
    return hasattr(data, "description") or hasattr(data, "keys")


def _is_iterator(data: Any) -> bool:
    """Whether it gives its items once, in turn. An open file's lines are no items."""
    gives_items = isinstance(data, Iterator) or hasattr(data, "read_next_batch") or hasattr(data, "fetchmany")
    is_relation = hasattr(data, "fetchmany") and not isinstance(data, Iterable)
    return gives_items and not (is_relation or isinstance(data, io.IOBase) or _is_cursor(data))


def _is_csv_reader(data: Any) -> bool:
    return hasattr(data, "dialect") and hasattr(data, "line_num")


def listed_if_names(data: Any) -> Any:
    """An iterator of strings or paths, such as `Path.glob` gives, as a list. Other data is as good as it was."""
    if is_collection_of_rows(data):
        return list(data)
    if not _is_iterator(data) or _is_csv_reader(data):
        return data
    items = iter(data)
    first = list(islice(items, 1))
    if first and not isinstance(first[0], str | PathLike):
        return chain(first, items)
    return [*first, *items]


def object_batches(data: Any, blank: Table, expected: Collection[str]) -> Iterator[Table]:
    """Copies of `blank`, filled from an object: one, unless it comes in parts."""
    if _is_cursor(data):
        yield from _cursor_batches(data, blank)
        return
    notices: list[str] = []
    data = _with_header_as_names(data, expected, notices)
    for number, part in enumerate(_parts(data, wants_table=bool(expected))):
        table = replace(blank, continued=number > 0, notices=[] if number else notices)
        read_object(part, table, expected)
        yield table


def _with_header_as_names(data: Any, expected: Collection[str], notices: list[str]) -> Any:
    """Plain rows below a row of headings, as `csv.reader` or a sheet gives them, as records."""
    is_list = isinstance(data, list | tuple)
    if not (is_list or _is_iterator(data)):
        return data
    items = iter(data)
    head = list(islice(items, 1))
    if head and type(head[0]) in (list, tuple) and all(isinstance(cell, str | None) for cell in head[0]):
        head += islice(items, HEAD_ROWS)
        if _starts_with_header(head, expected, is_csv=_is_csv_reader(data)):
            notices.append("Took the first row of the data for its header.")
            names = distinct_names((cell or "").lstrip("\ufeff") for cell in head[0])
            return _records(names, chain(head[1:], items))
    return data if is_list else chain(head, items)


def _starts_with_header(head: list[Any], expected: Collection[str], *, is_csv: bool) -> bool:
    """Whether the first row has most of the `expected` names, or else distinct words where numbers follow."""
    if not all(isinstance(row, list | tuple) for row in head):
        return False
    first, *rows = (["" if cell is None else str(cell) for cell in row] for row in head)
    words = [fold(cell.lstrip("\ufeff")) for cell in first if cell.strip()]
    if 2 * len(set(words) & set(map(fold, expected))) > len(expected):
        return True
    if not words or len(set(words)) < len(words) or any(is_number(word) or is_gap(word) for word in words):
        return False
    if is_csv and not expected:
        return True
    above_numbers = [first[j] for j in number_columns(rows) if j < len(first) and first[j]]
    return bool(above_numbers) and all(cell[0].isalpha() for cell in above_numbers)


def _records(names: list[str], rows: Iterable[Any]) -> Iterator[dict[str, Any]]:
    for number, row in enumerate(rows, 2):
        if not isinstance(row, list | tuple) or any(row[len(names) :]):
            raise OffbeatError(f"Row {number} of the data does not fit the {len(names)} headings in its first row.")
        if row:
            yield dict(zip_longest(names, row[: len(names)]))


def _parts(data: Any, *, wants_table: bool) -> Iterator[Any]:
    """Objects that `read_object` takes. Arrays of two dimensions are pictures, unless a model `wants_table`."""
    is_list = isinstance(data, list | tuple)
    if not (is_list or _is_iterator(data)):
        yield data
        return
    items = iter(data)
    first = list(islice(items, 1))
    items = chain(first, items)
    is_matrix = bool(first) and isinstance(first[0], np.ndarray) and first[0].ndim == 2
    if first and (is_frame(first[0]) or (is_matrix and wants_table) or _is_list_of_records(first[0])):
        yield from items
    elif is_list:
        yield data
    elif not first or are_pictures(first):
        yield list(items)
    else:
        width = len(first[0]) if isinstance(first[0], Sized) else 10
        while rows := list(islice(items, max(BATCH_CELLS // max(width, 1), 1))):
            yield rows


def _is_list_of_records(item: Any) -> bool:
    """Whether it is a page of rows, as `fetchmany` or a web API gives them."""
    if not isinstance(item, list) or not item:
        return False
    return isinstance(item[0], Mapping) or hasattr(item[0], "_fields") or hasattr(item[0], "keys")


def _cursor_batches(cursor: Any, blank: Table) -> Iterator[Table]:
    rows = cursor.fetchmany(FIRST_ROWS)  # a cursor on the server knows its columns only after that
    if not rows:
        raise OffbeatError("The cursor has no rows. Has a query been run, and have its rows not been fetched already?")
    if isinstance(rows[0], Mapping):
        names = list(rows[0])
    elif hasattr(cursor, "description"):
        names = [column[0] for column in cursor.description]
    else:
        names = list(cursor.keys())
    size = max(BATCH_CELLS // len(names), 1)
    rows = [*rows, *cursor.fetchmany(size)]
    while rows:
        yield replace(blank, frame=_frame(rows, names), notices=[])
        rows = cursor.fetchmany(size)


def _frame(rows: list[Any], names: list[Any]) -> pl.DataFrame:
    if isinstance(rows[0], Mapping):
        columns: Iterable[Any] = ([row[name] for row in rows] for name in names)
    elif isinstance(rows[0], Iterable) and not isinstance(rows[0], str | bytes):
        columns = zip(*rows, strict=True)
    else:  # a row factory has made objects or single values of them
        table = Table(pl.DataFrame())
        read_object(rows, table)
        return table.frame if table.named else table.frame.rename({table.frame.columns[0]: str(names[0])})
    own_names = distinct_names(map(str, names))
    return pl.DataFrame({name: from_values(column) for name, column in zip(own_names, columns, strict=True)})
