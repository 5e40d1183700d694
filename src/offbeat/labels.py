"""Labels: which rows are anomalies, and of what type."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from offbeat.arrays import Bools
from offbeat.encoders.columns import BOOLEANS, category_keys
from offbeat.errors import OffbeatError, listing
from offbeat.io.read import read_table
from offbeat.io.table import Table

#: A column's name, or one label for each row.
Label = Any


@dataclass(frozen=True)
class Labels:
    """One label for each row of a table."""

    anomalous: Bools
    names: pl.Series  # in one spelling for each label
    column: str | None  # the table's own name for it, if it is a column

    @classmethod
    def read(cls, table: Table, label: Label, normal: object = None) -> "Labels":
        """0 or false is normal, unless `normal` names the normal value; any other value is an anomaly."""
        column = table.column(label) if isinstance(label, str) else None
        given = table.frame[[column]] if column else _in_order(read_table(label), table)
        where = f'{table.source}, column "{column}"' if column else "The labels"
        if given.shape != (table.frame.height, 1) or given.dtypes[0].is_nested():
            raise OffbeatError(
                f"{where}: expected one label for each of {table.frame.height:,} rows; got {given.shape}."
            )
        cells = given.to_series()
        cells = cells if cells.dtype.is_numeric() else cells.cast(pl.String)
        distinct = cells.unique(maintain_order=True)
        text = distinct.cast(pl.String)
        keys = category_keys(text)
        if (blank := keys.is_in(["", "nan", "?", "n/a", "#n/a", "null"]).fill_null(True)).any():
            rows = cells.is_in(distinct.filter(blank).implode(), nulls_equal=True).arg_true()
            raise OffbeatError(
                f"{where}: {len(rows):,} label(s) are empty, the first in row {rows[0] + 1}. "
                "Label or remove those rows."
            )

        boolean = keys.is_in([*BOOLEANS, "0", "1"]).all()
        keys = category_keys(text, boolean=boolean)
        wanted = (
            ["0", "false"] if normal is None else category_keys(pl.Series([str(normal)]), boolean=boolean).to_list()
        )
        if not (is_normal := keys.is_in(wanted)).any():
            lack = "no label is 0 or false" if normal is None else f'no label is "{normal}"'
            raise OffbeatError(f"{where}: {lack}. Name the normal one with --normal; the labels are {listing(text)}.")
        spelling = pl.DataFrame({"text": text.str.strip_chars(), "key": keys}).select(pl.first("text").over("key"))[
            "text"
        ]
        position = cells.replace_strict(distinct, range(len(distinct)), return_dtype=pl.UInt32)
        return cls(~is_normal.gather(position).to_numpy(), spelling.gather(position), column)


def _in_order(labels: Table, table: Table) -> pl.DataFrame:
    """Refuse pandas labels that could be meant by position or by index, with different outcomes."""
    own, other = labels.index, table.index
    if own is not None and other is not None and not own.equals(other) and set(own) == set(other):
        raise OffbeatError(
            "The labels have the data's index in another order. Pass labels.loc[data.index] to match them by index, "
            "or labels.to_numpy() to match them by position."
        )
    return labels.frame
