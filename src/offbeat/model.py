"""A fitted model: it scores, decides and explains, and never changes while it does."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from offbeat import disclosure, storage
from offbeat.arrays import Floats, Ints, Singles
from offbeat.batching import examine_batches
from offbeat.breaches import Breach, Escalation
from offbeat.calibration import Calibration, Tuning, check_rate, percent
from offbeat.consistency import validate_classes, validate_parts
from offbeat.context import Progress, silent
from offbeat.deciding import Rule
from offbeat.detection import Detection, Frame, lowest_cut
from offbeat.detectors import Detector
from offbeat.encoders.base import Cells
from offbeat.encoders.series import SeriesSchema
from offbeat.errors import OffbeatError
from offbeat.fingerprints import Fingerprints
from offbeat.forking import claim_polars
from offbeat.io.memory import is_dask, is_numeric
from offbeat.io.read import Data, read_table
from offbeat.io.table import ReadOptions, Table
from offbeat.kernels.copies import copies
from offbeat.kinds import KINDS, AnyExamples, AnyExplainer, AnyLimits, AnySchema
from offbeat.labels import Label
from offbeat.scorer import Scored, Scorer
from offbeat.stream import Stream
from offbeat.training import LEAST_ROWS
from offbeat.validation import require, require_shapes

if TYPE_CHECKING:
    from offbeat.evaluation.judging import Evaluation


@storage.stored("model")
@dataclass(repr=False, eq=False)
class Model:
    """Made by `offbeat.fit` or `offbeat.load`. A row is flagged if its score is above `threshold`."""

    schema: AnySchema
    scorer: Scorer
    limits: AnyLimits
    escalation: Escalation
    calibration: Calibration
    examples: AnyExamples
    classes: list[Any]  # that `predicted_class` names; none unless the detector is a classifier
    fingerprints: Fingerprints
    false_alarm_rate: float  # as asked, or as expected of a tuned threshold
    threshold: float
    tuning: Tuning | None
    training_rows: int
    seed: int
    notices: list[str]  # what the call that made it had to say

    def __repr__(self) -> str:
        return (
            f"<offbeat.Model: {self.detector.name} on {self.training_rows:,} {self.schema.describe()}, "
            f"false-alarm rate {self.false_alarm_rate:g}>"
        )

    def validate(self) -> None:
        """Check that the parts fit together. It runs on loading, and before saving."""
        validate_parts(self.schema, self.scorer, self.limits, self.examples)
        require_shapes(self.escalation, levels=(len(Breach), len(self.schema.fields)))
        require(0 < self.false_alarm_rate < 1 and not np.isnan(self.threshold), "the threshold")
        validate_classes(self.classes, self.schema, self.detector)

    @property
    def detector(self) -> Detector:
        """The fitted detector, which takes encoded arrays."""
        return self.scorer.detector

    @property
    def promised_rate(self) -> float:
        """The false-alarm rate that the threshold keeps to: the one asked for, if there were rows enough."""
        return self.calibration.promised(self.false_alarm_rate)

    def read(self, data: Data, **options: Unpack[ReadOptions]) -> Table:
        """Read data once, to pass it to several methods."""
        claim_polars()
        return read_table(data, self.schema.names, **options)

    def score(self, data: Data, *, progress: Progress = silent, **options: Unpack[ReadOptions]) -> Floats:
        """The anomaly score of each row; higher is more anomalous."""
        numbers_only = self.schema.kind != "series" and all(field.kind == "number" for field in self.schema.fields)
        if not (numbers_only and is_numeric(data)):  # those need none of Polars' threads, and so work after a fork
            claim_polars()
        table = read_table(data, self.schema.names, **options)
        return self.assess(self.schema.read(table), progress).scores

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
        share of false alarms among this batch's alarms. A pandas frame gets pandas, with its index,
        and a Dask DataFrame a lazy one.
        """
        if is_dask(data) and hasattr(data, "columns"):
            from offbeat.cluster import detect_frame  # it builds on this module

            return detect_frame(self, data, false_alarm_rate, fdr, options)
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

    def maps(self, pictures: Data, *, progress: Progress = silent) -> list[Singles | None]:
        """A heat map for each picture, an array of its own height and width; None for one that is unreadable."""
        cells = self.schema.read(self.read(pictures))
        found = self.detection(cells, self.assess(cells, progress), Rule.of(self), explained=np.empty(0, np.int64))
        return list(found.heat_maps())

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
        rule = Rule.of(self, false_alarm_rate, fdr)
        cells = self.schema.read(self.read(data, **options))
        return self.detection(cells, self.assess(cells, progress), rule, progress=progress)

    def incidents(self, data: Data, **options: Any) -> Frame:
        """For a series, neighbouring alarms merged: `start`, `end`, `peak`, `peak_score`, `sensors` and more.

        It takes the keywords of `detect`.
        """
        return self.examine(data, **options).incident_frame()

    def batches(
        self,
        data: Data,
        *,
        false_alarm_rate: float | None = None,
        fdr: float | None = None,
        progress: Progress = silent,
        **options: Unpack[ReadOptions],
    ) -> Iterator[Detection]:
        """`examine` on files or a pipe of any size, a batch at a time. `fdr` takes two passes over files."""
        claim_polars()
        return examine_batches(self, data, Rule.of(self, false_alarm_rate, fdr), progress, **options)

    def stream(self, false_alarm_rate: float | None = None) -> Stream:
        """For data that comes in parts: its `detect` carries a series' history from one part to the next."""
        return Stream(self, Rule.of(self, false_alarm_rate))

    def detection(
        self, cells: Cells, scored: Scored, rule: Rule, *, explained: Ints | None = None, progress: Progress = silent
    ) -> Detection:
        """Decide on rows that are already scored, and explain the rows `explained`, or else all alarms."""
        scores, calibration = scored.scores, self.calibration
        flagged = rule.flags(scores, p_values := calibration.p_values(scores))
        unreadable = [f"Found {cells.unreadable()}."] if cells.problems else []
        return Detection(
            cells=cells,
            scores=scores,
            details=scored.details,
            classes=self.classes,
            p_values=p_values,
            flagged=flagged,
            explanation=self.explainer.explain(
                cells, np.flatnonzero(flagged) if explained is None else explained, scored.details, progress
            ),
            rule=rule.describe(calibration),
            threshold=rule.threshold if rule.fdr is None else lowest_cut(scores, flagged),
            promised_rate=calibration.promised(rule.rate) if rule.fdr is None else None,
            normal_scores=calibration.scores,
            explainer=self.explainer,
            input_notices=[*cells.table.notices, *cells.notices, *unreadable],
            rule_notices=rule.notices(calibration, int(flagged.sum()), len(scores)),
        )

    def evaluate(
        self,
        labelled: Data,
        label: Label,
        *,
        normal: object = None,
        cost_miss: float | None = None,
        cost_false_alarm: float | None = None,
        prevalence: float | None = None,
        masks: str | PathLike[str] | None = None,
        progress: Progress = silent,
        **options: Unpack[ReadOptions],
    ) -> "Evaluation":
        """Measure the ranking and the threshold on labelled rows.

        `label` is a column's name or an array; 0 or false is normal, unless `normal` names that value.
        `prevalence` is the share of anomalies in real traffic, if the labelled rows have another.
        `masks` is a folder that marks the defects in the anomalous pictures, for `pixel_auroc`.
        """
        from offbeat.evaluation import judging  # it builds on this module

        costs = judging.Costs(cost_miss, cost_false_alarm, prevalence)
        data = judging.Labelled.read(self.schema, self.read(labelled, **options), label, normal, self.classes)
        return judging.evaluate(self, data, costs, progress, masks)

    def tune(self, labelled: Data, label: Label, **options: Any) -> "Model":
        """A new model with the threshold of least cost on labelled rows, or of best F1 without costs.

        It moves no further than the labels give reason to, so they may be reviewed alarms alone.
        It takes the keywords of `evaluate`. The new model's `tuning` has the outcome before and after.
        """
        from offbeat.evaluation import tuning  # it builds on this module

        evaluation = self.evaluate(labelled, label, **options)
        return tuning.tune(self, evaluation.curve, evaluation.detection.table.notices)

    def calibrate(
        self,
        recent_normal: Data,
        *,
        false_alarm_rate: float | None = None,
        progress: Progress = silent,
        **options: Unpack[ReadOptions],
    ) -> "Model":
        """A new model whose p-values and threshold come from normal rows that it was not fitted on."""
        rate = self.false_alarm_rate if false_alarm_rate is None else check_rate(false_alarm_rate)
        table = self.read(recent_normal, **options)
        cells, noun = self.schema.read(table), table.noun
        cells = replace(cells, values=cells.values[:])
        rows = np.delete(np.arange(len(cells.values)), list(cells.problems))
        rows = self.schema.settled(cells) if isinstance(self.schema, SeriesSchema) else rows
        said = [*table.notices, f"Left out {cells.unreadable()}." if cells.problems else None]
        keys = self.schema.keys(cells, rows)
        if (known := self.fingerprints.reused(keys)).any():  # they would score too well
            said.append(f"Left out {known.sum():,} {noun}(s) that the model was fitted on.")
            rows, keys = rows[~known], keys[~known]
        if len(rows) < LEAST_ROWS:
            raise OffbeatError(
                f"{table.source} has only {len(rows)} {noun}(s) that the model was not fitted on; "
                "a false-alarm rate of 1% needs 99."
            )
        scores = self.scorer.assess(self.schema.inputs(cells, self.detector), progress).scores[rows]
        kinds = self.limits.check(cells.values[rows])
        escalation = Escalation.fit(kinds, scores, rate)  # a breach that has become usual stops forcing alarms
        calibration = Calibration.of(
            escalation.apply(scores, kinds), int((copies(keys)[1] == 0).sum()), "recent data", noun
        )
        notices = [
            *said,
            calibration.shortfall(rate),
            f"The tuned threshold was replaced by one for a false-alarm rate of {percent(rate)}."
            if self.tuning
            else None,
        ]
        return replace(
            self,
            escalation=escalation,
            calibration=calibration,
            false_alarm_rate=rate,
            threshold=calibration.threshold(rate),
            tuning=None,
            notices=list(filter(None, notices)),
        )

    def assess(self, cells: Cells, progress: Progress = silent) -> Scored:
        """`score` for a table that the schema has read, with what else the detector says."""
        inputs = self.schema.inputs(cells, self.detector)

        def adjust(scores: Floats, part: slice, rows: Floats) -> Floats:
            values = rows if inputs is cells.values else cells.values[part]
            return self.escalation.apply(scores, self.limits.check(values))

        return self.scorer.assess(inputs, progress, adjust)

    @cached_property
    def explainer(self) -> AnyExplainer:
        """Gives reasons for any rows, flagged or not."""
        return KINDS[self.schema.kind].explainer(self.schema, self.scorer, self.limits, self.escalation, self.examples)

    def _forces(self, kind: Breach) -> bool:
        above = self.threshold <= self.escalation.floor or self.tuning is None or kind == Breach.UNREADABLE
        return above and bool(self.escalation.levels[kind].any())

    def _holdings(self) -> list[str]:
        noun = self.calibration.noun
        return [
            *disclosure.of_items(self.schema, self.scorer, self.examples, self.training_rows, noun),
            *disclosure.of_columns(self.schema),
            *disclosure.of_training(self.fingerprints, self.calibration, len(self.classes), len(self.notices), noun),
        ]

    def info(self) -> dict[str, Any]:
        """What the model holds, as plain data."""
        rate = self.false_alarm_rate
        return {
            "detector": self.detector.name,
            "settings": self.detector.settings(),
            "data": self.schema.describe(),
            "classes": list(self.classes),
            "weights_sha256": getattr(self.detector, "checksum", None),
            "seed": self.seed,
            "training_rows": self.training_rows,
            "training_rows_held": len(self.detector.kept_rows()) or len(getattr(self.scorer.features, "examples", ())),
            "group_averages_held": 0 if self.examples.averages is None else len(self.examples.averages),
            "holds": self._holdings(),
            "false_alarm_rate": rate,
            "promised_rate": self.promised_rate,
            "rate_interval_90": list(self.calibration.interval(rate)),
            "threshold": self.threshold,
            "threshold_origin": self.tuning.describe() if self.tuning else "set by the false-alarm rate",
            "tuning": self.tuning and asdict(self.tuning),
            "calibration": self.calibration.method,
            "held_out_rows": len(self.calibration.scores),
            "forced_alarms": [kind.label for kind in self.limits.possible if self._forces(kind)],
            "columns": [{"name": c.name, "type": c.type, "note": c.describe()} for c in self.schema.columns],
            "notices": list(self.notices),
        }

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model to one file, whole or not at all.

        Raises `OffbeatError` if `load` would refuse the file, or if its name promises another format, such as ONNX.
        """
        storage.save(self, path)


def load(path: str | PathLike[str]) -> Model:
    """Read a model that `Model.save` or `offbeat fit` wrote. No code in the file is run."""
    return storage.load(path, Model)
