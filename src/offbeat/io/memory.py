"""Tables that are already in memory: pandas, Polars, Arrow, NumPy and plain lists."""

import json
import sys
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl

from offbeat.errors import OffbeatError
from offbeat.io.pictures import are_pictures, read_pictures
from offbeat.io.table import Table, distinct_names, made_up_name


def is_dask(data: object) -> bool:
    """Whether it is one of Dask's lazy collections."""
    return hasattr(data, "__dask_graph__")


def read_object(data: Any, table: Table, expected: Collection[str] = ()) -> None:
    """Fill `table` from `data`, which is left unchanged."""
    pandas = sys.modules.get("pandas")  # never imported here: it is slow, and optional
    data = list(data) if isinstance(data, Iterator) and not hasattr(data, "__arrow_c_stream__") else data
    data = data.compute() if is_dask(data) else data
    if are_pictures(data):
        read_pictures(data, table)
    elif pandas and isinstance(data, pandas.DataFrame | pandas.Series):
        is_row = (
            data.ndim == 1 and all(isinstance(name, str) for name in data.index) and set(data.index) & set(expected)
        )
        data = pandas.DataFrame([data] if is_row else data)
        table.index = data.index
        table.named = list(data.columns) != list(range(data.shape[1]))
        names = distinct_names(map(str, data.columns))
        table.frame = pl.DataFrame(
            [from_pandas(column).alias(n) for n, (_, column) in zip(names, data.items(), strict=True)]
        )
    elif isinstance(data, pl.DataFrame | pl.LazyFrame):
        table.frame = data if isinstance(data, pl.DataFrame) else data.collect()
    elif isinstance(data, pl.Series):
        table.frame = data.to_frame()
    elif hasattr(data, "__arrow_c_stream__"):
        table.frame = pl.DataFrame(data)
    elif isinstance(data, Mapping):
        columns = {str(name): _from_values(v if np.ndim(v) else [v]) for name, v in data.items()}
        if len({len(column) for column in columns.values()}) > 1:
            raise OffbeatError("The columns of the data have different lengths.")
        table.frame = pl.DataFrame(columns)
    elif isinstance(data, list | tuple) and data and all(isinstance(row, Mapping) for row in data):
        table.frame = from_records(data)
    else:
        _read_array(data, table)


def from_records(records: Any) -> pl.DataFrame:
    """A frame from dictionaries, whose keys and types may differ from one to the next."""
    names = dict.fromkeys(name for record in records for name in record)
    if len(names) * len(records) > 100 * sum(map(len, records)) + 1_000_000:
        raise OffbeatError(f"The records have {len(names):,} different fields between them, and share hardly any.")
    return pl.DataFrame({_text(name): _from_values([record.get(name) for record in records]) for name in names})


def _read_array(data: Any, table: Table) -> None:
    if hasattr(data, "toarray"):
        data = data.toarray()
    array = np.array(data, dtype=object) if isinstance(data, list | tuple) else np.asanyarray(data)
    if array.dtype.names:
        table.frame = pl.DataFrame({name: _from_values(array[name]) for name in array.dtype.names})
        return
    if array.ndim == 0:
        raise OffbeatError(f"Cannot read a {type(data).__name__} as a table. Give a path, a data frame or an array.")
    if array.ndim > 2:
        raise OffbeatError(f"{table.source} has shape {array.shape}; a table has two dimensions, (rows, columns).")
    if array.ndim == 1:
        if array.dtype == object and any(np.ndim(cell) for cell in array):
            raise OffbeatError(f"The rows of {table.source} have different lengths.")
        array = array[:, None]
    table.named = False
    table.frame = pl.DataFrame({made_up_name(j): _from_values(column) for j, column in enumerate(array.T)})


def _from_values(values: Any) -> pl.Series:
    """A column of one type; mixed cells become text, which is read like a file's."""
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
    values = list(values)
    kinds = set(map(type, values)) - {type(None)}
    if dict in kinds and any(values):  # a cell that is no record keeps its value, under an empty name
        records = [value if isinstance(value, dict) else {} if value is None else {"": value} for value in values]
        return from_records(records).to_struct()
    if len(kinds) == 1 or kinds == {int, float}:
        try:
            column = pl.Series(values, dtype=pl.Float64 if len(kinds) > 1 else None)
            if column.dtype != pl.Object and (
                not column.dtype.is_nested() or list not in kinds or column.to_list() == values
            ):
                return column
        except (TypeError, ValueError, OverflowError, pl.exceptions.PolarsError):
            pass  # such as nested values of changing shape
    return pl.Series([None if value is None else _text(value) for value in values], dtype=pl.String)


def _text(value: object) -> str:
    text = json.dumps(value, default=str, ensure_ascii=False) if isinstance(value, list) else str(value)
    return text.encode(errors="replace").decode()  # without lone surrogates


def from_pandas(column: Any) -> pl.Series:
    """Convert without PyArrow, which pandas does not require."""
    if zone := getattr(column.dtype, "tz", None):
        instants = _from_values(column.dt.tz_convert(None).to_numpy()).dt.replace_time_zone("UTC")
        try:
            return instants.dt.convert_time_zone(str(zone))
        except pl.exceptions.PolarsError:  # a bare offset
            return pl.Series([None if t != t else t.isoformat() for t in column], dtype=pl.String)
    if isinstance(column.dtype, np.dtype) and column.dtype != object:
        return _from_values(column.to_numpy())
    return _from_values(column.astype(object).where(column.notna(), None).tolist())
