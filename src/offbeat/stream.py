"""Scoring data that comes in parts."""

from collections.abc import MutableMapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Unpack

import numpy as np
import polars as pl

from offbeat.context import Progress, silent
from offbeat.deciding import Rule
from offbeat.detection import Detection, Frame, sentences
from offbeat.encoders.base import Cells
from offbeat.encoders.groups import group_keys
from offbeat.encoders.series import SeriesSchema
from offbeat.encoders.timeline import LateRowError, Tail
from offbeat.io.read import Data
from offbeat.io.table import ReadOptions, Table

if TYPE_CHECKING:
    from offbeat.model import Model

SLICE_ROWS = 20_000  # explained at once by `results`; fewer take less memory, and more calls


@dataclass
class Stream:
    """Made by `Model.stream`. It remembers each machine's last rows, so that parts score as the whole would."""

    model: "Model"
    rule: Rule
    strict: bool = False  # refuse a row that is earlier than one already scored
    tails: MutableMapping[str, Tail] = field(default_factory=dict, repr=False)

    def read(self, data: Data, **options: Unpack[ReadOptions]) -> Cells:
        """Take in the next rows. Ones that are refused leave the stream as it was."""
        schema, table = self.model.schema, self.model.read(data, **options)
        if not isinstance(schema, SeriesSchema):
            return schema.read(table)
        cells = schema.read(table, self.tails)
        line = cells.line
        latest = np.array([self.tails[name].time if name in self.tails else -np.inf for name in line.names])
        if (late := line.times < latest[line.groups]).any():
            when = schema.clock.cells(table)[int(late.argmax())]
            said = f"In {table.source}, the time {when} is earlier than a row already scored."
            if self.strict:
                raise LateRowError(f"{said} Sort the rows by time, or write them to a file with -o.")
            cells.notices.append(f"{said} The windows started afresh there.")
        self.tails.update(line.tails)
        return cells

    def groups(self, table: Table) -> set[str]:
        """Return the keys in `tails` of the machines that have rows in `table`."""
        schema = self.model.schema
        if not isinstance(schema, SeriesSchema) or not schema.groups:
            return {""}
        return set(group_keys(table, schema.groups).unique().to_list())

    def results(self, cells: Cells) -> pl.DataFrame:
        """Return `Detection.results` for rows that `read` took in. This neither uses nor changes the history.

        Many rows are explained a slice at a time, since all their reasons as data would take ten times the memory.
        """
        model = self.model
        scored = model.assess(cells)
        if len(scored.scores) <= SLICE_ROWS:
            return model.detection(cells, scored, self.rule).results
        found = model.detection(cells, scored, self.rule, explained=np.empty(0, np.int64))
        reasons = []
        for start in range(0, len(scored.scores), SLICE_ROWS):
            flagged = found.flagged[start : start + SLICE_ROWS]
            explanation = model.explainer.explain(cells, start + np.flatnonzero(flagged), scored.details, silent)
            reasons.append(sentences(explanation.with_columns(pl.col("row") - start), len(flagged)))
        return found.results.with_columns(reason=pl.concat(reasons))

    def examine(self, data: Data, *, progress: Progress = silent, **options: Unpack[ReadOptions]) -> Detection:
        """`Model.examine` on the next rows."""
        cells, model = self.read(data, **options), self.model
        return model.detection(cells, model.assess(cells, progress), self.rule, progress=progress)

    def detect(self, data: Data, **options: Unpack[ReadOptions]) -> Frame:
        """`Model.detect` on the next rows."""
        return self.examine(data, **options).frame()
