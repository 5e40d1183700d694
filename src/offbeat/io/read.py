"""The one way in: any supported file or object becomes a `Table`."""

import io
import json
import re
from collections.abc import Collection
from os import PathLike
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import polars as pl

from offbeat.errors import OffbeatError, choices
from offbeat.io.delimited import read_delimited
from offbeat.io.excel import read_workbook
from offbeat.io.files import read_bytes
from offbeat.io.idx import is_idx, read_idx
from offbeat.io.memory import from_records, read_object
from offbeat.io.pictures import OTHER_SUFFIXES, is_picture, read_folder, read_pictures
from offbeat.io.table import ReadOptions, Table

#: A path ("-" is standard input), a pandas, Polars or Arrow table, an array, a list of records, or pictures.
Data = Any

_PATTERN = re.compile(r"\*|\^.*\$")
_CHOICES = {"decimal": (".", ","), "dates": ("day-first", "month-first")}


def read_table(data: Data, expected: Collection[str] = (), /, **options: Unpack[ReadOptions]) -> Table:
    """Read `data`. The column names in `expected` help to find a file's header."""
    if isinstance(data, Table):
        return data
    for key, value in options.items():
        if key not in ReadOptions.__annotations__:
            raise TypeError(f"unexpected keyword argument {key!r}")
        if key in _CHOICES and value not in (None, *_CHOICES[key]):
            raise OffbeatError(f'--{key} cannot be "{value}". {choices(str(value), _CHOICES[key])}')
    table = Table(pl.DataFrame(), options=options)
    if isinstance(data, str | PathLike):
        table.source = "standard input" if str(data) == "-" else str(data)
        path = Path(data).expanduser()
        if str(data) and path.is_dir():
            read_folder(path, table)
        elif is_picture(path):
            read_pictures(path, table)
        else:
            _read_file(path, table, expected)
    else:
        read_object(data, table, expected)
    if any(map(_PATTERN.fullmatch, table.frame.columns)):  # Polars would take such a name for a pattern
        table.frame = table.frame.rename(lambda name: f"{name} " if _PATTERN.fullmatch(name) else name)
    if table.frame.is_empty():
        raise OffbeatError(f"There are no {table.noun}s in {table.source}: it is empty.")
    return table


def _read_file(path: Path, table: Table, expected: Collection[str]) -> None:
    data = read_bytes(path, table.source)
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in (".parquet", ".pq") or data[:4] == data[-4:] == b"PAR1":
        try:
            table.frame = pl.read_parquet(data)
        except (pl.exceptions.PolarsError, OSError) as error:
            raise OffbeatError(f"{table.source} is not a readable Parquet file: {error}") from error
    elif suffix in OTHER_SUFFIXES:
        raise OffbeatError(f"{table.source} is in a format that is not read. Convert it to PNG, JPEG, TIFF or WebP.")
    elif suffix == ".offbeat":
        raise OffbeatError(f"{table.source} is a model; data was expected here.")
    elif suffix in (".xlsx", ".xlsm", ".xls", ".ods") or data.startswith(b"PK\x03\x04"):
        read_workbook(data, table, expected)
    elif suffix == ".npy" or data.startswith(b"\x93NUMPY"):
        try:
            array = np.lib.format.read_array(io.BytesIO(data))
        except ValueError as error:
            raise OffbeatError(f"{table.source} is not a readable .npy file of plain values: {error}") from error
        read_object(array, table)
    elif is_idx(data):
        read_object(read_idx(data, table.source), table)
        labels = path.with_name(re.sub("images(.)idx3", r"labels\1idx1", path.name))
        if labels != path and labels.is_file():
            classes = read_idx(read_bytes(labels, labels), labels)
            if classes.shape != (table.frame.height,):
                raise OffbeatError(f"{labels} does not hold one label for each picture of {table.source}.")
            table.frame = table.frame.with_columns(label=classes.astype(np.int64))
    else:
        text = _decode(data, table)
        del data
        if suffix in (".jsonl", ".ndjson", ".json") or text.startswith(('{"', '[{"')):
            table.frame = _read_json(text, table.source)
        else:
            read_delimited(text, table, expected)


def _decode(data: bytes, table: Table) -> str:
    encoding = table.options.get("encoding") or "utf-8"
    try:
        return data.decode(encoding).removeprefix("\ufeff")
    except LookupError:
        raise OffbeatError(f'--encoding "{encoding}" is unknown. Common ones are cp1252, utf-16 and gb18030.') from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise OffbeatError(
            f"{table.source}, line {line}: this is not {encoding} text. Give its encoding with --encoding "
            "(such as cp1252 or utf-16), or save it as UTF-8."
        ) from None


def _read_json(text: str, source: str) -> pl.DataFrame:
    """JSON Lines, or one JSON list of records."""
    whole = text.lstrip().startswith("[")
    records: list[dict[str, Any]] = []
    for number, line in enumerate([text] if whole else re.split(r"\r\n?|\n", text), 1):
        if line.strip():
            try:
                value = json.loads(line)
            except json.JSONDecodeError as error:
                raise OffbeatError(
                    f"{source}, line {number + error.lineno - 1}: not valid JSON ({error.msg})."
                ) from None
            found = value if whole else [value]
            if not all(isinstance(record, dict) for record in found):
                raise OffbeatError(f'{source}, line {number}: each record must be an object like {{"name": value}}.')
            records += found
    return from_records(records)
