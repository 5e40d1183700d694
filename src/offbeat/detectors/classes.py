"""What classifiers share: scores from logits, and the distance between normal items' hidden layers."""

import numpy as np

from offbeat.arrays import Details, Floats, Ints
from offbeat.kernels.neighbours import Index

SCORES = ("softmax", "entropy", "energy", "distance")
NEIGHBOURS, MOST_KEPT = 5, 5000


def from_logits(logits: Floats, score: str) -> tuple[Floats, Details]:
    """A score that needs only the logits, and each item's likeliest class with its probability.

    The other classes are summed apart from the likeliest, so that sure answers do not round into ties.

    >>> scores, details = from_logits(np.array([[0.0, 0.0], [0.0, 100.0]]), "softmax")
    >>> scores.tolist(), details["predicted_class"].tolist()
    ([0.5, 3.720075976020836e-44], [0, 1])
    """
    best: Ints = logits.argmax(axis=1)
    top = logits.max(axis=1)
    gaps = top[:, None] - logits
    odds = np.exp(-gaps)
    odds[np.arange(len(odds)), best] = 0
    rest = odds.sum(axis=1)
    scores = rest / (1 + rest)
    if score == "entropy":
        scores = np.log1p(rest) + (odds * gaps).sum(axis=1) / (1 + rest)
    elif score == "energy":
        scores = -top - np.log1p(rest)
    return scores, {"predicted_class": best, "confidence": 1 / (1 + rest)}


def distance(index: Index, x: Floats) -> Floats:
    """The mean distance to the nearest rows that `index` holds."""
    return index.map(x, lambda _, distances, found: distances.mean(axis=1))
