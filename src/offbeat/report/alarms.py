"""The top alarms, with each named value placed against normal."""

import math
from dataclasses import dataclass

import numpy as np
import polars as pl

from offbeat.calibration import percent
from offbeat.detection import Detection
from offbeat.reasons import Explainer, in_words


@dataclass(frozen=True)
class Finding:
    """One named value. `marks` are positions from 0 to 100: the profile's five quantiles, then the value."""

    text: str
    context: str
    marks: list[float] | None = None


@dataclass(frozen=True)
class Alarm:
    """One row; `row` is counted from 1."""

    row: int
    name: str  # the row's id, if the table has one
    score: float
    p_value: float | None
    flagged: bool
    findings: list[Finding]


def top_alarms(found: Detection, most: int) -> list[Alarm]:
    """The highest-scoring rows that have reasons."""
    scored = {written.name for written in found.cells.written.values()}
    first = found.table.frame.to_series()
    is_id = first.name not in scored and not first.dtype.is_nested() and first.head(1000).is_unique().all()
    alarms = []
    for row, score, p_value, flagged, _ in found.top(most).iter_rows():
        lines = found.explanation.filter(pl.col("row") == row).select("field", "text").iter_rows()
        findings = [
            Finding(text, "") if j is None else _finding(found, j, float(found.cells.values[row, j]), text)
            for j, text in lines
        ]
        name = f"{first.name} {first[row]}"[:80] if is_id else ""
        alarms.append(Alarm(row + 1, name, score, p_value, flagged, findings))
    return alarms


def _finding(found: Detection, j: int, value: float, text: str) -> Finding:
    assert isinstance(found.explainer, Explainer)
    field, profile = found.explainer.fields[j], found.explainer.examples.profile
    normal = "all rows" if found.normal_scores is None else "normal rows"
    if math.isnan(value):
        return Finding(text, f"empty in {percent(profile.empty[j])} of {normal}")
    if len(shares := profile.shares[j]):
        share = shares[int(value)] if math.isfinite(value) else 0
        rare = "rare values make up" if value == len(field.labels) and share else "this value is in"
        return Finding(text, f"{rare} {percent(share)} of {normal}")
    quantiles = profile.quantiles[j]
    if not np.isfinite(quantiles).all():
        return Finding(text, "")
    low, high = (in_words(field, float(quantile), None) for quantile in quantiles[[0, -1]])
    context = f"98% of {normal}: {low}" + ("" if low == high else f" to {high}")
    if math.isinf(value):
        return Finding(text, context)
    # Linear near the normal range and logarithmic beyond, so that a far value does not squeeze it away.
    marks = np.arcsinh((np.r_[quantiles, value] - quantiles[2]) / ((quantiles[-1] - quantiles[0]) / 2 or 1))
    span = np.ptp(marks)
    return Finding(text, context, (3 + 94 * (marks - marks.min()) / span if span else marks + 50).round(1).tolist())
