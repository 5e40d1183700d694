"""`offbeat.fit`: from normal rows to a calibrated model."""

from collections.abc import Collection, Mapping
from typing import Any, Unpack

import numpy as np

from offbeat import holdout
from offbeat.arrays import Floats
from offbeat.attribution import Examples
from offbeat.breaches import Escalation, Kinds, Limits
from offbeat.calibration import Calibration, check_rate
from offbeat.context import Context, Progress, silent
from offbeat.detectors import Detector, create
from offbeat.encoders.columns import Field
from offbeat.io.read import Data
from offbeat.io.table import ReadOptions
from offbeat.model import Model
from offbeat.scorer import Scorer
from offbeat.training import Training


def fit(
    normal: Data,
    detector: str | Detector = "auto",
    *,
    false_alarm_rate: float = 0.01,
    settings: Mapping[str, Any] | None = None,
    ignore: str | Collection[str] = (),
    types: Mapping[str, str] | None = None,
    seed: int = 0,
    progress: Progress = silent,
    **options: Unpack[ReadOptions],
) -> Model:
    """Learn what normal rows look like, and a threshold that fresh ones exceed at `false_alarm_rate`.

    Args:
        normal: A path, a pandas, Polars or Arrow table, or an array of shape (rows, columns).
        detector: A name from `offbeat.detectors.REGISTRY`, or a detector object, which is not changed.
        settings: Values for the detector's settings.
        ignore: Columns not to score.
        types: Column names mapped to "number", "category", "boolean", "timestamp", "time" or "id".
        progress: Called with a task's name, the steps done and the steps in all.
        options: See `ReadOptions`.

    >>> rows = np.random.default_rng(0).normal(size=(500, 2))
    >>> fit(rows).detect([[0.1, 0.2], [0.1, 9.0]])["is_anomaly"].to_list()
    [False, True]
    """
    rate = check_rate(false_alarm_rate)
    template, context = create(detector, settings), Context(seed=seed, progress=progress)
    training = Training.read(normal, ignore=ignore, types=types, **options)
    schema, values = training.schema, training.cells.values

    cross_fit = len(values) <= template.cross_fit_rows
    plan = holdout.plan(values, context.random(), cross_fit=cross_fit)
    limits = Limits.fit(values, schema.fields)
    scorer, scores, kinds = _hold_out(values, schema.fields, template, plan, context, cross_fit=cross_fit)
    escalation = Escalation.fit(kinds, scores, rate)
    method = "cross-fitting" if cross_fit else "split"
    calibration = Calibration.of(escalation.apply(scores, kinds), plan.independent, method)

    examples = Examples.fit(scorer, values, context)
    notices = [*training.notices, *filter(None, [calibration.shortfall(rate)])]
    threshold = calibration.threshold(rate)
    return Model(
        schema,
        scorer,
        limits,
        escalation,
        calibration,
        examples,
        rate,
        threshold,
        len(values),
        int(seed),
        notices,
    )


def _hold_out(
    values: Floats,
    fields: list[Field],
    detector: Detector,
    plan: holdout.Plan,
    context: Context,
    *,
    cross_fit: bool,
) -> tuple[Scorer, Floats, Kinds]:
    """The fit to ship, and the scores and breaches of rows under fits that did not see them."""
    scores, kinds = [], []
    folds = [held for held in plan.folds if len(held)] if cross_fit else plan.folds
    steps = len(folds) + cross_fit
    for done, held in enumerate(folds):
        context.progress("Fitting", done, steps)
        rest = np.delete(values, held, axis=0)
        scorer = Scorer.fit(rest, fields, detector, context)
        scores.append(scorer.score(values[held]))
        kinds.append(Limits.fit(rest, fields).check(values[held]))
    if cross_fit:
        context.progress("Fitting", steps - 1, steps)
        scorer = Scorer.fit(values, fields, detector, context)
    scores.append(scorer.score(values[plan.staples]))  # by the shipped fit, so that new copies tie with them
    kinds.append(np.zeros((len(plan.staples), len(fields)), np.uint8))
    context.progress("Fitting", steps, steps)
    return scorer, np.concatenate(scores), np.concatenate(kinds)
