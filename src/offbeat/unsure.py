"""Reasons where all that is known of an item is a classifier's outputs."""

from dataclasses import dataclass

import polars as pl

from offbeat.arrays import Details, Floats, Ints
from offbeat.breaches import Breach
from offbeat.calibration import percent
from offbeat.context import Context, Progress
from offbeat.encoders.base import Cells
from offbeat.encoders.outputs import OutputSchema
from offbeat.reasons import SCHEMA, Grounds
from offbeat.scorer import Scorer
from offbeat.storage import stored


@stored("no-examples")
@dataclass
class NoExamples:
    """For kinds of data whose reasons need no examples of their own."""

    averages: None = None

    @classmethod
    def fit(cls, scorer: Scorer, inputs: Floats, schema: object, context: Context) -> "NoExamples":
        """There is nothing to learn."""
        return cls()


@dataclass(frozen=True)
class OutputExplainer(Grounds):
    """Names the likeliest class and its probability."""

    schema: OutputSchema

    def explain(self, cells: Cells, rows: Ints, details: Details, progress: Progress) -> pl.DataFrame:
        """One line for each of `rows`; `SCHEMA` gives the columns."""
        lines = []
        for row in rows.tolist():
            name, share = self.schema.labels[details["predicted_class"][row]], percent(details["confidence"][row])
            line = {
                "column": f"class {name}",
                "value": share,
                "text": f'fits no class well; the likeliest is "{name}" ({share})',
            }
            if row in cells.problems:
                line = {"column": "unreadable", "breach": Breach.UNREADABLE.label, "text": cells.problems[row]}
            lines.append({"row": row, "rank": 1, **line})
        return pl.DataFrame(lines, SCHEMA)
