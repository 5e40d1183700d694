"""What a caller lends to long work: a seed, a place to report progress, and what is known about the items."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from offbeat.arrays import Floats, Ints
from offbeat.errors import OffbeatError

#: Called with the name of a task, the steps done and the steps in all, or 0 if that is unknown.
Progress = Callable[[str, int, int], None]


def silent(task: str, done: int, total: int) -> None:
    """Report nothing."""


@dataclass(frozen=True, kw_only=True)
class Context:
    """The second argument of a detector's `fit`."""

    seed: int = 0
    progress: Progress = silent
    zeros: Floats | None = None  # where each feature's raw value of 0 lies, if the features were shifted
    classes: Ints | None = None  # a whole number for each item
    outliers: Floats | None = None  # known anomalies, in the shape and units of the items

    def __post_init__(self) -> None:
        if not isinstance(self.seed, Integral) or self.seed < 0:
            raise OffbeatError(f"The seed must be a whole number from 0; got {self.seed!r}.")

    def random(self) -> np.random.Generator:
        """A new generator at this seed."""
        return np.random.default_rng(self.seed)
