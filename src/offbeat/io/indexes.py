"""Finding the columns that hold a pandas index. They label the rows, and are no data."""

import json
import re
from contextlib import suppress
from itertools import takewhile

import polars as pl

from offbeat.io.table import Table

_STORED_LEVEL = re.compile(r"__index_level_\d+__|__null_dask_index__")  # as pandas and Dask name a level without a name
_BLANK_HEADING = re.compile(r"|Unnamed: \d+(\.\d+)?")  # as Polars and pandas read one


def stored_index(metadata: str | bytes | None) -> list[str]:
    """The columns of the index, by the "pandas" entry in the metadata of a Parquet file or an Arrow table."""
    with suppress(ValueError, TypeError, KeyError, RecursionError):  # data can be read without it
        levels = json.loads(metadata or "")["index_columns"]
        return [level for level in levels if isinstance(level, str)]  # the others are ranges, which take no column
    return []


def could_be_index(cells: pl.Series) -> bool:
    """Whether a leading column with no heading is taken for an index. One with fractions is a measurement."""
    if cells.dtype == pl.String:
        return not cells.str.contains(r"^\s*[-+]?[\d.,]*[.,]\d*[1-9]\d*\s*$").any() or _are_dates(cells)
    return not cells.dtype.is_float() or bool((cells.drop_nans() % 1 == 0).all())


def _are_dates(cells: pl.Series) -> bool:
    return cells.str.contains(r"^\d\d?\.\d\d?\.\d{4}$").all()


def index_columns(table: Table) -> list[str]:
    """The columns that the table's reader knew to be an index, and those whose names show it."""
    names = table.frame.columns
    stored = [name for name in names if _STORED_LEVEL.fullmatch(name)]
    leading = takewhile(_BLANK_HEADING.fullmatch, names)
    unheaded = [name for name in leading if could_be_index(table.frame[name])]
    found = {*table.index_columns, *stored, *unheaded}
    return [name for name in names if name in found]
