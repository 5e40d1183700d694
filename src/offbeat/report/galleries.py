"""The most and least anomalous pictures, with where they differ."""

import base64
import io
from dataclasses import dataclass

import matplotlib
import numpy as np

from offbeat.arrays import Floats, Ints, Singles
from offbeat.calibration import percent
from offbeat.detection import Detection, sentences
from offbeat.detectors.base import Reconstructs
from offbeat.regions import RegionExplainer
from offbeat.report.overlays import image, overlay, toned

SIDE = 200  # pixels, at most, of a picture on the page


@dataclass(frozen=True)
class Exhibit:
    """One picture. `views` are captions with base64 PNG files; an unreadable picture has none."""

    row: int  # from 0
    name: str
    score: float
    p_value: float | None
    flagged: bool
    reason: str
    guess: str  # a classifier's
    views: list[tuple[str, str]]


def png(x: Singles | Floats) -> str:
    """Values of 0 to 1 as a base64 PNG file, shrunk if they are large."""
    picture = image(x)
    picture.thumbnail((SIDE, SIDE))
    picture.save(file := io.BytesIO(), "PNG")
    return base64.b64encode(file.getvalue()).decode()


def _views(found: Detection, rows: Ints, count: int) -> list[list[tuple[str, str]]]:
    """All heat maps share one colour scale, which the first `count` of `rows` set."""
    explainer, heats = found.explainer, np.array([*found.coarse_maps(rows)])
    assert isinstance(explainer, RegionExplainer)
    shown = {i: toned(found, row, SIDE) for i, row in enumerate(rows.tolist()) if row not in found.cells.problems}
    if "map" in found.details:
        others = {i: [("Where", png(overlay(found, picture, heats[i])))] for i, picture in shown.items()}
    else:
        (low, span), expected = (
            explainer.tones(),
            explainer.expected(explainer.scorer.features.encode(found.cells.values[rows])),
        )
        colours = matplotlib.colormaps["inferno"](heats / (min(np.quantile(heats[:count], 0.999), span) or 1))[..., :3]
        caption = "Rebuilt" if isinstance(explainer.scorer.detector, Reconstructs) else "Expected"
        others = {i: [(caption, png((expected[i] - low) / span)), ("Difference", png(colours[i]))] for i in shown}
    return [[("Picture", png(shown[i])), *others[i]] if i in shown else [] for i in range(len(rows))]


def _guess(found: Detection, row: int) -> str:
    if not found.classes or row in found.cells.problems:
        return ""
    return f"likeliest class {found.results['predicted_class'][row]} ({percent(found.results['confidence'][row])})"


def galleries(found: Detection, most: int) -> dict[str, list[Exhibit]]:
    """By title."""
    order = np.argsort(-found.scores, kind="stable")
    count = min(most, -(-len(order) // 2))
    rows = np.concatenate([order[:count], order[count:][::-1][:count]])
    reasons, exhibits = sentences(found.explanation, len(order)), []
    for row, views in zip(rows.tolist(), _views(found, rows, count), strict=True):
        exhibits.append(
            Exhibit(
                row=row,
                name=found.table.name(row),
                score=float(found.scores[row]),
                p_value=None if found.p_values is None else float(found.p_values[row]),
                flagged=bool(found.flagged[row]),
                reason=reasons[row],
                guess=_guess(found, row),
                views=views,
            )
        )
    return {"The most anomalous pictures": exhibits[:count], "The least anomalous pictures": exhibits[count:]}
