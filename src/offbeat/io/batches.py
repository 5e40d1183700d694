"""A file of any format as a run of tables, each small enough to hold."""

import gzip
import io
import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from offbeat.errors import OffbeatError
from offbeat.io.chunks import byte_chunks, is_pipe, text_chunks
from offbeat.io.delimited import delimited_batches as delimited_batches
from offbeat.io.excel import read_workbook
from offbeat.io.files import GZIP, read_bytes
from offbeat.io.idx import is_idx, read_idx
from offbeat.io.json_records import json_batches
from offbeat.io.json_records import parse_json as parse_json
from offbeat.io.limits import check_unpacked
from offbeat.io.memory import read_object
from offbeat.io.parquet import parquet_frames, parquet_index
from offbeat.io.pictures import OTHER_SUFFIXES
from offbeat.io.sources import JSON, PARQUET, WORKBOOKS
from offbeat.io.table import Table

PARQUET_CELLS = 3_000_000  # in a batch
_JSON_START = re.compile(rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"')


def file_batches(file: IO[bytes], path: Path, blank: Table, expected: Collection[str]) -> Iterator[Table]:
    """Copies of `blank`, filled; some may be empty. Workbooks and arrays come whole.

    They share one dictionary of options, so that what one batch settles holds for the next.
    """
    suffix, piped = Path(path.name.lower().removesuffix(".gz")).suffix, is_pipe(file)
    if suffix in OTHER_SUFFIXES:
        raise OffbeatError(f"{blank.source} is in a format that is not read. Convert it to PNG, JPEG, TIFF or WebP.")
    if suffix == ".offbeat":
        raise OffbeatError(f"{blank.source} is a model; data was expected here.")
    chunks, start = byte_chunks(file), 0 if piped else file.tell()
    first = next(chunks)
    packed_size = None
    if first[0].startswith(GZIP):
        file = io.BytesIO(first[0] + b"".join(data for data, _ in chunks)) if piped else file
        packed_size = file.seek(0, io.SEEK_END)
        file.seek(start)
        chunks, piped = byte_chunks(gzip.GzipFile(fileobj=file)), False  # type: ignore[arg-type]
        first = next(chunks)
    blank = replace(blank, live=piped, stored=packed_size or blank.stored)
    head, chunks = first[0][:200], chain([first], chunks)
    del first

    def check_held(size: int, *, is_json: bool = True) -> None:
        if packed_size:
            check_unpacked(size, packed_size, blank.source, is_json=is_json)

    def whole() -> bytes:
        content = io.BytesIO()
        for data, _ in chunks:
            content.write(data)
            check_held(content.tell(), is_json=False)
        return content.getvalue()

    table = replace(blank, notices=[])
    if suffix in PARQUET or (head.startswith(b"PAR1") and not head[4:5].isalnum() and head[4:5] not in b",;\t\r\n"):
        parquet = path if not (packed_size or piped) and path.is_file() else whole()
        table.index_columns = parquet_index(parquet, table.source)
        for frame in parquet_frames(parquet, table.source, PARQUET_CELLS):
            yield replace(table, frame=frame, notices=[])
        return
    if suffix in WORKBOOKS or head.startswith(b"PK\x03\x04"):
        read_workbook(whole(), table, expected)
    elif suffix == ".npy" or head.startswith(b"\x93NUMPY"):
        read_object(_read_npy(whole(), table.source), table)
    elif is_idx(head):
        _read_idx(whole(), path, table)
    elif suffix in JSON or _JSON_START.match(head):
        yield from json_batches(text_chunks(chunks, blank, quoted=False), blank, check_held)
        return
    else:
        yield from delimited_batches(text_chunks(chunks, blank, quoted=True), blank, expected, piped=piped)
        return
    yield table


def _read_npy(data: bytes, source: str) -> NDArray[Any]:
    try:
        array: NDArray[Any] = np.lib.format.read_array(io.BytesIO(data))
    except (ValueError, OverflowError, MemoryError) as error:
        raise OffbeatError(f"{source} is not a readable .npy file of plain values: {error}") from error
    columns = len(array.dtype.names or [None])
    if array.size * columns > len(data):  # a type may take no bytes at all
        raise OffbeatError(f"{source} is a damaged .npy file: it is too short for its shape, {array.shape}.")
    return array


def _read_idx(data: bytes, path: Path, table: Table) -> None:
    read_object(read_idx(data, table.source), table)
    labels = path.with_name(re.sub("images(.)idx3", r"labels\1idx1", path.name))
    if labels != path and labels.is_file():
        classes = read_idx(read_bytes(labels, labels), labels)
        if classes.shape != (table.frame.height,):
            raise OffbeatError(f"{labels} does not hold one label for each picture of {table.source}.")
        table.frame = table.frame.with_columns(label=classes.astype(np.int64))
