"""A Parquet file as a run of frames."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

import polars as pl

from offbeat.errors import OffbeatError
from offbeat.io.arrow_types import from_arrow, readable_type
from offbeat.io.indexes import stored_index
from offbeat.io.limits import check_growth, check_width
from offbeat.io.stacking import items_of

# Polars is the faster reader, but it decodes a whole row group for each slice of it. PyArrow streams the groups that
# hold more than so many batches.
MOST_BATCHES_IN_GROUP = 2
BUFFER_BYTES = 64 << 10  # read ahead in each column
BATCH_BYTES = 64 << 20  # of a batch, where cells are long
WRITING_GROWTH = 8  # the copies that writing makes of a row, which cannot be cut into smaller batches
PROBE_ROWS = 16  # from which their length is judged
DICTIONARY_BYTES = (
    16 << 20
)  # text that takes more, beyond its codes, is taken to be written in full and is not measured
MOST_MILLISECONDS = 2**63 // 1_000_000 - 1  # from 1970, in a timestamp of nanoseconds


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
    import pyarrow

    stored = len(file) if isinstance(file, bytes) else file.stat().st_size
    opened = pyarrow.BufferReader(file) if isinstance(file, bytes) else file.open("rb")
    with opened, _parquet_errors(source, pyarrow.ArrowException):
        try:
            arrow = ArrowReader(opened, source, stored, cells)
        except pyarrow.ArrowNotImplementedError:  # a type that only Polars knows, such as 128-bit integers
            arrow = None
        if arrow and arrow.has_odd_types():
            yield from arrow.frames()
            return
        scan = pl.scan_parquet(file, glob=False, hive_partitioning=False)
        schema = scan.collect_schema()
        check_width(len(schema), source)
        if arrow and arrow.must_stream:
            for frame in arrow.frames():
                columns = zip(frame, schema.dtypes(), strict=True)
                yield pl.DataFrame({column.name: column.cast(dtype) for column, dtype in columns})
            return
        size = arrow.size if arrow else max(cells // max(len(schema), 1), 1)
        for frame in _slices(scan, size, source):
            yield from _bounded(frame, stored, source)


def _bounded(frame: pl.DataFrame, stored: int, source: str) -> Iterator[pl.DataFrame]:
    """The frame in parts that stay small when they are written, though its rows may share one long value."""
    spelt = sum(map(_spelt_bytes, frame))
    check_growth(spelt * (WRITING_GROWTH if frame.height == 1 else 1), stored, source)
    if spelt <= BATCH_BYTES or frame.height == 1:
        yield frame
        return
    for part in frame.iter_slices(_fitting(frame.height, spelt)):
        yield from _bounded(part, stored, source)


def _slices(scan: pl.LazyFrame, size: int, source: str) -> Iterator[pl.DataFrame]:
    rows = scan.select(pl.len()).collect().item() if scan.collect_schema() else 0
    for start in range(0, max(rows, 1), size):
        frame = scan.slice(start, size).collect()
        if frame.height < min(size, rows - start):
            raise OffbeatError(f"{source} is a damaged Parquet file: it has fewer than the {rows:,} rows it claims.")
        yield frame


def _fitting(rows: int, size: int) -> int:
    """How many rows make a batch, if so many `rows` take `size` bytes."""
    return max(rows * BATCH_BYTES // max(size, 1), 1)


def _spelt_bytes(column: pl.Series) -> int:
    """The length of all the text and bytes in a column, at any depth, with the names of its records' members."""
    dtype = column.dtype
    if isinstance(dtype, pl.BaseExtension):
        return _spelt_bytes(column.ext.storage())
    if dtype == pl.Struct:
        return sum(len(member.name) * len(member) + _spelt_bytes(member) for member in column.struct.unnest())
    if dtype.is_nested():
        return _spelt_bytes(items_of(column))
    if dtype == pl.String:
        lengths = column.str.len_bytes()
    elif dtype == pl.Binary:
        lengths = column.bin.size()
    elif dtype in (pl.Categorical, pl.Enum):
        lengths = column.cat.len_bytes()
    else:
        return 0
    return int(lengths.cast(pl.Int64).sum())


