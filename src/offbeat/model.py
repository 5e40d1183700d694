"""A fitted model: it scores, decides and explains, and never changes while it does."""

from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from typing import Any, Unpack

import numpy as np

from offbeat import storage
from offbeat.arrays import Bools, Floats
from offbeat.attribution import Examples
from offbeat.breaches import Breach, Escalation, Limits
from offbeat.calibration import Calibration, check_rate, discoveries, percent
from offbeat.context import Progress, silent
from offbeat.detection import Detection, Frame
from offbeat.detectors import Detector
from offbeat.encoders.schema import Cells, Schema
from offbeat.errors import OffbeatError
from offbeat.io.read import Data, read_table
from offbeat.io.table import ReadOptions, Table
from offbeat.reasons import Explainer
from offbeat.scorer import Scorer


@storage.stored("model")
@dataclass(repr=False, eq=False)
class Model:
    """Made by `offbeat.fit` or `offbeat.load`. A row is flagged if its score is above `threshold`."""

    schema: Schema
    scorer: Scorer
    limits: Limits
    escalation: Escalation
    calibration: Calibration
    examples: Examples
    false_alarm_rate: float
    threshold: float
    training_rows: int
    seed: int
    notices: list[str] = field(default_factory=list)  # what `fit` had to say

    def __repr__(self) -> str:
        return (
            f"<offbeat.Model: {self.detector.name} on {len(self.schema.scored)} columns of "
            f"{self.training_rows:,} rows, false-alarm rate {self.false_alarm_rate:g}>"
        )

    @property
    def detector(self) -> Detector:
        """The fitted detector, which takes encoded arrays."""
        return self.scorer.detector

    def read(self, data: Data, **options: Unpack[ReadOptions]) -> Table:
        """Read data once, to pass it to several methods."""
        return read_table(data, [column.name for column in self.schema.scored], **options)

    def score(self, data: Data, *, progress: Progress = silent, **options: Unpack[ReadOptions]) -> Floats:
        """The anomaly score of each row; higher is more anomalous."""
        return self.score_cells(self.schema.read(self.read(data, **options)), progress)

    def detect(
        self,
        data: Data,
        *,
        false_alarm_rate: float | None = None,
        fdr: float | None = None,
        progress: Progress = silent,
        **options: Unpack[ReadOptions],
    ) -> Frame:
        """One row for each row of `data`: `anomaly_score`, `p_value`, `is_anomaly` and `reason`.

        `false_alarm_rate` replaces the model's own for this call. `fdr` instead bounds the expected
        share of false alarms among this batch's alarms. A pandas frame gets pandas, with its index.
        """
        found = self.examine(data, false_alarm_rate=false_alarm_rate, fdr=fdr, progress=progress, **options)
        return found.frame()

    def explain(
        self,
        data: Data,
        *,
        false_alarm_rate: float | None = None,
        fdr: float | None = None,
        progress: Progress = silent,
        **options: Unpack[ReadOptions],
    ) -> Frame:
        """The reasons as data: a line for each column named for each flagged row.

        The columns are `row` (its position in `data`), `rank`, `column`, `value`, `expected`,
        `contribution` (the fall in the detector's score when the value is put back), `breach` and `text`.
        """
        found = self.examine(data, false_alarm_rate=false_alarm_rate, fdr=fdr, progress=progress, **options)
        return found.explanation_frame()

    def examine(
        self,
        data: Data,
        *,
        false_alarm_rate: float | None = None,
        fdr: float | None = None,
        progress: Progress = silent,
        **options: Unpack[ReadOptions],
    ) -> Detection:
        """What `detect` and `explain` return, from one pass, with notices such as "the data may have shifted"."""
        if fdr is not None and false_alarm_rate is not None:
            raise OffbeatError("Give a false-alarm rate or a false discovery rate, not both.")
        fdr = None if fdr is None else check_rate(fdr, "The false discovery rate")
        rate = self.false_alarm_rate if false_alarm_rate is None else check_rate(false_alarm_rate)
        table = self.read(data, **options)
        cells = self.schema.read(table)
        scores = self.score_cells(cells, progress)
        p_values = self.calibration.p_values(scores)

        flagged: Bools = scores > (self.threshold if false_alarm_rate is None else self.calibration.threshold(rate))
        notices = [self.calibration.shift(int(flagged.sum()), len(scores), rate)]
        if fdr is None:
            rule = f"at a false-alarm rate of {percent(self.calibration.promised(rate))}"
            notices.append(self.calibration.shortfall(rate))
        else:
            rule = f"at a false discovery rate of {percent(fdr)}"
            flagged = discoveries(p_values, fdr)
            notices.append(None if flagged.any() else self.calibration.discovery_floor(len(scores), fdr))
        explanation = self.explainer.explain(cells, np.flatnonzero(flagged), progress)
        return Detection.of(table, cells, scores, p_values, flagged, explanation, rule, [*table.notices, *notices])

    def score_cells(self, cells: Cells, progress: Progress = silent) -> Floats:
        """`score` for a table that the schema has read."""
        scores = self.scorer.score(cells.values, progress)
        for part in self.scorer.batches(len(scores)):
            scores[part] = self.escalation.apply(scores[part], self.limits.check(cells.values[part]))
        return scores

    @cached_property
    def explainer(self) -> Explainer:
        """Gives reasons for any rows, flagged or not."""
        return Explainer(self.schema.fields, self.scorer, self.limits, self.escalation, self.examples)

    def info(self) -> dict[str, Any]:
        """What the model holds, as plain data."""
        rate = self.false_alarm_rate
        return {
            "detector": self.detector.name,
            "settings": self.detector.settings(),
            "seed": self.seed,
            "training_rows": self.training_rows,
            "training_rows_held": len(self.detector.kept_rows()),
            "group_averages_held": 0 if self.examples.averages is None else len(self.examples.averages),
            "false_alarm_rate": rate,
            "promised_rate": self.calibration.promised(rate),
            "rate_interval_90": list(self.calibration.interval(rate)),
            "threshold": self.threshold,
            "calibration": self.calibration.method,
            "held_out_rows": len(self.calibration.scores),
            "forced_alarms": [kind.label for kind in Breach if self.escalation.levels[kind].any()],
            "columns": [{"name": c.name, "type": c.type, "note": c.describe()} for c in self.schema.columns],
            "notices": list(self.notices),
        }

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model to one file, whole or not at all."""
        storage.save(self, path)


def load(path: str | PathLike[str]) -> Model:
    """Read a model that `Model.save` or `offbeat fit` wrote. No code in the file is run."""
    return storage.load(path, Model)
