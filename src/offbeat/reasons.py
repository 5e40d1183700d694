"""Reasons in the user's words and units."""

import json
import math
import re
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import polars as pl

from offbeat.arrays import Details, Floats, Ints
from offbeat.attribution import SUSPECTS, Attribution, Examples
from offbeat.breaches import Breach, Escalation, Kinds, Limits
from offbeat.context import Progress
from offbeat.encoders.base import Cells
from offbeat.encoders.columns import Field
from offbeat.encoders.features import Features
from offbeat.encoders.schema import Schema
from offbeat.io.display import shortened
from offbeat.scorer import Scorer

MOST_NAMED = 3
NAME_CHARACTERS = 300  # of a heading or category, which is copied for every row that is explained
LONGEST_CELL = 60  # characters of a cell that a reason quotes
MINOR = 0.1  # a field is not named if it explains less than this share of what the first one does
SCHEMA = {
    "row": pl.Int64, "rank": pl.Int64, "column": pl.String, "value": pl.String, "expected": pl.String,
    "contribution": pl.Float64, "breach": pl.String, "text": pl.String, "field": pl.Int64,
}  # fmt: skip


@dataclass(frozen=True)
class Grounds:
    """The parts of a model from which reasons are drawn."""

    schema: Any
    scorer: Scorer
    limits: Any
    escalation: Escalation
    examples: Any


@dataclass(frozen=True)
class Explainer(Grounds):
    """Joins breaches and attribution into the few fields that explain each row."""

    schema: Schema
    limits: Limits
    examples: Examples

    @property
    def fields(self) -> list[Field]:
        """What can be named."""
        return self.schema.fields

    @property
    def _features(self) -> Features:
        assert isinstance(self.scorer.features, Features)
        return self.scorer.features

    @cached_property
    def _attribution(self) -> Attribution:
        return Attribution(self.scorer.detector, self.examples, self._features.owner)

    def explain(self, cells: Cells, rows: Ints, details: Details, progress: Progress) -> pl.DataFrame:
        """One line for each named field of each of `rows`; `SCHEMA` gives the columns."""
        parts = [pl.DataFrame(schema=SCHEMA)]
        for part in self.scorer.batches(len(rows), weight=SUSPECTS):
            progress("Finding reasons", part.start, len(rows))
            parts.append(self._explain(cells, rows[part]))
        progress("Finding reasons", len(rows), len(rows))
        return pl.concat(parts)

    def _explain(self, cells: Cells, rows: Ints) -> pl.DataFrame:
        values = cells.values[rows]
        kinds = self.limits.check(values)
        forcing = self.escalation.forcing(kinds) > 0
        x = self.scorer.features.encode(values)
        suspects = self._attribution.suspects(x, forcing)

        forced = np.take_along_axis(forcing, suspects.fields, axis=1)
        telling = (suspects.drops > 0) & (suspects.drops >= MINOR * suspects.drops[:, :1])
        odd_anyway = suspects.scores / self.scorer.detector.unit() > self.escalation.ceiling
        telling &= (odd_anyway | ~forced.any(axis=1))[:, None]  # else the breach is the whole story
        telling[:, 0] |= ~forced.any(axis=1)
        order = np.argsort(~forced, axis=1, kind="stable")  # a breach that forced the alarm comes first
        named = np.take_along_axis(forced | telling, order, axis=1)
        rank = named.cumsum(axis=1)
        at, place = np.nonzero(named & (rank <= MOST_NAMED))
        picked = at, order[at, place]
        field, donor = suspects.fields[picked], suspects.donors[picked]

        parts = []
        for j in np.unique(field):
            mine = field == j
            where = at[mine]
            expected = self._features.decode(self._attribution.examples[donor[mine]], j)
            written = cells.written[self.fields[j].column].gather(rows[where])
            words = self._words(j, written, values[where, j], expected, kinds[where, j])
            parts.append(
                pl.DataFrame(
                    words, dict.fromkeys(("value", "expected", "breach", "text"), pl.String), orient="row"
                ).with_columns(
                    row=rows[where],
                    rank=rank[at, place][mine],
                    column=pl.lit(self.fields[j].column),
                    field=pl.lit(int(j), pl.Int64),
                    contribution=suspects.drops[picked][mine] / self.scorer.detector.unit(),
                )
            )
        lines = pl.concat(parts).select(list(SCHEMA)).sort("row", "rank")
        lines = lines.filter(pl.struct("row", "text").is_first_distinct())  # both fields of a timestamp may be empty
        return lines.with_columns(rank=pl.int_range(1, pl.len() + 1).over("row"))

    def _words(
        self, j: int, written: pl.Series, values: Floats, expected: Floats, kinds: Kinds
    ) -> list[tuple[str | None, str | None, str | None, str]]:
        always = float(self.limits.low[j]) if self.limits.constant[j] else None
        cells = zip(written.to_list(), values.tolist(), expected.tolist(), kinds.tolist(), strict=True)
        return [cell_words(self.fields[j], text, value, usual, kind, always) for text, value, usual, kind in cells]


