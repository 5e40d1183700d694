"""A series over time, with its incidents shaded."""

import textwrap
from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from offbeat.arrays import Bools, Floats, Ints
from offbeat.detection import Detection
from offbeat.encoders.dates import DAY
from offbeat.errors import OffbeatError
from offbeat.incidents import alarm_spans, spans
from offbeat.report.plots import ALARM, FAINT, INK, NORMAL, label
from offbeat.sensors import SeriesExplainer

SENSORS, BUCKETS = 5, 700


def _outline(x: Floats, y: Floats, stretches: Ints) -> tuple[Floats, Floats]:
    """Each bucket's lowest and highest point, so that no spike is lost, with a break at each gap."""
    y = np.where(np.isfinite(y), y, np.nan)
    if len(x) > 2 * BUCKETS:
        size = -(-len(x) // BUCKETS)
        buckets = np.pad(y, (0, -len(y) % size), "edge").reshape(-1, size)
        picks = np.nan_to_num(buckets, nan=np.inf).argmin(axis=1), np.nan_to_num(buckets, nan=-np.inf).argmax(axis=1)
        kept = np.unique(np.minimum(np.array(picks) + size * np.arange(len(buckets)), len(x) - 1))
        x, y, stretches = x[kept], y[kept], stretches[kept]
    gaps = np.flatnonzero(np.diff(stretches)) + 1
    gaps = gaps[: len(gaps) * (len(gaps) < BUCKETS / 7)]  # more would leave no line to see
    return np.insert(x, gaps, x[gaps]), np.insert(y, gaps, np.nan)


def _bands(x: Floats, found: list[Ints], width: float) -> list[tuple[float, float]]:
    """Each span's start and length, at least `width`, merged where they would touch."""
    bands: list[tuple[float, float]] = []
    for rows in found:
        start, end = float(x[rows[0]]) - width / 2, float(x[rows[-1]]) + width / 2
        if bands and start <= sum(bands[-1]):
            start = bands.pop()[0]
        bands.append((start, end - start))
    return bands


def series(found: Detection, group: int = 0, anomalous: Bools | None = None) -> Figure:
    """The sensors that incidents name most, and the score, for the machine at that position in the data."""
    if not isinstance(found.explainer, SeriesExplainer):
        raise OffbeatError("Only a model that was fitted with --time has a series to draw.")
    schema, line = found.explainer.schema, found.cells.line
    rows, dated = line.order[line.groups[line.order] == group], schema.clock.form == "dates"
    x = line.local / DAY if dated else line.times
    own = found.incidents.filter(line.groups[found.incidents["peak_row"].to_numpy()] == group)
    named = own.sort("peak_score", descending=True)["sensors"].explode().drop_nulls().to_list()
    by_name = {schema.fields[j].column: j for j in schema.sensors}
    shown = [name for name in dict.fromkeys([*named, *by_name]) if name in by_name][:SENSORS]
    curves = [*((name, found.cells.values[:, by_name[name]], NORMAL) for name in shown), ("Score", found.scores, INK)]

    figure = Figure(figsize=(9.6, 0.8 + 1.15 * len(curves)), layout="constrained")
    panels: Any = figure.subplots(len(curves), sharex=True)
    width = float(np.ptp(x[rows])) / BUCKETS or 1e-3

    def mine(some: list[Ints]) -> list[Ints]:
        return [one for one in some if line.groups[one[0]] == group]

    shaded = _bands(x, mine(alarm_spans(schema, found.cells, found.flagged)), width)
    for axes, (name, values, colour) in zip(panels, curves, strict=True):
        axes.plot(*_outline(x[rows], values[rows], line.stretches[rows]), color=colour, linewidth=0.8)
        axes.broken_barh(shaded, (0, 1), transform=axes.get_xaxis_transform(), color=ALARM, alpha=0.2, linewidth=0)
        axes.set_ylabel(textwrap.fill(label(name), 14, max_lines=3, placeholder="..."), fontsize=8.5, parse_math=False)
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[["left", "bottom"]].set_color(FAINT)
        axes.tick_params(color=FAINT, labelsize=8)
        axes.margins(x=0.005)
    handles, last = [Patch(color=ALARM, alpha=0.2, label="Incident")], panels[-1]
    if found.threshold is not None:
        handles.append(last.axhline(found.threshold, color=INK, linestyle="--", linewidth=1, label="Threshold"))
        if found.scores[rows].max() > 20 * found.threshold > 0:
            last.set_yscale("symlog", linthresh=2 * found.threshold)
    if anomalous is not None:
        marks = _bands(x, mine(spans(line, anomalous, 0)), width)
        panels[0].broken_barh(marks, (0.94, 0.06), transform=panels[0].get_xaxis_transform(), color=INK)
        handles.append(Patch(color=INK, label="Labelled as an anomaly"))
    if dated:
        calendar: Any = dates
        last.xaxis.set_major_locator(ticks := calendar.AutoDateLocator())
        last.xaxis.set_major_formatter(calendar.ConciseDateFormatter(ticks))
    else:
        unit = "Seconds" if schema.clock.form == "times" else schema.clock.column or "Row"
        last.set_xlabel(label(unit), parse_math=False)
    figure.align_ylabels()
    figure.legend(handles=handles, loc="outside upper left", ncols=3, frameon=False, fontsize=8.5)
    return figure
