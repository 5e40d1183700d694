"""Scores from the outputs of a classifier that is already trained."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from offbeat.arrays import Details, Floats
from offbeat.context import Context
from offbeat.detectors.base import Detector, fitted, setting, with_score_setting
from offbeat.detectors.classes import MOST_KEPT, NEIGHBOURS, SCORES, distance, from_logits
from offbeat.errors import OffbeatError
from offbeat.kernels.neighbours import Index
from offbeat.storage import stored
from offbeat.validation import require_finite, require_shapes


def _are_probabilities(x: Floats) -> bool:
    summed = x.shape[1] == 1 or np.median(np.abs(x.sum(axis=1) - 1)) <= 0.02 + 0.005 * x.shape[1]  # perhaps rounded
    return bool(x.min() >= 0 and x.max() <= 1 + 1e-6 and summed)


@stored("detector.logits")
@with_score_setting
@dataclass(kw_only=True)
class Logits(Detector):
    """The scores of `Confidence`, from rows of logits or of probabilities. One column stands for two classes.

    "distance" is measured between the logits, as there is no hidden layer to see.

    >>> Logits(score="softmax").fit([[0.9, 0.1], [0.2, 0.8]]).score([[0.6, 0.4]]).round(6)
    array([0.4])
    """

    name = "logits"
    summary = "For a saved table of your own classifier's logits or probabilities; trains nothing."
    takes = ("outputs",)
    kept_as = "as the classifier's outputs for them"

    score_: str = setting("entropy", "What counts as odd.", words=SCORES)
    probabilities: bool = fitted()
    rows: Floats = fitted()  # logits; none unless the score is "distance"

    def validate(self) -> None:
        super().validate()
        kept = None if self.score_ == "distance" else 0
        require_shapes(self, rows=(kept, max(self.shape[0], 2)))
        require_finite(self, "rows")

    def _logits(self, x: Floats) -> Floats:
        if not self.probabilities:
            return x if x.shape[1] > 1 else np.hstack([-x, x]) / 2
        if not _are_probabilities(x):
            raise OffbeatError("The model was fitted on probabilities, and these rows are not. Give it the same kind.")
        return np.log(np.maximum(x if x.shape[1] > 1 else np.hstack([1 - x, x]), 1e-30))

    @cached_property
    def _index(self) -> Index:
        return Index(self.rows, NEIGHBOURS)

    def _fit(self, x: Floats, context: Context) -> None:
        self.probabilities = _are_probabilities(x)
        logits = self._logits(x[context.random().permutation(len(x))[:MOST_KEPT]])
        if self.score_ == "energy" and (self.probabilities or np.abs(from_logits(logits, "energy")[0]).max() < 1e-3):
            raise OffbeatError('Probabilities all have the same energy. Give logits, or choose the score "entropy".')
        self.rows = logits if self.score_ == "distance" else logits[:0]

    def _assess(self, x: Floats) -> tuple[Floats, Details]:
        scores, details = from_logits(logits := self._logits(x), self.score_)
        return distance(self._index, logits) if self.score_ == "distance" else scores, details

    def _score(self, x: Floats) -> Floats:
        return self._assess(x)[0]

    def kept_rows(self) -> Floats:
        return self.rows
