"""Scoring data that comes in parts."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Unpack

from offbeat.calibration import check_rate
from offbeat.context import Progress, silent
from offbeat.detection import Detection, Frame
from offbeat.encoders.base import Cells
from offbeat.encoders.series import SeriesSchema
from offbeat.encoders.timeline import Tail
from offbeat.io.read import Data
from offbeat.io.table import ReadOptions

if TYPE_CHECKING:
    from offbeat.model import Model


@dataclass
class Stream:
    """Made by `Model.stream`. It remembers each machine's last rows, so that parts score as the whole would."""

    model: "Model"
    false_alarm_rate: float | None = None
    tails: dict[str, Tail] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        if self.false_alarm_rate is not None:
            check_rate(self.false_alarm_rate)

    def read(self, data: Data, **options: Unpack[ReadOptions]) -> Cells:
        """Take in the next rows. Ones that are refused leave the stream as it was."""
        schema, table = self.model.schema, self.model.read(data, **options)
        if not isinstance(schema, SeriesSchema):
            return schema.read(table)
        cells = schema.read(table, self.tails)
        self.tails.update(cells.line.tails)
        return cells

    def examine(self, data: Data, *, progress: Progress = silent, **options: Unpack[ReadOptions]) -> Detection:
        """`Model.examine` on the next rows."""
        cells, model = self.read(data, **options), self.model
        return model.detection(cells, model.assess(cells, progress), rate=self.false_alarm_rate, progress=progress)

    def detect(self, data: Data, **options: Unpack[ReadOptions]) -> Frame:
        """`Model.detect` on the next rows."""
        return self.examine(data, **options).frame()
