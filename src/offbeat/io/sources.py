"""The files that a name stands for: itself, a glob's matches, or a folder's Parquet files."""

import glob
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile
from os import PathLike
from pathlib import Path, PurePath
from typing import Any
from urllib.parse import unquote

import polars as pl

from offbeat.errors import OffbeatError, listing
from offbeat.io.memory import is_dask
from offbeat.io.pictures import CLUTTER, is_picture
from offbeat.io.table import Table
from offbeat.io.urls import refuse_url

PARQUET = (".parquet", ".pq")
JSON = (".jsonl", ".ndjson", ".json")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
TABLES = (".csv", ".tsv", ".npy", *PARQUET, *JSON, *WORKBOOKS)
WORDS_TRIED = 100  # of a list of strings, to see whether they name files; each takes a call to the system
Name = str | PathLike[str]


def in_natural_order(name: object) -> list[object]:
    """A key by which part-2 comes before part-10."""
    return [int(piece) if i % 2 else piece for i, piece in enumerate(re.split(r"([0-9]+)", str(name)))]


def is_data(parts: tuple[str, ...]) -> bool:
    """Whether a path below a data set's folder is neither hidden nor a note of the program that wrote it.

    Notes start with an underscore, but so may the folder of a partition, such as `_date=2024-01-01`.
    """
    return not any(part.startswith(".") or (part.startswith("_") and "=" not in part) for part in parts)


def _is_table(name: Name) -> bool:
    return os.fspath(name).lower().removesuffix(".gz").endswith(TABLES)


def _is_glob(name: Name) -> bool:
    return re.search(r"[*?[]", os.fspath(name)) is not None


def _path(name: Name) -> Path:
    return Path(os.path.expanduser(name))  # noqa: PTH111 (Path's own fails on a word like ~5)


@dataclass
class Sources:
    """What some names stand for: files of tables, or else pictures and folders of them."""

    paths: list[Path] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)  # about what was passed over

    def add(self, other: "Sources") -> None:
        """Append another name's."""
        self.paths += other.paths
        self.notices += other.notices

    @property
    def are_pictures(self) -> bool:
        """Whether they are for the reader of pictures, which also explains a folder that has none."""
        return any(is_picture(path) or path.is_dir() for path in self.paths)


def _files_below(folder: Path) -> list[Path]:
    """All that is not hidden or a folder. Links to folders are listed, not followed."""

    def refuse(error: OSError) -> None:
        raise OffbeatError(f"Cannot read {error.filename}: {error.strerror}.") from error

    files = []
    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = [name for name in folders if is_data((name,))]
        links = [name for name in folders if Path(parent, name).is_symlink()]
        files += [Path(parent, name) for name in (*names, *links) if is_data((name,))]
    return files


def _of_folder(folder: Path) -> Sources:
    """Its Parquet files. If it has pictures, or no such files, it stands for itself."""
    files = _files_below(folder)
    parts = {file for file in files if file.suffix.lower() in PARQUET and not file.is_dir()}
    if not parts or any(map(is_picture, files)):
        return Sources([folder])
    found = Sources(sorted(parts, key=in_natural_order))
    if others := [file.name for file in files if file not in parts]:
        found.notices.append(
            f"Passed over {len(others):,} item(s) in {folder} that are not Parquet files: {listing(others, 3)}."
        )
    return found


def _of_glob(pattern: Path) -> Sources:
    """Its matches. Folders among files of tables are passed over, unless they are named like Parquet files."""
    names = glob.glob(str(pattern), recursive=True)  # noqa: PTH207 (Path takes no absolute ones)
    matches = {Path(name) for name in names if Path(name).name.lower() not in CLUTTER}
    searched = {parent for match in matches for parent in match.parents}  # ** matches a folder and all that is in it
    matches -= searched
    folders = {match for match in matches if match.is_dir()}
    files = {match for match in matches if match.is_file() or not match.exists()}  # a broken link gets its error
    are_pictures = any(map(is_picture, files)) or (not any(map(_is_table, files)) and any(map(_has_pictures, folders)))
    has_tables = bool(files) and not are_pictures
    found, passed_over = Sources(), []
    for match in sorted(matches, key=in_natural_order):
        if match in files:
            found.paths.append(match)
        elif match in folders and (not has_tables or match.suffix.lower() in PARQUET):
            found.add(_of_folder(match))
        else:
            passed_over.append(str(match))
    if not found.paths:
        raise OffbeatError(f"No file matches {pattern}.")
    if passed_over:
        found.notices.append(
            f"Passed over {len(passed_over):,} match(es) of {pattern} that are not files: {listing(passed_over, 3)}."
        )
    return found


