"""`offbeat.scan`: rank the odd rows or pictures in data that nobody has vouched for."""

from collections.abc import Collection, Mapping
from numbers import Integral
from typing import Any, Unpack

import numpy as np

from offbeat.breaches import Breach, Escalation
from offbeat.context import Context, Progress, silent
from offbeat.detection import Detection, Frame, lowest_cut
from offbeat.detectors import named
from offbeat.errors import OffbeatError
from offbeat.forking import claim_polars
from offbeat.io.read import Data, read_table
from offbeat.io.table import ReadOptions
from offbeat.kinds import KINDS
from offbeat.oddness import standing_out
from offbeat.training import Names, Training, kind_of

SHOWN = 10  # the oddest rows are explained even if they are not flagged


def survey(
    data: Data,
    detector: object = "auto",
    *,
    top: int | None = None,
    settings: Mapping[str, Any] | None = None,
    ignore: str | Collection[str] = (),
    types: Mapping[str, str] | None = None,
    time: str | bool | None = None,
    group: Names = None,
    seed: int = 0,
    progress: Progress = silent,
    **options: Unpack[ReadOptions],
) -> Detection:
    """`scan`, with the reasons as data and any notices."""
    claim_polars()
    if top is not None and (not isinstance(top, Integral) or top < 1):
        raise OffbeatError(f"--top takes a whole number from 1; got {top!r}.")
    table, context = read_table(data, **options), Context(seed=seed, progress=progress)
    if kind_of(table, detector) == "outputs" or getattr(named(detector), "needs_classes", False):
        raise OffbeatError("A classifier needs data that is known to be normal. Use `offbeat fit`.")
    training = Training.read(
        table, ignore=ignore, types=types, time=time, group=group, detector=detector, progress=progress
    )
    template = training.choose("samples" if isinstance(detector, str) and detector == "auto" else detector, settings)
    values, schema, kind = training.values, training.schema, KINDS[training.schema.kind]
    scorer, limits = training.material(template, context).fit(), kind.limits(values, schema.fields)
    scored = scorer.assess(schema.inputs(training.cells, template), progress)
    scores, kinds = scored.scores, limits.check(training.cells.values[:])
    kinds *= kinds == Breach.UNREADABLE  # the limits were drawn around these very rows
    flagged, unreadable = standing_out(scores), kinds.any(axis=1)

    escalation = Escalation.fit(np.zeros_like(kinds[:1]), scores, 0.0)
    scores = escalation.apply(scores, kinds)
    ranked = np.argsort(-scores, kind="stable")
    flagged = flagged | unreadable if top is None else np.isin(np.arange(len(scores)), ranked[:top])
    explainer = kind.explainer(schema, scorer, limits, escalation, kind.examples(scorer, values, schema, context))
    explained = np.union1d(np.flatnonzero(flagged), ranked[:SHOWN])
    explanation = explainer.explain(training.cells, explained, scored.details, progress)
    rule = "as standing far out from the rest" if top is None else "as the oddest"
    return Detection(
        cells=training.cells,
        scores=scores,
        details=scored.details,
        flagged=flagged,
        explanation=explanation,
        rule=rule,
        threshold=lowest_cut(scores, flagged),
        explainer=explainer,
        input_notices=training.notices,
    )


def scan(data: Data, detector: object = "auto", **options: Any) -> Frame:
    """Score each row against the rest of `data`, which may hold anomalies, and flag those that stand far out.

    The result is like `Model.detect`'s, but no false-alarm rate is promised and `p_value` is empty.
    `top=N` flags the N oddest rows instead. "auto" here is the detector `samples`; the other keywords
    are those of `offbeat.fit`.

    >>> rows = np.random.default_rng(0).normal(size=(500, 3))
    >>> rows[7, 1] = 20
    >>> scan(rows)["is_anomaly"].arg_true().to_list()
    [7]
    """
    return survey(data, detector, **options).frame()
