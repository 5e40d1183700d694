"""Neighbouring alarms in a series, merged into incidents."""

import numpy as np
import polars as pl

from offbeat.arrays import Bools, Floats, Ints
from offbeat.encoders.base import Cells
from offbeat.encoders.groups import group_labels
from offbeat.encoders.series import SeriesSchema
from offbeat.encoders.timeline import Timeline

MOST_SENSORS = 3


def spans(line: Timeline, marked: Bools, bridged: int) -> list[Ints]:
    """The rows of each run of `marked` ones, in order of time; a run goes on over up to `bridged` others."""
    at = np.flatnonzero(marked[line.order])
    if not len(at):
        return []
    apart = np.flatnonzero((np.diff(at) > bridged + 1) | (np.diff(line.stretches[line.order[at]]) != 0))
    return [
        line.order[first : last + 1] for first, last in zip(at[np.r_[0, apart + 1]], at[np.r_[apart, -1]], strict=True)
    ]


def bridge(schema: SeriesSchema) -> int:
    """Alarms belong together unless more than an eighth of the longest window lies between them."""
    return max(schema.lengths[-1] // 8, 2)


def alarm_spans(schema: SeriesSchema, cells: Cells, flagged: Bools) -> list[Ints]:
    """The rows of each incident."""
    return spans(cells.line, flagged, bridge(schema))


def peaks(found: list[Ints], scores: Floats) -> Ints:
    """The highest-scoring row of each span."""
    return np.array([rows[scores[rows].argmax()] for rows in found], np.int64)


def incidents(
    schema: SeriesSchema, cells: Cells, flagged: Bools, scores: Floats, reasons: pl.DataFrame
) -> pl.DataFrame:
    """A line for each incident. Its `sensors` are those that the `reasons` at its peak name, then the commonest."""
    found, times = alarm_spans(schema, cells, flagged), schema.clock.cells(cells.table)
    first, last = (np.array([rows[end] for rows in found], np.int64) for end in (0, -1))
    top, number = peaks(found, scores), np.full(len(scores), -1)
    for position, rows in enumerate(found):
        number[rows] = position
    named = (
        reasons.with_columns(incident=number[reasons["row"].to_numpy()], at_peak=pl.col("row").is_in(top.tolist()))
        .group_by("incident", "column", maintain_order=True)
        .agg(peak=pl.col("rank").filter("at_peak").min(), count=(pl.col("rank") == 1).sum())
        .filter(pl.col("peak").is_not_null() | (pl.col("count") > 0))
        .sort("peak", "count", descending=[False, True], nulls_last=True, maintain_order=True)
        .group_by("incident")
        .agg(sensors=pl.col("column").head(MOST_SENSORS))
    )
    texts = reasons.group_by("row").agg(reason=pl.col("text").str.join("; "))
    machine = {"group": group_labels(cells.table, schema.groups).gather(first)} if schema.groups else {}
    frame = pl.DataFrame(
        machine
        | {"start": times.gather(first), "end": times.gather(last), "peak": times.gather(top)}
        | {
            "peak_score": pl.Series(scores[top]),
            "alarms": pl.Series([flagged[rows].sum() for rows in found], dtype=pl.Int64),
        }
        | {"start_row": pl.Series(first), "end_row": pl.Series(last), "peak_row": pl.Series(top)}
    ).with_columns(incident=pl.int_range(pl.len()))
    frame = frame.join(named, "incident", "left", maintain_order="left")
    return frame.join(texts, left_on="peak_row", right_on="row", how="left", maintain_order="left").drop("incident")
