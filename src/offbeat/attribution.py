"""Which columns drove a score, for any detector: put one back to its expected value and score again."""

from dataclasses import dataclass

import numpy as np

from offbeat.arrays import Bools, Floats, Ints
from offbeat.detectors import Detector
from offbeat.detectors.views import View
from offbeat.kernels import in_blocks
from offbeat.kernels.donors import find_donors
from offbeat.kernels.neighbours import Index

NEIGHBOURS, VOTERS = 64, 3
SUSPECTS = 6  # fields of each row that are put back
MOST_EXAMPLES = 50_000
GROUP_SIZE, MOST_GROUPS = 8, 2000


def group_averages(x: Floats, random: np.random.Generator) -> Floats:
    """Examples of normal for a detector that keeps no rows: averages of small groups of similar ones."""
    x = x[random.permutation(len(x))[: GROUP_SIZE * MOST_GROUPS]]
    z = View.unskewed(x)(x)
    seeds = z[: max(len(z) // GROUP_SIZE, min(len(z) // 2, 50))]
    _, found = Index(z, min(GROUP_SIZE, max(len(z) // 4, 2))).query(seeds)
    return np.asarray(sum(x[members] for members in found.T) / found.shape[1])


@dataclass(frozen=True)
class Suspects:
    """For each row, some fields, the most guilty first. All arrays have the shape (rows, suspects)."""

    fields: Ints
    donors: Ints  # the example that holds the expected value
    drops: Floats  # by how much the score falls when the field alone is put back


class Attribution:
    """A field's expected value is what the normal `examples` have that are most like the row elsewhere."""

    def __init__(self, detector: Detector, examples: Floats, owner: Ints) -> None:
        self.detector, self.examples, self.owner = detector, examples[:MOST_EXAMPLES], owner
        self._view = View.unskewed(self.examples)
        self._index = Index(self._view(self.examples), NEIGHBOURS)

    def _donors(self, z: Floats, k: int) -> tuple[Ints, Floats, Bools]:
        """Each field's donor and gain, and whether each row is itself one of the examples."""
        distances, found = self._index.query(z, k)
        shape = len(z), self.owner.max() + 1
        donors, gains = np.empty(shape, np.int64), np.empty(shape)
        rows = self._index.rows
        in_blocks(
            lambda part: find_donors(
                z[part], rows, found[part], self.owner, VOTERS, donors[part], gains[part]
            ),
            len(z),
            least=512,
            most=4096,
        )
        return donors, gains, distances[:, 0] == 0

    def suspects(self, x: Floats, breached: Bools) -> Suspects:
        """Rank the fields of the rows `x`. Those that are `breached`, (rows, fields), are always tried."""
        z = self._view(x)
        donors, gains, known = self._donors(z, NEIGHBOURS)
        fields = np.argsort(np.where(breached, -np.inf, -gains), axis=1, kind="stable")[:, :SUSPECTS]
        donors = np.take_along_axis(donors, fields, axis=1)
        row = np.repeat(np.arange(len(x)), fields.shape[1])
        mask = self.owner == fields.reshape(-1, 1)

        # The odd value had a say in who the neighbours were. With it put back, ask again.
        again = self._donors(np.where(mask, self._index.rows[donors.ravel()], z[row]), NEIGHBOURS // 4)[0]
        chosen = again[np.arange(len(row)), fields.ravel()]
        after = self.detector.score(np.where(mask, self.examples[chosen], x[row])).reshape(fields.shape)
        drops = self.detector.score(x)[:, None] - after
        # A training row with any field changed lies next to its old self, so every field would seem
        # guilty. There, the fall is shared out by how much each field keeps it from other rows.
        gains = np.take_along_axis(gains, fields, axis=1)[known]
        share = gains / np.maximum(gains.max(axis=1, keepdims=True), 1e-300)
        drops[known] = share * drops[known].max(axis=1, keepdims=True)
        order = np.argsort(-drops, axis=1, kind="stable")
        ranked = (
            np.take_along_axis(part, order, axis=1) for part in (fields, chosen.reshape(fields.shape), drops)
        )
        return Suspects(*ranked)
