"""The one way in: any supported file or object becomes a `Table`."""

import gzip
import io
import json
import re
import sys
import zlib
from collections.abc import Collection
from os import PathLike
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import polars as pl

from offbeat.errors import OffbeatError, choices
from offbeat.io.delimited import read_delimited
from offbeat.io.excel import read_workbook
from offbeat.io.memory import from_records, read_object
from offbeat.io.table import ReadOptions, Table

#: A path ("-" is standard input), a pandas, Polars or Arrow table, an array, or a list of records.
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
        _read_file(Path(data).expanduser(), table, expected)
    else:
        read_object(data, table, expected)
    if any(map(_PATTERN.fullmatch, table.frame.columns)):  # Polars would take such a name for a pattern
        table.frame = table.frame.rename(lambda name: f"{name} " if _PATTERN.fullmatch(name) else name)
    if table.frame.is_empty():
        raise OffbeatError(f"There are no rows in {table.source}: it is empty.")
    return table


def _read_file(path: Path, table: Table, expected: Collection[str]) -> None:
    try:
        data = sys.stdin.buffer.read() if str(path) == "-" else path.read_bytes()
        if data.startswith(b"\x1f\x8b"):
            data = gzip.decompress(data)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise OffbeatError(f"{table.source} is a damaged or incomplete gzip file.") from error
    except OSError as error:
        raise OffbeatError(f"Cannot read {table.source}: {error.strerror}.") from error

    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in (".parquet", ".pq") or data[:4] == data[-4:] == b"PAR1":
        try:
            table.frame = pl.read_parquet(data)
        except (pl.exceptions.PolarsError, OSError) as error:
            raise OffbeatError(f"{table.source} is not a readable Parquet file: {error}") from error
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
