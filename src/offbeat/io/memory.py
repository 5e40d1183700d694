"""Tables that are already in memory: pandas, Polars, Arrow, NumPy and plain lists."""

import io
import sys
from collections.abc import Collection, Iterable, Mapping, Sequence, Sized
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
import polars as pl

from offbeat.errors import OffbeatError
from offbeat.io.arrow_types import from_arrow
from offbeat.io.indexes import stored_index
from offbeat.io.limits import check_width
from offbeat.io.pictures import are_pictures, read_pictures
from offbeat.io.records import from_records, from_values
from offbeat.io.table import INDEX_NAMES, Table, distinct_names, made_up_name, numbered


def is_dask(data: object) -> bool:
    """Whether it is one of Dask's lazy collections."""
    return hasattr(data, "__dask_graph__")


def is_numeric(data: object) -> bool:
    """Whether it is a NumPy array or a pandas frame of plain numbers."""
    dtypes = [data.dtype] if isinstance(data, np.ndarray) else getattr(data, "dtypes", [None])
    return isinstance(dtypes, Iterable) and all(isinstance(one, np.dtype) and one.kind in "fiu" for one in dtypes)


def _is_pandas(data: object, kind: str) -> bool:
    pandas = sys.modules.get("pandas")  # never imported here: it is slow, and optional
    return pandas is not None and isinstance(data, getattr(pandas, kind))


def is_frame(data: object) -> bool:
    """Whether it is a table of pandas, Polars or Arrow."""
    is_arrow = hasattr(data, "__arrow_c_stream__") and hasattr(data, "schema")
    return is_arrow or isinstance(data, pl.DataFrame | pl.LazyFrame) or _is_pandas(data, "DataFrame")


def read_object(data: Any, table: Table, expected: Collection[str] = ()) -> None:
    """Fill `table` from `data`, which is left unchanged."""
    data = data.compute() if is_dask(data) else data
    is_list = isinstance(data, list | tuple) and len(data) > 0
    if isinstance(data, io.IOBase):
        raise OffbeatError("Cannot read an open file as a table. Give its path, or a data frame.")
    if _is_pandas(data, "DataFrame") or (_is_pandas(data, "Series") and not are_pictures(data)):
        _read_pandas(data, table, expected)
    elif isinstance(data, pl.DataFrame | pl.LazyFrame):
        table.frame = data if isinstance(data, pl.DataFrame) else data.collect()
    elif isinstance(data, Mapping):
        _read_columns(data, table)
    elif not hasattr(data, "shape") and (record := _as_record(data)) is not None:
        _read_columns(record, table)
    elif is_list and _as_record(data[0]) is not None:
        _read_records(data, table)
    elif is_list and _is_labelled_part(data[0]):
        raise OffbeatError(
            "The data are pairs of a label and a row or table, as `iterrows`, `items` and `groupby` give them. "
            "Give the data frame itself, or the rows or tables without their labels."
        )
    elif are_pictures(data):
        read_pictures(data, table)
    elif isinstance(data, pl.Series):
        table.frame = data.to_frame()
    elif hasattr(data, "__arrow_c_stream__"):
        metadata = getattr(getattr(data, "schema", None), "metadata", None) or {}
        table.frame = from_arrow(data)
        table.index_columns = stored_index(metadata.get(b"pandas"))
    else:
        _read_array(data, table)


def _read_pandas(data: Any, table: Table, expected: Collection[str]) -> None:
    is_row = data.ndim == 1 and all(isinstance(name, str) for name in data.index) and set(data.index) & set(expected)
    data = sys.modules["pandas"].DataFrame([data] if is_row else data)
    check_width(data.shape[1], table.source)
    table.index = data.index
    table.named = list(data.columns) != list(range(data.shape[1]))
    names = distinct_names(map(str, data.columns))
    columns = {name: from_pandas(column) for name, (_, column) in zip(names, data.items(), strict=True)}
    table.frame = pl.DataFrame(columns)
    _add_expected_levels(data.index, table, list(expected))


def _add_expected_levels(index: Any, table: Table, expected: list[str]) -> None:
    """A model that was fitted on a saved frame knows the levels of its index as columns, such as a series' time."""
    found = table.match(expected)
    for name in expected:
        is_nameless_time = bool(found) and name in INDEX_NAMES and index.dtype.kind == "M" and index.name is None
        if name not in found and (is_nameless_time or list(index.names).count(name) == 1):
            level = index if is_nameless_time else index.get_level_values(name)
            table.frame = table.frame.with_columns(from_pandas(level.to_series()).alias(name))
            table.index_columns = [*table.index_columns, name]


def _as_record(row: Any) -> Mapping[Any, Any] | None:
    """A row by the names of its fields; None if it has none, as a plain tuple."""
    if isinstance(row, Mapping):
        return row
    if is_dataclass(row) and not isinstance(row, type):
        return {field.name: _member(getattr(row, field.name)) for field in fields(row)}
    if hasattr(row, "__mapper__"):  # an object of SQLAlchemy's ORM
        return {column.key: getattr(row, column.key) for column in row.__mapper__.column_attrs}
    if hasattr(row, "model_dump"):  # Pydantic
        return dict(row.model_dump())
    names = _field_names(row)
    return None if names is None else dict(zip(numbered(names), row, strict=True))


