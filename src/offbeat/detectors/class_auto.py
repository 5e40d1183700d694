"""The default detector for tables whose normal rows come in classes."""

from dataclasses import dataclass

import numpy as np

from offbeat.arrays import Details, Floats, Ints
from offbeat.context import Context
from offbeat.detectors.auto import Auto
from offbeat.detectors.base import fitted
from offbeat.detectors.neural.confidence import Confidence
from offbeat.storage import stored
from offbeat.validation import require


@stored("detector.class-auto")
@dataclass(kw_only=True)
class ClassAuto(Auto):
    """`Auto`'s score over the square root of a classifier's confidence, so that a row between classes is odder.

    On tables a classifier alone misses anomalies in the columns that say nothing about the class.
    """

    name = "class-auto"
    summary = "What auto is for tables with --classes: also names each row's class."
    needs_classes = takes_outliers = True
    cross_fit_rows = 0

    classifier: Confidence = fitted()

    def validate(self) -> None:
        super().validate()
        require(self.classifier.shape == self.shape, '"classifier"')

    def holdings(self, noun: str) -> list[str]:
        return [*super().holdings(noun), *self.classifier.holdings(noun)]

    def _fit(self, x: Floats, context: Context) -> None:
        self.classifier = Confidence(score_="softmax" if context.outliers is None else "distance").fit(x, context)
        super()._fit(x, context)

    def _assess(self, x: Floats) -> tuple[Floats, Details]:
        details = self.classifier.assess(x)[1]
        return super()._score(x) * details.get("likeness", 1) / np.sqrt(details["confidence"]), details

    def _score(self, x: Floats) -> Floats:
        return self._assess(x)[0]

    def class_codes(self) -> Ints:
        return self.classifier.known
