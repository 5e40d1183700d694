"""Files at any fsspec URL, as the parts that workers score."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any

import fsspec
import numpy as np
import polars as pl
import pyarrow
import pyarrow.parquet

from offbeat.errors import OffbeatError
from offbeat.io.batches import file_batches
from offbeat.io.files import reading
from offbeat.io.read import checked
from offbeat.io.sources import PARQUET, folders_below, in_natural_order, is_data, with_folder_columns
from offbeat.io.table import ReadOptions, Table
from offbeat.model import Model

TEXT = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".jsonl", ".ndjson", ".jsonl.gz")
PARTITION_CELLS = 20_000_000  # a larger Parquet file is shared out by its row groups


@dataclass(frozen=True)
class Partition:
    """A text file, or some row groups of a Parquet file."""

    files: Any  # an fsspec file system
    path: str
    stamp: str  # changes when the file does
    row_groups: list[int] | None  # None for text
    folders: tuple[str, ...] = ()  # below the one that was named

    def tables(self, model: Model, options: ReadOptions) -> Iterator[Table]:
        """Its rows, in batches."""
        blank = Table(pl.DataFrame(), self.path, options=options.copy())
        with reading(self.path), _parquet_errors(self.path), self.files.open(self.path, "rb") as file:
            if self.row_groups is None:
                yield from checked(file_batches(file, Path(self.path), blank, model.schema.names))
            else:
                parts = pyarrow.parquet.ParquetFile(file).iter_batches(100_000, self.row_groups)
                yield from checked(
                    with_folder_columns(replace(blank, frame=pl.DataFrame(p)), self.folders) for p in parts
                )


@contextmanager
def _parquet_errors(path: str) -> Iterator[None]:
    try:
        yield
    except pyarrow.ArrowException as error:
        raise OffbeatError(f"{path} is not a readable Parquet file: {error}") from error


def located(url: str) -> tuple[Any, str]:
    """The file system of a URL, and the path in it."""
    try:
        files, path = fsspec.url_to_fs(url)
    except (ImportError, ValueError) as error:
        raise OffbeatError(f"Cannot reach {url}: {error}") from error
    return files, path.rstrip("/")


def _has_rows(files: Any, path: str) -> bool:
    """False for a text file that is empty, or a CSV file that is only a header."""
    if files.size(path) > 65_536 or path.lower().endswith(".gz"):
        return True
    return len(files.cat_file(path).strip().splitlines()) > path.lower().endswith((".csv", ".tsv"))


def partitions(url: str) -> Iterator[Partition]:
    """Of a file, a folder or a glob, in order."""
    files, root = located(url)
    with reading(url):
        files.invalidate_cache()
        if files.isdir(root):
            below = (path for path in files.find(root) if is_data(PurePosixPath(path[len(root) :]).parts))
            paths = [path for path in below if path.lower().endswith(PARQUET + TEXT)]
        else:
            paths = [root] if files.exists(root) else [path for path in files.glob(root) if files.isfile(path)]
        if not paths:
            raise OffbeatError(f"There is no Parquet or CSV file at {url}.")
        for path in sorted(paths, key=in_natural_order):
            stamp = str(files.ukey(path))
            if not path.lower().endswith(PARQUET):
                if _has_rows(files, path):
                    yield Partition(files, path, stamp, None)
                continue
            with _parquet_errors(path), files.open(path, "rb") as file:
                about = pyarrow.parquet.read_metadata(file)
            sizes = np.array([about.row_group(i).num_rows for i in range(about.num_row_groups)], np.int64)
            shares = (sizes.cumsum() - sizes) * about.num_columns // PARTITION_CELLS
            for share in np.unique(shares[sizes > 0]):
                yield Partition(
                    files,
                    path,
                    stamp,
                    np.flatnonzero(shares == share).tolist(),
                    folders_below(PurePosixPath(path), [root]),
                )
