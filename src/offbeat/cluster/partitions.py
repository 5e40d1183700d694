"""Files at any fsspec URL, as the parts that workers score."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import IO, Any

import numpy as np
import polars as pl
import pyarrow
import pyarrow.parquet

from offbeat.cluster.listing import Listing
from offbeat.cluster.stores import full_name, located, store_errors
from offbeat.errors import OffbeatError
from offbeat.io.batches import PARQUET_CELLS, file_batches
from offbeat.io.files import reading, unpacked
from offbeat.io.indexes import stored_index
from offbeat.io.parquet import ArrowReader
from offbeat.io.read import checked
from offbeat.io.sources import PARQUET, folders_below, in_natural_order, with_folder_columns
from offbeat.io.table import ReadOptions, Table
from offbeat.model import Model

PARTITION_CELLS = 20_000_000  # a larger Parquet file is shared out by its row groups
# A text file above either is taken to have rows. Higher ones find longer headers, but the client reads more.
SHORT_BYTES, SHORT_LINES = 64 << 10, 10


@dataclass(frozen=True)
class Partition:
    """A text file, or some row groups of a Parquet file."""

    files: Any  # an fsspec file system
    path: str
    size: int | None  # of the file, in bytes
    stamp: str  # changes when the file does
    row_groups: list[int] | None = None  # None for text
    folders: tuple[str, ...] = ()  # below the one that was named

    @property
    def source(self) -> str:
        """The file's name in messages."""
        return full_name(self.files, self.path)

    def tables(self, model: Model, options: ReadOptions) -> Iterator[Table]:
        """Its rows, in batches."""
        with self._opened() as file:
            yield from checked(self._batches(file, model, options))

    @contextmanager
    def _opened(self) -> Iterator[IO[bytes]]:
        with store_errors(f"read {self.source}"), reading(self.source), self.files.open(self.path, "rb") as file:
            try:
                yield file
            except pyarrow.ArrowException as error:
                raise OffbeatError(f"{self.source} is not a readable Parquet file: {error}") from error

    def _batches(self, file: IO[bytes], model: Model, options: ReadOptions) -> Iterator[Table]:
        blank = Table(pl.DataFrame(), self.source, stored=self.size, options=options.copy())
        if self.row_groups is None:
            yield from file_batches(file, Path(self.source), blank, model.schema.names)
            return
        reader = ArrowReader(file, self.source, self.size or 0, PARQUET_CELLS, self.row_groups)
        metadata = reader.metadata.metadata or {}
        blank.index_columns = stored_index(metadata.get(b"pandas"))
        for frame in reader.frames():
            yield with_folder_columns(replace(blank, frame=frame), self.folders)

    def has_rows(self, model: Model, options: ReadOptions) -> bool:
        """Whether a text file is more than a header or blank lines."""
        if self.size is None or self.size > SHORT_BYTES:
            return True
        with self._opened() as file:
            content = file.read()
            lines = unpacked(content, self.source).splitlines()
            if sum(1 for line in lines if line.strip()) > SHORT_LINES:
                return True
            return any(table.frame.height for table in self._batches(io.BytesIO(content), model, options))

    def by_row_groups(self) -> list["Partition"]:
        """Share out a Parquet file; one without rows gives no partition."""
        with self._opened() as file:
            about = pyarrow.parquet.read_metadata(file)
        sizes = np.array([about.row_group(i).num_rows for i in range(about.num_row_groups)], np.int64)
        shares = (sizes.cumsum() - sizes) * about.num_columns // PARTITION_CELLS
        used = np.unique(shares[sizes > 0])
        return [replace(self, row_groups=np.flatnonzero(shares == share).tolist()) for share in used]


def partitions(url: str, model: Model, options: ReadOptions) -> tuple[list[Partition], list[str]]:
    """Return the partitions of a file, a folder or a glob, in order, and notices about what was passed over."""
    files, root = located(url)
    with store_errors(f"read {url}"):
        found = Listing.of(files, root)
    if not found.sizes:
        raise OffbeatError(f"There is no Parquet or CSV file at {url}.")
    parts: list[Partition] = []
    empty = []
    for path in sorted(found.sizes, key=in_natural_order):
        with store_errors(f"read {full_name(files, path)}"):
            stamp = str(files.ukey(path))
        whole = Partition(files, path, found.sizes[path], stamp)
        if whole.size == 0:
            own = []
        elif path.lower().endswith(PARQUET):
            own = replace(whole, folders=folders_below(PurePosixPath(path), [root])).by_row_groups()
        else:
            own = [whole] if whole.has_rows(model, options) else []
        parts += own
        if not own:
            empty.append(path)
    notices = found.notice(found.others, "item(s) that are not Parquet, CSV or JSON Lines files")
    return parts, notices + found.notice(empty, "empty file(s)")
