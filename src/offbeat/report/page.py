"""The page: a verdict, figures, and panels, in one file that needs nothing else to open."""

import base64
import io
import warnings
from os import PathLike
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
import numpy as np
from matplotlib.figure import Figure

from offbeat import __version__
from offbeat.calibration import percent
from offbeat.detection import Detection
from offbeat.errors import OffbeatError
from offbeat.evaluation.comparison import Comparison
from offbeat.evaluation.judging import Evaluation
from offbeat.io.atomic import replacing
from offbeat.io.display import printable, shortened
from offbeat.io.suffixes import check_report_name
from offbeat.regions import RegionExplainer
from offbeat.report import classes, plots
from offbeat.report.alarms import top_alarms
from offbeat.report.galleries import galleries
from offbeat.report.timelines import series

Result = Detection | Evaluation | Comparison
ALARMS, EXHIBITS, INCIDENTS, MACHINES = 10, 9, 20, 4
TEXT_CHARACTERS = 1000  # of one text on the page: room for any sentence, but not for a cell of megabytes


def _plot(title: str, caption: str, figure: Figure) -> dict[str, str]:
    """A figure as a picture of its own, in which no text can become markup. The browser supplies the fonts."""
    file = io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "offbeat"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(file, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    return {"title": title, "caption": caption, "svg": base64.b64encode(file.getvalue()).decode()}


def _of_series(found: Detection, evaluation: Evaluation | None) -> dict[str, Any]:
    """The machines with the highest scores, and the strongest incidents in order of time."""
    line, anomalous = found.cells.line, evaluation.labels.anomalous if evaluation else None
    groups = list(dict.fromkeys(line.groups[line.order[np.argsort(-found.scores[line.order])]].tolist()))
    caption = f"One of the {MACHINES} groups with the highest scores, of {len(groups):,}." * (len(groups) > MACHINES)
    return {
        "timelines": [
            _plot(line.names[group] or "Over time", caption, series(found, group, anomalous))
            for group in groups[:MACHINES]
        ],
        "incidents": found.strongest_incidents(INCIDENTS),
        "incident_count": len(found.incidents),
    }


def _of_detection(found: Detection, evaluation: Evaluation | None = None) -> dict[str, Any]:
    rows, alarms = found.results.height, int(found.results["is_anomaly"].sum())
    noun, of_pictures = found.table.noun, isinstance(found.explainer, RegionExplainer)
    figures = [
        (f"{noun.title()}s", f"{rows:,}", "were scored"),
        ("Flagged", f"{alarms:,}", f"{percent(alarms / rows)} of the {noun}s"),
    ]
    if found.promised_rate is not None:
        chance = f"about {found.promised_rate * rows:,.0f}" if found.promised_rate * rows >= 1 else "under 1"
        figures.append(("Expected by chance", chance, f"if all {noun}s were normal"))
    flagged = (
        f"{noun.title()}s right of the threshold are flagged."
        if found.threshold is not None
        else f"No {noun} is flagged."
    )
    pictures = [_plot("Scores", f"Higher is odder. {flagged}", plots.scores(evaluation or found))]
    panels: dict[str, Any]
    if found.cells.timeline:
        panels = _of_series(found, evaluation)
    else:
        panels = {"galleries": galleries(found, EXHIBITS)} if of_pictures else {"alarms": top_alarms(found, ALARMS)}
    if found.classes:
        caption = f"How sure the classifier is of each {noun}'s class."
        pictures.append(_plot("Confidence", caption, plots.confidence(evaluation or found)))
        unknown = evaluation.labels.anomalous if evaluation else found.flagged
        panels |= {"overconfident": classes.overconfident(found, unknown), "generated": classes.generated(found)}
    elif alarms and evaluation is None:
        pictures.append(
            _plot(
                "What drove the alarms",
                f"The {'region' if of_pictures else 'column'} that each reason names first.",
                plots.drivers(found),
            )
        )
    if plots.can_map(found):
        pictures.append(_plot("The two columns", "Grey lines join points of equal score.", plots.contours(found)))
    return {
        "title": "Anomalies",
        "source": Path(found.table.source).name,
        "detector": found.explainer.scorer.detector,
        "verdict": found.verdict(),
        "notices": found.notices,
        "figures": figures,
        "plots": pictures,
        "noun": noun,
        "mapped": "map" in found.details,
    } | panels


def _of_evaluation(evaluation: Evaluation) -> dict[str, Any]:
    page = _of_detection(evaluation.detection, evaluation)
    goal = "F1" if evaluation.cost is None else "Cost"
    page["plots"] += [
        _plot("ROC curve", "What each rate of false alarms buys. Top left is best.", plots.roc(evaluation)),
        _plot("Precision and recall", "Catching more makes each alarm less sure.", plots.precision_recall(evaluation)),
        _plot(f"{goal} by threshold", "Tuning would move the threshold to the diamond.", plots.cost(evaluation)),
    ]
    own = {"verdict": evaluation.verdict(), "notices": evaluation.notices, "figures": evaluation.figures()}
    return page | own | {"title": "Evaluation", "evaluation": evaluation}


def _of_comparison(comparison: Comparison) -> dict[str, Any]:
    sweeps = [
        _plot(f"Choosing {setting}", "Higher is better.", plots.sweep(comparison, detector, setting))
        for detector, setting in comparison.sweeps()
    ]
    own = {"verdict": comparison.verdict(), "notices": comparison.notices, "leaderboard": comparison.rows()}
    return _of_evaluation(comparison.evaluation) | own | {"title": "Comparison", "sweeps": sweeps}


def _shown(value: object) -> object:
    """Cut a text for the page, and spell out its control characters. What a template marks as safe is left whole."""
    if not isinstance(value, str) or hasattr(value, "__html__"):
        return value
    return printable(shortened(value, TEXT_CHARACTERS), keep="\n\t")


def render(result: Result) -> str:
    """The page as HTML."""
    match result:
        case Detection():
            page = _of_detection(result)
        case Evaluation():
            page = _of_evaluation(result)
        case Comparison():
            page = _of_comparison(result)
        case _:
            raise OffbeatError(
                "A report takes what model.examine, model.evaluate, offbeat.survey or offbeat.compare returns."
            )
    loader = jinja2.PackageLoader("offbeat.report")
    environment = jinja2.Environment(
        loader=loader, autoescape=True, finalize=_shown, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["percent"] = percent
    return environment.get_template("page.html").render(page, version=__version__)


def save(result: Result, path: str | PathLike[str]) -> None:
    """Write the page, whole or not at all."""
    check_report_name(Path(path))
    html = render(result).encode(errors="replace")
    with replacing(Path(path)) as file:
        file.write(html)
