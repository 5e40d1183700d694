"""Models and results, in words."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from offbeat.calibration import amount, percent
from offbeat.cli.terminal import columns, printable
from offbeat.detection import Detection
from offbeat.errors import listing
from offbeat.model import Model
from offbeat.tally import Tally

if TYPE_CHECKING:
    from offbeat.evaluation.comparison import Comparison
    from offbeat.evaluation.judging import Evaluation


def out(*lines: str) -> None:
    """Print to stdout."""
    print("\n".join(map(printable, lines)))


def column_lines(model: Model, most: int | None = None) -> list[str]:
    """How each column was understood. Beyond `most` columns, plain numbers are only counted."""
    every = model.schema.columns
    shown = every if most is None or len(every) <= most else [c for c in every if c.type != "number" or c.describe()]
    lines = ["Columns (--type overrides):"] * bool(every) + columns((c.name, c.type, c.describe()) for c in shown)
    return lines if len(shown) == len(every) else [*lines, f"  {len(every) - len(shown):,} columns are plain numbers."]


def info_lines(model: Model) -> list[str]:
    """Everything that `offbeat info` says."""
    info = model.info()
    settings = ", ".join(f"{key}={value}" for key, value in info["settings"].items())
    low, high = info["rate_interval_90"]
    asked = "asked" if model.tuning is None else "expected"
    facts = [
        ("Detector", f"{info['detector']} ({settings})"),
        ("Trained on", f"{info['training_rows']:,} {info['data']}, seed {info['seed']}"),
        *[("Needs weights", f"SHA-256 {info['weights_sha256']}")] * bool(info["weights_sha256"]),
        *[("Classes", listing(map(str, model.classes), 20))] * bool(model.classes),
        ("False-alarm rate", f"{percent(info['false_alarm_rate'])} {asked}"),
        ("Threshold", f"{info['threshold']:.6g}, {info['threshold_origin']}"),
        ("Calibration", f"{info['held_out_rows']:,} held-out scores, by {model.calibration.describe()}"),
        (
            "Uncertainty",
            f"on data like the training data the rate is {percent(low)} to {percent(high)} (90% interval)",
        ),
        ("Forced alarms", ", ".join(info["forced_alarms"]) or "none"),
    ]
    notes = [f"Note: {notice}" for notice in info["notices"]]
    holds = ["Of the training data, the file holds:", *(f"  - {one}" for one in info["holds"])]
    return [*columns(facts, indent=""), "", *holds, "", *column_lines(model), *notes]


def _incident_lines(top: list[dict[str, Any]], count: int) -> list[str]:
    names = [name for name in ("group", "start", "end", "peak") if name in top[0]]
    rows = [
        (*(one[name] for name in names), f"{one['peak_score']:.4g}", ", ".join(one["sensors"] or []), one["reason"])
        for one in top
    ]
    rest = [f"  and {count - len(top):,} weaker incident(s)"] * (count > len(top))
    return [*columns([(*names, "score", "sensors", "at the peak"), *rows]), *rest]


def _top_lines(top: list[tuple[str, float, float | None, bool, str]], noun: str) -> list[str]:
    rows = [
        (name, f"{score:.4g}", ("yes" if flagged else "no") if p is None else f"{p:.2g}", reason)
        for name, score, p, flagged, reason in top
    ]
    return columns([(noun, "score", "flagged" if top[0][2] is None else "p-value", "reason"), *rows]) if rows else []


def alarm_lines(found: Detection, most: int = 10) -> list[str]:
    """The highest-scoring rows with their reasons, counted from 1; of a series, the strongest incidents."""
    if found.cells.timeline and len(found.incidents):
        return _incident_lines(found.strongest_incidents(most), len(found.incidents))
    return _top_lines(found.named_top(most), found.table.noun)


def tally_lines(tally: Tally) -> list[str]:
    """`alarm_lines` for a run of batches."""
    if tally.incident_count:
        return _incident_lines(tally.incidents, tally.incident_count)
    return _top_lines(tally.top, tally.calibration.noun)


def evaluation_lines(evaluation: "Evaluation") -> list[str]:
    """Everything that `offbeat evaluate` says."""
    noun = evaluation.detection.table.noun
    matrix = [
        ("", "flagged", "not flagged"),
        ("anomalies", f"{evaluation.true_positives:,}", f"{evaluation.false_negatives:,}"),
        (f"normal {noun}s", f"{evaluation.false_positives:,}", f"{evaluation.true_negatives:,}"),
    ]
    lines = [evaluation.verdict(), "", *columns(evaluation.figures()), "", *columns(matrix)]
    if kinds := evaluation.by_type:
        rows = [(kind["label"], f"{kind['rows']:,}", percent(kind["recall"])) for kind in kinds[:40]]
        lines += ["", "Recall by type", *columns([("label", f"{noun}s", "caught"), *rows])]
        lines += [f"  and {len(kinds) - 40:,} rarer types; --json has all"] * (len(kinds) > 40)
    for title, worst, last in (
        ("Worst misses", evaluation.worst_misses, "label"),
        ("Worst false alarms", evaluation.worst_false_alarms, "reason"),
    ):
        shown = [(one["name"], f"{one['score']:.4g}", f"{one['p_value']:.2g}", one[last]) for one in worst[:5]]
        lines += ["", title, *columns([(noun, "score", "p-value", last), *shown])] if shown else []
    return lines


def tuning_lines(model: Model) -> list[str]:
    """Before and after `tune`."""
    assert model.tuning
    before, after = model.tuning.before, model.tuning.after
    shown: list[tuple[str, str, Callable[[float], str]]] = [
        ("threshold", "threshold", "{:.6g}".format),
        ("caught", "true_positives", "{:,.0f}".format),
        ("missed", "false_negatives", "{:,.0f}".format),
        ("false alarms", "false_positives", "{:,.0f}".format),
        ("false-alarm rate", "false_alarm_rate", percent),
        ("recall", "recall", percent),
        ("precision", "precision", percent),
        ("F1", "f1", "{:.3f}".format),
        ("cost", "cost", amount),
    ]
    rows = [(name, form(before[key]), form(after[key])) for name, key, form in shown if key in after]
    return [f"The threshold is {model.tuning.describe()}.", *columns([("", "before", "after"), *rows])]


def comparison_lines(comparison: "Comparison") -> list[str]:
    """The leaderboard, and a bar chart for each setting that was varied."""
    lines = [comparison.verdict(), "", *columns(comparison.rows())]
    for (detector, setting), points in comparison.sweeps().items():
        top = max(precision for _, precision in points)
        bars = [(f"{value:g}", f"{precision:.3f}", "#" * round(40 * precision / top)) for value, precision in points]
        lines += ["", f"{detector}: average precision by {setting}", *columns(bars)]
    return lines
