"""Finding the table in a grid of text: its header, and the rows and columns that are not data."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile

import polars as pl

from offbeat.errors import OffbeatError
from offbeat.io.indexes import could_be_index
from offbeat.io.table import Table, distinct_names, fold

Rows = Sequence[Sequence[str]]

HEAD_ROWS = 100  # the header is looked for among these
MOST_LEVELS = 3  # of an index without headings; a cell further right is more likely a title
_NUMBER = re.compile(r"[-+(]?[$€£]?[.,]?\d[\d.,:/\s-]*([eE][-+]?\d+)?[%)]?")
_UNIT = re.compile(
    r"[°µ%$€£]\S{0,3}|\S{1,4}/\S{2,3}|m/s|[kmMc]?(g|m|s|l|L|V|A|W|Wh|Hz|Pa|N|Nm|B|bar)"
    r"|K|C|h|min|rpm|ppm|psi|pcs|EUR|USD|GBP"
)
_GAP = re.compile(
    r"[(\[<]?([-?.]*|n/?a|nan|null|none|missing|unknown|err(or)?|#.*|-?inf|[<>].*)[)\]>]?"
)  # in place of a number
_TOTAL = re.compile(r"(grand )?(totals?|totale|totaal|sum|summe|gesamt|合计|合計|итого):?")


def is_number(cell: str) -> bool:
    """Whether a cell looks like a number, a date or a time, in any spelling."""
    return _NUMBER.fullmatch(cell.strip()) is not None


def is_gap(cell: str) -> bool:
    """Whether a cell is empty, or holds what stands in place of a number, such as n/a."""
    return _GAP.fullmatch(fold(cell)) is not None


def _filled(row: Sequence[str]) -> set[int]:
    return {j for j, cell in enumerate(row) if cell.strip()}


def number_columns(rows: Rows) -> set[int]:
    """The positions at which most filled cells are numbers."""
    columns = {
        j: [row[j] for row in rows if j < len(row) and row[j].strip()] for j in range(max(map(len, rows), default=0))
    }
    return {j for j, cells in columns.items() if 2 * sum(map(is_number, cells)) > len(cells)}


def _are_headings(numbers: dict[int, str], body: Rows) -> bool:
    """Whether a row's numbers head their columns: 0, 1, 2 as pandas writes them, years, bands, months, shares."""

    def marks(cell: str) -> set[str]:
        return set(re.findall(r"[:/%]|(?<=\d)-(?=\d)", cell))

    def ascending(cells: list[str]) -> bool:
        return all(cell.strip().isdecimal() for cell in cells) and all(int(a) < int(b) for a, b in pairwise(cells))

    below = [[row[j] for j in numbers] for row in body if len(row) > max(numbers)]
    cells = list(numbers.values())
    if below and all(marks(cell) - marks(other) for cell, other in zip(cells, below[0], strict=True)):
        return True
    if cells == [str(j) for j in range(len(cells))]:
        return True
    years = len(cells) > 1 and all(re.fullmatch(r"(19|20)\d\d", cell) for cell in cells)
    return ascending(cells) and (years or len(cells) > 3) and not (below and all(map(ascending, below)))


def find_header(rows: Rows, table: Table, expected: Collection[str]) -> tuple[int, bool]:
    """The position of the table's first row among a file's first `rows`, and whether it is a header.

    It is the row with most of the `expected` names if there is one, or else the first that is as
    wide as the data. Notices go to `table`.
    """
    if (given := table.options.get("header_row")) is not None:
        if not 0 <= given <= len(rows):
            raise OffbeatError(f"{table.source} has no row {given}. Check --header-row.")
        return max(given - 1, 0), given > 0
    used = [i for i, row in enumerate(rows) if _filled(row)]
    if not used:
        raise OffbeatError(f"{table.source} is empty.")

    wanted = {fold(name) for name in expected}
    hits = [len(wanted.intersection(map(fold, rows[i]))) for i in used[:30]] if wanted else [0]
    if 2 * max(hits) > len(wanted):
        start, named = used[hits.index(max(hits))], True
    else:
        start, named = _first_full_row(rows, used)
    if above := used.index(start):
        table.notices.append(f"Skipped {above} line(s) above the table in {table.source}; --header-row overrides this.")
    if not named:
        table.notices.append(
            f"{table.source} seems to have no header, so its first row is data; --header-row overrides this."
        )
    return start, named


