"""CSV and its relatives. Every cell is read as text; the model's columns give it meaning."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice

import polars as pl

from offbeat.errors import OffbeatError
from offbeat.io.chunks import Chunk
from offbeat.io.layout import HEAD_ROWS, Layout, find_header
from offbeat.io.table import Table, fold

SEPARATORS = "\t;|,"  # on equal evidence the earlier wins: commas also occur inside numbers


def _records(text: str, separator: str, *, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
    """Each record, with the position in `text` at which it ends."""
    end = 0

    def lines() -> Iterator[str]:
        nonlocal end
        for line in re.finditer(r".*\n|.+", text):
            end = line.end()
            yield line[0]

    for record in csv.reader(lines(), delimiter=separator, skipinitialspace=True, strict=strict):
        yield end, record


def _find_separator(text: str, expected: Collection[str]) -> str:
    """The separator that finds the `expected` names, or else splits most lines into equally many cells."""
    wanted = {fold(name) for name in expected}

    def merit(separator: str) -> tuple[bool, float]:
        try:
            rows = [row for _, row in islice(_records(text, separator), HEAD_ROWS) if row]
        except csv.Error:
            return False, 0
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


def _read_loosely(text: str, start: int, width: int, separator: str, source: str, lines_before: int) -> pl.DataFrame:
    """Read what the strict parser refuses (stray quotes, extra separators), or name the line at fault."""
    rows, done = [], start
    try:
        for end, row in _records(text[start:], separator, strict=True):
            if any(cell.strip() for cell in row[width:]):
                raise csv.Error(f"it has {len(row)} cells where the table has {width}")
            rows.append([cell or None for cell in (row + [""] * width)[:width]])
            done = start + end
    except csv.Error as error:
        line = lines_before + text.count("\n", 0, done) + 1
        raise OffbeatError(
            f"{source}, line {line}: {error}. Check that line's quotes and separators; "
            "if the layout was misread, give --separator or --header-row."
        ) from None
    return pl.DataFrame(rows, schema={str(j): pl.String for j in range(width)}, orient="row")


@dataclass(frozen=True)
class Dialect:
    """What a file's first records show of how all its records are written."""

    separator: str
    width: int
    padded_quotes: bool
    layout: Layout

    @classmethod
    def read_head(cls, text: str, table: Table, expected: Collection[str], *, last: bool) -> "Dialect":
        """Fill `table` from the start of a file, which is all of it if it is `last`."""
        text, start, header, width, separator, padded = _understand(text, table, expected)
        body = _read_body(text, start, width, separator, padded, table.source, 0)
        layout = Layout.of(body, header, table)
        table.frame, table.separator = layout.tidy(body, table, first=True, last=last), separator
        return cls(separator, width, padded, layout)

    def read_more(self, chunk: Chunk, table: Table) -> None:
        """Fill `table` from later records."""
        body = _read_body(
            chunk.text, 0, self.width, self.separator, self.padded_quotes, table.source, chunk.lines_before
        )
        table.frame = self.layout.tidy(body, table, first=False, last=chunk.last)


def _read_body(
    text: str, start: int, width: int, separator: str, padded: bool, source: str, lines_before: int
) -> pl.DataFrame:
    body = None if padded else _read_strictly(text, start, width, separator)
    return _read_loosely(text, start, width, separator, source, lines_before) if body is None else body


def _understand(
    text: str, table: Table, expected: Collection[str]
) -> tuple[str, int, list[str] | None, int, str, bool]:
    """The text without wrappings, where its rows start, its header, width and separator, and whether spaces
    come before quotes."""
    if "\r" in text and "\n" not in text[:-2]:
        text = text.replace("\r", "\n")
    if fenced := re.match(r"```\w*\r?\n", text):
        text = "\n" + text[fenced.end() :].rstrip().removesuffix("```")
    separator = table.options.get("separator")
    if declared := re.match(r'"?sep=(.)"?(?=\r?\n)', text):  # Excel's way to name the separator
        separator, text = separator or declared[1], text[declared.end() :]
    separator = "\t" if separator in ("tab", r"\t") else separator or _find_separator(text, expected)
    if len(separator.encode()) != 1 or separator in '"\r\n':
        raise OffbeatError(f'--separator takes one plain character, or "tab"; got "{separator}".')

    if separator == " ":
        text = text.removeprefix("# ")  # as NumPy marks a header

    try:
        head = list(islice(_records(text, separator), HEAD_ROWS + max(table.options.get("header_row") or 0, 0)))
    except csv.Error as error:
        raise OffbeatError(
            f"{table.source} is not a readable table: {error}. Check its quotes and line ends."
        ) from None
    rows = [row for _, row in head]
    first, table.named = find_header(rows, table, expected)
    header = rows[first] if table.named else None
    skipped = first + table.named
    start = head[skipped - 1][0] if skipped else 0
    widths = Counter(len(row) for row in rows[first:] if row).most_common(1)
    width = max(len(header or []), widths[0][0] if widths else 1)
    if header and any(cell.strip() for row in rows[skipped:] for cell in row[len(header) :]):
        if {len(row) for row in rows[skipped:] if row} == {len(header) + 1} and _are_row_names(rows[skipped:]):
            header = ["", *header]
        width = len(header)

    padded = re.search(rf'(^|{re.escape(separator)}) +"', text[: head[-1][0] if head else 0], re.MULTILINE)
    return text, start, header, width, separator, padded is not None


def _are_row_names(rows: list[list[str]]) -> bool:
    """Whether the first cells count 1, 2, 3, as R writes them with no heading."""
    return [row[0] for row in rows if row] == [str(i + 1) for i, _ in enumerate(filter(None, rows))]


def _read_strictly(text: str, start: int, width: int, separator: str) -> pl.DataFrame | None:
    data = (separator.join(map(str, range(width))) + "\n" + text[start:]).encode()
    try:
        return pl.read_csv(io.BytesIO(data), separator=separator, infer_schema=False)
    except pl.exceptions.PolarsError:
        return None
