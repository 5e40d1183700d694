"""A table as it was given, and the options for reading one."""

import os
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, TypedDict

import numpy as np
import polars as pl
from numpy.typing import NDArray

from offbeat.arrays import Bools, Ints
from offbeat.errors import MissingColumnError, choices

#: What a pandas index without a name may be called: by the user, in a Parquet file, and in a CSV file.
INDEX_NAMES = ("index", "__index_level_0__", "column_1")


class ReadOptions(TypedDict, total=False):
    """Keywords that settle what a file leaves open. Everything that takes data accepts them."""

    encoding: str | None
    separator: str | None
    header_row: int | None  # counted from 1; 0 if there is no header
    quotes: Literal["standard", "one-line"] | None
    sheet: str | None
    decimal: Literal[".", ","] | None
    dates: Literal["day-first", "month-first"] | None


@dataclass
class Table:
    """The input's own cells, unchanged, with what reading them found out."""

    frame: pl.DataFrame
    source: str = "the data"  # its name in messages
    named: bool = True  # False if the column names were made up
    separator: str | None = None
    index: Any = None  # of a pandas frame
    pictures: NDArray[Any] | None = None  # one for each row: paths, images or arrays; or one array of them all
    numbers: Ints | None = None  # of the rows in the input, from 0, unless they are its first rows
    parts: list[tuple[str, str | None, int]] = field(default_factory=list)  # of several files: name, separator, rows
    folder_columns: list[str] = field(default_factory=list)  # those that come from the names of folders
    index_columns: list[str] = field(default_factory=list)  # those that the reader knew to hold a pandas index
    records: bool = False  # its rows name their own fields, as in JSON, and may leave some out
    continued: bool = False  # it is a batch of records, and others of the same input have the fields that it lacks
    live: bool = False  # it comes from a pipe
    stored: int | None = None  # the size of its file, in bytes
    heads: list["Table"] = field(default_factory=list)  # of several files with records: each one's columns, no rows
    root: str | None = None  # the folder that holds all of several folders of pictures
    earlier_decimal: str | None = None  # the mark of the batches before it
    options: ReadOptions = field(default_factory=ReadOptions)
    notices: list[str] = field(default_factory=list)

    @property
    def kind(self) -> str:
        """The kind of data: "tables" or "pictures"."""
        return "tables" if self.pictures is None else "pictures"

    @property
    def noun(self) -> str:
        """What messages call one item."""
        return "row" if self.pictures is None else "picture"

    @property
    def positions(self) -> Ints:
        """Where the rows are in the input."""
        return np.arange(self.frame.height) if self.numbers is None else self.numbers

    def name(self, row: int) -> str:
        """An item for people: a picture's path within the folder that was given, or else its number from 1."""
        if self.pictures is None:
            return str((row if self.numbers is None else self.numbers[row]) + 1)
        return str(self.frame[row, 0]).removeprefix(f"{Path(self.root or self.source).expanduser()}{os.sep}")

    def only(self, rows: Bools) -> "Table":
        """With just these rows."""
        pictures = None if self.pictures is None else self.pictures[rows]
        masks = np.split(rows, np.cumsum([count for *_, count in self.parts], dtype=int))
        parts = [
            (name, separator, int(mask.sum())) for (name, separator, _), mask in zip(self.parts, masks, strict=False)
        ]
        index = None if self.index is None else self.index[rows]
        frame = self.frame.filter(rows)
        return replace(
            self, frame=frame, index=index, pictures=pictures, numbers=self.positions[rows], parts=parts, heads=[]
        )

    def files(self) -> list["Table"]:
        """Each file's rows, if it holds several files'."""
        ends = np.cumsum([count for *_, count in self.parts], dtype=int).tolist()
        return [
            replace(self, frame=self.frame[end - count : end], source=name, separator=separator, parts=[])
            for (name, separator, count), end in zip(self.parts, ends, strict=True)
        ]

    def match(self, names: Sequence[str]) -> dict[str, str]:
        """Map those of `names` that the table has to its own spelling of them. Exact matches come first."""
        own = set(self.frame.columns)
        found = {name: name for name in names if name in own}
        spare = [column for column in self.frame.columns if column not in found]
        for key in (str.strip, fold):
            if len(found) < len(names):
                by_key = {key(column): column for column in reversed(spare)}
                found |= {n: by_key.pop(key(n)) for n in names if n not in found and key(n) in by_key}
                taken = set(found.values())
                spare = [column for column in spare if column not in taken]
        return found

    def column(self, name: str) -> str:
        """The table's own spelling of a column that the user named. A saved pandas index answers to "index"."""
        found = self.match([name])
        if not found and name in INDEX_NAMES and len(self.index_columns) == 1:
            return self.index_columns[0]
        if not found:
            raise MissingColumnError(f'{self.source} has no column "{name}". {choices(name, self.frame.columns)}')
        return found[name]


def fold(name: str) -> str:
    """A name without its letter case, stray spaces or choice of Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def made_up_name(position: int) -> str:
    """The name of a column that has none."""
    return f"column_{position + 1}"


def distinct_names(names: Iterable[str]) -> list[str]:
    """Name blank columns by position, and number repeated names.

    >>> distinct_names(["a", "", "a"])
    ['a', 'column_2', 'a (2)']
    """
    return numbered(name if name.strip() else made_up_name(position) for position, name in enumerate(names))


def numbered(names: Iterable[str]) -> list[str]:
    """The names, with a number after each that repeats an earlier one."""
    result: dict[str, None] = {}
    copies: dict[str, int] = {}
    for name in names:
        unique = name
        while unique in result:
            copies[name] = copies.get(name, 1) + 1
            unique = f"{name} ({copies[name]})"
        result[unique] = None
    return list(result)
