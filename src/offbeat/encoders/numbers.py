"""Numbers as people write them: 1,234.5 and 1.234,5, (12), 12-, 5%, $3, 7 kg, 12.50 DR, 1h 5min.

A cell is split into its digits and the text around them. The digits of all cells are read at once. The text around
them takes few forms in a column, so each form is interpreted once, by the column's `Measure`.
"""

import re
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import partial

import numpy as np
import polars as pl

from offbeat.arrays import Floats, Ints
from offbeat.encoders import units
from offbeat.encoders.affixes import SIDES, parse_affixes
from offbeat.encoders.durations import read_durations
from offbeat.encoders.measures import Conversion, Measure
from offbeat.encoders.text import EMPTY, cleaned, folded, spread
from offbeat.errors import OffbeatError
from offbeat.io.table import Table

UNREADABLE = np.inf  # what a cell that is not a usable number is read as; an empty one is NaN
LARGEST = 1e100

Converter = Callable[[str, str], Conversion | None]  # from the text before and after the digits

_PARTS = (
    r"^(?<prefix>[^\d]*\pL\.|[^\d]*?)"
    r"(?<digits>[.,]?\d(?:[\d.,' ]*\d)?[.,]?(?:[eE][-+]?\d+)?)"
    r"(?<suffix>(?:[^\d]+[23]?(?:[/ )-][^\d]*)?)?)$"
)
_LONGEST_AFFIXES = 40  # characters; it spares long text the search for a currency or a unit
_TERM = r"""[0-9]+(?:[.,][0-9]+)? ?(?:\pL+|['"])"""
_COMPOUND = rf"^-?{_TERM}(?:(?:,? (?:and )?)?{_TERM})+$"
_VALID = {
    ".": r"^(\d*|[1-9]\d{0,2}([, ']\d{3})+|[1-9]\d?(,\d\d)+,\d{3})(\.\d*)?([eE][-+]?\d+)?$",
    ",": r"^(\d*|[1-9]\d{0,2}([. ']\d{3})+)(,\d*)?([eE][-+]?\d+)?$",
}
_EITHER = r"^[1-9]\d{0,2}[.,]\d{3}$"
_FIXED_AFFIXES = (
    r"(?P<before>[-+(]?) ?(?P<currency>[$€£¥₹₩₽]?) ?(?P<sign>-?)0"
    r" ?(?P<unit>(?:[^\d\s()+.,:-][^\d\s()-]{0,7}[23]?)?) ?(?P<after>[-)]?)"
)


def plain_text(column: pl.Series) -> pl.Series:
    """Return `cleaned` text with the ASCII minus and apostrophe in place of their printed forms."""
    return cleaned(column).str.replace_many(["\u2212", "\u2013", "\u2019"], ["-", "-", "'"])


def unguarded(text: pl.Series) -> pl.Series:
    """Drop the apostrophe that keeps a spreadsheet from changing a cell, as in '-68 ms and '0123."""
    return text.str.strip_prefix("'")


def split_numbers(text: pl.Series) -> pl.DataFrame:
    """Return the `prefix`, `digits` and `suffix` of each cell of `plain_text`; nulls unless it has just one number."""
    return text.str.extract_groups(_PARTS).struct.unnest()


def _forms(parts: pl.DataFrame) -> tuple[list[tuple[str, str] | None], Ints]:
    """Return the distinct pairs of prefix and suffix, and which one each cell has. None stands for no number."""
    joined = (parts["prefix"] + "\n" + parts["suffix"]).fill_null("")
    distinct = joined.unique()
    positions = joined.replace_strict(distinct, pl.Series(np.arange(len(distinct))))
    pairs = [form.partition("\n")[::2] if 0 < len(form) <= _LONGEST_AFFIXES else None for form in distinct]
    return pairs, positions.cast(pl.Int64).to_numpy()


def _only_numbers(parts: pl.DataFrame, parse: Callable[[str, str], object]) -> pl.DataFrame:
    """Return the cells whose prefix and suffix `parse` accepts."""
    pairs, positions = _forms(parts)
    accepted = np.array([bool(pair and parse(*pair)) for pair in pairs], bool)
    return parts.filter(accepted[positions])


