"""The evidence that the lines between two quotes of a CSV file are rows of its table, and not the text of one cell."""

import re
from dataclasses import dataclass
from functools import cached_property

from offbeat.io.layout import is_gap, is_number

# So many lines like rows show a quote to be stray, whatever closes it. More would keep longer tables that are pasted
# into a cell whole, and hold up a pipe for longer.
LOOKAHEAD = 50
LEAST_ALIKE = 0.75  # the share of the lines that must be like rows; less would split more real cells

_NUMERIC = ("number", "time")
_INCHES = re.compile(r'(.*[ x])?\d{1,3}([.,/]\d+)?"')
_DATE_OR_TIME = re.compile(r"\d[-/:]\d")


@dataclass
class Enclosed:
    """Lines as cells, with their quotes taken as text. The quote's own line shows the types of the columns."""

    own: list[str]
    column: int  # of the quote
    below: list[list[str]]  # up to `LOOKAHEAD` lines, or to that of the next quote
    width: int  # of the table

    @cached_property
    def _types(self) -> list[str | None]:
        known = self.own[: self.column + 1] if len(self.own) > self.width else self.own
        return list(map(_type, known))

    @cached_property
    def _typed(self) -> list[list[str]]:
        return list(filter(self._has_types, self.below))

    @cached_property
    def _as_wide(self) -> list[list[str]]:
        return [cells for cells in self.below if len(cells) == self.width and not _has_escapes(cells)]

    def _has_types(self, cells: list[str]) -> bool:
        """Whether a line agrees with the quote's own wherever both have a value. Either may omit its last cells."""
        if self.width == 1:
            return len(cells) == 1 and _type(cells[0]) in _NUMERIC
        if not 1 < len(cells) <= self.width or _has_escapes(cells):
            return False
        if any(cell[:1] == " " != above[:1] for cell, above in zip(cells, self.own, strict=False)):  # as in prose
            return False
        pairs = zip(map(_type, cells), self._types, strict=False)
        agreements = [found == wanted for found, wanted in pairs if found and wanted]
        return bool(agreements) and all(agreements)

    def _are_most(self, lines: list[list[str]]) -> bool:
        return bool(lines) and len(lines) >= LEAST_ALIKE * len(self.below)

    def numbers(self) -> int:
        """How many numbers, dates and times stand where the quote's own line leads one to expect them."""
        columns = [j for j, wanted in enumerate(self._types) if wanted in _NUMERIC]
        return sum(is_number(cells[j]) for cells in self._typed for j in columns if j < len(cells))

    def may_be_rows(self) -> bool:
        """Whether half of the lines have the table's types or its width."""
        rows = max(len(self._typed), len(self._as_wide))
        return 2 * rows >= len(self.below) and not _has_escapes(self.own)

    def are_table(self) -> bool:
        """Whether most of the lines have the table's types, and the quote's own line is enough to show those."""
        is_list = self._types[self.column] in _NUMERIC  # a list of numbers in a cell fits many tables
        return self._are_most(self._typed) and not is_list and len(self.own) >= min(self.width, 2)

    def end_with_ditto(self, closing: list[str]) -> bool:
        """Whether rows lead to a ditto mark. `closing` has the cells of the next quote's line, up to that quote."""
        if not closing or closing[-1].strip() != '"':
            return False
        is_below = len(closing) == self.column + 1
        if self.are_table():
            return is_below or len(self.below[-1]) == self.width
        is_grid = len(self.own) == self.width > 1 and self._are_most(self._as_wide)
        return is_below and is_grid and len(self.below) > 1

    def end_with_mark(self, closing: list[str]) -> bool:
        """Whether the next quote is a ditto mark, or an inch mark in a column where few cells end with a number."""
        if len(closing) != self.column + 1:
            return False
        others = [cells[self.column] + '"' for cells in self.below[:-1] if len(cells) > self.column]
        is_inch_mark = _INCHES.fullmatch(closing[-1].strip()) is not None and not any(map(_INCHES.fullmatch, others))
        is_ditto = self.column > 0 and closing[-1].strip() == '"'  # a real cell may end with a line break
        return is_inch_mark or is_ditto

    def deserve_notice(self) -> bool:
        """Whether a reader should be told that they were kept as one cell. An address with one comma is let pass."""
        as_wide = [cells for cells in self.below if len(cells) == self.width]
        is_prose = all(cell.startswith(" ") for cells in as_wide for cell in cells[1:])
        is_many = len(as_wide) > 1 or len(self.below) == LOOKAHEAD
        return is_many or not is_prose or self.width == 1 or bool(self._typed)


def _has_escapes(cells: list[str]) -> bool:
    """Whether quotes are doubled outside a quoted cell, as only a program that writes real CSV leaves them."""
    return any('""' in cell and not cell.strip()[0] == cell.strip()[-1] == '"' for cell in cells)


def _type(cell: str) -> str | None:
    """What a cell holds; None for no value."""
    value = cell.strip('" ')
    if is_number(value):
        return "time" if _DATE_OR_TIME.search(value) else "number"
    return None if is_gap(value) else "text"
