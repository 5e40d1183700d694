"""Telling a CSV file's quoted cells from its stray quotes, such as ditto marks and inch marks.

Two stray quotes on different lines are also valid CSV: one cell that holds all the rows between them. Such a quote is
known by the lines that follow it, which look like the table's records. The verdict rests on a few lines only, so it
does not depend on where a chunk ends, and a pipe is not held up for long.
"""

import re
from dataclasses import dataclass, field
from itertools import chain, islice

from offbeat.io.layout import is_number

LOOKAHEAD = 6  # lines: more would keep more tables that are pasted into a cell whole, and hold up a pipe for longer
LEAST_RECORDS = 2  # in what may be a real cell, before they are taken for rows

_FILLED_LINE = re.compile(r"^[^\S\n]*+\S[^\n]*+", re.MULTILINE)
_QUOTED = re.compile(r'"(?:[^"]++|"")*+(")?')


def line_end(text: str, position: int) -> int:
    """Where the next line starts."""
    return text.find("\n", position) + 1 or len(text)


@dataclass
class Mended:
    """The start of a text as whole records of strict CSV, line for line."""

    text: str
    used: int  # characters of the original; the rest starts with a record whose quote is still open
    stray: list[int]  # where quotes that would have joined rows or cells were read as text
    doubtful: list[int]  # where quoted cells start whose lines look like rows


@dataclass
class _Scan:
    """The state of one pass over a text."""

    text: str
    last: bool
    edits: list[tuple[int, int, str]] = field(default_factory=list)  # a span, and what takes its place
    stray: list[int] = field(default_factory=list)
    doubtful: list[int] = field(default_factory=list)

    def as_text(self, start: int, end: int) -> None:
        """Keep the quotes of the cell in that span as characters."""
        escaped = self.text[start:end].replace('"', '""')
        self.edits.append((start, end, f'"{escaped}"'))

    def result(self, used: int) -> Mended:
        pieces, done = [], 0
        for start, end, replacement in self.edits:
            if start < used:
                pieces += [self.text[done:start], replacement]
                done = end
        pieces.append(self.text[done:used])
        stray = [position for position in self.stray if position < used]
        doubtful = [position for position in self.doubtful if position < used]
        return Mended("".join(pieces), used, stray, doubtful)