def _numbers_among(cells: pl.Series) -> pl.DataFrame:
    return _only_numbers(split_numbers(unguarded(plain_text(cells))), parse_affixes)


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
        _numbers_among(cells)["digits"],
        learnt,
        least=1 if table.separator == ";" and learnt == "." and not table.earlier_decimal else 3,
    ):
        return mark
    for sample in samples:
        numbers = _numbers_among(sample)
        is_unclear = numbers["digits"].str.contains(_EITHER)
        unclear = numbers["digits"].filter(is_unclear)
        if len(unclear) and 2 * len(numbers) > len(sample):
            # Three decimals in some cells and none in others of the same unit would be odd: the mark groups thousands.
            unit = numbers["suffix"].str.replace_all(rf"(?i)[ .()-]|{'|'.join(SIDES)}", "")
            alike = numbers["digits"].filter(unit.is_in(unit.filter(is_unclear).implode()))
            if unclear.n_unique() >= 5 and alike.str.contains(r"^\d{2,3}$").any():
                return "." if "," in unclear[0] else ","
            raise OffbeatError(
                f'{table.source}, column "{sample.name}": {unclear[0]} could have a decimal mark or a '
                'thousands mark. Give the decimal mark with --decimal "." or --decimal ",".'
            )
    return None


def read_numbers(column: pl.Series, mark: str | None, unit: str | Measure = "", empty: Sequence[str] = ()) -> Floats:
    """Return a column as floats: NaN where empty or one of the words `empty`, `UNREADABLE` where not a number.

    `mark` is the decimal mark. If `unit` is a `Measure`, cells are converted by it. If it is text, as in models of
    format 1, it is the one currency sign or unit that cells may carry, in lower case, and nothing is converted.
    """
    if column.dtype == pl.Time:  # as a workbook may give durations that are all under a day
        column = column.cast(pl.Int64).cast(pl.Duration("ns"))
    if column.dtype == pl.Duration:
        second = unit.unit_conversion("s") if isinstance(unit, Measure) else None
        column = column.dt.total_microseconds() / float(10**6 / second.scale if second else 10**6)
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
            read = pl.Series(_read_spelt(words, mark, unit, empty))
            values[odd.to_numpy()] = column.filter(odd).replace_strict(words, read).to_numpy()
    huge = np.abs(values) > LARGEST
    if huge.any():
        known = folded(column.filter(huge)).is_in(list(empty)).to_numpy()
        values[huge] = np.where(known, np.nan, UNREADABLE)
    return values


def _read_spelt(words: pl.Series, mark: str | None, unit: str | Measure, empty: Sequence[str]) -> Floats:
    text = plain_text(words)
    is_empty = folded(words).is_in([*EMPTY, *empty])
    if isinstance(unit, Measure):
        text = unguarded(text)
        is_empty |= text.str.to_lowercase().is_in(EMPTY)
        values = _read_measured(text, mark, unit)
    else:
        values = _read_unconverted(text, mark, unit)
    return np.where(is_empty.to_numpy(), np.nan, np.where(np.isnan(values), UNREADABLE, values))


def read_digits(digits: pl.Series, mark: str | None) -> Floats:
    """Return the sizes that digits with thousands and decimal marks spell; NaN where they spell none."""
    cell = pl.col(digits.name)
    as_point = pl.when(cell.str.contains(_VALID["."])).then(cell.str.replace_all("[, ']", ""))
    comma_fits = cell.str.contains(_VALID[","]) & (cell.str.contains("^[^.]*$|,") | (mark == ","))
    as_comma = pl.when(comma_fits).then(cell.str.replace_all("[. ']", "").str.replace(",", "."))
    size = pl.coalesce((as_comma, as_point) if mark == "," else (as_point, as_comma)).cast(pl.Float64, strict=False)
    return digits.to_frame().select(size).to_series().to_numpy()


def _conversions(parts: pl.DataFrame, convert: Converter) -> Floats:
    """Return each cell's scale, as a numerator and a denominator, and its shift: three rows, NaN for no number."""
    pairs, positions = _forms(parts)
    table = np.full((3, len(pairs)), np.nan)
    for i, pair in enumerate(pairs):
        if pair and (conversion := convert(*pair)):
            table[:, i] = conversion.scale.numerator, conversion.scale.denominator, float(conversion.shift)
    return table[:, positions]


def _converted(sizes: Floats, conversions: Floats) -> Floats:
    numerator, denominator, shift = conversions
    with np.errstate(over="ignore"):
        return np.asarray(sizes * numerator / denominator + shift)


