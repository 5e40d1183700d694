"""`offbeat.scan`: rank the odd rows of a table that nobody has vouched for."""

from collections.abc import Collection, Mapping
from numbers import Integral
from typing import Any, Unpack

import numpy as np

from offbeat.attribution import Examples
from offbeat.breaches import Escalation, Limits
from offbeat.context import Context, Progress, silent
from offbeat.detection import Detection, Frame, lowest_cut
from offbeat.detectors import Detector, create
from offbeat.errors import OffbeatError
from offbeat.io.read import Data
from offbeat.io.table import ReadOptions
from offbeat.oddness import standing_out
from offbeat.profile import Profile
from offbeat.reasons import Explainer
from offbeat.scorer import Scorer
from offbeat.training import Training

SHOWN = 10  # the oddest rows are explained even if they are not flagged


def survey(
    data: Data,
    detector: str | Detector = "auto",
    *,
    top: int | None = None,
    settings: Mapping[str, Any] | None = None,
    ignore: str | Collection[str] = (),
    types: Mapping[str, str] | None = None,
    seed: int = 0,
    progress: Progress = silent,
    **options: Unpack[ReadOptions],
) -> Detection:
    """`scan`, with the reasons as data and any notices."""
    if top is not None and (not isinstance(top, Integral) or top < 1):
        raise OffbeatError(f"--top takes a whole number from 1; got {top!r}.")
    template = create("samples" if isinstance(detector, str) and detector == "auto" else detector, settings)
    context = Context(seed=seed, progress=progress)
    training = Training.read(data, ignore=ignore, types=types, **options)
    values, fields = training.values, training.schema.fields
    scorer, limits = Scorer.fit(values, fields, template, context), Limits.fit(values, fields)
    scores, kinds = scorer.score(values, progress), limits.check(values)
    flagged, unreadable = standing_out(scores), kinds.any(axis=1)  # no other breach can occur among the rows fitted

    escalation = Escalation.fit(np.zeros_like(kinds[:1]), scores, 0.0)
    scores = escalation.apply(scores, kinds)
    ranked = np.argsort(-scores, kind="stable")
    flagged = flagged | unreadable if top is None else np.isin(np.arange(len(scores)), ranked[:top])
    explainer = Explainer(fields, scorer, limits, escalation, Examples.fit(scorer, values, context))
    explanation = explainer.explain(training.cells, np.union1d(np.flatnonzero(flagged), ranked[:SHOWN]), progress)
    rule = "as standing far out from the rest" if top is None else "as the oddest"
    return Detection(
        table=training.table,
        cells=training.cells,
        scores=scores,
        flagged=flagged,
        explanation=explanation,
        rule=rule,
        threshold=lowest_cut(scores, flagged),
        explainer=explainer,
        profile=Profile.fit(values, fields),
        notices=training.notices,
    )


def scan(data: Data, detector: str | Detector = "auto", **options: Any) -> Frame:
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
