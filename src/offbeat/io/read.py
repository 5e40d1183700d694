"""The one way in: any supported file or object becomes a `Table`, or a run of them."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from os import PathLike
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import polars as pl

from offbeat.errors import OffbeatError, choices, listing
from offbeat.io.batches import file_batches
from offbeat.io.files import opened
from offbeat.io.memory import read_object
from offbeat.io.pictures import read_folder, read_pictures
from offbeat.io.sources import PARQUET, expand, folders_below, passed_over, table_files, with_folder_columns
from offbeat.io.stacking import stacked
from offbeat.io.table import ReadOptions, Table

#: A path ("-" is standard input), a glob, a list of paths, a pandas, Polars or Arrow table, an array, a list of
#: records, or pictures.
Data = Any

MOST_COLUMNS = 20_000
_PATTERN = re.compile(r"\*|\^.*\$")
_CHOICES = {"decimal": (".", ","), "dates": ("day-first", "month-first")}


def check_options(options: ReadOptions) -> None:
    """Refuse unknown keywords and values."""
    for key, value in options.items():
        if key not in ReadOptions.__annotations__:
            raise TypeError(f"unexpected keyword argument {key!r}")
        if key in _CHOICES and value not in (None, *_CHOICES[key]):
            raise OffbeatError(f'--{key} cannot be "{value}". {choices(str(value), _CHOICES[key])}')


def read_table(data: Data, expected: Collection[str] = (), /, **options: Unpack[ReadOptions]) -> Table:
    """Read `data`. The column names in `expected` help to find a file's header."""
    return data if isinstance(data, Table) else joined(read_batches(data, expected, **options))


def read_batches(data: Data, expected: Collection[str] = (), /, **options: Unpack[ReadOptions]) -> Iterator[Table]:
    """`read_table` in parts that fit in memory, none of them empty. What is in memory already comes whole."""
    check_options(options)
    if isinstance(data, Table):
        return iter([data])
    if files := table_files(data):
        return checked(_of_files(files, data if isinstance(data, list | tuple) else [data], expected, options))
    table = Table(pl.DataFrame(), options=options)
    if isinstance(data, str | PathLike):
        table.source, paths = str(data), expand(data)
        if paths[0].is_dir():
            read_folder(paths[0], table)
        else:
            read_pictures(paths, table)
    else:
        read_object(data, table, expected)
    return checked([table])


def _of_files(
    files: list[Path], names: Sequence[Any], expected: Collection[str], options: ReadOptions
) -> Iterator[Table]:
    """Each file may be saved in its own way, but must have the first one's columns."""
    first: Table | None = None
    notices = [notice for name in names for notice in passed_over(name)]
    for path in [path for path in files if not path.is_file() or path.stat().st_size] or files[:1]:
        source = "standard input" if str(path) == "-" else str(path)
        with opened(path, source) as file:
            blank = Table(pl.DataFrame(), source, options=options.copy())
            for table in file_batches(
                file, path, blank, expected or (first.frame.columns if first and first.named else ())
            ):
                if path.suffix.lower() in PARQUET:
                    table = with_folder_columns(table, folders_below(path, names))
                table.notices, notices = [*notices, *table.notices], []
                if first is None or first.source == source or first.frame.is_empty():
                    first = replace(table, frame=table.frame.head(1))
                elif not table.frame.is_empty():
                    table.frame = _aligned(table, first)
                yield table


def _aligned(table: Table, first: Table) -> pl.DataFrame:
    found = table.match(first.frame.columns)
    odd = [n for n in first.frame.columns if n not in found] + [
        n for n in table.frame.columns if n not in found.values()
    ]
    if odd or table.pictures is not None:
        raise OffbeatError(
            f"{table.source} and {first.source} differ in the column(s) {listing(odd)}. Give them one at a time."
        )
    return pl.DataFrame({name: table.frame[found[name]] for name in first.frame.columns})


def checked(tables: Iterable[Table]) -> Iterator[Table]:
    """Those that have rows, numbered on from each other. At least one must."""
    count, notices = 0, list[str]()
    for table in tables:
        if table.frame.width > MOST_COLUMNS:
            raise OffbeatError(f"{table.source} has {table.frame.width:,} columns, and {MOST_COLUMNS:,} is the limit.")
        if any(map(_PATTERN.fullmatch, table.frame.columns)):  # Polars would take such a name for a pattern
            table.frame = table.frame.rename(lambda name: f"{name} " if _PATTERN.fullmatch(name) else name)
        notices += table.notices
        if not table.frame.is_empty():
            numbers = np.arange(count, count + table.frame.height) if count else None
            yield replace(table, numbers=numbers, notices=notices)
            count, notices = count + table.frame.height, []
    if not count:
        raise OffbeatError(f"There are no {table.noun}s in {table.source}: it is empty.")


def joined(tables: Iterable[Table]) -> Table:
    """All the batches as one table."""
    first, *rest = tables
    if not rest:
        return first
    source = first.source if rest[-1].source == first.source else f"{first.source} and the other files"
    by_file = groupby((first, *rest), lambda table: (table.source, table.separator))
    parts = [(*key, sum(table.frame.height for table in own)) for key, own in by_file]
    notices = [notice for table in (first, *rest) for notice in table.notices]
    return replace(
        first,
        frame=stacked([table.frame for table in (first, *rest)]),
        source=source,
        notices=notices,
        parts=parts if len(parts) > 1 else [],
    )
