"""The one way in: any supported file or object becomes a `Table`, or a run of them."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import polars as pl

from offbeat.errors import OffbeatError, choices, listing
from offbeat.io.arrow_types import with_plain_types
from offbeat.io.batches import file_batches
from offbeat.io.files import opened
from offbeat.io.indexes import index_columns
from offbeat.io.iterators import listed_if_names, object_batches
from offbeat.io.limits import check_growth, check_width
from offbeat.io.pictures import read_paths
from offbeat.io.records import CELLS_PER_VALUE, FREE_CELLS
from offbeat.io.sources import PARQUET, Name, Sources, find, folders_below, names_in, with_folder_columns
from offbeat.io.stacking import stacked
from offbeat.io.table import ReadOptions, Table

#: A path ("-" is standard input), a glob, a list of paths, a pandas, Polars or Arrow table, an array, a list of
#: records, a database cursor, an iterator of tables or records, or pictures.
Data = Any

_PATTERN = re.compile(r"\*|\^.*\$")
_CHOICES = {"decimal": (".", ","), "dates": ("day-first", "month-first"), "quotes": ("standard", "one-line")}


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
    """`read_table` in parts that fit in memory, none of them empty. A table that is in memory already comes whole."""
    check_options(options)
    if isinstance(data, Table):
        return iter([data])
    data = listed_if_names(data)
    table = Table(pl.DataFrame(), options=options)
    if not (names := names_in(data)):
        return checked(_aligned(object_batches(data, table, expected)))
    found = find(names)
    if not found.are_pictures:
        tables = _aligned(_of_files(found, names, expected, options))
        are_several_files = len(found.paths) > 1 and all(path.is_file() for path in found.paths)
        return checked(_with_last_notices(tables) if are_several_files else tables)
    if len(names) == 1:
        table.source = str(names[0])
    table.notices += found.notices
    read_paths(found.paths, table, lone=len(names) == 1 and found.paths == [Path(names[0]).expanduser()])
    return checked([table])


def _of_files(
    found: Sources, names: Sequence[Name], expected: Collection[str], options: ReadOptions
) -> Iterator[Table]:
    """Each file may be saved in its own way."""
    sizes = {path: path.stat().st_size for path in found.paths if path.is_file()}
    paths = [path for path in found.paths if sizes.get(path) != 0] or found.paths[:1]
    notices = list(found.notices)
    if empty := [str(path) for path, size in sizes.items() if not size]:
        notices.append(f"Passed over {len(empty):,} empty file(s): {listing(empty, 3)}.")
    for path in paths:
        source = "standard input" if str(path) == "-" else str(path)
        blank = Table(pl.DataFrame(), source, stored=sizes.get(path), options=options.copy())
        rows = 0
        with opened(path, source) as file:
            for table in file_batches(file, path, blank, expected):
                if path.suffix.lower() in PARQUET:
                    table = with_folder_columns(table, folders_below(path, names))
                table.notices, notices = [*notices, *table.notices], []
                rows += table.frame.height
                if table.named and not table.frame.is_empty():
                    expected = expected or table.frame.columns
                yield table
        if not rows:
            yield replace(blank, notices=[f"There are no rows in {source}."])


def _with_last_notices(tables: Iterable[Table]) -> Iterator[Table]:
    """Hold each table back until the next that has rows, so that it can bear the notices of empty files after it."""
    held = None
    for table in tables:
        if held is not None and table.frame.is_empty():
            held.notices += table.notices
            continue
        if held is not None:
            yield held
        held = table
    if held is not None:
        yield held


def _aligned(tables: Iterable[Table]) -> Iterator[Table]:
    """Give the tables the first one's columns, in its spelling and order."""
    first = None
    for table in tables:
        if table.frame.is_empty():
            pass
        elif first is None:
            first = replace(table, frame=table.frame.head(1))
        elif table.frame.columns != first.frame.columns or table.pictures is not None:
            table.frame = _like(first, table)
        yield table


