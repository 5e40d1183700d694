"""A file of any format as a run of tables, each small enough to hold."""

import gzip
import io
import json
import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl

from offbeat.errors import OffbeatError
from offbeat.io.chunks import Chunk, byte_chunks, is_pipe, text_chunks
from offbeat.io.delimited import Dialect
from offbeat.io.excel import read_workbook
from offbeat.io.files import GZIP, read_bytes
from offbeat.io.idx import is_idx, read_idx
from offbeat.io.memory import from_records, read_object
from offbeat.io.pictures import OTHER_SUFFIXES
from offbeat.io.sources import PARQUET
from offbeat.io.table import Table

PARQUET_CELLS = 3_000_000  # in a batch
HEADER_LINES = 10  # of a pipe, within which the expected names must come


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
    if packed := first[0].startswith(GZIP):
        file = io.BytesIO(first[0] + b"".join(data for data, _ in chunks)) if piped else file
        file.seek(start)
        chunks, piped = byte_chunks(gzip.GzipFile(fileobj=file)), False  # type: ignore[arg-type]
        first = next(chunks)
    head, chunks = first[0][:8], chain([first], chunks)
    del first

    def whole() -> bytes:
        return b"".join(data for data, _ in chunks)

    table = replace(blank, notices=[])
    if suffix in PARQUET or (head.startswith(b"PAR1") and not head[4:5].isalnum() and head[4:5] not in b",;\t\r\n"):
        source = path if not (packed or piped) and path.is_file() else whole()
        yield from _parquet_batches(source, blank)
        return
    if suffix in (".xlsx", ".xlsm", ".xls", ".ods") or head.startswith(b"PK\x03\x04"):
        read_workbook(whole(), table, expected)
    elif suffix == ".npy" or head.startswith(b"\x93NUMPY"):
        try:
            array = np.lib.format.read_array(io.BytesIO(whole()))
        except (ValueError, MemoryError) as error:
            raise OffbeatError(f"{table.source} is not a readable .npy file of plain values: {error}") from error
        read_object(array, table)
    elif is_idx(head):
        _read_idx(whole(), path, table)
    elif suffix in (".jsonl", ".ndjson", ".json") or head.removeprefix(b"\xef\xbb\xbf").startswith((b'{"', b'[{"')):
        yield from _json_batches(text_chunks(chunks, blank, quoted=False), blank)
        return
    else:
        yield from delimited_batches(text_chunks(chunks, blank, quoted=True), blank, expected, piped=piped)
        return
    yield table


def _parquet_batches(source: Path | bytes, blank: Table) -> Iterator[Table]:
    try:
        scan = pl.scan_parquet(source, glob=False, hive_partitioning=False)
        size = max(PARQUET_CELLS // max(len(scan.collect_schema()), 1), 1)
        for start in range(0, max(scan.select(pl.len()).collect().item(), 1), size):
            yield replace(blank, frame=scan.slice(start, size).collect(), notices=[])
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise OffbeatError(f"{blank.source} is not a readable Parquet file: {error}") from error


def _read_idx(data: bytes, path: Path, table: Table) -> None:
    read_object(read_idx(data, table.source), table)
    labels = path.with_name(re.sub("images(.)idx3", r"labels\1idx1", path.name))
    if labels != path and labels.is_file():
        classes = read_idx(read_bytes(labels, labels), labels)
        if classes.shape != (table.frame.height,):
            raise OffbeatError(f"{labels} does not hold one label for each picture of {table.source}.")
        table.frame = table.frame.with_columns(label=classes.astype(np.int64))


def delimited_batches(
    chunks: Iterator[Chunk], blank: Table, expected: Collection[str], *, piped: bool = False
) -> Iterator[Table]:
    """The first records show the layout. A pipe is waited for until it has brought a header and a row."""
    head = ""
    for chunk in chunks:
        head, table = head + chunk.text, replace(blank, notices=[])
        patient = piped and not chunk.last and head.count("\n") < HEADER_LINES + (blank.options.get("header_row") or 0)
        try:
            dialect = Dialect.read_head(head, table, expected, last=chunk.last)
        except OffbeatError:
            if not patient:
                raise
            continue
        lacking = table.named and len(table.match(list(expected))) < len(expected)
        if not (patient and (table.frame.is_empty() or lacking)):
            break
    del head
    yield table
    for chunk in chunks:
        table = replace(table, notices=[])
        dialect.read_more(chunk, table)
        yield table


def _json_batches(chunks: Iterator[Chunk], blank: Table) -> Iterator[Table]:
    """JSON Lines, or one JSON list of records, which is read whole."""
    names: dict[str, None] = {}
    for chunk in chunks:
        whole = not names and chunk.text.lstrip().startswith("[")
        lines = [chunk.text + "".join(rest.text for rest in chunks)] if whole else re.split(r"\r\n?|\n", chunk.text)
        records: list[dict[str, Any]] = []
        for number, line in enumerate(lines, chunk.lines_before + 1):
            if line.strip():
                found = parse_json(line, blank.source, number)
                found = found if whole else [found]
                if not all(isinstance(record, dict) for record in found):
                    raise OffbeatError(
                        f'{blank.source}, line {number}: each record must be an object like {{"name": value}}.'
                    )
                records += found
        frame = from_records(records)
        names |= dict.fromkeys(frame.columns)
        absent = pl.repeat(None, frame.height, eager=True)
        yield replace(
            blank, frame=pl.DataFrame({name: frame.get_column(name, default=absent) for name in names}), notices=[]
        )


def parse_json(text: str | bytes, source: str, line: int = 1) -> Any:
    """`text` starts at that line of `source`."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        line += getattr(error, "lineno", 1) - 1
        raise OffbeatError(f"{source}, line {line}: not valid JSON ({getattr(error, 'msg', error)}).") from None
