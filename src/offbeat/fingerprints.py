"""Recognising training items again without keeping them, so that they never pass for fresh ones."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from offbeat.arrays import Bools, Floats
from offbeat.storage import stored


def _prints(keys: Floats) -> NDArray[np.uint32]:
    """32 bits for each row. The function is part of the model format."""
    code = np.zeros(len(keys), np.uint64)
    for column in keys.T:
        code ^= np.where(np.isnan(column), np.nan, column + 0.0).view(np.uint64)
        for _ in range(2):
            code ^= code >> 32
            code *= 0x2545F4914F6CDD1D
    return (code >> 32).astype(np.uint32)


@stored("fingerprints")
@dataclass
class Fingerprints:
    """A short hash of each distinct training item, and the share of the items that had a copy."""

    prints: NDArray[np.uint32]
    repeated: float

    @classmethod
    def of(cls, keys: Floats) -> "Fingerprints":
        """From the rows that a schema's `keys` gives."""
        prints, counts = np.unique(_prints(keys), return_counts=True)
        return cls(prints, float(counts[counts > 1].sum() / len(keys)))

    def reused(self, keys: Floats) -> Bools:
        """The items that training had; none, if fresh items would repeat them about as often."""
        known = np.isin(_prints(keys), self.prints)
        return known & (self.repeated < 0.05 or known.sum() > (self.repeated + 0.1) * len(keys))
