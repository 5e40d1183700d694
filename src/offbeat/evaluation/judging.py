"""A model against labelled rows: `evaluate`."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from os import PathLike
from typing import Any

import numpy as np
import polars as pl

from offbeat.arrays import Bools, Floats, Ints
from offbeat.calibration import amount, percent
from offbeat.context import Progress, silent
from offbeat.deciding import Rule
from offbeat.detection import Detection, sentences
from offbeat.encoders.base import Cells
from offbeat.encoders.series import SeriesSchema
from offbeat.errors import OffbeatError
from offbeat.evaluation.masks import pixel_auroc
from offbeat.evaluation.metrics import Costs as Costs
from offbeat.evaluation.metrics import Curve
from offbeat.evaluation.tuning import as_evidence, choose_threshold
from offbeat.incidents import alarm_spans, spans
from offbeat.io.table import Table
from offbeat.kinds import AnySchema
from offbeat.labels import Label, Labels
from offbeat.model import Model

WORST = 10


@dataclass(frozen=True)
class Labelled:
    """Labelled rows, read through a schema. Any model with that schema can be judged on them."""

    table: Table
    cells: Cells
    labels: Labels

    @classmethod
    def read(
        cls, schema: AnySchema, table: Table, label: Label, normal: object, classes: Sequence[object]
    ) -> "Labelled":
        """Refuse labels that cannot judge a model."""
        labels, cells = Labels.read(table, label, normal, classes), schema.read(table)
        if not labels.anomalous.any():
            raise OffbeatError(f"Every {table.noun} of {table.source} is labelled normal; judging needs both classes.")
        if labels.column in [written.name for written in cells.written.values()]:
            raise OffbeatError(
                f'The model scores the column "{labels.column}", so it would be reading the answer. '
                "Fit it again with --label or --ignore."
            )
        return cls(table, cells, labels)


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """How well a model ranks labelled rows, and how its threshold does on them. Intervals are 95%."""

    rows: int
    anomalies: int
    auroc: float
    auroc_interval: tuple[float, float]
    average_precision: float
    average_precision_interval: tuple[float, float]
    threshold: float
    true_positives: int
    false_negatives: int
    false_positives: int
    true_negatives: int
    precision: float  # 0 if nothing is flagged
    recall: float
    f1: float
    false_alarm_rate: float
    promised_false_alarm_rate: float
    cost: float | None = None
    incidents: int | None = None  # in a series: runs of rows that are labelled as anomalies
    incidents_caught: int | None = None  # with an alarm inside
    false_incidents: int | None = None  # runs of alarms with no anomaly inside
    delay_rows: float | None = None  # the median, from a caught incident's start to its first alarm
    delay_seconds: float | None = None
    pixel_auroc: float | None  # with masks
    class_accuracy: float | None  # on the normal rows, if the labels name a classifier's classes
    tuned_threshold: float  # where `tune` would put it
    prevalence: float  # that precision, F1 and cost assume
    by_type: list[dict[str, Any]] = field(repr=False)  # label, rows, caught, recall; if there are several
    worst_misses: list[dict[str, Any]] = field(repr=False)  # row (from 0), name, label, score, p_value, reason
    worst_false_alarms: list[dict[str, Any]] = field(repr=False)
    notices: list[str] = field(repr=False)
    curve: Curve = field(repr=False, compare=False)
    detection: Detection = field(repr=False, compare=False)  # in which only the top alarms have reasons
    labels: Labels = field(repr=False, compare=False)

    def to_dict(self) -> dict[str, Any]:
        """The figures, ready for JSON."""
        return {one.name: getattr(self, one.name) for one in fields(self) if one.compare}

    def verdict(self) -> str:
        """The outcome in a sentence."""
        return (
            f"The model catches {self.true_positives:,} of {self.anomalies:,} anomalies ({percent(self.recall)}) and "
            f"raises {self.false_positives:,} false alarm{'s' * (self.false_positives != 1)} among "
            f"{self.rows - self.anomalies:,} normal {self.detection.table.noun}s ({percent(self.false_alarm_rate)})."
        )

    def figures(self) -> list[tuple[str, str, str]]:
        """Each headline figure's name, value and a remark, for people."""

        def between(interval: tuple[float, float]) -> str:
            return f"95% interval {interval[0]:.3f} to {interval[1]:.3f}"

        costs = self.curve.costs
        assumed = f" if {percent(self.prevalence)} of rows are anomalies" if costs.prevalence else ""
        rows = [
            ("Recall", percent(self.recall), "of the anomalies are caught"),
            ("Precision", percent(self.precision), f"of the alarms are real{assumed}"),
            ("False-alarm rate", percent(self.false_alarm_rate), f"promised {percent(self.promised_false_alarm_rate)}"),
            ("F1", f"{self.f1:.3f}", "balances recall and precision"),
            ("AUROC", f"{self.auroc:.3f}", between(self.auroc_interval)),
            ("Average precision", f"{self.average_precision:.3f}", between(self.average_precision_interval)),
        ]
        if self.incidents is not None:
            rows.append(
                ("Incidents caught", f"{self.incidents_caught:,} of {self.incidents:,}", "have an alarm inside")
            )
            rows.append(("False incidents", f"{self.false_incidents:,}", "have no anomaly inside"))
        if self.delay_rows is not None:
            timed = "" if self.delay_seconds is None else f", or {self.delay_seconds:,.6g} seconds"
            rows.append(("Delay", f"{self.delay_rows:,g} rows", f"to the first alarm (median){timed}"))
        if self.pixel_auroc is not None:
            rows.append(("Pixel AUROC", f"{self.pixel_auroc:.3f}", "of the heat maps against the masks"))
        if self.class_accuracy is not None:
            rows.append(("Class accuracy", percent(self.class_accuracy), "of the known classes are named rightly"))
        if self.cost is not None:
            rows.append(("Cost", amount(self.cost), f"{costs.miss:g} a miss, {costs.false_alarm:g} a false alarm"))
        return rows