def _is_labelled_part(item: Any) -> bool:
    if not isinstance(item, tuple) or len(item) != 2:
        return False
    part = item[1]
    return is_frame(part) or _is_pandas(part, "Series") or _as_record(part) is not None


def is_collection_of_rows(data: Any) -> bool:
    """Whether it is as good as a list, such as a deque or a view of a dictionary, and no array, table or record."""
    if isinstance(data, list | tuple | set | frozenset | str | bytes | bytearray) or is_dask(data) or is_frame(data):
        return False
    if hasattr(data, "shape") or hasattr(data, "__array__") or not isinstance(data, Iterable):
        return False
    has_items = isinstance(data, Collection) or (isinstance(data, Sized) and hasattr(data, "__getitem__"))
    return has_items and _as_record(data) is None


def _member(value: Any) -> Any:
    return _as_record(value) if is_dataclass(value) else value


def _field_names(row: Any) -> list[str] | None:
    """The names of a row that is a sequence of values."""
    if hasattr(row, "_fields"):  # a named tuple, or a row of SQLAlchemy
        names = list(row._fields)
        is_renamed = any(name == f"_{position}" for position, name in enumerate(names))  # its real name is lost
        return None if is_renamed else names
    if hasattr(row, "cursor_description"):  # pyodbc
        return [column[0] for column in row.cursor_description]
    if callable(getattr(row, "keys", None)) and hasattr(row, "__len__"):  # sqlite3, asyncpg, or a row of a pandas frame
        names = list(row.keys())
        return names if names and all(isinstance(name, str) for name in names) else None
    return None


def _read_records(rows: Sequence[Any], table: Table) -> None:
    records = []
    for number, row in enumerate(rows, 1):
        record = row if type(row) is dict else _as_record(row)
        if record is None:
            raise OffbeatError(f"Row {number} of {table.source} does not name its fields, as the first does.")
        records.append(record)
    table.frame = from_records(records)
    table.records = True
    if type(rows[0]).__name__ == "Pandas" and "Index" in table.frame:  # from `itertuples`
        table.index_columns = ["Index"]


def _read_columns(data: Mapping[Any, Any], table: Table) -> None:
    """A dictionary of columns, or one record."""
    are_columns = [isinstance(value, list | tuple) or np.ndim(value) > 0 for value in data.values()]
    if not any(are_columns):
        _read_records([data], table)
        return
    check_width(len(data), table.source)
    pairs = zip(data.values(), are_columns, strict=True)
    columns = [from_values(value if is_column else [value]) for value, is_column in pairs]
    if len({len(column) for column in columns}) > 1:
        raise OffbeatError("The columns of the data have different lengths.")
    table.frame = pl.DataFrame(dict(zip(numbered(map(str, data)), columns, strict=True)))


def _read_array(data: Any, table: Table) -> None:
    if hasattr(data, "toarray"):
        check_width(data.shape[1] if data.ndim == 2 else 1, table.source)
        data = data.toarray()
    array = np.array(data, dtype=object) if isinstance(data, list | tuple) else np.asanyarray(data)
    if array.dtype.names:
        table.frame = pl.DataFrame({name: from_values(array[name]) for name in array.dtype.names})
        return
    if array.ndim == 0:
        raise OffbeatError(f"Cannot read a {type(data).__name__} as a table. Give a path, a data frame or an array.")
    if array.ndim > 2:
        raise OffbeatError(f"{table.source} has shape {array.shape}; a table has two dimensions, (rows, columns).")
    if array.ndim == 1:
        if array.dtype == object and any(isinstance(cell, list | tuple) or np.ndim(cell) for cell in array):
            raise OffbeatError(f"The rows of {table.source} have different lengths.")
        array = array[:, None]
    check_width(array.shape[1], table.source)
    table.named = False
    table.frame = pl.DataFrame(
        {
            made_up_name(j): from_values(column)
            for j, column in enumerate(array.A.T if isinstance(array, np.matrix) else array.T)
        }
    )


def from_pandas(column: Any) -> pl.Series:
    """Convert without PyArrow, which pandas does not require."""
    if zone := getattr(column.dtype, "tz", None):
        instants = from_values(column.dt.tz_convert(None).to_numpy()).dt.replace_time_zone("UTC")
        try:
            return instants.dt.convert_time_zone(str(zone))
        except pl.exceptions.PolarsError:  # a bare offset
            return pl.Series([None if t != t else t.isoformat() for t in column], dtype=pl.String)
    if isinstance(column.dtype, np.dtype) and column.dtype != object:
        return from_values(column.to_numpy())
    return from_values(column.astype(object).where(column.notna(), None).tolist())
