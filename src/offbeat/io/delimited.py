"""CSV and its relatives. Every cell is read as text; the model's columns give it meaning."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from heapq import nlargest
from itertools import islice

import polars as pl

from offbeat.errors import OffbeatError
from offbeat.io.chunks import Chunk, check_record_length
from offbeat.io.layout import HEAD_ROWS, Layout, empty_rows_notice, find_header
from offbeat.io.limits import MOST_COLUMNS, check_width
from offbeat.io.quotes import Mended, Quotes, line_end
from offbeat.io.table import Table, fold

SEPARATORS = "\t;|,"  # on equal evidence the earlier wins: commas also occur inside numbers
HEADER_LINES = 10  # of a pipe, within which the expected names must come
LINES_IN_RECORD = 3  # allowed for in the head; with more, fewer records show the layout
CELLS_NAMED = 3  # in a notice
MOST_SEPARATORS = 25 * MOST_COLUMNS  # in a line that Python splits; quoted cells may hold many of them
# Short rows are filled up with empty cells of 16 bytes each. These trade ragged files against memory.
FREE_CELLS, CELLS_PER_CHARACTER = 2_000_000, 2

_BLANK: tuple[list[str], ...] = ([], [""])  # the records of an empty line and of one with spaces
_BLANK_LINES = re.compile(r'("[^"]*+")|^(?:[ \t\r]*+\n)++', re.MULTILINE)  # outside quoted cells


class _TooWideError(csv.Error):
    """A line has too many separators to be split."""


def _records(text: str, separator: str, *, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
    """Each record, with the number of lines up to its end. Unless `strict`, spaces before a cell are dropped."""

    def lines() -> Iterator[str]:
        for line in re.finditer(r".*\n|.+", text):
            if line[0].count(separator) > MOST_SEPARATORS:
                raise _TooWideError(f"a line has more than {MOST_COLUMNS:,} columns, the limit")
            yield line[0]

    reader = csv.reader(lines(), delimiter=separator, skipinitialspace=not strict or separator == " ", strict=strict)
    for record in reader:
        yield reader.line_num, record


def _after_lines(text: str, count: int) -> int:
    """The position that follows the first `count` lines."""
    position = 0
    while count > 0 and position < len(text):
        position = line_end(text, position)
        count -= 1
    return position


def _first_records(text: str, separator: str, count: int, table: Table, *, last: bool) -> list[tuple[int, list[str]]]:
    """About `count` of `_records`, with none swallowed by a stray quote."""
    quotes = Quotes(separator, None, table.options.get("quotes"), text)
    start = quotes.mend(text, last=last, stop=_after_lines(text, LINES_IN_RECORD * count))
    records = []
    for lines, record in islice(_records(start.text, separator), count):
        records.append((lines, record))
        if len(record) > MOST_COLUMNS:
            break
    return records


def _find_separator(text: str, table: Table, expected: Collection[str], *, last: bool) -> str:
    """The separator that finds the `expected` names, or else splits most lines into equally many cells."""
    wanted = {fold(name) for name in expected}

    def merit(separator: str) -> tuple[bool, float]:
        try:
            head = _first_records(text, separator, HEAD_ROWS, table, last=last)
        except _TooWideError:
            return True, 1  # so that the file is refused for its width
        except csv.Error:
            return False, 0
        rows = [row for _, row in head if row not in _BLANK]
        if not rows:
            return False, 0
        width, count = Counter(map(len, reversed(rows))).most_common(1)[0]
        known = bool(wanted) and any(wanted <= set(map(fold, row)) for row in rows[:30] if len(row) >= width)
        if width == 1:
            return known, 0.3
        # One heading above cells like 12,5 is one column with decimal commas.
        if len(rows[0]) == 1 and all(re.fullmatch(r"-?[\d.]+(,\d+)*", ",".join(row)) for row in rows[1:]):
            return known, 0
        fitting = count + sum(1 < len(row) < width for row in rows) / 2
        return known, fitting / len(rows)

    best = max(SEPARATORS, key=merit)
    if best == "\t" and "\t" not in text[:65536] and "," not in text[:65536]:
        rows = [line.split(" ") for line in text[:65536].splitlines()[1:20]]
        if (
            len({len(row) for row in rows}) == 1
            and len(rows[0]) > 1
            and all(re.fullmatch(r"[-+\d.eE]+", cell) for row in rows for cell in row)
        ):
            return " "
    return best


def delimited_batches(
    chunks: Iterator[Chunk], blank: Table, expected: Collection[str], *, piped: bool = False
) -> Iterator[Table]:
    """The first records show the layout. A pipe is waited for until it has brought a header and a row."""
    head = ""
    for chunk in chunks:
        head += chunk.text
        table = replace(blank, notices=[])
        most_lines = HEADER_LINES + (blank.options.get("header_row") or 0)
        patient = piped and not chunk.last and head.count("\n") < most_lines
        try:
            reader = _Reader.of_head(head, table, expected, last=chunk.last)
        except OffbeatError:
            if not patient:
                raise
            continue
        lacking = table.named and len(table.match(list(expected))) < len(expected)
        is_undecided = table.frame.is_empty() and reader.pending and not chunk.last
        if not (is_undecided or (patient and (table.frame.is_empty() or lacking))):
            break
    del head
    yield table
    for chunk in chunks:
        table = replace(table, notices=[])
        reader.read_more(chunk, table)
        yield table


@dataclass
class _Reader:
    """Reads a file's records as its first ones show them to be written."""

    separator: str
    width: int
    quotes: Quotes
    lines_before: int  # those that have been read
    pending: str = ""  # a record whose quote is still open
    layout: Layout | None = None

    @classmethod
    def of_head(cls, text: str, table: Table, expected: Collection[str], *, last: bool) -> "_Reader":
        """Fill `table` from the start of a file, which is all of it if it is `last`."""
        text, separator = _unwrapped(text, table, expected, last=last)
        header_lines, header, width = _understand(text, separator, table, expected, last=last)
        quotes = Quotes(separator, width, table.options.get("quotes"), text)
        reader = cls(separator, width, quotes, header_lines)
        body = reader._cells(text[_after_lines(text, header_lines) :], table, last=last)
        reader.layout = Layout.of(body, header, table)
        table.frame = reader.layout.tidy(body, table, first=True, last=last)
        table.separator = separator
        return reader

    def read_more(self, chunk: Chunk, table: Table) -> None:
        """Fill `table` from later lines."""
        assert self.layout is not None
        body = self._cells(self.pending + chunk.text, table, last=chunk.last)
        table.frame = self.layout.tidy(body, table, first=False, last=chunk.last)

    def _cells(self, text: str, table: Table, *, last: bool) -> pl.DataFrame:
        """The whole records at the start of `text`. The rest becomes `pending`."""
        mended = self.quotes.mend(text, last=last, live=table.live)
        table.notices += self._quote_notices(text, mended, table.source)
        lines = mended.text.count("\n")
        compact = self._without_blank_lines(mended.text, lines, table, last=last)
        body = _read_strictly(compact, self.width, self.separator)
        if body is None:
            body = self._read_loosely(mended.text, table.source, skip_blank=compact is not mended.text)
        self.lines_before += lines
        self.pending = text[mended.used :]
        check_record_length(len(self.pending), table.source, self.lines_before + 1)
        return body

    def _quote_notices(self, text: str, mended: Mended, source: str) -> list[str]:
        """Name the first stray quote, and the longest of the cells that may have swallowed rows."""

        def line(position: int) -> int:
            return self.lines_before + text.count("\n", 0, position) + 1

        notices = []
        if mended.stray:
            notices.append(
                f"Read {len(mended.stray):,} stray quote(s) in {source} as text, the first in line "
                f"{line(mended.stray[0])}. If they enclose cells, give --quotes standard."
            )
        if mended.doubtful:
            longest = nlargest(CELLS_NAMED, mended.doubtful, key=lambda span: text.count("\n", *span))
            places = [f"line {line(start)} ({line(end) - line(start) + 1:,} lines)" for start, end in longest]
            notices.append(
                f"Kept {len(mended.doubtful):,} quoted cell(s) of {source} whole that have lines like rows; the "
                f"longest: {', '.join(places)}. If those are rows, give --quotes one-line."
            )
        return notices

    def _without_blank_lines(self, text: str, lines: int, table: Table, *, last: bool) -> str:
        """Every line takes a cell in every column. Where that is far more than the text, drop or refuse lines."""
        if 2 * lines * self.width <= len(text) + FREE_CELLS:
            return text
        compact = _BLANK_LINES.sub(r"\1", text) if '"' in text else re.sub(r"\n(?:[ \t\r]*+\n)++", "\n", text)
        kept = compact.count("\n")
        trailing = text.count("\n", len(text.rstrip())) - 1 if last else 0
        table.notices += empty_rows_notice(max(lines - kept - max(trailing, 0), 0), table.source)
        most_cells = CELLS_PER_CHARACTER * len(compact) + FREE_CELLS
        if kept * self.width > most_cells and '"' in compact:
            kept = re.sub(r'"[^"]*+"', "", compact).count("\n")
        if kept * self.width > most_cells:
            raise OffbeatError(
                f"{table.source}: from line {self.lines_before + 1} on, most rows have far fewer cells than the "
                f"table's {self.width:,} columns. The limit is {CELLS_PER_CHARACTER} cells for each character. "
                "If the layout was misread, give --separator or --header-row."
            )
        return compact

    def _read_loosely(self, text: str, source: str, *, skip_blank: bool) -> pl.DataFrame:
        """Read what the strict parser refuses, such as extra separators, or name the line at fault."""
        rows, done = [], 0
        try:
            for lines, row in _records(text, self.separator, strict=True):
                if any(cell.strip() for cell in row[self.width :]):
                    raise csv.Error(f"it has {len(row)} cells where the table has {self.width}")
                if not skip_blank or any(map(str.strip, row)):
                    cells = [cell or None for cell in row[: self.width]]
                    rows.append(cells + [None] * (self.width - len(cells)))
                done = lines
        except csv.Error as error:
            raise OffbeatError(
                f"{source}, line {self.lines_before + done + 1}: {error}. Check that line's quotes and separators; "
                "if the layout was misread, give --separator or --header-row."
            ) from None
        return pl.DataFrame(rows, schema={str(j): pl.String for j in range(self.width)}, orient="row")


