"""A Parquet file as a run of frames."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import polars as pl

from offbeat.errors import OffbeatError
from offbeat.io.indexes import stored_index
from offbeat.io.limits import check_growth, check_width

# Polars is the faster reader, but it decodes a whole row group for each slice of it. PyArrow streams the groups that
# hold more than so many batches.
MOST_BATCHES_IN_GROUP = 2
BUFFER_BYTES = 64 << 10  # read ahead in each column
BATCH_BYTES = 64 << 20  # of a streamed batch, where cells are long
PROBE_ROWS = 16  # from which their length is judged


@contextmanager
def _parquet_errors(source: str, *others: type[BaseException]) -> Iterator[None]:
    failures: tuple[type[BaseException], ...] = (
        pl.exceptions.PolarsError,
        pl.exceptions.PanicException,
        OSError,
        *others,
    )
    try:
        yield
    except failures as error:
        raise OffbeatError(f"{source} is not a readable Parquet file: {error}") from error


def parquet_index(file: Path | bytes, source: str) -> list[str]:
    """The columns that hold the index of the pandas frame that was saved."""
    with _parquet_errors(source):
        if isinstance(file, bytes):
            return stored_index(pl.read_parquet_metadata(file).get("pandas"))
        with file.open("rb") as opened:  # Polars would take a name with brackets for a glob
            return stored_index(pl.read_parquet_metadata(opened).get("pandas"))


def parquet_frames(file: Path | bytes, source: str, cells: int) -> Iterator[pl.DataFrame]:
    """The rows in frames of about `cells` cells, in memory that does not grow with the file or its row groups."""
    stored = len(file) if isinstance(file, bytes) else file.stat().st_size
    with _parquet_errors(source):
        for frame in _frames(file, source, cells, stored):
            text = frame.select(pl.col(pl.String).str.len_bytes().cast(pl.Int64).sum())
            check_growth(sum(column.item() for column in text), stored, source)  # rows may share one long text
            yield frame


def _frames(file: Path | bytes, source: str, cells: int, stored: int) -> Iterator[pl.DataFrame]:
    scan = pl.scan_parquet(file, glob=False, hive_partitioning=False)
    schema = scan.collect_schema()
    check_width(len(schema), source)
    rows = scan.select(pl.len()).collect().item() if schema else 0
    size = max(cells // max(len(schema), 1), 1)
    has_lists = any(dtype.is_nested() for dtype in schema.dtypes())
    if rows > MOST_BATCHES_IN_GROUP * size or (rows and has_lists):
        with _opened_by_arrow(file, source) as reader:
            longest_group, values_in_row = _extent(reader.metadata) if reader else (0, len(schema))
            check_growth(8 * values_in_row, stored, source)
            size = max(cells // values_in_row, 1)
            if longest_group > MOST_BATCHES_IN_GROUP * size:
                yield from _streamed(reader, size, schema)
                return
    for start in range(0, max(rows, 1), size):
        frame = scan.slice(start, size).collect()
        if frame.height < min(size, rows - start):
            raise OffbeatError(f"{source} is a damaged Parquet file: it has fewer than the {rows:,} rows it claims.")
        yield frame


@contextmanager
def _opened_by_arrow(file: Path | bytes, source: str) -> Iterator[Any]:
    """PyArrow's reader of the file; None if it has a type that only Polars knows, such as 128-bit integers."""
    import pyarrow.parquet  # slow to load, and small files do without it

    opened = pyarrow.BufferReader(file) if isinstance(file, bytes) else file.open("rb")
    with opened, _parquet_errors(source, pyarrow.ArrowException):
        reader = None
        with suppress(pyarrow.ArrowNotImplementedError):
            reader = pyarrow.parquet.ParquetFile(opened, buffer_size=BUFFER_BYTES, pre_buffer=False)
        yield reader


def _extent(metadata: Any) -> tuple[int, int]:
    """The most rows in a row group, and the most values in a group's average row, with the members of lists."""
    longest_group, values_in_row = 0, 1
    for number in range(metadata.num_row_groups):
        group = metadata.row_group(number)
        values = sum(group.column(j).num_values for j in range(group.num_columns))
        longest_group = max(longest_group, group.num_rows)
        values_in_row = max(values_in_row, values // max(group.num_rows, 1))
    return longest_group, values_in_row


def _streamed(reader: Any, size: int, schema: pl.Schema) -> Iterator[pl.DataFrame]:
    """Batches of at most `size` rows from PyArrow's `reader`, with the types that Polars gives the file."""
    for probe in reader.iter_batches(PROBE_ROWS, use_threads=False):
        size = min(size, BATCH_BYTES * probe.num_rows // max(probe.nbytes, 1))
        break
    for batch in reader.iter_batches(max(size, 1), use_threads=False):
        frame = pl.DataFrame(batch)
        columns = zip(frame, schema.dtypes(), strict=True)
        yield pl.DataFrame({column.name: column.cast(dtype) for column, dtype in columns})
