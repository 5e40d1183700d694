"""Telling a CSV file's quoted cells from its stray quotes, such as ditto marks and inch marks.

Two stray quotes on different lines are also valid CSV: one cell that holds all the rows between them. Valid CSV is read
as it stands, unless the enclosed lines have the types of the table's columns and the quotes are plainly not a pair. A
quote that makes the file invalid needs less evidence.
"""

import re
from dataclasses import dataclass, field
from itertools import islice
from statistics import mode

from offbeat.io.enclosed import LOOKAHEAD, Enclosed

LEAST_NUMBERS = 4  # in the right columns, before an inch mark is believed not to close a cell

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
    doubtful: list[tuple[int, int]]  # the spans of quoted cells that were kept, though they have lines like rows


@dataclass
class _Scan:
    """The state of one pass over a text."""

    text: str
    last: bool
    live: bool
    edits: list[tuple[int, int, str]] = field(default_factory=list)  # a span, and what takes its place
    stray: list[int] = field(default_factory=list)
    doubtful: list[tuple[int, int]] = field(default_factory=list)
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
        doubtful = [span for span in self.doubtful if span[0] < used]
        return Mended("".join(pieces), used, stray, doubtful)


class Quotes:
    """Mends the quotes of one table.

    Until its `width` is known, the lines near a quote stand for it. `rule` is the option `quotes`, which replaces all
    judgement. `head` is the start of the file: if that has quotes where none are needed, a program wrote them all.
    """

    def __init__(self, separator: str, width: int | None = None, rule: str | None = None, head: str = "") -> None:
        self.separator, self.width, self.rule = separator, width, rule
        mark = re.escape(separator)
        spaces = "" if separator == " " else " *+"
        cell_end = rf"(?={mark}|\r?\n|\r?\Z)"
        one_line = rf'"(?!{mark})(?:[^"\n]++|"")*+"'
        cell_start = rf"(?<![^{mark}\n])"
        to_quote = rf'(?:[^"]*+{cell_start}|[^"]*?{cell_start}{spaces})'
        plain = rf"{one_line}{spaces}{cell_end}"
        if width and width > 1 and rule != "one-line":  # also a record's last quoted cell, if it is plainly prose
            words = rf'(?:[^"{mark}]++|"")*+'
            prose = rf'(?<! )"(?!{spaces}{cell_end}){words}(?:{mark} {words}){{0,{width - 1}}}+"'
            plain = rf'(?:{plain}|{prose}{spaces}{cell_end}(?=[^"\n]*+\n))'
        needless = re.compile(rf'{cell_start}"[^"{mark}\n]++"{cell_end}')
        self._quotes_all_text = needless.search(head, 0, line_end(head, 0)) is not None
        self._regular = re.compile(rf'(?:{to_quote}{plain})*+[^"]*+')
        self._after_quoted = re.compile(spaces + cell_end)
        self._rest_of_cell = re.compile(rf"[^{mark}\r\n]*+")
        self._cell = re.compile(rf"{mark}({spaces}{one_line}{spaces}{cell_end}|[^{mark}]*+)")
        self._strict_cell = re.compile(rf'{mark}({spaces}"(?:[^"]++|"")*+"{spaces}{cell_end}|[^{mark}]*+)')

    def mend(self, text: str, *, last: bool, live: bool = False, stop: int | None = None) -> Mended:
        """Rewrite whole lines so that a strict parser reads what was meant.

        A quote that opens no cell becomes a character of its cell, and spaces around a quoted cell go. A quote that
        is never closed is left as it is if the text is the `last`. With `stop`, only about that much is mended.
        In a `live` pipe, a ditto mark is believed as soon as a row follows it.
        """
        mended = self._mend(_Scan(text, last, live), len(text) if stop is None else stop)
        if self.separator != " " and _PADDED.search(mended.text):
            mended.text = "".join(_PADDING.split(mended.text))
        return mended

    def _mend(self, scan: _Scan, stop: int) -> Mended:
        text = scan.text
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
                return scan.result(len(text) if scan.last else record_start)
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
        if self.rule == "standard":
            is_stray: bool | None = False
        elif on_one_line:
            is_stray = line is not None and self._is_ditto(text, quote) and self._are_dittos(scan, line)
        else:
            is_stray = line is not None and self._precedes_rows(scan, line, quoted)
        if is_stray is None:
            return None
        if is_stray:
            assert line is not None
            end = rest.end()
            if not self._is_ditto(text, quote):
                end = self._end_of_stray_cell(text, line, quoted, end)
            scan.stray.append(quote)
            scan.as_text(start, end)
            return end
        if not is_closed:
            return None
        if after is None:  # the parser will name the line
            return quoted.end()
        if not (on_one_line or self.rule) and self.width and self._enclosed(text, line, quoted, None).deserve_notice():
            scan.doubtful.append(quoted.span())
        return after.end()

    def _cells(self, line: str) -> list[str]:
        """The cells of a line, if its stray quotes are text."""
        line = line.rstrip("\r\n")
        return self._cell.findall(self.separator + line) if '"' in line else line.split(self.separator)

    def _end_of_stray_cell(self, text: str, line: tuple[int, int], quoted: re.Match[str], end: int) -> int:
        """Move a cell's `end` past the separators that its line has too many, as in `"big, red`."""
        lines = self._enclosed(text, line, quoted, None)
        surplus = len(lines.own) - lines.width
        rest_of_line = text[end : line[1]].rstrip("\r\n")
        pieces = rest_of_line.split(self.separator)
        return end + len(self.separator.join(pieces[: max(surplus, 0) + 1]))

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
        open_cells = list(filter(_is_open, as_quoted))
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
        if self.rule == "one-line":
            return True
        text = scan.text
        is_ditto = self._is_ditto(text, quoted.start())
        is_closed = quoted[1] is not None
        is_closed_well = is_closed and self._after_quoted.match(text, quoted.end()) is not None
        record_width = self._record_width(text, line, quoted) if is_closed_well else None
        lines = self._enclosed(text, line, quoted, None if is_ditto else record_width)
        if is_ditto and len(lines.own) > lines.width:
            return False

        follows_stray = bool(scan.stray) and scan.stray[-1] >= line[0]
        is_invalid = record_width is None or record_width > (self.width or record_width) or follows_stray
        if is_invalid and (is_closed or scan.last):
            return lines.may_be_rows()

        closing = self._cells(text[text.rfind("\n", 0, quoted.end()) + 1 : quoted.end()]) if is_closed else []
        if is_ditto and lines.end_with_ditto(closing):
            return True
        is_table = lines.are_table() and not self._quotes_all_text
        if is_table and len(lines.below) == LOOKAHEAD:
            return True
        if record_width is None:  # still open
            return True if scan.live and is_ditto and is_table and lines.numbers() else None
        is_no_pair = record_width < lines.width or lines.end_with_mark(closing)
        return is_table and is_no_pair and lines.numbers() >= LEAST_NUMBERS

    def _enclosed(self, text: str, line: tuple[int, int] | None, quoted: re.Match[str], width: int | None) -> Enclosed:
        """The line of a quote, unless its record began earlier, and the first lines that it would take in.

        `width` stands for the table's until that is known; failing both, most of the lines do.
        """
        found = _FILLED_LINE.finditer(text, line_end(text, quoted.start()), line_end(text, quoted.end()))
        below = [self._cells(one[0]) for one in islice(found, LOOKAHEAD)]
        own = self._cells(text[slice(*line)]) if line else [""]
        before = self._cells(text[line[0] : quoted.start()]) if line else own
        width = self.width or width or mode(map(len, [own, *below]))
        return Enclosed(own, min(len(before), len(own)) - 1, below, width)

    def _record_width(self, text: str, line: tuple[int, int], quoted: re.Match[str]) -> int:
        """How many cells the record has if the quotes are a pair, up to one that opens another quote."""
        before = self._strict_cell.findall(self.separator + text[line[0] : quoted.start()])
        rest_of_line = text[quoted.end() : line_end(text, quoted.end())].rstrip("\r\n")
        after = self._strict_cell.findall(self.separator + rest_of_line)
        opening = (count for count, cell in enumerate(after, 1) if _is_open(cell))
        return len(before) - 1 + next(opening, len(after))

    def _is_ditto(self, text: str, quote: int) -> bool:
        """Whether the quote at the start of a cell is all of it, if it is taken as text."""
        return self._after_quoted.match(text, quote + 1) is not None


def _is_open(cell: str) -> bool:
    return cell.lstrip().startswith('"') and cell.count('"') % 2 == 1
