"""Numbers as people write them: 1,234.5 and 1.234,5, (12), 12-, 5%, $3, 7 kg."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from offbeat.arrays import Floats
from offbeat.encoders.text import EMPTY, folded, spread
from offbeat.errors import OffbeatError
from offbeat.io.table import Table

UNREADABLE = np.inf  # what a cell that is not a usable number is read as; an empty one is NaN
LARGEST = 1e100

_CURRENCY = "[$€£¥₹₩₽]"
_PARTS = (
    rf"^(?<before>[-+(]?) ?(?<currency>{_CURRENCY}?) ?(?<sign>-?)"
    r"(?<digits>[.,]?\d(?:[\d.,' ]*\d)?[.,]?(?:e[-+]?\d+)?)"
    r" ?(?<unit>[^\d\s()+.,:-][^\d\s()-]{0,7}[23]?)? ?(?<after>[-)]?)$"
)
_VALID = {
    ".": r"^(\d*|[1-9]\d{0,2}([, ']\d{3})+|[1-9]\d?(,\d\d)+,\d{3})(\.\d*)?(e[-+]?\d+)?$",
    ",": r"^(\d*|[1-9]\d{0,2}([. ']\d{3})+)(,\d*)?(e[-+]?\d+)?$",
}
_EITHER = r"^[1-9]\d{0,2}[.,]\d{3}$"


def _parts(text: pl.Series) -> pl.DataFrame:
    plain = folded(text).str.replace_all("[\u2212\u2013]", "-").str.replace_all("\u2019", "'")
    return plain.str.extract_groups(_PARTS).struct.unnest()


def _evidence(digits: pl.Series, held: str | None, least: int = 3) -> str | None:
    """The decimal mark that the telling cells have. It takes `least` of them, a fifth of all cells with a
    mark, to overturn one that is already `held`: a mistyped cell must not change how others are read."""
    point, comma = (digits.str.contains(_VALID[mark]) for mark in ".,")
    lead = int((point & ~comma).sum()) - int((comma & ~point & digits.str.contains(",")).sum())  # not 10.100.100.100
    needed = max(least, int(digits.str.contains("[.,]").sum()) / 5) if held else 1
    return held if abs(lead) < needed else "." if lead > 0 else ","


def decimal_mark(table: Table, names: Sequence[str], learnt: str | None = None) -> str | None:
    """The decimal mark of a table's text columns `names`; None if no cell depends on it or tells.

    Only cells like 1,234 and 1.234 need it. The option comes first, then the mark `learnt`
    from the training data, unless the table's other cells plainly show that it was saved another way.
    """
    if given := table.options.get("decimal"):
        return given
    if {".", ","} <= (marks := {decimal_mark(one, names, learnt): one.source for one in table.files()}).keys():
        raise OffbeatError(
            f"{marks['.']} has decimal points and {marks[',']} decimal commas. Save them alike, or give them one at "
            "a time."
        )
    schema, learnt = table.frame.schema, table.earlier_decimal or learnt
    texts = [table.frame.get_column(name) for name in names if schema[name] == pl.String]
    if not texts:
        return learnt
    samples = [spread(text, max(50, 50_000 // len(texts))) for text in texts]
    cells = pl.concat([sample.alias("") for sample in samples])
    cells = cells.filter(cells.str.contains(r"\d[.,]\d"))
    if cells.is_empty():
        return learnt
    commas = int(cells.str.contains(",", literal=True).sum())
    slips = min(2, len(cells) - commas) * (table.separator == ",")  # so few, beside points, are mistyped
    if learnt != "," and commas <= slips and table.separator != ";":
        return "."
    if mark := _evidence(
        _parts(cells)["digits"],
        learnt,
        least=1 if table.separator == ";" and learnt == "." and not table.earlier_decimal else 3,
    ):
        return mark
    for sample in samples:
        digits = _parts(sample)["digits"].drop_nulls()
        unclear = digits.filter(digits.str.contains(_EITHER))
        if len(unclear) and 2 * len(digits) > len(sample):
            # Three decimals in some cells and none in others would be odd: the mark groups thousands.
            if unclear.n_unique() >= 5 and digits.str.contains(r"^\d{2,3}$").any():
                return "." if "," in unclear[0] else ","
            raise OffbeatError(
                f'{table.source}, column "{sample.name}": {unclear[0]} could have a decimal mark or a '
                'thousands mark. Give the decimal mark with --decimal "." or --decimal ",".'
            )
    return None


def common_unit(column: pl.Series) -> str:
    """The currency sign or unit that most cells of a column carry, in lower case."""
    if column.dtype != pl.String:
        return ""
    parts = _parts(spread(column, 200)).drop_nulls("digits")
    units = parts["currency"] + parts["unit"].fill_null("")
    return str(units.mode().sort()[0]) if len(units) else ""


def read_numbers(column: pl.Series, mark: str | None, unit: str = "", empty: Sequence[str] = ()) -> Floats:
    """A column as floats: NaN where empty or one of the words `empty`, `UNREADABLE` where not a number."""
    if column.dtype == pl.Duration:
        column = column.dt.total_microseconds() / 1e6
    elif column.dtype == pl.Float32:  # as written, so that 0.1 equals a file's 0.1
        column = column.cast(pl.String).cast(pl.Float64)
    elif not (column.dtype.is_numeric() or column.dtype == pl.Boolean):
        column = column.cast(pl.String)
    plain = column.cast(pl.Float64, strict=False)
    values: Floats = plain.to_numpy(writable=True)
    if column.dtype == pl.String and (mark == "," or plain.null_count() > column.null_count()):
        odd = column.is_not_null() & (plain.is_null() | (column.str.contains(".", literal=True) & (mark == ",")))
        words = column.filter(odd).unique()
        if len(words):
            values[odd.to_numpy()] = (
                column.filter(odd).replace_strict(words, _read_spelt(words, mark, unit, empty)).to_numpy()
            )
    huge = np.abs(values) > LARGEST
    if huge.any():
        known = folded(column.filter(huge)).is_in(list(empty)).to_numpy()
        values[huge] = np.where(known, np.nan, UNREADABLE)
    return values


def _read_spelt(words: pl.Series, mark: str | None, unit: str, empty: Sequence[str]) -> pl.Series:
    parts = _parts(words)
    digits = pl.col("digits")
    mark = _evidence(parts["digits"], mark) or "."
    as_point = pl.when(digits.str.contains(_VALID["."])).then(digits.str.replace_all("[, ']", ""))
    comma_fits = digits.str.contains(_VALID[","]) & (digits.str.contains("^[^.]*$|,") | (mark == ","))
    as_comma = pl.when(comma_fits).then(digits.str.replace_all("[. ']", "").str.replace(",", "."))
    size = pl.coalesce((as_point, as_comma) if mark == "." else (as_comma, as_point)).cast(pl.Float64, strict=False)

    carried = pl.col("currency") + pl.col("unit").fill_null("")
    format_only = carried.str.contains(f"^{_CURRENCY}$") & (unit == "")
    balanced = (pl.col("before") == "(") == (pl.col("after") == ")")
    negative = (pl.col("before") + pl.col("sign") + pl.col("after")).str.contains("[-(]")
    value = size * pl.when(negative).then(-1).otherwise(1) / pl.when(carried == "%").then(100).otherwise(1)
    return parts.select(
        pl.when(folded(words).is_in([*EMPTY, *empty]))
        .then(np.nan)
        .when((carried.is_in(["", "%", unit]) | format_only) & balanced)
        .then(value)
        .fill_null(UNREADABLE)
    ).to_series()
