"""Writing a workbook. Text is never a formula or a link, and a value that Excel would change is written as text."""

import io
import math
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from typing import IO, Any

import polars as pl

from offbeat.errors import OffbeatError
from offbeat.io.stacking import as_text
from offbeat.io.write_text import flat

MOST_ROWS, MOST_COLUMNS, MOST_CHARACTERS = 1_048_575, 16_384, 32_767
EXCEL_DIGITS = 15  # of a number that Excel shows, and keeps when a cell is edited
BLOCK_CELLS = 200_000  # held as Python objects at a time

DAY_MILLISECONDS = 86_400_000
UNIX_EPOCH_DAY = 25_569  # Excel's number for 1 January 1970
FIRST_DAY = 61  # 1 March 1900. Before it, programs disagree by a day or show nothing.
END_DAY = 2_958_466  # 1 January 10000


class _AllDigits(float):
    """XlsxWriter formats numbers with 16 digits, and a float may need 17."""

    def __format__(self, _: str) -> str:
        return repr(self).upper()


class _Buffer(io.BytesIO):
    """Stays open, because after a failure XlsxWriter leaves a zip file that writes here when it is collected."""

    def close(self) -> None:
        pass


def write_workbook(frames: Iterator[pl.DataFrame], file: IO[bytes]) -> None:
    """Write the frames as one sheet. Temporary files are removed however it ends."""
    import xlsxwriter

    frame = _collected(frames)
    packed = _Buffer()
    with tempfile.TemporaryDirectory(prefix="offbeat-") as folder:
        book = xlsxwriter.Workbook(packed, {"constant_memory": True, "tmpdir": folder, "use_zip64": True})
        sheet = book.add_worksheet("results")
        try:
            _fill(book, sheet, frame)
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None  # the OSError that it wraps
        finally:
            for temporary in (sheet.row_data_fh, sheet.fh):  # which the library leaves open after a failure
                with suppress(OSError):
                    temporary.close()
    file.write(packed.getvalue())


def _collected(frames: Iterator[pl.DataFrame]) -> pl.DataFrame:
    """Join the frames, and refuse at the first that a sheet has no room for."""
    kept, rows = [], 0
    for frame in frames:
        columns = [column if column.dtype == pl.Duration else flat(column) for column in frame]
        texts = [pl.Series(frame.columns), *(column for column in columns if column.dtype == pl.String)]
        has_long_cell = any((text.str.len_chars() > MOST_CHARACTERS).any() for text in texts)
        rows += frame.height
        if rows > MOST_ROWS or frame.width > MOST_COLUMNS or has_long_cell:
            raise OffbeatError(
                f"An Excel sheet holds {MOST_ROWS:,} rows, {MOST_COLUMNS:,} columns and {MOST_CHARACTERS:,} "
                "characters a cell; these results need more. Write .csv or .parquet instead."
            )
        kept.append(pl.DataFrame(columns))
    return pl.concat(kept)


def _fill(book: Any, sheet: Any, frame: pl.DataFrame) -> None:
    frame = pl.DataFrame([as_text(column) if _is_too_exact(column) else column for column in frame])
    styles = [_date_style(column) for column in frame]
    formats = [book.add_format({"num_format": style}) if style else None for style in styles]
    bold = book.add_format({"bold": True})
    sheet.freeze_panes(1, 0)
    for j, (name, style) in enumerate(zip(frame.columns, styles, strict=True)):
        sheet.set_column(j, j, min(max(len(name) + 2, len(style) + 1, 10), 40))
        sheet.write_string(0, j, name, bold)
    for i, row in enumerate(_rows(frame), 1):
        for j, cell in enumerate(row):
            if isinstance(cell, str):
                sheet.write_string(i, j, cell)
            elif isinstance(cell, bool):
                sheet.write_boolean(i, j, cell)
            elif cell is not None:
                sheet.write_number(i, j, cell, formats[j])


def _is_too_exact(column: pl.Series) -> bool:
    """Whether a column of times has a zone, or parts of a millisecond. Excel has neither."""
    if getattr(column.dtype, "time_zone", None):
        return True
    return column.dtype.is_temporal() and bool((column.to_physical() % _ticks_a_millisecond(column) != 0).any())


def _ticks_a_millisecond(column: pl.Series) -> int:
    unit = "ns" if column.dtype == pl.Time else getattr(column.dtype, "time_unit", "ms")
    return {"ns": 1_000_000, "us": 1000, "ms": 1}[unit]


def _milliseconds(column: pl.Series) -> pl.Series:
    ticks = column.to_physical().cast(pl.Int64)
    return ticks * DAY_MILLISECONDS if column.dtype == pl.Date else ticks // _ticks_a_millisecond(column)


def _date_style(column: pl.Series) -> str:
    """Return the number format of a column of dates, times or durations; for any other, nothing."""
    if not column.dtype.is_temporal():
        return ""
    styles = {pl.Date: "yyyy-mm-dd", pl.Datetime: "yyyy-mm-dd hh:mm:ss", pl.Time: "hh:mm:ss", pl.Duration: "[h]:mm:ss"}
    style = next(style for dtype, style in styles.items() if column.dtype == dtype)
    has_fractions = (_milliseconds(column) % 1000 != 0).any()
    return f"{style}.000" if has_fractions else style


def _rows(frame: pl.DataFrame) -> Iterator[tuple[Any, ...]]:
    for block in frame.iter_slices(max(BLOCK_CELLS // frame.width, 1)):
        yield from zip(*map(_cells, block), strict=True)


def _cells(column: pl.Series) -> list[Any]:
    """Return for each value a number, a boolean, text or None."""
    if column.dtype.is_temporal():
        return _day_cells(column)
    if column.dtype.is_float():
        return [_float_cell(value) for value in column.to_list()]
    if column.dtype.is_decimal():
        return [_decimal_cell(value) for value in column.to_list()]
    if column.dtype.is_integer():
        return [str(value) if value and abs(value) >= 10**EXCEL_DIGITS else value for value in column.to_list()]
    return column.to_list()


def _day_cells(column: pl.Series) -> list[Any]:
    """Count in days as Excel does, but spell out the dates outside its calendar, and negative durations."""
    is_date = column.dtype in (pl.Date, pl.Datetime)
    start = UNIX_EPOCH_DAY * DAY_MILLISECONDS if is_date else 0
    days = (_milliseconds(column) + start) / DAY_MILLISECONDS
    outside = ((days < (FIRST_DAY if is_date else 0)) | (days >= END_DAY)).arg_true()
    cells = [_float_cell(day) for day in days.to_list()]
    for position, text in zip(outside, as_text(column.gather(outside)), strict=True):
        cells[position] = text
    return cells


def _float_cell(value: float | None) -> float | str | None:
    if value is None or math.isnan(value):
        return None
    if math.isinf(value) or 0 < abs(value) < sys.float_info.min:  # Excel has no infinity, and makes the tiniest zero
        return repr(value)
    return _AllDigits(value)


def _decimal_cell(value: Decimal | None) -> float | str | None:
    if value is None:
        return None
    is_short = Decimal(f"{float(value):.{EXCEL_DIGITS}g}") == value and abs(value) < 10**EXCEL_DIGITS
    return _AllDigits(value) if is_short else f"{value:f}"
