"""Telling a CSV file's quoted cells from its stray quotes, such as ditto marks and inch marks.

Two stray quotes on different lines are also valid CSV: one cell that holds all the rows between them. Such a quote is
known by the lines that follow it, which look like the table's records. The verdict rests on a few lines only, so it
does not depend on where a chunk ends, and a pipe is not held up for long.
"""

import re
from dataclasses import dataclass, field
from itertools import islice

from offbeat.io.layout import is_number

LOOKAHEAD = 6  # lines: more would keep more tables that are pasted into a cell whole, and hold up a pipe for longer
LEAST_RECORDS = 2  # in what may be a real cell, before they are taken for rows

_FILLED_LINE = re.compile(r"^[^\S\n]*+\S[^\n]*+", re.MULTILINE)
_PADDED = re.compile(r'"(?: |(?<= "))')
_PADDING = re.compile(r'(?:(?<! ) ++)?("[^"]*+") *+')  # around the quoted parts of strict CSV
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
    verdicts: dict[tuple[int, int], bool | None] = field(default_factory=dict)  # on the ditto marks of the last line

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
        cell_start = rf"(?<![^{mark}\n])"
        to_quote = rf'(?:[^"]*+{cell_start}|[^"]*?{cell_start}{spaces})'
        plain = rf"{one_line}{spaces}{cell_end}"
        if width and width > 1:  # also the last quoted cell of a record, if it has too few separators to hold a row
            words = rf'(?:[^"{mark}]++|"")*+'
            few = rf'"(?!{spaces}{cell_end}){words}(?:{mark}{words}){{0,{width - 2}}}+"'
            plain = rf'(?:{plain}|{few}{spaces}{cell_end}(?=[^"\n]*+\n))'
        self._regular = re.compile(rf'(?:{to_quote}{plain})*+[^"]*+')
        self._after_quoted = re.compile(spaces + cell_end)
        self._rest_of_cell = re.compile(rf"[^{mark}\r\n]*+")
        self._cell = re.compile(rf"{mark}({spaces}{one_line}{spaces}{cell_end}|[^{mark}]*+)")
        self._strict_cell = re.compile(rf'{mark}({spaces}"(?:[^"]++|"")*+"{spaces}{cell_end}|[^{mark}]*+)')

    def mend(self, text: str, *, last: bool, stop: int | None = None) -> Mended:
        """Rewrite whole lines so that a strict parser reads what was meant.

        A quote that opens no cell becomes a character of its cell, and spaces around a quoted cell go. A quote that
        is never closed is left as it is if the text is the `last`. With `stop`, only about that much is mended.
        """
        mended = self._mend(text, last=last, stop=stop)
        if self.separator != " " and _PADDED.search(mended.text):
            mended.text = "".join(_PADDING.split(mended.text))
        return mended

    def _mend(self, text: str, *, last: bool, stop: int | None) -> Mended:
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
        """The first quote that is not plainly part of a quoted cell, or else `stop`."""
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
        if on_one_line and not after:  # as in "Big" Joe
            scan.as_text(start, rest.end())
            return rest.end()
        if line is None:
            is_stray: bool | None = False
        elif on_one_line:
            is_stray = self._is_ditto(text, quote) and self._are_dittos(scan, line)
        else:
            is_stray = self._precedes_rows(scan, line, quoted)
        if is_stray is None:
            return None
        if is_stray:
            scan.stray.append(quote)
            scan.as_text(start, rest.end())
            return rest.end()
        if not is_closed:
            return None
        if after is None:  # the parser will name the line
            return quoted.end()
        if line and not on_one_line and self._holds_rows(text, line, quoted):
            scan.doubtful.append(quote)
        return after.end()

    def _cells(self, line: str) -> list[str]:
        """The cells of a line, if its stray quotes are text."""
        line = line.rstrip("\r\n")
        return self._cell.findall(self.separator + line) if '"' in line else line.split(self.separator)

    def _are_dittos(self, scan: _Scan, line: tuple[int, int]) -> bool | None:
        """Whether the quotes of `","` are ditto marks, since only then has the line the table's width."""
        if line not in scan.verdicts:  # a line may have thousands of them
            scan.verdicts = {line: self._splits_better(scan, line)}
        return scan.verdicts[line]

    def _splits_better(self, scan: _Scan, line: tuple[int, int]) -> bool | None:
        own = scan.text[slice(*line)].rstrip("\r\n")
        as_quoted = self._strict_cell.findall(self.separator + own)
        if self.width is None or not len(as_quoted) < self.width == len(self._cells(own)):
            return False
        open_cells = [cell for cell in as_quoted if cell.lstrip().startswith('"') and cell.count('"') % 2]
        if not open_cells:
            return True
        quote = line[0] + own.rfind(open_cells[-1].strip())  # the record may go on in the next line
        quoted = _QUOTED.match(scan.text, quote)
        assert quoted is not None
        return self._precedes_rows(scan, line, quoted)

    def _precedes_rows(self, scan: _Scan, line: tuple[int, int], quoted: re.Match[str]) -> bool | None:
        """Whether a quote that its own line does not close is stray, because rows of the table follow it.

        `quoted` reaches to the next quote or the end of the text. None if it is too early to tell.
        """
        text = scan.text
        is_ditto = self._is_ditto(text, quoted.start())
        own = self._cells(text[slice(*line)])
        width = self.width or len(own)
        is_full = len(own) == width
        if len(own) > width or not (is_full or is_ditto) or _has_escapes(own):
            return False
        lines = islice(_FILLED_LINE.finditer(text, line[1], line_end(text, quoted.end())), LOOKAHEAD)
        following = [self._cells(one[0]) for one in lines]
        rows = [cells for cells in following if len(cells) == width and not _has_escapes(cells)]
        is_next_alike = is_full and bool(rows) and rows[0] is following[0] and _are_alike(own, rows[0])
        is_closed = quoted[1] is not None
        is_closed_at_once = is_closed and len(following) == 1
        if is_ditto and is_next_alike and not is_closed_at_once and _share_numbers([own, rows[0]]):
            return True

        if not (is_closed or scan.last or len(following) == LOOKAHEAD):
            return None
        if not following:
            return is_ditto and is_full
        if 2 * len(rows) <= len(following):
            return False
        if len(rows) >= LEAST_RECORDS and _share_numbers([own, *rows]):
            return True
        if not is_ditto or width == 1:
            return False
        could_be_cell = is_closed and self._after_quoted.match(text, quoted.end()) is not None
        if len(following) == LOOKAHEAD or not could_be_cell:
            return True
        pairs = zip(own, following[-1], strict=False)
        return is_next_alike and any(above.strip() == below.strip() == '"' for above, below in pairs)

    def _is_ditto(self, text: str, quote: int) -> bool:
        """Whether the quote at the start of a cell is all of it, if it is taken as text."""
        return self._after_quoted.match(text, quote + 1) is not None

    def _holds_rows(self, text: str, line: tuple[int, int], quoted: re.Match[str]) -> bool:
        """Whether a cell that stays whole has lines enough like the table's rows to be worth a notice."""
        if self.width is None or quoted[0].count(self.separator) < self.width - 1:
            return False
        lines = _FILLED_LINE.findall(text, line[1], line_end(text, quoted.end()))
        rows = [cells for cells in map(self._cells, lines) if len(cells) == self.width]
        if not rows or 2 * len(rows) < len(lines):
            return False
        if self._is_ditto(text, quoted.start()) or len(rows) >= LOOKAHEAD:
            return True
        own = self._cells(text[slice(*line)])
        is_long = self.width > 1 and len(rows) > LEAST_RECORDS
        return is_long or _share_numbers([own, *rows[:LOOKAHEAD]])


def _has_escapes(cells: list[str]) -> bool:
    """Whether quotes are doubled outside a quoted cell, as only a program that writes real CSV leaves them."""
    return any('""' in cell and not _QUOTED.fullmatch(cell.strip()) for cell in cells)


def _are_alike(row: list[str], other: list[str]) -> bool:
    """Whether, in most of the columns that two rows fill, both have a number or neither has."""
    pairs = [(one.strip('" '), two.strip('" ')) for one, two in zip(row, other, strict=True)]
    agreements = [is_number(one) == is_number(two) for one, two in pairs if one and two]
    return 2 * sum(agreements) > len(agreements) or len(row) == 1


def _share_numbers(rows: list[list[str]]) -> bool:
    """Whether some column holds a number in at least two of the rows, and in most of those that fill it."""
    for column in zip(*rows, strict=False):
        cells = [cell.strip('" ') for cell in column]
        filled = [cell for cell in cells if cell]
        numbers = sum(map(is_number, filled))
        if numbers >= 2 and 3 * numbers > 2 * len(filled):
            return True
    return False