def _like(first: Table, table: Table) -> pl.DataFrame:
    """Only records, and a saved index, may have columns that the other table lacks."""
    found = table.match(first.frame.columns)
    matched = set(found.values())
    lacking = [name for name in first.frame.columns if name not in found]
    extra = [name for name in table.frame.columns if name not in matched]
    indexes = {*index_columns(first), *index_columns(table)}
    odd = [] if first.records or table.records else [name for name in lacking + extra if name not in indexes]
    if table.pictures is not None or first.pictures is not None:
        raise OffbeatError(
            f"{table.source} cannot be joined with {first.source}. Give arrays of pictures one at a time."
        )
    if odd and table.source == first.source:
        raise OffbeatError(f"The parts of {table.source} differ in the column(s) {listing(odd)}.")
    if odd:
        raise OffbeatError(
            f"{table.source} and {first.source} differ in the column(s) {listing(odd)}. Give them one at a time."
        )
    shared = {name: table.frame[found[name]] for name in first.frame.columns if name in found}
    return pl.DataFrame(shared | {name: table.frame[name] for name in extra})


def checked(tables: Iterable[Table]) -> Iterator[Table]:
    """Those that have rows, numbered on from each other. At least one must."""
    count, notices = 0, list[str]()
    table = Table(pl.DataFrame())
    for table in tables:
        check_width(table.frame.width, table.source)
        if any(map(_PATTERN.fullmatch, table.frame.columns)):  # Polars would take such a name for a pattern
            table.frame = table.frame.rename(lambda name: f"{name} " if _PATTERN.fullmatch(name) else name)
        table.frame = with_plain_types(table.frame)
        notices += table.notices
        if not table.frame.is_empty():
            numbers = np.arange(count, count + table.frame.height) if count else None
            yield replace(table, numbers=numbers, index_columns=index_columns(table), notices=notices)
            count, notices = count + table.frame.height, []
    if not count:
        raise OffbeatError(f"There are no {table.noun}s in {table.source}: it is empty.")


def _held(tables: Iterable[Table]) -> list[Table]:
    """All the batches at once, unless a small file turns out to hold very much, or they share hardly any columns."""
    held, names = list[Table](), set[str]()
    sizes: dict[str, int] = {}
    rows = cells = 0
    for table in tables:
        frame = table.frame
        held.append(table)
        names.update(frame.columns)
        rows += frame.height
        cells += frame.height * frame.width
        if table.stored:
            size = max(int(frame.estimated_size()), 8 * frame.height * frame.width)
            sizes[table.source] = sizes.get(table.source, 0) + size
            check_growth(sizes[table.source], table.stored, table.source)
        check_width(len(names), table.source)
        if rows * len(names) > CELLS_PER_VALUE * cells + FREE_CELLS:
            raise OffbeatError(f"The parts of the data have {len(names):,} different fields, and share hardly any.")
    return held


def _heads(tables: list[Table]) -> list[Table]:
    """For each file, a table of no rows with all the columns that its batches have."""
    heads = []
    for _, group in groupby(tables, lambda table: table.source):
        own = list(group)
        heads.append(replace(own[0], frame=stacked([table.frame.clear() for table in own]), index=None))
    return heads


def joined(tables: Iterable[Table]) -> Table:
    """All the batches as one table."""
    tables = _held(tables)
    first, *rest = tables
    if not rest:
        return first
    source = first.source if rest[-1].source == first.source else f"{first.source} and the other files"
    by_file = groupby(tables, lambda table: (table.source, table.separator))
    parts = [(*key, sum(table.frame.height for table in own)) for key, own in by_file]
    have_indexes = all(table.index is not None for table in tables)
    have_records = any(table.records for table in tables)
    return replace(
        first,
        frame=stacked([table.frame for table in tables]),
        source=source,
        index=first.index.append([table.index for table in rest]) if have_indexes else None,
        index_columns=list(dict.fromkeys(name for table in tables for name in table.index_columns)),
        records=have_records,
        heads=_heads(tables) if have_records and len(parts) > 1 else [],
        notices=[notice for table in tables for notice in table.notices],
        parts=parts if len(parts) > 1 else [],
    )
