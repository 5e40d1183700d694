"""Writing CSV and TSV in which no text, headings included, is a formula."""

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import IO, NamedTuple

import polars as pl

from offbeat.io.stacking import as_text
from offbeat.io.table import distinct_names
from offbeat.kernels import each

_FORMULA = r"^(\s*[-+=@]|[\t\r])"
# A signed amount. No word is followed by a number that could make it a cell's address, as in -USD5 or -5 m2.
_NUMBER = r"[\d.,'\s]*([eE][-+]?\d+)?"
_UNIT = r"[\p{L}°²³]{1,12}(/(s|sec|min|h|hr|d|day|[mdk]?[lLg]))?"
_UNITS = rf"{_UNIT}(\d+[a-z]+| [\d.]+ ?{_UNIT})*( {_UNIT})?"  # also 1m30s, 7 lb 4 oz and 5 USD CR
_BARE = rf"\p{{Sc}}?{_NUMBER}\s?[%\p{{Sc}}]?"
_WITH_WORDS = rf"(\p{{Sc}}|[A-Z]{{3}} )?\s?\.?\d{_NUMBER}\s?(\p{{Sc}} )?({_UNITS})?"
_HARMLESS = rf"^\s*[-+]({_BARE}|{_WITH_WORDS})\s*$"
THREADED_ROWS = 5000  # in a smaller frame, starting threads costs more than they save


class Section(NamedTuple):
    """The rows of one frame in a text file."""

    columns: list[str]
    size: int  # in bytes, with the headings if it is the first


def flat(column: pl.Series) -> pl.Series:
    """Spell out the values that a single cell cannot hold."""
    is_awkward = column.dtype in (pl.Duration, pl.Binary, pl.Categorical, pl.Enum, pl.Int128, pl.UInt128)
    return as_text(column) if is_awkward or column.dtype.is_nested() else column


def write_sections(frames: Iterable[pl.DataFrame], file: IO[bytes], separator: str) -> list[Section]:
    """Write the first frame's headings, then the rows of each frame at once, in whatever columns it has."""
    sections: list[Section] = []
    for frame in frames:
        text = _encoded(_safe(frame), separator, headed=not sections)
        file.write(text)
        file.flush()
        columns = frame.columns
        if sections and columns == sections[-1].columns:
            columns = sections[-1].columns  # one list for all, however long a pipe runs
        sections.append(Section(columns, len(text)))
    return sections


def write_stream(
    frames: Iterable[pl.DataFrame], file: IO[bytes], separator: str, left_out: Callable[[list[str]], None]
) -> None:
    """Write each frame at once, under the first one's headings. `left_out` is told of each later column once."""
    headings: list[str] = []
    seen: set[str] = set()
    for frame in frames:
        is_first = not seen
        new = [name for name in frame.columns if name not in seen]
        seen.update(new)
        if is_first:
            headings = new
        elif new:
            left_out(new)
        file.write(_encoded(_safe(_under(headings, frame)), separator, headed=is_first))
        file.flush()


def realign(
    source: IO[bytes], sections: Sequence[Section], file: IO[bytes], headings: list[str], separator: str
) -> None:
    """Copy what `write_sections` wrote to `source`, with every cell under its own of the `headings`."""
    shown = _safe_names(headings)
    for position, frame in enumerate(_read_sections(source, sections, separator)):
        aligned = _under(headings, frame)
        aligned.columns = shown
        file.write(_encoded(aligned, separator, headed=position == 0))


def _read_sections(source: IO[bytes], sections: Sequence[Section], separator: str) -> Iterator[pl.DataFrame]:
    for position, section in enumerate(sections):
        # Each is read below a line of headings, so that no mark at the start of its first cell is taken for a BOM.
        made_up = separator.join(map(str, range(len(section.columns))))
        text = f"{made_up}\n".encode() + source.read(section.size)
        frame = pl.read_csv(text, separator=separator, infer_schema=False)
        frame.columns = section.columns
        yield frame.slice(1) if position == 0 else frame


def _under(headings: list[str], frame: pl.DataFrame) -> pl.DataFrame:
    if frame.columns == headings:
        return frame
    empty = pl.repeat(None, frame.height, dtype=pl.String, eager=True)
    return pl.DataFrame({name: frame.get_column(name, default=empty) for name in headings})


def _encoded(frame: pl.DataFrame, separator: str, *, headed: bool) -> memoryview:
    text = io.BytesIO()
    frame.write_csv(text, separator=separator, include_header=headed)
    return text.getbuffer()


def _safe_names(names: list[str]) -> list[str]:
    return distinct_names(_defused(pl.Series(names, dtype=pl.String)))


def _safe(frame: pl.DataFrame) -> pl.DataFrame:
    names = _safe_names(frame.columns)
    columns = [flat(column).alias(name) for column, name in zip(frame, names, strict=True)]
    return pl.DataFrame(each(_defused, columns, worth=len(frame) > THREADED_ROWS))


def _defused(column: pl.Series) -> pl.Series:
    """Put an apostrophe before cells that a spreadsheet would run."""
    if column.dtype != pl.String:
        return column
    suspects = column.str.contains(_FORMULA).arg_true()
    cells = column.gather(suspects)
    risky = ~cells.str.contains(_HARMLESS)
    return column.clone().scatter(suspects.filter(risky), "'" + cells.filter(risky)) if risky.any() else column