def cell_words(
    field: Field, written: object, value: float, usual: float, kind: int, always: float | None
) -> tuple[str | None, str | None, str | None, str]:
    """A cell's value, the expected one, its breach, and the sentence. `always` is a constant column's value."""
    name, own, other = (
        short_name(field),
        in_words(field, value, written),
        show_expected(field, usual, value),
    )
    shown = _quote(own or "") if field.kind == "category" else own
    if kind == Breach.UNREADABLE:
        noun = "usable number" if field.kind == "number" else "date or time"
        sentence = f"{name} {_quote(own or '')} is not a {noun}"
    elif kind == Breach.FIRST_EMPTY:
        sentence = f"{name} is empty (never empty in training)"
    elif kind == Breach.NEW_CATEGORY:
        sentence = f"{name} {shown} never seen"
    elif always is not None and kind:
        other = _measure(field, always, 12)
        sentence = f"{name} {shown} (always {other} in training)"
    else:
        if other is None:
            hope = "empty" if math.isnan(usual) else "another value"
        else:
            hope = {"category": _quote(other), "weekday": other}.get(field.kind, f"about {other}")
        sentence = f"{name} {'is empty' if own is None else shown} (expected {hope})"
    return own, other, Breach(kind).label if kind else None, sentence


def short_name(field: Field) -> str:
    """A column's name for a sentence: on one line, and cut if it is very long."""
    return " ".join(shortened(field.column, NAME_CHARACTERS).split())


def _quote(text: str) -> str:
    return json.dumps(text if len(text) <= LONGEST_CELL else text[: LONGEST_CELL - 3] + "...", ensure_ascii=False)


def _number(value: float, digits: int) -> str:
    """
    >>> _number(5133876.0, 12), _number(243.7, 2), _number(0.1 + 0.2, 12)
    ('5133876', '240', '0.3')
    """
    return f"{float(f'{value:.{digits}g}') + 0.0:.15g}"


def _measure(field: Field, value: float, digits: int) -> str:
    """Return a number with the unit, currency and mark that its column was written with."""
    if field.measure is None or field.unit == "%":
        return f"{_number(100 * value, digits)}%" if field.unit == "%" else _number(value, digits)
    return field.measure.write(value, partial(_number, digits=digits))


def _shows_its_unit(field: Field, written: object) -> bool:
    """Whether a cell is best quoted as it is, because its digits alone are not its value."""
    if field.measure is None or field.unit == "%" or not isinstance(written, str) or len(written) > LONGEST_CELL:
        return False
    has_letters = re.search(r"[^\W\deE]", written) is not None
    return has_letters or (not field.measure.is_plain and re.search(r"[^-+\d\s.,'eE]", written) is not None)


def in_words(field: Field, value: float, written: object) -> str | None:
    """A field's value as people write it; None if it is empty."""
    if math.isnan(value):
        return None
    if math.isinf(value) or field.kind == "category":
        return str(written).lower() if isinstance(written, bool) else str(written).strip()
    if _shows_its_unit(field, written):
        return " ".join(str(written).split())
    if field.kind == "number":
        return _measure(field, value, 15 if value.is_integer() or abs(value) > 1e4 else 7)
    if field.kind == "weekday":
        return field.labels[round(value) % 7]
    minutes = int(value + 0.5) // 60
    return f"{minutes // 60 % 24:02}:{minutes % 60:02}"


def show_expected(field: Field, usual: float, value: float) -> str | None:
    """The expected value, with just enough digits to show how it differs."""
    if math.isnan(usual):
        return None
    if field.kind == "category":
        return shortened(field.labels[int(usual)], NAME_CHARACTERS) if usual < len(field.labels) else None
    if field.kind != "number":
        return in_words(field, usual, None)
    gap = abs(value - usual)
    digits = math.ceil(math.log10(abs(usual) / gap)) + 1 if usual and 0 < gap < math.inf else 3
    return _measure(field, usual, min(max(digits, 2), 15))
