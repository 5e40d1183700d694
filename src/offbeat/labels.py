"""Labels: which rows are anomalies, and of what type; and which class each normal row has."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from offbeat.arrays import Bools, Ints
from offbeat.encoders.columns import BOOLEANS, category_keys
from offbeat.errors import OffbeatError, listing
from offbeat.io.read import read_table
from offbeat.io.table import Table

#: A column's name, or one label for each row.
Label = Any

LEAST_IN_CLASS, MOST_CLASSES = 5, 1000


@dataclass(frozen=True)
class _Column:
    """A label for each row, as a position among the distinct ones."""

    distinct: pl.Series
    position: pl.Series
    boolean: bool
    name: str | None  # the table's own name for it, if it is a column
    where: str  # what messages call it

    @classmethod
    def read(cls, table: Table, label: Label, noun: str) -> "_Column":
        column = table.column(label) if isinstance(label, str) else None
        given = table.frame[[column]] if column else _in_order(read_table(label), table)
        where = f'{table.source}, column "{column}"' if column else f"The {noun}"
        if given.shape != (table.frame.height, 1) or given.dtypes[0].is_nested():
            raise OffbeatError(
                f"{where}: expected one label for each of {table.frame.height:,} {table.noun}s; got {given.shape}."
            )
        cells = given.to_series()
        plain = cells.dtype.is_integer() or cells.dtype.is_float() or cells.dtype == pl.Boolean
        cells = cells if plain else cells.cast(pl.String)
        distinct = cells.unique(maintain_order=True)
        keys = category_keys(distinct)
        if (blank := keys.is_in(["", "nan", "?", "n/a", "#n/a", "null"]).fill_null(True)).any():
            rows = cells.is_in(distinct.filter(blank).implode(), nulls_equal=True).arg_true()
            raise OffbeatError(
                f"{where}: {len(rows):,} label(s) are empty, the first in {table.noun} {table.name(rows[0])}. "
                f"Label or remove those {table.noun}s."
            )
        position = cells.replace_strict(distinct, range(len(distinct)), return_dtype=pl.UInt32)
        return cls(distinct, position, keys.is_in([*BOOLEANS, "0", "1"]).all(), column, where)

    def keys(self, values: Sequence[object] | None = None) -> pl.Series:
        """What decides whether two labels are one, for the distinct ones or for other `values`."""
        text = self.distinct if values is None else pl.Series([str(value) for value in values], dtype=pl.String)
        return category_keys(text, boolean=self.boolean)

    def spellings(self) -> pl.Series:
        """The distinct labels, each in the first spelling of its key."""
        own = self.distinct.str.strip_chars() if self.distinct.dtype == pl.String else self.distinct
        return pl.DataFrame({"own": own, "key": self.keys()}).select(pl.first("own").over("key")).to_series()


@dataclass(frozen=True)
class Labels:
    """One label for each row of a table."""

    anomalous: Bools
    names: pl.Series  # in one spelling for each label
    column: str | None  # the table's own name for it, if it is a column
    classes: Ints | None  # if the labels name a model's classes: each row's position among them, or -1

    @classmethod
    def read(cls, table: Table, label: Label, normal: object = None, classes: Sequence[object] = ()) -> "Labels":
        """0 or false is normal, unless `normal` names that value, or several, or the labels name known `classes`."""
        column = _Column.read(table, label, "labels")
        keys, known = column.keys(), column.keys(classes)
        named = [] if normal is None else list(normal) if isinstance(normal, list | tuple | set | range) else [normal]
        hits = keys.filter(keys.is_in(known.implode())).n_unique()
        by_class = not column.boolean and hits > ("0" in keys and "0" in known)
        wanted = column.keys(named) if named else known if by_class else pl.Series(["0", "false"])
        if not (is_normal := keys.is_in(wanted.implode())).any():
            lack = f"no label is {listing(map(str, named))}" if named else "no label is 0 or false"
            raise OffbeatError(
                f"{column.where}: {lack}. Name the normal one with --normal; the labels are "
                f"{listing(column.distinct.cast(pl.String))}."
            )
        positions = None
        if by_class and keys.filter(is_normal).is_in(known.implode()).all():
            places = {key: place for place, key in enumerate(known)}
            positions = np.array([places.get(key, -1) for key in keys])[column.position.to_numpy()]
        names = column.spellings().cast(pl.String).gather(column.position)
        return cls(~is_normal.gather(column.position).to_numpy(), names, column.name, positions)


@dataclass(frozen=True)
class Classes:
    """The class of each training item."""

    names: list[Any]  # as they were given: text, numbers or booleans
    codes: Ints  # positions in `names`
    column: str | None

    @classmethod
    def read(cls, table: Table, classes: Label, among: Bools) -> "Classes":
        """Of the rows `among`. Refuses classes that a classifier cannot learn."""
        if not isinstance(classes, str) and not among.all():  # an array has a class for the other rows too
            given = _Column.read(table, classes, "classes")
            classes = given.distinct.gather(given.position).filter(among)
        column = _Column.read(table if among.all() else table.only(among), classes, "classes")
        names, codes = np.unique(column.spellings().to_numpy(), return_inverse=True)
        codes = codes[column.position.to_numpy()]
        if len(names) < 2:
            raise OffbeatError(
                f'{column.where}: every {table.noun} has the class "{names[0]}", and a classifier needs two or more. '
                "Leave out --classes to fit on one."
            )
        if len(rare := names[np.bincount(codes) < LEAST_IN_CLASS]):
            raise OffbeatError(
                f"{column.where}: each class needs at least {LEAST_IN_CLASS} {table.noun}s, and {len(rare):,} have "
                f"fewer: {listing(map(str, rare))}. Add more of those, merge them or remove them."
            )
        if len(names) > MOST_CLASSES:
            raise OffbeatError(f"{column.where}: there are {len(names):,} classes, and {MOST_CLASSES:,} is the limit.")
        return cls(names.tolist(), codes, column.name)


def _in_order(labels: Table, table: Table) -> pl.DataFrame:
    """Refuse pandas labels that could be meant by position or by index, with different outcomes."""
    own, other = labels.index, table.index
    if own is not None and other is not None and not own.equals(other) and set(own) == set(other):
        raise OffbeatError(
            "The labels have the data's index in another order. Pass labels.loc[data.index] to match them by index, "
            "or labels.to_numpy() to match them by position."
        )
    return labels.frame
