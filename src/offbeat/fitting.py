"""`offbeat.fit`: from normal rows to a calibrated model."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np

from offbeat.arrays import Floats, Ints
from offbeat.breaches import Escalation, Kinds
from offbeat.calibration import Calibration, check_rate, percent
from offbeat.context import Context, Progress, silent
from offbeat.dependence import excursions
from offbeat.detectors import Detector, Samples
from offbeat.errors import OffbeatError, listing
from offbeat.fingerprints import Fingerprints
from offbeat.forking import claim_polars
from offbeat.io.read import Data, joined, read_batches, read_table
from offbeat.io.sampling import sampled
from offbeat.io.table import ReadOptions
from offbeat.kinds import KINDS
from offbeat.labels import Label
from offbeat.model import Model
from offbeat.oddness import heights, standing_out
from offbeat.scorer import Material, Scorer
from offbeat.training import Names, Training, column_names

WORTH_NAMING = 2.0  # a training row's height (see `heights`) from which it is called out of place
_ORDER_ADVICE = {
    "row": "If this is a log over time, --time also judges each row by its past.",
    "picture": "If they are shots of a few objects, photograph more objects: each counts about once.",
}


def fit(
    data: Data,
    detector: object = "auto",
    *,
    false_alarm_rate: float = 0.01,
    settings: Mapping[str, Any] | None = None,
    ignore: str | Collection[str] = (),
    types: Mapping[str, str] | None = None,
    label: Label = None,
    normal: object = None,
    group: Names = None,
    time: str | bool | None = None,
    classes: Label = None,
    outliers: Data = None,
    trim: float = 0,
    seed: int = 0,
    progress: Progress = silent,
    **options: Unpack[ReadOptions],
) -> Model:
    """Learn what normal rows look like, and a threshold that fresh ones exceed at `false_alarm_rate`.

    Args:
        data: Normal rows: a path, a pandas, Polars or Arrow table, or an array of shape (rows, columns).
            Of files with very many rows, a uniform sample is used.
            Or normal pictures: a folder, or an array of shape (n, height, width) or (n, height, width, channels).
        detector: A name that `offbeat detectors` lists, a detector object of Offbeat, PyOD or scikit-learn, or a
            fitted scikit-learn classifier or PyTorch module that has not seen `data`. An object is not changed.
        settings: Values for the detector's settings.
        ignore: Columns not to score.
        types: Column names mapped to "number", "category", "boolean", "timestamp", "time" or "id".
        label: A column's name or an array. Only the rows whose label is 0 or false, or `normal`, are used.
        group: A column, such as a customer, whose rows are held out together. It is not scored.
            In a series it keeps the machines apart. With a list of columns, each combination of values is a group.
        time: The column that makes the table a series; True if the rows are simply in order.
        classes: A column's name or an array, with the class of each row. "auto" then trains a classifier.
        outliers: Known anomalies, given like `data`, of which that classifier learns to be unsure.
        trim: The share of rows to drop as most out of place.
        progress: Called with a task's name, the steps done and the steps in all.
        options: See `ReadOptions`.

    >>> rows = np.random.default_rng(0).normal(size=(500, 2))
    >>> fit(rows).detect([[0.1, 0.2], [0.1, 9.0]])["is_anomaly"].to_list()
    [False, True]
    """
    claim_polars()
    rate, share = check_rate(false_alarm_rate), trim and check_rate(trim, "The share to trim", below=0.5)
    if not isinstance(time, str | bool | None):
        raise OffbeatError('time= takes the name of a column, such as "column_1" in an array, or True.')
    if share and time:
        raise OffbeatError("--trim would cut holes in a series. Remove a faulty stretch, or mark it with --label.")
    context, batches = Context(seed=seed, progress=progress), read_batches(data, **options)
    by_name = all(given is None or isinstance(given, str) for given in (label, classes))  # an array needs every row
    if by_name:
        table = sampled(batches, context.random(), stretches=bool(time), groups=column_names(group))
    else:
        table = joined(batches)
    training = Training.read(
        table, ignore=ignore, types=types, label=label, normal=normal, group=group, time=time, classes=classes,
        detector=detector, progress=progress,
    )  # fmt: skip
    template, noun = training.choose(detector, settings), table.noun
    if training.classes and not template.needs_classes:
        training.notices.append(f'The detector "{template.name}" makes no use of the classes; "confidence" does.')
    if outliers is not None:
        context = replace(context, outliers=_known_outliers(outliers, training, template, options))
    material = training.material(template, context)
    if count := int(share * len(training.values) + 1e-9):
        held = _hold_out(training, material, every_row=True)
        order = np.argsort(-_oddness(training, held, context)[0], kind="stable")
        dropped = training.name_rows(order[:count])
        training, material = training.only(kept := np.sort(order[count:])), material.only(kept)
        training.notices.append(
            f"Trimmed the {count:,} oddest training {noun}s ({dropped}). If they were in fact normal, "
            f"the false-alarm rate can exceed the promise by up to {percent(share)}."
        )
    return fit_training(training, material, rate, screen=not count)


def _known_outliers(data: Data, training: Training, template: Detector, options: ReadOptions) -> Floats:
    if not template.takes_outliers:
        raise OffbeatError(
            f'The detector "{template.name}" cannot learn from outliers; "confidence" can, with --classes. '
            "Or use them to set the threshold, with `offbeat tune`."
        )
    cells = training.schema.read(read_table(data, training.schema.names, **options))
    inputs: Floats = np.delete(training.schema.inputs(cells, template)[:], list(cells.problems), axis=0)
    if cells.problems:
        training.notices.append(f"Among the outliers, learnt nothing from {cells.unreadable()}.")
    return inputs


def fit_training(training: Training, material: Material, rate: float, *, screen: bool) -> Model:
    """`fit` on a table that is already read. With `screen`, a notice names rows that look out of place."""
    values, schema, context = training.values, training.schema, material.context
    kind, noun = KINDS[schema.kind], training.table.noun
    held = _hold_out(training, material)
    notices = list(training.notices)
    counted = np.ones(len(held.rows), bool)
    if training.dependence:
        if schema.kind != "pictures":  # among which a stretch of high scores is one more object
            in_order = np.argsort(held.rows)
            counted[in_order] = ~excursions(held.scores[in_order])
        notices += _order_notices(training.dependence.reach, 1 - counted.mean(), noun)
    scores, kinds = held.scores[counted], held.kinds[counted]
    escalation = Escalation.fit(kinds, scores, rate)
    independent = math.ceil(held.independent * counted.mean())
    calibration = Calibration.of(escalation.apply(scores, kinds), independent, held.method, noun)
    notices += filter(None, [calibration.shortfall(rate)])
    if screen and schema.kind in ("tables", "pictures") and len(odd := _oddness(training, held, context)[1]):
        notices.append(
            f"{len(odd):,} training {noun}(s) look far out of place ({training.name_rows(odd)}). Anomalies in the "
            "training data hide their like and raise the threshold: check them, or drop them with --trim."
        )
    return Model(
        schema=training.schema,
        scorer=held.scorer,
        limits=kind.limits(values, schema.fields),
        escalation=escalation,
        calibration=calibration,
        examples=kind.examples(held.scorer, values, schema, context),
        classes=training.class_names(material.template),
        fingerprints=Fingerprints.of(training.keys),
        false_alarm_rate=rate,
        threshold=calibration.threshold(rate),
        tuning=None,
        training_rows=len(values) if training.cells.timeline is None else len(training.cells.line.order),
        seed=int(context.seed),
        notices=notices,
    )


def _order_notices(reach: int, wandering: float, noun: str) -> list[str]:
    """Say that blocks were held out, and what share of the items was in excursions."""
    notices = [
        f"Each {noun} resembles the ones before it, for about {reach:,} {noun}s, so whole blocks were held out to set "
        f"the threshold. {_ORDER_ADVICE[noun]}"
    ]
    if wandering:
        notices.append(
            f"The data wanders: {percent(wandering)} of the held-out {noun}s lie in stretches unlike the others, and "
            "were not used for the threshold. When it wanders to a new state, the false-alarm rate will be exceeded; "
            f"fit again on recent {noun}s then."
        )
    return notices


@dataclass(frozen=True)
class _HeldOut:
    """The fit to ship, and the scores and breaches of `rows` under fits that did not see them."""

    scorer: Scorer
    rows: Ints
    scores: Floats
    kinds: Kinds
    independent: int
    method: str


def _hold_out(training: Training, material: Material, *, every_row: bool = False) -> _HeldOut:
    template, context = material.template, material.context
    values, schema, fields = training.values, training.schema, training.schema.fields
    cross_fit = len(values) <= template.cross_fit_rows or (every_row and template.cross_fit_rows > 0)
    plan, method = training.plan(context, cross_fit=cross_fit, every_row=every_row)
    splits = [pair for pair in zip(plan.folds, plan.withheld, strict=True) if len(pair[0]) or not cross_fit]
    scores, kinds, steps = [], [], len(splits) + cross_fit
    for done, (held, withheld) in enumerate(splits):
        context.progress("Fitting", done, steps)
        if template.needs_classes:
            _check_classes(training, withheld)
        scorer = material.fit(without=withheld)
        scores.append(material.score(scorer, held))
        kinds.append(KINDS[schema.kind].limits(np.delete(values, withheld, axis=0), fields).check(values[held]))
    if cross_fit:
        context.progress("Fitting", steps - 1, steps)
        scorer = material.fit()
    scores.append(material.score(scorer, plan.staples))  # by the shipped fit, so that new copies tie with them
    if len(plan.staples):  # they are within the limits, but may be unreadable
        kinds.append(KINDS[schema.kind].limits(values, fields).check(values[plan.staples]))
    context.progress("Fitting", steps, steps)
    rows = np.concatenate([*plan.folds, plan.staples])
    return _HeldOut(scorer, rows, np.concatenate(scores), np.concatenate(kinds), plan.independent, method)


def _check_classes(training: Training, held: Ints) -> None:
    assert training.classes
    codes = training.classes.codes[training.rows]
    if len(lost := np.setdiff1d(codes, np.delete(codes, held))):
        raise OffbeatError(
            f"Calibration would hold out all of the class {listing(str(training.classes.names[c]) for c in lost)}. "
            f"It needs more distinct {training.table.noun}s, or with --group more groups."
        )


def _oddness(training: Training, held: _HeldOut, context: Context) -> tuple[Floats, Ints]:
    """How out of place each training row is, and the rows that clearly are, the worst first.

    Held-out scores see fine faults; the `samples` detector also sees faults that come in groups.
    """
    values, samples = training.values, Samples()
    features = training.schema.encoder(samples, values)
    sample = context.random().permutation(len(values))[: min(20_000, 30_000_000 // features.size)]
    scorer = Scorer(features, samples.fit(features.encode(values[sample]), replace(context, classes=None)))
    coarse = scorer.assess(values, lambda _, done, total: context.progress("Checking the rows", done, total)).scores
    height, clear = heights(coarse), standing_out(coarse)
    height[held.rows] = np.maximum(height[held.rows], heights(held.scores))
    clear[held.rows] |= standing_out(held.scores)
    odd = np.flatnonzero(clear & (height > WORTH_NAMING))
    return height, odd[np.argsort(-height[odd], kind="stable")]
