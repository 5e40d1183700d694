"""Reading workbooks: .xlsx, .xlsm, .xls and .ods. The cells become text, to find the table in, then typed columns."""

from collections.abc import Collection
from datetime import date, datetime, time, timedelta
from typing import Any

import polars as pl

from offbeat.io.layout import HEAD_ROWS, Layout, find_header
from offbeat.io.sheets import Sheet, load_sheet
from offbeat.io.stacking import same_numbers
from offbeat.io.table import Table

_WHOLE = r"^-?(0|[1-9][0-9]{0,14})$"
_FRACTION = r"^-?(0|[1-9][0-9]{0,14})(\.[0-9]*[1-9])?(e[-+][0-9]+)?$"
_EITHER_MARK = r"^-?[1-9][0-9]{0,2}\.[0-9]{3}$"  # about one, or about a thousand
_MARKED_NUMBER = r"^\W*[0-9' ]+[.,][0-9.,]*[0-9]\D{0,9}$"
_SECONDS = r"[0-5][0-9](\.[0-9]{1,6})?"
_MOMENT = rf"^[0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}} [0-9]{{2}}:[0-9]{{2}}:{_SECONDS}$"
_CLOCK = rf"^([01][0-9]|2[0-3]):[0-5][0-9]:{_SECONDS}$"
# As `_spelt` writes one, which the sign tells from a time of day; or as an .ods file gives one outside 0 to 24 hours.
_DURATION = r"^([-+][0-9]{1,9}:[0-9]{2}:[0-9]{2}\.[0-9]{6}|-?PT[0-9]{2,9}H[0-9]{2}M[0-9]{2}(\.[0-9]+)?S)$"
_DURATION_PARTS = r"^(?<sign>-?)\D*(?<hours>[0-9]+)\D(?<minutes>[0-9]+)\D(?<seconds>[0-9.]+)"

DAY = timedelta(days=1)
DAY_ZERO = datetime(1899, 12, 30)  # from which programs that have dates before 1900 count them
DAY_ZERO_1904 = datetime(1904, 1, 1)
CALENDAR_SPAN = datetime.max - datetime.min
LONGEST_CLOCK_SPAN = timedelta(days=366)  # beyond it, a cell among times of day is a date and no sum of hours


def read_workbook(data: bytes, table: Table, expected: Collection[str]) -> None:
    """Fill `table` from the named sheet, or else the one with most rows."""
    sheet = load_sheet(data, table)
    header_row = table.options.get("header_row")
    columns = sheet.columns | _beyond_the_clock(data, sheet)
    filled = pl.DataFrame({str(position): _text(cells) for position, cells in columns.items()})
    grid = _with_empty_rows(filled, sheet.positions, start=0 if header_row else sheet.positions[0])

    head = grid.head(HEAD_ROWS + (header_row or 0))
    rows = [[cell or "" for cell in row] for row in head.rows()]
    first, table.named = find_header(rows, table, expected)
    body = grid.slice(first + table.named)
    body = Layout.of(body, rows[first] if table.named else None, table).tidy(body, table)
    table.frame = pl.DataFrame([_typed(column) for column in body])
    if not table.options.get("decimal") and _has_points_among_text(table.frame, sheet):
        table.options["decimal"] = "."


def _has_points_among_text(frame: pl.DataFrame, sheet: Sheet) -> bool:
    """Whether numbers like 1.234 became text, beside an error cell say, and no cell of text has a mark of its own."""
    if not any(column.str.contains(_EITHER_MARK).any() for column in frame if column.dtype == pl.String):
        return False
    texts = pl.Series(
        [cell for cells in sheet.columns.values() for cell in cells if type(cell) is str], dtype=pl.String
    )
    return not texts.str.contains(_MARKED_NUMBER).any()


def _with_empty_rows(filled: pl.DataFrame, positions: list[int], start: int) -> pl.DataFrame:
    height = positions[-1] + 1 - start
    if height == filled.height:
        return filled
    sources = pl.repeat(None, height, dtype=pl.UInt32, eager=True)
    sources.scatter(pl.Series(positions) - start, pl.int_range(filled.height, dtype=pl.UInt32, eager=True))
    return filled.select(pl.all().gather(sources))


def _beyond_the_clock(data: bytes, sheet: Sheet) -> dict[int, list[Any]]:
    """Read again the columns with times of day, which may stand for something else.

    python-calamine gives any date cell below 1 as a time of day, also a date before 1900 or a negative time, and a
    sum of hours that is formatted as a time of day as a date. fastexcel can give the numbers in those cells.
    """
    doubtful = [position for position, cells in sheet.columns.items() if time in set(map(type, cells))]
    if not doubtful:
        return {}
    import fastexcel

    try:
        book = fastexcel.read_excel(data)  # which `load_sheet` has shown to fit in memory
        again = book.load_sheet(sheet.name, header_row=None, skip_rows=0, use_columns=doubtful, dtypes="duration")
        spans = again.to_polars()[sheet.positions]
    except fastexcel.FastExcelError:  # it knows fewer of Excel's error values
        return {}
    return {
        position: _settled(sheet.columns[position], column.clip(-CALENDAR_SPAN, CALENDAR_SPAN).to_list())
        for position, column in zip(doubtful, spans, strict=True)
    }


