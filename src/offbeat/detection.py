"""What one pass over a table found."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import polars as pl

from offbeat.arrays import Bools, Floats
from offbeat.encoders.schema import Cells
from offbeat.io.table import Table

#: A pandas frame if the data was one, otherwise a Polars frame.
Frame = Any


@dataclass(frozen=True)
class Detection:
    """The results for each row, the reasons as data, and what the user should know about them."""

    table: Table
    cells: Cells
    results: pl.DataFrame  # anomaly_score, p_value, is_anomaly, reason
    explanation: pl.DataFrame
    rule: str  # by which rows were flagged, in words
    notices: list[str]

    @classmethod
    def of(
        cls,
        table: Table,
        cells: Cells,
        scores: Floats,
        p_values: Floats | None,
        flagged: Bools,
        explanation: pl.DataFrame,
        rule: str,
        notices: Iterable[str | None],
    ) -> "Detection":
        """Put the result columns together; a row that is not flagged has an empty reason."""
        results = pl.DataFrame({"anomaly_score": scores}).with_columns(
            p_value=pl.lit(None, pl.Float64) if p_values is None else pl.Series(p_values),
            is_anomaly=pl.Series(flagged),
            reason=pl.when(pl.Series(flagged)).then(sentences(explanation, len(scores))).otherwise(pl.lit("")),
        )
        return cls(table, cells, results, explanation, rule, list(filter(None, notices)))

    def top(self, most: int) -> pl.DataFrame:
        """The highest-scoring of the rows that were explained, with their position as `row`."""
        results = self.results.with_columns(reason=sentences(self.explanation, self.results.height))
        explained = results.with_row_index("row").filter(pl.col("reason") != "")
        return explained.sort("anomaly_score", descending=True, maintain_order=True).head(most)

    def frame(self) -> Frame:
        """`results`, in the caller's kind of frame."""
        return _as_given(self.results, self.table.index)

    def explanation_frame(self) -> Frame:
        """`explanation`, in the caller's kind of frame."""
        index = self.table.index
        return _as_given(self.explanation, None if index is None else index[self.explanation["row"].to_numpy()])


def sentences(explanation: pl.DataFrame, n: int) -> pl.Series:
    """A reason for each of `n` rows: empty text for those that `explanation` does not mention."""
    joined = explanation.group_by("row", maintain_order=True).agg(pl.col("text").str.join("; "))
    return pl.repeat("", n, dtype=pl.String, eager=True).scatter(joined["row"], joined["text"])


def _as_given(frame: pl.DataFrame, index: Any) -> Frame:
    if index is None:
        return frame
    import pandas as pd

    return pd.DataFrame({column.name: column.to_numpy(writable=True) for column in frame}, index=index)
