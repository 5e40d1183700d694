"""Cells as text, without the differences that mean nothing."""

import polars as pl

#: Ways to write "no value", after `folded`.
EMPTY = [
    "",
    "?",
    "na",
    "n/a",
    "n.a.",
    "#n/a",
    "nan",
    "-nan",
    "nat",
    "<na>",
    "null",
    "none",
    "-",
    "--",
    "\u2013",
    "\u2014",
    "\\n",
    ".",
]


def cleaned(column: pl.Series) -> pl.Series:
    """Text in one Unicode form, with single spaces inside and none around."""
    return (
        column.cast(pl.String).str.normalize("NFKC").str.replace_all(r"[\s\x00\u200b\ufeff]+", " ").str.strip_chars(" ")
    )


def folded(column: pl.Series) -> pl.Series:
    """`cleaned`, in lower case."""
    return cleaned(column).str.to_lowercase()


def spread(column: pl.Series, size: int) -> pl.Series:
    """About `size` cells from all along a column, none of them null."""
    column = column.drop_nulls()
    return column.gather_every(max(1, len(column) // size))


def without_empties(column: pl.Series) -> pl.Series:
    """The cells that hold a value, `cleaned`."""
    text = cleaned(column)
    return text.filter(~text.str.to_lowercase().is_in(EMPTY))