def _settled(cells: list[Any], spans: list[timedelta | None]) -> list[Any]:
    """Return a column's cells, given each date cell's distance from the workbook's day zero."""
    dated = {i: span for i, span in enumerate(spans) if span is not None and isinstance(cells[i], date | time)}
    outside = [span for span in dated.values() if not timedelta(0) <= span < DAY]
    if not outside:
        return cells
    are_durations = max(map(abs, outside)) < LONGEST_CLOCK_SPAN and any(span % DAY for span in dated.values())
    if are_durations:
        return [dated.get(i, cell) for i, cell in enumerate(cells)]
    first_days = {cells[i].toordinal() - span.days for i, span in dated.items() if isinstance(cells[i], date)}
    day_zero = DAY_ZERO_1904 if DAY_ZERO_1904.toordinal() in first_days else DAY_ZERO
    early = {i: day_zero + span for i, span in dated.items() if datetime.min - day_zero <= span < timedelta(0)}
    return [early.get(i, cell) for i, cell in enumerate(cells)]


def _text(cells: list[Any]) -> pl.Series:
    """Spell out a column. Numbers, the bulk of most sheets, are done all at once."""
    numbers = pl.Series([cell if type(cell) is float else None for cell in cells], dtype=pl.Float64)
    whole = numbers.cast(pl.Int64, strict=False)
    digits = pl.when(whole == numbers).then(whole.cast(pl.String)).otherwise(numbers.cast(pl.String))
    text = pl.select(digits).to_series()
    others = numbers.is_null().arg_true()
    return text.scatter(others, pl.Series([_spelt(cells[i]) for i in others.to_list()], dtype=pl.String))


def _spelt(cell: Any) -> str | None:
    if cell is None or isinstance(cell, str):
        return cell
    if isinstance(cell, datetime):
        return cell.isoformat(" ", "milliseconds" if cell.microsecond and not cell.microsecond % 1000 else "auto")
    if isinstance(cell, date):
        return f"{cell} 00:00:00"
    if isinstance(cell, timedelta):
        hours, rest = divmod(abs(cell), timedelta(hours=1))
        minutes, seconds = divmod(rest.seconds, 60)
        sign = "-" if cell < timedelta(0) else "+"
        return f"{sign}{hours}:{minutes:02}:{seconds:02}.{rest.microseconds:06}"
    return str(cell).lower()  # a whole number, a truth value or a time of day


def _typed(column: pl.Series) -> pl.Series:
    """Give a column its type back, so that no decimal convention applies to it and outputs keep it."""
    if _all_match(column, _WHOLE):
        return column.cast(pl.Int64)
    if _all_match(column, _FRACTION):
        numbers = column.cast(pl.Float64)
        return numbers if same_numbers(column, numbers) else column
    if _all_match(column, "^(true|false)$"):
        return column == "true"
    if _all_match(column, _MOMENT):
        moments = column.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="us", strict=False)
        return moments if moments.null_count() == column.null_count() else column
    if _all_match(column, _CLOCK):
        return column.str.to_time("%H:%M:%S%.f")
    if column.str.contains(_DURATION).any():
        return _durations(column)
    return column


def _all_match(column: pl.Series, pattern: str) -> bool:
    return column.head(1).str.contains(pattern).all() and column.str.contains(pattern).all()


def _durations(column: pl.Series) -> pl.Series:
    """Type a column of durations. If it has other cells too, they stay, and the durations become seconds as text."""
    is_duration = column.str.contains(_DURATION) | column.str.contains(_CLOCK)
    parts = column.set(~is_duration, None).str.extract_groups(_DURATION_PARTS).struct.unnest()
    minutes = parts["hours"].cast(pl.Int64) * 60 + parts["minutes"].cast(pl.Int64)
    microseconds = minutes * 60_000_000 + (parts["seconds"].cast(pl.Float64) * 1e6).round().cast(pl.Int64)
    microseconds *= 1 - 2 * (parts["sign"] == "-").cast(pl.Int64)
    if is_duration.all():
        return microseconds.cast(pl.Duration("us")).alias(column.name)
    seconds = (microseconds / 1e6).cast(pl.String).str.strip_suffix(".0")
    return seconds.fill_null(column).alias(column.name)