class ArrowReader:
    """Streams an open file of `stored` bytes, or some of its row `groups`, in batches of about `cells` cells."""

    def __init__(self, file: Any, source: str, stored: int, cells: int, groups: list[int] | None = None) -> None:
        self._file, self._source, self._stored = file, source, stored
        self.metadata: Any = None  # read by the first opening, and shared by the others
        self.metadata = metadata = self._open().metadata
        self._groups = list(range(metadata.num_row_groups)) if groups is None else groups
        self._leaves = [metadata.schema.column(j) for j in range(metadata.num_columns)]
        self._coded: list[tuple[int, int]] = []  # the group and column of text that is mostly codes of a dictionary
        self.size = max(cells // max(len(self._leaves), 1), 1)  # rows in a batch
        self.must_stream = False
        rows = [metadata.row_group(group).num_rows for group in self._groups]
        sizes = [self._survey(group, cells) for group in self._groups]
        self.size = min(self.size, _fitting(sum(rows), sum(sizes)))
        self.must_stream |= max(rows, default=0) > MOST_BATCHES_IN_GROUP * self.size

    def _open(self, **options: Any) -> Any:
        import pyarrow.parquet  # slow to load

        return pyarrow.parquet.ParquetFile(
            self._file, metadata=self.metadata, buffer_size=BUFFER_BYTES, pre_buffer=False, **options
        )

    def _survey(self, number: int, cells: int) -> int:
        """Learn from a row group's metadata how to read it, and return its unpacked size in bytes."""
        group = self.metadata.row_group(number)
        values = size = 0
        for j, leaf in enumerate(self._leaves):
            chunk = group.column(j)
            values += chunk.num_values
            size += max(chunk.total_uncompressed_size, chunk.num_values * max(leaf.length, 0))
            if leaf.physical_type == "BYTE_ARRAY":
                self.must_stream |= "DELTA_BYTE_ARRAY" in chunk.encodings  # a value may repeat the last at no cost
                is_small = chunk.total_uncompressed_size < DICTIONARY_BYTES + 4 * chunk.num_values
                self._coded += [(number, j)] if chunk.has_dictionary_page and is_small else []
        rows = max(group.num_rows, 1)
        check_growth(max(8 * values, size) // rows, self._stored, self._source)
        self.size = min(self.size, max(cells * rows // max(values, 1), 1))
        if size > BATCH_BYTES:
            self.size = min(self.size, _fitting(rows, size))
        return size

    def _leaf_values(self, reader: Any, group: int, leaf: int) -> Iterator[Any]:
        """The values of one stored column in each batch, out of their lists and records."""
        for batch in reader.reader.iter_batches(self.size, [group], [leaf], use_threads=False):
            values = batch.column(0)
            while True:
                values = getattr(values, "storage", values)
                if not values.type.num_fields:
                    break
                values = values.values if hasattr(values, "values") else values.field(0)
            yield values

    @cached_property
    def _time_unit(self) -> str:
        """For INT96 timestamps: nanoseconds, unless one is outside their range, as 9999-12-31 is."""
        leaves = [j for j, leaf in enumerate(self._leaves) if leaf.physical_type == "INT96"]
        reader = self._open(coerce_int96_timestamp_unit="ms") if leaves else None
        for group, leaf in product(self._groups, leaves):
            for values in self._leaf_values(reader, group, leaf):
                if (pl.Series(values.view("int64")).abs() > MOST_MILLISECONDS).any():
                    return "us"
        return "ns"

    def has_odd_types(self) -> bool:
        """Whether Polars would fail on the file, or change a value."""
        dtypes = self._open().schema_arrow.types
        return any(readable_type(dtype) != dtype for dtype in dtypes) or self._time_unit != "ns"

    def _coded_bytes(self) -> int:
        """The most that a batch takes when its codes are replaced by their text, which PyArrow does as it reads."""
        reader = self._open(read_dictionary=sorted({leaf for _, leaf in self._coded}))
        most = Counter[int]()
        for group, leaf in self._coded:
            for values in self._leaf_values(reader, group, leaf):
                if hasattr(values, "dictionary"):
                    lengths = pl.Series(values.dictionary).cast(pl.Binary).bin.size().cast(pl.Int64)
                    most[leaf] = max(most[leaf], int(lengths.gather(pl.Series(values.indices)).sum()))
        return most.total()

    def frames(self) -> Iterator[pl.DataFrame]:
        """The rows, with the types that `from_arrow` gives them."""
        reader = self._open(coerce_int96_timestamp_unit=self._time_unit)
        check_width(len(reader.schema_arrow), self._source)
        coded_bytes = self._coded_bytes()
        check_growth(coded_bytes, self._stored, self._source)
        size = min(self.size, _fitting(self.size, coded_bytes))
        for probe in reader.iter_batches(min(PROBE_ROWS, size), self._groups, use_threads=False):
            size = min(size, _fitting(probe.num_rows, probe.nbytes))
            break
        for batch in reader.iter_batches(size, self._groups, use_threads=False):
            yield from _bounded(from_arrow(batch), self._stored, self._source)