def _first_full_row(rows: Rows, used: list[int]) -> tuple[int, bool]:
    body = [rows[i] for i in used[max(1, len(used) // 2) :][:20]]
    widths = sorted(len(_filled(row)) for row in body) or [1]
    width = widths[len(widths) // 2]
    numeric = number_columns(body)
    wide = [i for i in used if len(_filled(rows[i]) | {0}) >= width] or used  # a header may leave an index unnamed

    start = wide[0]
    for i in wide[1:10] if numeric else []:  # a later row of words is the header if the earlier one looks less like it
        cells = [rows[i][j] for j in numeric & _filled(rows[i])]
        if cells and all(map(is_number, cells)):
            break
        if not cells or any(is_number(cell) or is_gap(cell) for cell in cells) or _is_units(rows[i], numeric):
            continue
        fuller = len({rows[i][j] for j in _filled(rows[i])}) - len({rows[start][j] for j in _filled(rows[start])})
        titled = rows[start][0].startswith("#") or (
            " " in rows[start][0].strip() and not any(" " in c.strip() for c in rows[i])
        )
        if fuller > 0 or (fuller == 0 and (titled or (i - 1 not in used and i + 1 in used))):
            start = i

    own = {j: rows[start][j].strip() for j in sorted(numeric & _filled(rows[start]))}
    numbers = {j: cell for j, cell in own.items() if is_number(cell)}
    if not numbers or (len(own) - len(numbers)) * 4 > len(numbers) or _are_headings(numbers, body):
        return start, True
    before = used[used.index(start) - 1] if start > used[0] else None
    if before is not None and _has_blank_headings(rows[before], width):
        return before, True
    return start, False


def _has_blank_headings(row: Sequence[str], width: int) -> bool:
    """Whether a row above the data is its header: most cells are filled, or all but those of an index's levels."""
    filled = _filled(row)
    levels = min(filled)
    return 2 * len(filled) > width or (0 < levels <= MOST_LEVELS and filled == set(range(levels, width)))


def _any_text(cells: pl.Series) -> bool:
    return cells.null_count() < len(cells) and cells.str.contains(r"\S").any()


@dataclass(frozen=True)
class Layout:
    """The columns of a grid that are kept, by position, with their names. Nameless empty ones are not."""

    names: dict[int, str]
    headed: bool
    index: list[str]  # leading columns without a heading, as pandas and R write the labels of rows

    @classmethod
    def of(cls, body: pl.DataFrame, header: Sequence[str] | None, table: Table) -> "Layout":
        """From the grid's first rows."""
        given = [*(header or []), *[""] * body.width][: body.width]
        kept = [j for j, name in enumerate(given) if name.strip() or _any_text(body.to_series(j))]
        if not kept:
            raise OffbeatError(f"{table.source} is empty.")
        names = dict(zip(kept, distinct_names(given[j] for j in kept), strict=True))
        unheaded = list(takewhile(lambda j: not given[j].strip(), kept))
        index = [names[j] for j in unheaded if len(unheaded) < len(kept) and could_be_index(body[:, j])]
        return cls(names, bool(header), index)

    def tidy(self, body: pl.DataFrame, table: Table, *, first: bool = True, last: bool = True) -> pl.DataFrame:
        """Name the columns, and drop empty rows, a `first` row of units and a `last` row of totals."""
        body.columns = [str(j) for j in range(body.width)]
        for j in range(body.width):
            if j not in self.names and _any_text(body.to_series(j)):
                raise OffbeatError(f"{table.source}: column {j + 1} has no heading, and values only far down. Name it.")
        body = _without_empty_rows(body[:, list(self.names)], table, last)
        body.columns = list(self.names.values())
        table.index_columns = self.index
        if body.height > (3 if first else 0):
            top, *middle = ([cell or "" for cell in row] for row in body.head(12).rows())
            if last and _is_total([cell or "" for cell in body.row(-1)], body):
                table.notices.append(f"Left out the totals row at the end of {table.source}.")
                body = body.head(-1)
            if first and self.headed and _is_units(top, number_columns(middle)):
                table.notices.append(f"Left out the row of units below the header of {table.source}.")
                body = body.slice(1)
        return body


def empty_rows_notice(count: int, source: str) -> list[str]:
    """What to say of `count` empty rows among the others; nothing if there are none."""
    return [f"Left out {count:,} empty row(s) among the rows of {source}."] if count else []


def _without_empty_rows(body: pl.DataFrame, table: Table, last: bool) -> pl.DataFrame:
    empty = pl.int_range(body.height, dtype=pl.UInt32, eager=True)
    for column in body:  # each column clears nearly all of the rows that are left
        cells = column if len(empty) == body.height else column.gather(empty)
        is_blank = ~cells.str.contains(r"\S")
        if body.width == 1:  # there, "" is an empty cell and only a bare line is an empty row
            is_blank &= cells != ""
        empty = empty.filter(is_blank.fill_null(True))
        if empty.is_empty():
            return body
    is_kept = pl.repeat(True, body.height, eager=True).scatter(empty, False)
    body = body.filter(is_kept)
    kept_before = empty.cast(pl.Int64) - pl.int_range(len(empty), eager=True)
    inside = (kept_before < body.height).sum() if last else len(empty)
    table.notices += empty_rows_notice(int(inside), table.source)
    return body


def _is_total(row: Sequence[str], body: pl.DataFrame) -> bool:
    """A row labelled "Total", with no other words, where no other row has that label."""
    words = [j for j in _filled(row) if not is_number(row[j])]
    if len(words) != 1 or not _TOTAL.fullmatch(fold(row[words[0]])):
        return False
    return (body[:, words[0]] == row[words[0]]).sum() == 1


def _is_units(row: Sequence[str], numeric: set[int]) -> bool:
    """A row with no numbers above columns of them, and nothing that reads as a cell of a faulty record."""
    filled = {j for j in _filled(row) if row[j].strip(" -")}  # a dash stands for "no unit"
    if not filled:  # a rule, or no unit for any number; a dash in every cell is a record with no values
        return "---" in "".join(row[:1]) or 1 < len(_filled(row)) < len(row)
    cells = [row[j].strip() for j in filled]
    if not numeric & filled or any(is_number(cell) or is_gap(cell) for cell in cells):
        return False
    if all(cell[0] in "[(" for cell in cells):
        return True
    alone = len(cells) == 1 and len(row) > 1  # one unit, with no value in any other column
    return 2 * sum(_UNIT.fullmatch(cell) is not None for cell in cells) >= len(cells) > (0 if alone else 1)
