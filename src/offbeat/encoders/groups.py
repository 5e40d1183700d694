"""The group that each row belongs to, such as its machine or its customer, from one column or several."""

from collections.abc import Sequence
from itertools import combinations

import polars as pl

from offbeat.arrays import Ints
from offbeat.encoders.clock import plain_column
from offbeat.encoders.columns import category_keys
from offbeat.io.table import Table

MOST_CANDIDATES = 12  # columns whose combinations are tried as missing groups; the tries grow with its cube
SEPARATOR = " / "  # between a group's values in several columns. It is part of the model format


def _texts(table: Table, columns: Sequence[str]) -> list[pl.Series]:
    return [plain_column(table, name).cast(pl.String).fill_null("") for name in columns]


def group_keys(table: Table, columns: Sequence[str]) -> pl.Series:
    """Return a text for each row that is equal for rows of one group, whatever their letter case and spaces."""
    keys = []
    for text in _texts(table, columns):
        distinct = text.unique()
        spelt = category_keys(distinct)
        if len(columns) > 1:  # so that ("a / b", "c") is not ("a", "b / c")
            spelt = spelt.str.replace_all("(^| )/( |$)", "$1//$2")
        keys.append(text.replace_strict(distinct, spelt, return_dtype=pl.String))
    return pl.select(pl.concat_str(keys, separator=SEPARATOR)).to_series()


def group_codes(table: Table, columns: Sequence[str]) -> Ints:
    """Number the groups from 1, in the order of their keys."""
    return group_keys(table, columns).rank("dense").cast(pl.Int64).to_numpy()


def group_labels(table: Table, columns: Sequence[str]) -> pl.Series:
    """Return each row's group as it was written: the one column's own cells, or else their texts joined."""
    if len(columns) == 1:
        return plain_column(table, columns[0])
    return pl.select(pl.concat_str(_texts(table, columns), separator=SEPARATOR)).to_series()


def missing_groups(
    table: Table, times: pl.Series, groups: Sequence[str], candidates: Sequence[str], least_rows: int
) -> list[str]:
    """Return the fewest `candidates`, up to three, that with `groups` tell apart the rows of one time; or none.

    Each of their values must have `least_rows` on average, or the column is a reading and not a machine's name.
    """
    frame = table.frame
    plain = [name for name in candidates if not frame[name].dtype.is_nested()]
    few_valued = [name for name in plain if 1 < frame[name].n_unique() <= frame.height / least_rows]
    known = pl.DataFrame({"time": times, "group": group_keys(table, groups) if groups else None})
    rows_per_time = frame.height / known.n_unique()
    for size in (1, 2, 3):
        for names in combinations(few_valued if size == 1 else few_valued[:MOST_CANDIDATES], size):
            added = pl.DataFrame({str(position): frame[name] for position, name in enumerate(names)})
            if known.hstack(added).is_unique().sum() <= 0.95 * frame.height:
                continue
            # Enough columns tell any rows apart by chance, but only machines are all there at most times.
            machines_per_group = added.with_columns(known["group"]).n_unique() / known["group"].n_unique()
            if (size == 1 and not groups) or rows_per_time > 0.7 * machines_per_group:
                return list(names)
    return []
