"""The files that a name stands for: itself, a glob's matches, or a folder's Parquet files."""

import glob
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from os import PathLike
from pathlib import Path, PurePath
from typing import Any
from urllib.parse import unquote

import polars as pl

from offbeat.errors import OffbeatError, listing
from offbeat.io.pictures import is_picture
from offbeat.io.table import Table

PARQUET = (".parquet", ".pq")


def in_natural_order(name: object) -> list[object]:
    """A key by which part-2 comes before part-10."""
    return [int(piece) if i % 2 else piece for i, piece in enumerate(re.split(r"([0-9]+)", str(name)))]


def is_data(parts: tuple[str, ...]) -> bool:
    """Whether a path below a data set's folder is neither hidden nor a note of the program that wrote it."""
    return not any(part.startswith((".", "_")) for part in parts)


def expand(name: str | PathLike[str]) -> list[Path]:
    """In order. A folder of pictures, or "-", stands for itself."""
    path = Path(name).expanduser()
    if str(name) and path.is_dir():
        below = (file for file in path.rglob("*") if is_data(file.relative_to(path).parts))
        files = [file for file in below if is_picture(file) or (file.suffix.lower() in PARQUET and file.is_file())]
        return [path] if not files or any(map(is_picture, files)) else sorted(files, key=in_natural_order)
    if path.exists() or not re.search(r"[*?[]", str(path)):
        return [path]
    matches = [Path(one) for one in glob.glob(str(path), recursive=True)]  # noqa: PTH207 (Path takes no absolute ones)
    matches += [file for one in matches if one.is_dir() and one.suffix.lower() in PARQUET for file in expand(one)]
    if not (files := sorted({one for one in matches if one.is_file()}, key=in_natural_order)):
        raise OffbeatError(f"No file matches {name}.")
    return files


def table_files(data: Any) -> list[Path]:
    """The files of tables that a name or a list of names stands for; none if `data` is anything else."""
    names: Any = data if isinstance(data, list | tuple) else [data]
    if not names or not all(isinstance(name, str | PathLike) for name in names):
        return []
    if names is data and not all(isinstance(name, PathLike) or Path(name).suffix[1:].isalpha() for name in names):
        return []  # a column of words
    files = [file for name in names for file in expand(name)]
    return [] if any(file.is_dir() or is_picture(file) for file in files) and str(data) else files


def passed_over(name: str | PathLike[str]) -> list[str]:
    """A notice if it is a folder with other files than Parquet ones."""
    path = Path(name).expanduser()
    below = (file for file in path.rglob("*") if is_data(file.relative_to(path).parts)) if path.is_dir() else ()
    others = [
        file.name for file in below if file.suffix.lower() not in PARQUET and (file.is_file() or file.is_symlink())
    ]
    return [f"Passed over {len(others):,} item(s) in {name} that are not Parquet files: {listing(others, 3)}."] * bool(
        others
    )


def folders_below(path: PurePath, names: Sequence[Any]) -> tuple[str, ...]:
    """The folders of `path` below the one that `names` has, or from where a glob in `names` starts."""
    for name in names:
        root = tuple(takewhile(lambda part: not re.search(r"[*?[]", part), Path(name).expanduser().parts))
        if path.parts[: len(root)] == root:
            return path.parts[len(root) : -1]
    return ()


def with_folder_columns(table: Table, folders: Sequence[str]) -> Table:
    """Add, as text, the columns that a partitioned data set keeps in folder names such as `year=2024`."""
    pairs = (folder.partition("=") for folder in folders if "=" in folder)
    values = {name: None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value) for name, _, value in pairs}
    added = [name for name in values if name not in table.frame]
    frame = table.frame.with_columns(pl.lit(values[name], pl.String).alias(name) for name in added)
    return replace(table, frame=frame, folder_columns=added)