def _unwrapped(text: str, table: Table, expected: Collection[str], *, last: bool) -> tuple[str, str]:
    """The text without what programs put around a table, and its separator."""
    if fenced := re.match(r"```\w*\r?\n", text):
        text = "\n" + text[fenced.end() :].rstrip().removesuffix("```")
    separator = table.options.get("separator")
    if declared := re.match(r'"?sep=(.)"?(?=\r?\n)', text):  # Excel's way to name the separator
        separator, text = separator or declared[1], text[declared.end() :]
    separator = "\t" if separator in ("tab", r"\t") else separator or _find_separator(text, table, expected, last=last)
    if len(separator.encode()) != 1 or separator in '"\r\n':
        raise OffbeatError(f'--separator takes one plain character, or "tab"; got "{separator}".')
    if separator == " ":
        text = text.removeprefix("# ")  # as NumPy marks a header
    return text, separator


def _understand(
    text: str, separator: str, table: Table, expected: Collection[str], *, last: bool
) -> tuple[int, list[str] | None, int]:
    """The number of lines above the rows, the header and the width."""
    count = HEAD_ROWS + max(table.options.get("header_row") or 0, 0)
    try:
        head = _first_records(text, separator, count, table, last=last)
    except csv.Error as error:
        raise OffbeatError(
            f"{table.source} is not a readable table: {error}. Check its quotes and line ends."
        ) from None
    rows = [row for _, row in head]
    check_width(max(map(len, rows), default=0), table.source)
    first, table.named = find_header(rows, table, expected)
    header = rows[first] if table.named else None
    skipped = first + table.named
    widths = Counter(len(row) for row in rows[first:] if row not in _BLANK).most_common(1)
    width = max(len(header or []), widths[0][0] if widths else 1)
    if header and any(cell.strip() for row in rows[skipped:] for cell in row[len(header) :]):
        if {len(row) for row in rows[skipped:] if row} == {len(header) + 1} and _are_row_names(rows[skipped:]):
            header = ["", *header]
        width = len(header)
    return head[skipped - 1][0] if skipped else 0, header, width


def _are_row_names(rows: list[list[str]]) -> bool:
    """Whether the first cells count 1, 2, 3, as R writes them with no heading."""
    return [row[0] for row in rows if row] == [str(i + 1) for i, _ in enumerate(filter(None, rows))]


def _read_strictly(text: str, width: int, separator: str) -> pl.DataFrame | None:
    data = (separator.join(map(str, range(width))) + "\n" + text).encode()
    try:
        return pl.read_csv(io.BytesIO(data), separator=separator, infer_schema=False)
    except pl.exceptions.PolarsError:
        return None
