"""The files that a name stands for: itself, a glob's matches, or a folder's Parquet files."""

import glob
import re
from os import PathLike
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import polars as pl

from offbeat.errors import OffbeatError
from offbeat.io.pictures import is_picture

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
    if not (files := sorted((one for one in matches if one.is_file()), key=in_natural_order)):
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


def with_folder_columns(frame: pl.DataFrame, path: object) -> pl.DataFrame:
    """Add, as text, the columns that a partitioned data set keeps in folder names such as `year=2024`."""
    pairs = (part.partition("=") for part in Path(str(path)).parts[:-1] if "=" in part)
    values = {name: None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value) for name, _, value in pairs}
    return frame.with_columns(
        pl.lit(value, pl.String).alias(name) for name, value in values.items() if name not in frame
    )
