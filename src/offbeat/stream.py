"""Scoring data that comes in parts."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Unpack

import numpy as np

from offbeat.context import Progress, silent
from offbeat.deciding import Rule
from offbeat.detection import Detection, Frame
from offbeat.encoders.base import Cells
from offbeat.encoders.series import SeriesSchema
from offbeat.encoders.timeline import LateRowError, Tail
from offbeat.io.read import Data
from offbeat.io.table import ReadOptions

if TYPE_CHECKING:
    from offbeat.model import Model


@dataclass
class Stream:
    """Made by `Model.stream`. It remembers each machine's last rows, so that parts score as the whole would."""

    model: "Model"
    rule: Rule
    strict: bool = False  # refuse a row that is earlier than one already scored
    tails: dict[str, Tail] = field(default_factory=dict, repr=False)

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

    def examine(self, data: Data, *, progress: Progress = silent, **options: Unpack[ReadOptions]) -> Detection:
        """`Model.examine` on the next rows."""
        cells, model = self.read(data, **options), self.model
        return model.detection(cells, model.assess(cells, progress), self.rule, progress=progress)

    def detect(self, data: Data, **options: Unpack[ReadOptions]) -> Frame:
        """`Model.detect` on the next rows."""
        return self.examine(data, **options).frame()
