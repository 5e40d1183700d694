"""Matplotlib figures. They are made without pyplot, so no window opens and no global state changes."""

import textwrap

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator, PercentFormatter

from offbeat.arrays import Floats
from offbeat.detection import Detection
from offbeat.errors import OffbeatError
from offbeat.evaluation.comparison import Comparison
from offbeat.evaluation.judging import Evaluation
from offbeat.io.display import printable, shortened
from offbeat.reasons import Explainer

NORMAL, ALARM, INK, FAINT = "#2b6cb0", "#c2410c", "#1f2933", "#9aa5b1"
POINTS = 600  # of a curve or a cloud: more would only make the page heavy
NAME_CHARACTERS = 1000  # that tell names apart: counting by a longer one would copy it for each alarm
LABEL_CHARACTERS = 50  # more would not fit along an axis


def label(name: str) -> str:
    """Make a name from the data fit for a figure: short, and without the control characters that SVG cannot hold."""
    one_line = " ".join(shortened(name, LABEL_CHARACTERS).split())
    return printable(one_line)


def _axes(x: str, y: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(4.6, 3.3), layout="constrained")
    axes = figure.add_subplot()
    axes.set_xlabel(x, parse_math=False)
    axes.set_ylabel(y, parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(FAINT)
    axes.tick_params(color=FAINT, labelsize=9)
    return figure, axes


def _legend(axes: Axes, extra: list[Line2D] | None = None) -> None:
    handles = [*axes.get_legend_handles_labels()[0], *(extra or [])]
    axes.legend(
        handles=handles,
        frameon=False,
        fontsize=8.5,
        loc="lower left",
        bbox_to_anchor=(-0.02, 1),
        ncols=3,
        columnspacing=1,
        handlelength=1.4,
    )


def _score_axis(axes: Axes, values: Floats, threshold: float | None) -> Floats:
    """Bin edges over `values` and the threshold, on an axis that turns logarithmic if the tail is long."""
    low, middle, high = (float(value) for value in np.quantile(values, [0.001, 0.5, 0.999]))
    low, high = (low, high) if threshold is None else (min(low, threshold), max(high, threshold))
    pad = (high - low) / 30 or 0.5
    width = max(middle - low, (high - low) * 1e-12) or 1.0
    if high - low < 12 * width:
        return np.linspace(low - pad, high + pad, 51)
    axes.set_xscale("function", functions=(lambda s: np.arcsinh((s - low) / width), lambda t: np.sinh(t) * width + low))
    top = float(np.arcsinh((high - low) / width))
    edges: Floats = np.sinh(np.linspace(-top / 50, top * 1.03, 51)) * width + low
    ticks = [round(tick, -int(np.floor(np.log10(tick - low)))) for tick in edges[4::9].tolist()]
    axes.set_xticks(sorted({tick for tick in ticks if edges[0] <= tick <= edges[-1]}))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.xaxis.set_minor_locator(NullLocator())
    return edges


def _histograms(axes: Axes, groups: list[tuple[str, Floats, str]], edges: Floats) -> None:
    for name, values, colour in groups:
        shares = np.histogram(np.clip(values, edges[0], edges[-1]), edges)[0] / len(values)
        axes.stairs(shares, edges, fill=True, color=colour, alpha=0.3, label=name)
        axes.stairs(shares, edges, color=colour, linewidth=1.2)
    axes.set_xlim(edges[0], edges[-1])
    axes.yaxis.set_major_formatter(FuncFormatter(lambda share, _: f"{100 * share:g}%"))


def scores(result: Detection | Evaluation) -> Figure:
    """How the scores are distributed, with the threshold. The end bars include all that lies beyond."""
    noun = (result.detection if isinstance(result, Evaluation) else result).table.noun
    if isinstance(result, Evaluation):
        threshold: float | None = result.threshold
        groups = [(f"Normal {noun}s", result.curve.normal, NORMAL), ("Anomalies", result.curve.anomalies, ALARM)]
    else:
        threshold, own = result.threshold, result.results["anomaly_score"].to_numpy()
        groups = [(f"All {noun}s", own, NORMAL)]
        if result.normal_scores is not None:
            groups = [("Known normal", result.normal_scores, NORMAL), (f"These {noun}s", own, ALARM)]
    figure, axes = _axes("Anomaly score", f"Share of {noun}s")
    spread = np.concatenate([np.quantile(values, np.linspace(0, 1, 2001)) for _, values, _ in groups])
    edges = _score_axis(axes, spread, threshold)
    _histograms(axes, groups, edges)
    if threshold is not None:
        axes.axvline(threshold, color=INK, linestyle="--", linewidth=1.2, label="Threshold")
    _legend(axes)
    return figure


def confidence(result: Detection | Evaluation) -> Figure:
    """How sure a classifier is of known and of unknown items; without labels, of those it passes and flags."""
    found = result.detection if isinstance(result, Evaluation) else result
    if not found.classes:
        raise OffbeatError("Only a classifier has a confidence.")
    labelled = isinstance(result, Evaluation)
    odd = result.labels.anomalous if isinstance(result, Evaluation) else found.flagged
    figure, axes = _axes("Confidence", f"Share of {found.table.noun}s")
    names = ("Known", "Unknown") if labelled else ("Not flagged", "Flagged")
    groups = [
        (name, found.details["confidence"][among], colour)
        for name, among, colour in zip(names, (~odd, odd), (NORMAL, ALARM), strict=True)
    ]
    _histograms(axes, [group for group in groups if len(group[1])], np.linspace(0, 1, 26))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    _legend(axes)
    return figure


def drivers(found: Detection) -> Figure:
    """The columns or regions that the reasons name first most often."""
    first = found.explanation.filter(pl.col("rank") == 1)
    named = first.filter(found.flagged[first["row"].to_numpy()])["column"].str.head(NAME_CHARACTERS)
    top = named.value_counts().sort(["count", "column"], descending=[True, False]).head(8)
    figure, axes = _axes("Alarms", "")
    axes.bar_label(
        axes.barh(range(len(top)), top["count"].to_list(), 0.6, color=ALARM, alpha=0.8),
        fmt="{:,.0f}",
        padding=3,
        fontsize=9,
    )
    names = [textwrap.fill(label(name), 20, max_lines=2, placeholder="...") for name in top["column"]]
    axes.set_yticks(range(len(top)), names, parse_math=False)
    axes.set_ylim(max(len(top), 4) - 0.4, -0.6)
    axes.margins(x=0.12)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    return figure


def _along(evaluation: Evaluation) -> tuple[Floats, dict[str, Floats]]:
    """Some thresholds from high to low that trace the curves closely, and the outcomes there."""
    curve = evaluation.curve
    picks = [part[np.linspace(0, len(part) - 1, POINTS // 2).astype(int)] for part in (curve.normal, curve.anomalies)]
    marks = [evaluation.tuned_threshold, evaluation.threshold, np.nextafter(min(picks[0][0], picks[1][0]), -np.inf)]
    thresholds = np.unique(np.concatenate([*picks, curve.normal[-POINTS // 4 :], marks]))[::-1]
    return thresholds, curve.outcomes(thresholds)


def _trade_off(x_name: str, y_name: str, x: Floats, y: Floats, own: tuple[float, float], chance: list[float]) -> Figure:
    figure, axes = _axes(x_name, y_name)
    axes.plot([0, 1], chance, color=FAINT, linestyle=":", label="Chance")
    axes.plot(x, y, color=NORMAL, linewidth=1.8)
    axes.plot(*own, "o", color=ALARM, label="The model's threshold", clip_on=False)
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    _legend(axes)
    return figure


def roc(evaluation: Evaluation) -> Figure:
    """Anomalies caught against false alarms, over all thresholds."""
    _, at = _along(evaluation)
    own = evaluation.false_alarm_rate, evaluation.recall
    return _trade_off("False-alarm rate", "Anomalies caught", at["false_alarm_rate"], at["recall"], own, [0, 1])


def precision_recall(evaluation: Evaluation) -> Figure:
    """The share of alarms that are real against anomalies caught, over all thresholds."""
    _, at = _along(evaluation)
    some, own = at["true_positives"] + at["false_positives"] > 0, (evaluation.recall, evaluation.precision)
    names = "Anomalies caught (recall)", "Alarms that are real (precision)"
    return _trade_off(*names, at["recall"][some], at["precision"][some], own, [evaluation.prevalence] * 2)


def cost(evaluation: Evaluation) -> Figure:
    """The total cost at each threshold; without costs, F1, which is what `tune` then maximises."""
    thresholds, at = _along(evaluation)
    key, curve = "cost" if "cost" in at else "f1", evaluation.curve
    figure, axes = _axes("Threshold", "Total cost" if key == "cost" else "F1")
    best = evaluation.tuned_threshold
    edges = _score_axis(axes, np.r_[thresholds, [best] * 3], evaluation.threshold)
    axes.plot(thresholds[::-1], at[key][::-1], color=NORMAL, linewidth=1.8, drawstyle="steps-post")
    axes.plot(best, curve.at(best)[key], "D", color=INK, markerfacecolor="none", markersize=9, label="Tuned")
    axes.plot(
        evaluation.threshold, curve.at(evaluation.threshold)[key], "o", color=ALARM, label="The model's threshold"
    )
    axes.set(xlim=(edges[0], edges[-1]), ylim=(0, None))
    _legend(axes)
    return figure


def can_map(found: Detection) -> bool:
    """Whether `contours` applies: the model scores exactly two columns, both numbers."""
    return isinstance(found.explainer, Explainer) and [field.kind for field in found.explainer.fields] == [
        "number",
        "number",
    ]


def contours(found: Detection) -> Figure:
    """The rows over lines of equal score, for a model of two number columns; a Gaussian's are ellipses."""
    if not can_map(found):
        raise OffbeatError("Contours need a model of exactly two number columns.")
    assert isinstance(found.explainer, Explainer)
    values, flagged = found.cells.values[:], found.results["is_anomaly"].to_numpy()
    figure, axes = _axes(*(label(field.column) for field in found.explainer.fields))
    usual_low, usual_high = found.explainer.examples.profile.quantiles[:, [0, -1]].T
    span = np.where(usual_high > usual_low, usual_high - usual_low, 1)
    near = ((values > usual_low - 4 * span) & (values < usual_high + 4 * span)).all(axis=1)
    low = np.vstack([values[near], usual_low - span / 3]).min(axis=0) - span / 10
    high = np.vstack([values[near], usual_high + span / 3]).max(axis=0) + span / 10
    x, y = np.meshgrid(*np.linspace(low, high, 120).T)
    surface = found.explainer.scorer.assess(np.column_stack([x.ravel(), y.ravel()])).scores.reshape(x.shape)
    levels = np.unique(np.quantile(surface, [0.005, 0.02, 0.06, 0.15, 0.3, 0.5, 0.75]))
    axes.contour(x, y, surface, levels, colors=FAINT, linewidths=0.7, linestyles="solid")
    extra = []
    if found.threshold is not None and surface.min() < found.threshold < surface.max():
        axes.contour(x, y, surface, [found.threshold], colors=INK, linewidths=1.3, linestyles="dashed")
        extra = [Line2D([], [], color=INK, linestyle="--", label="Threshold")]
    for name, among, colour, size in (("Not flagged", ~flagged, NORMAL, 2), ("Flagged", flagged, ALARM, 4)):
        points = values[among & near]
        axes.plot(*points[:: len(points) // POINTS + 1].T, "o", color=colour, markersize=size, alpha=0.7, label=name)
    _legend(axes, extra)
    return figure


def sweep(comparison: Comparison, detector: str, setting: str) -> Figure:
    """Average precision against one setting of a detector; `Comparison.sweeps` lists the choices."""
    if (points := comparison.sweeps().get((detector, setting))) is None:
        raise OffbeatError(f'The comparison did not vary "{setting}" of "{detector}".')
    x, y = np.array(points).T
    figure, axes = _axes(f"{detector}: {setting}", "Average precision")
    axes.plot(x, y, "o-", color=NORMAL, markersize=3.5)
    axes.plot(x[y.argmax()], y.max(), "o", color=ALARM, markersize=8, label=f"Highest, at {x[y.argmax()]:g}")
    if x[-1] > 100 * x[0] and np.ptp(np.diff(x)) > x[0]:
        axes.set_xscale("log")
    elif (x == x.round()).all():
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    _legend(axes)
    return figure
