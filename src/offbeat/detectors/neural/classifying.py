"""What the networks that learn classes share."""

from dataclasses import dataclass, replace

import numpy as np

from offbeat.arrays import Floats, Ints
from offbeat.context import Context
from offbeat.detectors.base import fitted
from offbeat.detectors.neural.base import Neural
from offbeat.errors import OffbeatError
from offbeat.validation import require


@dataclass(kw_only=True)
class Classifying(Neural):
    """Subclasses write `_assess`. Their trainer's classes are positions in `known`."""

    needs_classes = True

    known: Ints = fitted()

    def validate(self) -> None:
        super().validate()
        require(self.known.ndim == 1 and len(self.known) >= 2, 'the shape of "known"')
        require((self.known[:-1] < self.known[1:]).all(), 'the order of "known"')

    def _fit(self, x: Floats, context: Context) -> None:
        classes = np.asarray(context.classes)
        if classes.shape != (len(x),) or classes.dtype.kind not in "iub":
            raise OffbeatError(f'"{self.name}" needs a whole number for each item, as Context(classes=...).')
        self.known, positions = np.unique(classes.astype(np.int64), return_inverse=True)
        if len(self.known) < 2:
            raise OffbeatError(f'"{self.name}" needs at least two classes to tell apart, and the items have one.')
        super()._fit(x, replace(context, classes=positions))

    def _score(self, x: Floats) -> Floats:
        return self._assess(x)[0]

    def class_codes(self) -> Ints:
        return self.known