def _read_measured(text: pl.Series, mark: str | None, measure: Measure) -> Floats:
    """Return the values of cells in any unit of `measure`; NaN for others."""
    parts = split_numbers(without_zero_dash(text))
    conversions = _conversions(parts, measure.conversion)
    mark = _evidence(parts["digits"].filter(~np.isnan(conversions[0])), mark)
    values = _converted(read_digits(parts["digits"], mark), conversions)
    if not measure.value_unit:
        return values

    unread = np.flatnonzero(np.isnan(values))
    if len(unread):
        values[unread] = _read_compounds(text.gather(unread), measure)
    unread = np.flatnonzero(np.isnan(values))
    if len(unread) and (second := measure.unit_conversion("s")):
        seconds = read_durations(text.gather(unread), two_parts=measure.clock_parts > 0)
        values[unread] = seconds * second.scale.numerator / second.scale.denominator
    return values


def read_at_face_value(cells: pl.Series, mark: str | None, measure: Measure) -> Floats:
    """Return the one number in each cell, whatever stands around it; NaN where there is none or it is too large."""

    def conversion(prefix: str, suffix: str) -> Conversion:
        affixes = parse_affixes(prefix, suffix)
        known = measure.unit_conversion(affixes.unit) if affixes else None
        scale = known.scale if known else Fraction(1)
        return Conversion(-scale if affixes and affixes.negative else scale)

    parts = split_numbers(without_zero_dash(unguarded(plain_text(cells))))
    values = _converted(read_digits(parts["digits"], mark), _conversions(parts, conversion))
    return np.where(np.abs(values) <= LARGEST, values, np.nan)


def without_zero_dash(text: pl.Series) -> pl.Series:
    """Drop the dash that stands for zero cents in prices such as CHF 12.- and 12,- €."""
    return text.str.replace(r"([0-9])[.,]--?( |$)", "$1$2")


def split_compounds(text: pl.Series) -> tuple[Ints, pl.DataFrame]:
    """Return the terms of cells such as 1h 5min, split as by `split_numbers`, and the position of each term's cell."""
    cells = np.flatnonzero(text.str.contains(_COMPOUND).to_numpy())
    terms = text.gather(cells).str.replace_all("and ", "", literal=True).str.extract_all(_TERM)
    owners = np.repeat(cells, terms.list.len().to_numpy())
    terms = terms.explode(empty_as_null=False).str.replace(",", ".", literal=True)
    return owners, split_numbers(terms)


def _read_compounds(text: pl.Series, measure: Measure) -> Floats:
    """Return the sum of each cell's terms, whose units must get smaller; NaN for other cells."""
    values = np.full(len(text), np.nan)
    owners, terms = split_compounds(text)
    if not len(owners) or units.TEMPERATURE in measure.quantities:
        return values
    conversions = _conversions(terms, measure.conversion)
    amounts = _converted(read_digits(terms["digits"], "."), conversions)
    scales = conversions[0] / conversions[1]
    amounts[1:][(np.diff(owners) == 0) & (np.diff(scales) >= 0)] = np.nan
    values[owners] = np.bincount(owners, amounts)[owners]
    return np.where(text.str.starts_with("-").to_numpy(), -values, values)


def _read_unconverted(text: pl.Series, mark: str | None, unit: str) -> Floats:
    """Return the values of cells that carry `unit`, a percent sign or nothing; NaN for others."""
    parts = split_numbers(text.str.to_lowercase())
    mark = _evidence(_only_numbers(parts, _fixed_affixes)["digits"], mark)
    return _converted(read_digits(parts["digits"], mark), _conversions(parts, partial(_fixed_conversion, unit)))


def _fixed_affixes(prefix: str, suffix: str) -> re.Match[str] | None:
    return re.fullmatch(_FIXED_AFFIXES, f"{prefix}0{suffix}")


def _fixed_conversion(unit: str, prefix: str, suffix: str) -> Conversion | None:
    found = _fixed_affixes(prefix, suffix)
    if found is None or (found["before"] == "(") != (found["after"] == ")"):
        return None
    carried = found["currency"] + found["unit"]
    is_format_only = not unit and re.fullmatch("[$€£¥₹₩₽]", carried)
    if carried not in ("", "%", unit) and not is_format_only:
        return None
    negative = re.search("[-(]", found["before"] + found["sign"] + found["after"])
    return Conversion(Fraction(-1 if negative else 1, 100 if carried == "%" else 1))
