"""For a classifier: the items that it is sure of and should not be, and the outliers that it made."""

from typing import Any

import numpy as np

from offbeat.arrays import Bools
from offbeat.detection import Detection
from offbeat.detectors.base import Generates
from offbeat.encoders.features import Features
from offbeat.reasons import Explainer, in_words
from offbeat.regions import RegionExplainer
from offbeat.report.galleries import SIDE, png
from offbeat.report.overlays import toned

SHOWN, SURE, MOST_COLUMNS = 12, 0.9, 8


def overconfident(found: Detection, unknown: Bools) -> dict[str, Any]:
    """How many of the `unknown` items get more than `SURE` confidence, and the worst of them."""
    confidence = found.results["confidence"].fill_null(0).to_numpy()
    rows = np.flatnonzero(unknown & (confidence > SURE))
    worst = rows[np.argsort(-confidence[rows], kind="stable")[:SHOWN]]
    pictures = [png(toned(found, row, SIDE)) if isinstance(found.explainer, RegionExplainer) else None for row in worst]
    items = [
        found.results.row(row, named=True) | {"row": row, "name": found.table.name(row), "png": picture}
        for row, picture in zip(worst.tolist(), pictures, strict=True)
    ]
    return {"count": len(rows), "of": int(unknown.sum()), "sure": SURE, "worst": items}


def generated(found: Detection) -> dict[str, Any]:
    """As `pictures`, or as `rows` under `headings`; nothing if the detector made none."""
    explainer, detector = found.explainer, found.explainer.scorer.detector
    if not isinstance(detector, Generates) or not len(made := detector.generated_outliers()[:SHOWN]):
        return {}
    if isinstance(explainer, RegionExplainer):
        low, span = explainer.tones()
        return {"pictures": [png((picture - low) / span) for picture in made]}
    features = explainer.scorer.features
    assert isinstance(explainer, Explainer)
    assert isinstance(features, Features)
    columns = [
        [
            in_words(
                field,
                float(f"{value:.4g}"),
                [*field.labels, "other"][int(value)] if field.labels and value >= 0 else None,
            )
            for value in features.decode(made, j)
        ]
        for j, field in enumerate(explainer.fields[:MOST_COLUMNS])
    ]
    return {
        "headings": [field.column for field in explainer.fields[:MOST_COLUMNS]],
        "rows": [*zip(*columns, strict=True)],
    }
