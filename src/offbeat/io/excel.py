"""Excel workbooks."""

from collections.abc import Collection
from datetime import datetime

import polars as pl

from offbeat.errors import OffbeatError, choices, listing
from offbeat.io.layout import HEAD_ROWS, Layout, find_header
from offbeat.io.table import Table


def read_workbook(data: bytes, table: Table, expected: Collection[str]) -> None:
    """Fill `table` from the named sheet, or else the one with most rows."""
    import fastexcel

    try:
        book = fastexcel.read_excel(data)
        name = table.options.get("sheet")
        if name is None:
            heights = {n: book.load_sheet(n, header_row=None, n_rows=0).total_height for n in book.sheet_names}
            name = max(heights, key=heights.__getitem__)
            if others := [n for n, height in heights.items() if height and n != name]:
                table.notices.append(
                    f'Read the sheet "{name}" of {table.source}, not {listing(others)}; --sheet chooses.'
                )
        elif name not in book.sheet_names:
            raise OffbeatError(f'{table.source} has no sheet "{name}". {choices(name, book.sheet_names)}')
        text = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
        exact = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="float").to_polars()
    except fastexcel.FastExcelError as error:
        raise OffbeatError(f"{table.source} is not a readable Excel workbook. Is it damaged or protected?") from error

    # As text, the library rounds numbers to nine decimals.
    grid = text.select(
        pl.when(pl.col(c).cast(pl.Float64, strict=False) != exact[c])
        .then(exact[c].cast(pl.String))
        .otherwise(c)
        .alias(c)
        for c in text.columns
    )
    rows = [
        [cell or "" for cell in row] for row in grid.head(HEAD_ROWS + (table.options.get("header_row") or 0)).rows()
    ]
    first, table.named = find_header(rows, table, expected)
    body = grid.slice(first + table.named)
    body = Layout.of(body, rows[first] if table.named else None, table).tidy(body, table)
    table.frame = pl.DataFrame([_typed(column) for column in body])


def _typed(column: pl.Series) -> pl.Series:
    """Give a column its type back, so that no decimal convention applies to it and outputs keep it."""
    if column.str.contains(r"^-?(0|[1-9]\d{0,14})$").all():
        return column.cast(pl.Int64)
    if column.str.contains(r"^-?(0|[1-9]\d{0,14})(\.\d*[1-9])?(e[-+]?\d+)?$").all():
        return column.cast(pl.Float64)
    if column.is_in(["true", "false"]).all():
        return column == "true"
    moments = column.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", strict=False)
    if moments.null_count() == column.null_count():
        if (moments.dt.year() > 1900).all():
            return moments
        elapsed = moments - datetime(1899, 12, 31)  # Excel counts times and durations from there
        return moments.dt.time() if (elapsed.dt.total_hours() < 24).all() else elapsed
    return column