def _of_name(name: Name) -> Sources:
    refuse_url(name)
    path = _path(name)
    if os.fspath(name) and path.is_dir():
        return _of_folder(path)
    return Sources([path]) if path.exists() or not _is_glob(path) else _of_glob(path)


def expand(name: Name) -> list[Path]:
    """The paths that a name stands for, in order. A folder of pictures, or "-", stands for itself."""
    return _of_name(name).paths


def _exists(word: str) -> bool:
    """Whether a word is the name of something on the disk, or a pattern within a folder that is."""
    if not word.strip("./\\"):
        return False
    folder, name = os.path.split(os.path.expanduser(word))  # noqa: PTH111
    return os.path.lexists(_path(word)) or (_is_glob(name) and os.path.lexists(folder))


def _are_names(items: Sequence[Name]) -> bool:
    """Whether a list names files. If not, it is a column of words, which tend to repeat."""
    if any(isinstance(item, PathLike) for item in items) or is_picture(items[0]):
        return True
    words = [os.fspath(item) for item in items]
    if all(Path(word).suffix[1:].isalpha() for word in words):
        return True
    tried = words[:WORDS_TRIED]
    distinct = set(tried)
    files = {word for word in distinct if _is_table(word) or is_picture(word)}
    if len(distinct) < len(tried):  # labels such as "good" may well be the names of folders too
        return 2 * len(files) >= len(distinct)
    return bool(files) or any(map(_exists, distinct))


def names_in(data: Any) -> list[Name]:
    """The names of files, folders or globs that `data` is or lists; none if it is anything else."""
    if isinstance(data, str | PathLike):
        return [data]
    is_list = isinstance(data, list | tuple | set | frozenset) and not hasattr(data, "_fields")
    is_column = len(getattr(data, "shape", ())) == 1 and str(getattr(data, "dtype", "")) == "object"
    if not (is_list or is_column) or is_dask(data):
        return []
    if not len(data) or not all(isinstance(item, (str | PathLike) if is_list else PathLike) for item in data):
        return []
    items = sorted(data, key=in_natural_order) if isinstance(data, set | frozenset) else list(data)
    return items if _are_names(items) else []


def find(names: Sequence[Name]) -> Sources:
    """What the names stand for. Refuses tables that are mixed with pictures or with other folders."""
    found = Sources()
    for name in names:
        if not os.fspath(name):
            raise OffbeatError("The name of the data is empty. Give a file or a folder.")
        found.add(_of_name(name))
    if not found.are_pictures:
        return found
    folders = [path for path in found.paths if path.is_dir()]
    files = [path for path in found.paths if not path.is_dir() and not is_picture(path)]
    pictures = (path for path in found.paths if is_picture(path) or (path.is_dir() and _has_pictures(path)))
    picture = next(pictures, None) if files else None
    tables = [path for path in files if _is_table(path) or str(path) == "-"]
    if picture and tables:
        raise OffbeatError(f"{tables[0]} is a table, and {picture} holds pictures. Give one kind of data at a time.")
    if files and not picture:
        absent = [path for path in files if not path.exists() and str(path) != "-"]
        if absent:
            raise OffbeatError(f"Cannot read {absent[0]}: No such file or directory.")
        raise OffbeatError(
            f"{folders[0]} is a folder among files, and has no Parquet files. Leave it out, or name its files, "
            f'as in "{folders[0] / "*.csv"}".'
        )
    return found


def _has_pictures(folder: Path) -> bool:
    return any(map(is_picture, _files_below(folder)))


def table_files(data: Any) -> list[Path]:
    """The files of tables that a name or a list of names stands for; none if `data` is anything else."""
    found = find(names_in(data))
    return [] if found.are_pictures else found.paths


def folders_below(path: PurePath, names: Sequence[Any]) -> tuple[str, ...]:
    """The folders of `path` below the one that `names` has, or from where a glob in `names` starts."""
    for name in names:
        root = tuple(takewhile(lambda part: not _is_glob(part), _path(name).parts))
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
