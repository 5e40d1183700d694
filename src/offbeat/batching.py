"""Detection on data that is read, scored and handed on a batch at a time."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

import numpy as np
import polars as pl

from offbeat.arrays import Ints
from offbeat.context import Progress, silent
from offbeat.deciding import Rule
from offbeat.detection import Detection
from offbeat.encoders import dates
from offbeat.encoders.base import Cells
from offbeat.encoders.clock import Clock
from offbeat.encoders.columns import TimestampColumn, unclear_date
from offbeat.encoders.schema import Schema
from offbeat.encoders.series import SeriesSchema
from offbeat.errors import OffbeatError
from offbeat.io.iterators import listed_if_names
from offbeat.io.read import Data, joined, read_batches
from offbeat.io.sources import table_files
from offbeat.io.table import ReadOptions, Table

if TYPE_CHECKING:
    from offbeat.model import Model


def from_a_pipe(data: Data) -> bool:
    """Whether `data` names something that can be read only once."""
    return any(str(path) == "-" or path.is_fifo() or path.is_char_device() for path in table_files(data))


def _consistent(model: "Model", tables: Iterable[Table]) -> Iterator[Table]:
    """Hold each file to the order of day and month that any of its batches shows."""
    schema = model.schema
    dated: dict[str, TimestampColumn | Clock] = {
        c.name: c for c in schema.columns if isinstance(c, TimestampColumn) and c.weekly
    }
    if isinstance(schema, SeriesSchema) and schema.clock.form == "dates" and schema.clock.column:
        dated[schema.clock.column] = schema.clock
    orders = {name: column.order for name, column in dated.items()}
    guessed: dict[tuple[str, str], str] = {}
    for table in tables:
        for name, own in table.match([] if table.options.get("dates") else list(orders)).items():
            shown, unclear = dates.date_order(table.frame[own], orders[name], dated[name].style)
            if shown == orders[name] and unclear:
                guessed[table.source, name] = unclear
            elif shown != orders[name]:
                if example := guessed.get((table.source, name)):  # earlier rows were read the other way
                    raise unclear_date(table, own, example)
                table.options["dates"] = "day-first" if shown == "day-first" else "month-first"
        yield table


def _with_late_fields(model: "Model", tables: Iterable[Table]) -> Iterator[Table]:
    """Let a file's first batch of records lack a scored field if a later one has it, as the whole file then does."""
    schema = model.schema if isinstance(model.schema, Schema) else getattr(model.schema, "table", None)
    for table in tables:
        is_first = table.records and not table.continued
        is_file = table.stored is not None and Path(table.source).is_file()
        if schema and is_first and is_file and (lacking := schema.lacking(table)):
            for later in read_batches(Path(table.source), **table.options):
                lacking &= schema.lacking(replace(later, continued=False))
                if not lacking:
                    table = replace(table, continued=True)
                    break
        yield table


def _read(model: "Model", tables: Iterable[Table], *, strict: bool = False) -> Iterator[Cells]:
    stream, marks = replace(model.stream(), strict=strict), dict[str, str | None]()
    for table in _consistent(model, _with_late_fields(model, tables)):
        cells = stream.read(replace(table, earlier_decimal=marks.get(table.source)))
        if any(
            text.dtype == pl.String and text.head(200).str.contains(r"\d[.,]\d").any()
            for text in cells.written.values()
        ):
            marks[table.source] = cells.decimal  # so that a batch with no telling cell is read as the others were
        yield cells


def examine_tables(
    model: "Model", tables: Iterable[Table], rule: Rule, progress: Progress = silent, *, strict: bool = False
) -> Iterator[Detection]:
    """The batches of one input, in turn. With `strict`, a series must be in order across them."""
    for cells in _read(model, tables, strict=strict):
        yield model.detection(cells, model.assess(cells, progress), rule, progress=progress)


def count_p_values(model: "Model", tables: Iterable[Table], progress: Progress = silent) -> Ints:
    """How many rows have each of the possible p-values, from the lowest."""
    counts = np.zeros(len(model.calibration.scores) + 1, np.int64)
    for cells in _read(model, tables):
        p_values = model.calibration.p_values(model.assess(cells, progress).scores)
        counts += np.bincount((p_values * len(counts)).round().astype(np.int64) - 1, minlength=len(counts))
    return counts


def examine_batches(
    model: "Model", data: Data, rule: Rule, progress: Progress, **options: Unpack[ReadOptions]
) -> Iterator[Detection]:
    """See `Model.batches`."""
    data = listed_if_names(data)
    read = partial(read_batches, data, model.schema.names, **options)
    if rule.fdr is not None and not table_files(data):  # an iterator can be read only once
        return examine_tables(model, [joined(read())], rule, progress)
    if rule.fdr is not None:
        if from_a_pipe(data):
            raise OffbeatError(
                "A pipe has no false discovery rate: that needs all the rows before any can be decided, and a pipe "
                "can be read only once. Save the rows to a file, or use the false-alarm rate."
            )
        rule = rule.counted(count_p_values(model, read(), progress))
    return examine_tables(model, read(), rule, progress, strict=not from_a_pipe(data))