def _highest(scores: Floats, among: Bools) -> Ints:
    rows = np.flatnonzero(among)
    if len(rows) > WORST:
        rows = rows[scores[rows] >= np.partition(scores[rows], -WORST)[-WORST]]
    return rows[np.argsort(-scores[rows], kind="stable")[:WORST]]


def evaluate(
    model: Model, data: Labelled, costs: Costs, progress: Progress = silent, masks: str | PathLike[str] | None = None
) -> Evaluation:
    """See `Model.evaluate`."""
    scored, labels = model.assess(data.cells, progress), data.labels
    scores = scored.scores
    curve, flagged = Curve(scores, labels.anomalous, costs), scores > model.threshold
    misses, false_alarms = _highest(-scores, labels.anomalous & ~flagged), _highest(scores, flagged & ~labels.anomalous)
    explained = np.union1d(_highest(scores, flagged), false_alarms)
    detection = model.detection(data.cells, scored, Rule.of(model), explained=explained)
    p_values, reasons = detection.results["p_value"], sentences(detection.explanation, len(scores))

    def described(rows: Ints) -> list[dict[str, Any]]:
        return [
            {
                "row": i,
                "name": data.table.name(i),
                "label": labels.names[i],
                "score": float(scores[i]),
                "p_value": p_values[i],
                "reason": reasons[i],
            }
            for i in rows.tolist()
        ]

    by_type = (
        pl.DataFrame({"label": labels.names, "caught": flagged})
        .filter(labels.anomalous)
        .group_by("label")
        .agg(rows=pl.len(), caught=pl.col("caught").sum(), recall=pl.col("caught").mean())
        .sort(["rows", "label"], descending=[True, False])
    )
    outcome: dict[str, Any] = {k: int(v) if k.endswith("tives") else v for k, v in curve.at(model.threshold).items()}
    (auroc, auroc_interval), (precision, precision_interval) = curve.auroc(), curve.average_precision()
    shifted = model.calibration.shift(outcome["false_positives"], len(curve.normal), model.false_alarm_rate)
    shift = (
        shifted and "The false-alarm rate is far above the promise: this normal data differs from the training data."
    )
    unreadable = f"Found {data.cells.unreadable()}." if data.cells.problems else None
    tuned = choose_threshold(as_evidence(curve, model.threshold), model.threshold, model.calibration)
    accuracy = None
    if labels.classes is not None and model.classes:
        accuracy = float((scored.details["predicted_class"] == labels.classes)[~labels.anomalous].mean())
    return Evaluation(
        rows=len(scores),
        anomalies=len(curve.anomalies),
        auroc=auroc,
        auroc_interval=auroc_interval,
        average_precision=precision,
        average_precision_interval=precision_interval,
        threshold=model.threshold,
        promised_false_alarm_rate=model.promised_rate,
        pixel_auroc=None if masks is None else pixel_auroc(detection, labels.anomalous, masks, progress),
        class_accuracy=accuracy,
        tuned_threshold=tuned.threshold,
        prevalence=curve.prevalence,
        by_type=by_type.to_dicts() if len(by_type) > 1 else [],
        worst_misses=described(misses),
        worst_false_alarms=described(false_alarms),
        notices=[*data.table.notices, *data.cells.notices, *filter(None, [unreadable, shift, curve.scarcity()])],
        curve=curve,
        detection=detection,
        labels=labels,
        **outcome,
        **(_by_incident(model.schema, detection, labels) if isinstance(model.schema, SeriesSchema) else {}),
    )


def _by_incident(schema: SeriesSchema, found: Detection, labels: Labels) -> dict[str, Any]:
    line = found.cells.line
    real = spans(replace(line, stretches=line.groups), labels.anomalous, 0)  # a gap does not end an anomaly
    caught = [(rows, int(found.flagged[rows].argmax())) for rows in real if found.flagged[rows].any()]
    seconds = [line.times[rows[first]] - line.times[rows[0]] for rows, first in caught]
    return {
        "incidents": len(real),
        "incidents_caught": len(caught),
        "false_incidents": sum(
            not labels.anomalous[rows].any() for rows in alarm_spans(schema, found.cells, found.flagged)
        ),
        "delay_rows": float(np.median([first for _, first in caught])) if caught else None,
        "delay_seconds": float(np.median(seconds)) if caught and schema.clock.form in ("dates", "times") else None,
    }
