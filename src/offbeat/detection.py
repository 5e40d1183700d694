"""What one pass over a table found."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from offbeat.arrays import Bools, Details, Floats, Ints, Singles
from offbeat.calibration import percent
from offbeat.context import silent
from offbeat.encoders.base import Cells
from offbeat.errors import OffbeatError
from offbeat.incidents import alarm_spans, incidents, peaks
from offbeat.io.pictures import pixels
from offbeat.io.table import Table
from offbeat.kernels.resample import enlarged
from offbeat.kinds import AnyExplainer
from offbeat.regions import RegionExplainer
from offbeat.sensors import SeriesExplainer

#: A pandas frame if the data was one, otherwise a Polars frame.
Frame = Any


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Detection:
    """The results for each row, the reasons as data, and what they were judged against."""

    cells: Cells
    scores: Floats
    details: Details
    classes: Sequence[Any] = ()
    p_values: Floats | None = None
    flagged: Bools
    explanation: pl.DataFrame
    rule: str  # by which rows were flagged, in words
    threshold: float | None  # None if a rule that depends on the batch flagged nothing
    promised_rate: float | None = None
    normal_scores: Floats | None = None
    explainer: AnyExplainer
    input_notices: list[str]
    rule_notices: Sequence[str] = ()

    @property
    def notices(self) -> list[str]:
        """About the data as it was read, and about the alarms."""
        return [*self.input_notices, *self.rule_notices]

    @property
    def table(self) -> Table:
        """The data as it was given."""
        return self.cells.table

    @cached_property
    def results(self) -> pl.DataFrame:
        """`anomaly_score`, `p_value`, `is_anomaly` and `reason`, which is empty unless the row is flagged.

        A classifier adds `predicted_class` and `confidence`, which are empty for an unreadable item.
        """
        flagged = pl.Series(self.flagged)
        return pl.DataFrame({"anomaly_score": self.scores}).with_columns(
            p_value=pl.lit(None, pl.Float64) if self.p_values is None else pl.Series(self.p_values),
            is_anomaly=flagged,
            reason=pl.when(flagged).then(sentences(self.explanation, len(flagged))).otherwise(pl.lit("")),
            **self._guesses(),
        )

    def _guesses(self) -> dict[str, pl.Series]:
        if not self.classes:
            return {}
        guesses = {
            "predicted_class": pl.Series(self.classes).gather(self.details["predicted_class"]),
            "confidence": pl.Series(self.details["confidence"]).clone(),
        }
        return {
            name: one.scatter(sorted(self.cells.problems), None) if self.cells.problems else one
            for name, one in guesses.items()
        }

    def verdict(self) -> str:
        """The outcome in a sentence."""
        alarms, rows = int(self.flagged.sum()), len(self.flagged)
        return verdict(alarms, rows, self.table.noun, self.rule, len(self.incidents) if self.cells.timeline else None)

    @cached_property
    def incidents(self) -> pl.DataFrame:
        """For a series, a line for each run of neighbouring alarms."""
        if not isinstance(self.explainer, SeriesExplainer):
            raise OffbeatError("Only a model that was fitted with --time has incidents.")
        schema, reasons = self.explainer.schema, self.explanation
        unexplained = np.setdiff1d(peaks(alarm_spans(schema, self.cells, self.flagged), self.scores), reasons["row"])
        reasons = pl.concat([reasons, self.explainer.explain(self.cells, unexplained, self.details, silent)])
        return incidents(schema, self.cells, self.flagged, self.scores, reasons)

    def strongest_incidents(self, most: int) -> list[dict[str, Any]]:
        """In order of time."""
        return self.incidents.with_row_index().top_k(most, by="peak_score").sort("index").to_dicts()

    def incident_frame(self) -> Frame:
        """`incidents`, in the caller's kind of frame."""
        return _as_given(self.incidents, None if self.table.index is None else range(len(self.incidents)))

    def top(self, most: int) -> pl.DataFrame:
        """The highest-scoring of the rows that were explained, with their position as `row`."""
        results = self.results[:, :4].with_columns(reason=sentences(self.explanation, self.results.height))
        explained = results.with_row_index("row").filter(pl.col("reason") != "")
        return explained.sort("anomaly_score", descending=True, maintain_order=True).head(most)

    def named_top(self, most: int) -> list[tuple[str, float, float | None, bool, str]]:
        """`top`, with each item's name for people in place of its position."""
        return [
            (self.table.name(row), score, p, flagged, reason)
            for row, score, p, flagged, reason in self.top(most).iter_rows()
        ]

    def coarse_maps(self, rows: Ints | None = None) -> Iterator[Singles]:
        """How odd each part of each picture is, on the detector's own grid."""
        explainer = self.explainer
        if not isinstance(explainer, RegionExplainer):
            raise OffbeatError("Only a model that was fitted on the pictures themselves has heat maps.")
        rows = np.arange(len(self.scores)) if rows is None else rows
        parts = explainer.scorer.batches(len(rows))
        return (heat for part in parts for heat in explainer.maps(self.cells, rows[part], self.details))

    def heat_maps(self) -> Iterator[Singles | None]:
        """For each picture, how odd each of its pixels is, as an array (height, width); None if it is unreadable."""
        heats, items = self.coarse_maps(), self.table.pictures
        assert items is not None
        return (
            None if row in self.cells.problems else enlarged(heat, *pixels(items[row]).shape[:2])
            for row, heat in enumerate(heats)
        )

    def frame(self) -> Frame:
        """`results`, in the caller's kind of frame."""
        return _as_given(self.results, self.table.index)

    def explanation_frame(self) -> Frame:
        """`explanation`, in the caller's kind of frame."""
        index = self.table.index
        return _as_given(
            self.explanation.drop("field"), None if index is None else index[self.explanation["row"].to_numpy()]
        )


def verdict(alarms: int, rows: int, noun: str, rule: str, merged: int | None) -> str:
    """The outcome in a sentence; `merged` is a series' number of incidents."""
    among = f", in {merged:,} incident{'s' * (merged != 1)}," if merged else ""
    return f"Flagged {alarms:,} of {rows:,} {noun}s ({percent(alarms / rows)}){among} {rule}."


def lowest_cut(scores: Floats, flagged: Bools) -> float | None:
    """A threshold that gives `flagged`, for rules that have none of their own."""
    return (
        None
        if not flagged.any()
        else float(scores[flagged].min() + scores.max(where=~flagged, initial=scores.min())) / 2
    )


def sentences(explanation: pl.DataFrame, n: int) -> pl.Series:
    """A reason for each of `n` rows: empty text for those that `explanation` does not mention."""
    joined = explanation.group_by("row", maintain_order=True).agg(pl.col("text").str.join("; "))
    return pl.repeat("", n, dtype=pl.String, eager=True).scatter(joined["row"], joined["text"])


def _as_given(frame: pl.DataFrame, index: Any) -> Frame:
    if index is None:
        return frame
    import pandas as pd

    return pd.DataFrame({column.name: column.to_numpy(writable=True) for column in frame}, index=index)