class Quotes:
    """Mends the quotes of one table. Until its `width` is known, each line with a quote stands for it."""

    def __init__(self, separator: str, width: int | None = None) -> None:
        self.separator, self.width = separator, width
        mark = re.escape(separator)
        spaces = "" if separator == " " else " *+"
        cell_end = rf"(?={mark}|\r?\n|\r?\Z)"
        one_line = rf'"(?!{mark})(?:[^"\n]++|"")*+"'
        self._regular = re.compile(rf'(?:[^"]*+(?<![^{mark}\n]){one_line}{cell_end})*+[^"]*+')
        self._after_quoted = re.compile(spaces + cell_end)
        self._rest_of_cell = re.compile(rf"[^{mark}\r\n]*+")
        self._cell = re.compile(rf"{mark}({spaces}{one_line}{spaces}{cell_end}|[^{mark}]*+)")
        self._strict_cell = re.compile(rf'{mark}({spaces}"(?:[^"]++|"")*+"{spaces}{cell_end}|[^{mark}]*+)')

    def mend(self, text: str, *, last: bool, stop: int | None = None) -> Mended:
        """Rewrite whole lines so that a strict parser reads what was meant.

        A quote that opens no cell becomes a character of its cell, and spaces around a quoted cell go. A quote that
        is never closed is left as it is if the text is the `last`. With `stop`, only about that much is mended.
        """
        scan = _Scan(text, last)
        stop = len(text) if stop is None else stop
        position = 0
        record_start = line_start = next_line = 0
        while (quote := self._next_irregular(text, position, stop)) < stop:
            if quote >= next_line:
                record_start = line_start = text.rfind("\n", 0, quote) + 1
                next_line = line_end(text, quote)
            after_separator = text.rfind(self.separator, max(position, line_start), quote) + 1
            start = max(after_separator, line_start, position)
            line = (line_start, next_line) if line_start == record_start else None
            end = self._mend_cell(scan, start, quote, line)
            if end is None:
                return scan.result(len(text) if last else record_start)
            if end >= next_line:  # the record goes on in a later line
                line_start = text.rfind("\n", 0, end) + 1
                next_line = line_end(text, end)
                stop = max(stop, next_line)
            position = end
        return scan.result(stop)

    def _next_irregular(self, text: str, position: int, stop: int) -> int:
        """The first quote that is not plainly part of a quoted cell on one line, or else `stop`."""
        if text.find('"', position, stop) < 0:
            return stop
        regular = self._regular.match(text, position, stop)
        assert regular is not None
        return regular.end()

    def _mend_cell(self, scan: _Scan, start: int, quote: int, line: tuple[int, int] | None) -> int | None:
        """Settle the cell that starts at `start` and has its first quote at `quote`.

        `line` is the span of its line, unless the record began on an earlier one. Returns where the cell ends, or
        None if its quote is open.
        """
        text = scan.text
        rest = self._rest_of_cell.match(text, quote)
        assert rest is not None
        if text[start:quote].strip(" "):  # as in 5" nail
            scan.as_text(start, rest.end())
            return rest.end()

        quoted = _QUOTED.match(text, quote)
        assert quoted is not None
        is_closed = quoted[1] is not None
        after = self._after_quoted.match(text, quoted.end()) if is_closed else None
        on_one_line = is_closed and text.find("\n", quote, quoted.end()) < 0
        is_ditto = rest[0].strip() == '"'
        if on_one_line and not after:  # as in "Big" Joe
            scan.as_text(start, rest.end())
            return rest.end()
        if line is None:
            is_stray = False
        elif on_one_line:
            is_stray = is_ditto and self._splits_better(text[slice(*line)])
        else:
            is_stray = self._precedes_rows(scan, line, quoted, is_ditto=is_ditto, is_valid=after is not None)
        if is_stray:
            scan.stray.append(quote)
            scan.as_text(start, rest.end())
            return rest.end()
        if not is_closed:
            return None
        if after is None:  # the parser will name the line
            return quoted.end()
        if line and not on_one_line and self._holds_rows(quoted[0], is_ditto=is_ditto):
            scan.doubtful.append(quote)
        if start < quote or after[0]:
            scan.edits.append((start, after.end(), quoted[0]))
        return after.end()

    def _cells(self, line: str) -> list[str]:
        """The cells of a line, if its stray quotes are text."""
        line = line.rstrip("\r\n")
        return self._cell.findall(self.separator + line) if '"' in line else line.split(self.separator)

    def _splits_better(self, line: str) -> bool:
        """Whether a line has the table's width only if the quotes in `","` are ditto marks."""
        if self.width is None or len(line) > 1000 * self.width:
            return False
        as_quoted = self._strict_cell.findall(self.separator + line.rstrip("\r\n"))
        return len(as_quoted) < self.width == len(self._cells(line))

    def _precedes_rows(
        self, scan: _Scan, line: tuple[int, int], quoted: re.Match[str], *, is_ditto: bool, is_valid: bool
    ) -> bool:
        """Whether a quote that its own line does not close is stray, because rows of the table follow it.

        `quoted` reaches to the next quote or the end of the text, and `is_valid` if a cell can end there.
        """
        text = scan.text
        own = self._cells(text[slice(*line)])
        width = self.width or len(own)
        if len(own) > width or (len(own) < width and is_valid and not is_ditto):
            return False
        lines = islice(_FILLED_LINE.finditer(text, line[1], line_end(text, quoted.end())), LOOKAHEAD)
        following = [self._cells(one[0]) for one in lines]
        rows = [cells for cells in following if len(cells) == width]
        if is_ditto and rows and rows[0] is following[0] and _share_numbers([own, rows[0]]):
            return True

        is_closed = quoted[1] is not None
        if not (is_closed or scan.last or len(following) == LOOKAHEAD):
            return False  # too early to tell
        if not following:
            return is_ditto and len(own) == width
        if 2 * len(rows) <= len(following):
            return False
        if _share_numbers([own, *rows]):
            return is_ditto or len(rows) >= LEAST_RECORDS
        if not is_ditto or width == 1:
            return False
        ends_as_ditto = any(cell.strip() == '"' for cell in following[-1])
        return len(following) == LOOKAHEAD or not is_valid or ends_as_ditto

    def _holds_rows(self, cell: str, *, is_ditto: bool) -> bool:
        """Whether a cell that stays whole has lines enough like the table's rows to be worth a notice."""
        if self.width is None or cell.count(self.separator) < self.width - 1:
            return False
        lines = [line for line in cell.split("\n")[1:] if line.strip()]
        rows = [line.split(self.separator) for line in lines if line.count(self.separator) == self.width - 1]
        if 2 * len(rows) < len(lines):
            return False
        if self.width == 1:
            return is_ditto or len(rows) >= LOOKAHEAD
        return is_ditto or len(rows) > LEAST_RECORDS or any(is_number(one) for one in chain.from_iterable(rows))


def _share_numbers(rows: list[list[str]]) -> bool:
    """Whether some column holds a number in at least two of the rows, and in most of those that fill it."""
    for column in zip(*rows, strict=False):
        cells = [cell.strip('" ') for cell in column]
        filled = [cell for cell in cells if cell]
        numbers = sum(map(is_number, filled))
        if numbers >= 2 and 3 * numbers > 2 * len(filled):
            return True
    return False
