"""The most and least anomalous pictures, beside what was expected of them."""

import base64
import io
from dataclasses import dataclass

import matplotlib
import numpy as np
from PIL import Image

from offbeat.arrays import Floats, Ints, Singles
from offbeat.calibration import percent
from offbeat.detection import Detection, sentences
from offbeat.detectors.base import Reconstructs
from offbeat.encoders.pictures import Decoded, Pixels
from offbeat.regions import RegionExplainer

SIDE = 160  # pixels, at most, of a picture on the page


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
    """From values of 0 to 1. Of other channels than red, green and blue, it shows the mean."""
    levels = (np.clip(x if x.shape[2] == 3 else x.mean(axis=2), 0, 1) * 255).round().astype(np.uint8)
    Image.fromarray(levels).save(file := io.BytesIO(), "PNG")
    return base64.b64encode(file.getvalue()).decode()


def thumbnails(found: Detection, rows: Ints) -> list[str]:
    """Those pictures, as base64 PNG files."""
    assert isinstance(found.explainer, RegionExplainer)
    larger, (low, span) = found.explainer.schema.for_display(SIDE), found.explainer.tones()
    return [png((x - low) / span) for x in np.nan_to_num(larger.pictures(Decoded(found.table, larger)[rows]))]


def _guess(found: Detection, row: int) -> str:
    if not found.classes or row in found.cells.problems:
        return ""
    return f"likeliest class {found.results['predicted_class'][row]} ({percent(found.results['confidence'][row])})"


def galleries(found: Detection, most: int) -> dict[str, list[Exhibit]]:
    """By title. All error maps share one colour scale."""
    explainer, encoder = found.explainer, found.explainer.scorer.features
    assert isinstance(explainer, RegionExplainer)
    assert isinstance(encoder, Pixels)
    order = np.argsort(-found.scores, kind="stable")
    count = min(most, -(-len(order) // 2))
    rows = np.concatenate([order[:count], order[count:][::-1][:count]])

    x = encoder.encode(found.cells.values[rows])
    expected = explainer.expected(x)
    errors = np.sqrt(np.mean((x - expected).astype(float) ** 2, axis=3))
    low, span = explainer.tones()
    heat = matplotlib.colormaps["inferno"](errors / (min(np.quantile(errors[:count], 0.999), span) or 1))[..., :3]

    shown = thumbnails(found, rows)
    caption = "Rebuilt" if isinstance(explainer.scorer.detector, Reconstructs) else "Expected"
    reasons, exhibits = sentences(found.explanation, len(order)), []
    for i, row in enumerate(rows.tolist()):
        views = [("Picture", shown[i]), (caption, png((expected[i] - low) / span)), ("Difference", png(heat[i]))]
        exhibits.append(
            Exhibit(
                row=row,
                name=found.table.name(row),
                score=float(found.scores[row]),
                p_value=None if found.p_values is None else float(found.p_values[row]),
                flagged=bool(found.flagged[row]),
                reason=reasons[row],
                guess=_guess(found, row),
                views=[] if row in found.cells.problems else views,
            )
        )
    return {"The most anomalous pictures": exhibits[:count], "The least anomalous pictures": exhibits[count:]}
