"""Which columns drove a score, for any detector: put one back to its expected value and score again."""

from dataclasses import dataclass

import numpy as np

from offbeat.arrays import Bools, Floats, Ints
from offbeat.context import Context
from offbeat.detectors import Detector
from offbeat.detectors.views import View
from offbeat.encoders.schema import Schema
from offbeat.kernels import in_blocks
from offbeat.kernels.donors import find_donors
from offbeat.kernels.neighbours import SAME, Index
from offbeat.profile import Profile
from offbeat.scorer import Scorer
from offbeat.storage import stored

NEIGHBOURS, VOTERS = 64, 3
SUSPECTS = 6  # fields of each row that are put back
MOST_EXAMPLES = 50_000
GROUP_SIZE, MOST_GROUPS = 8, 2000


def group_size(items: int) -> int:
    """Return how many similar items make one average, when training has that many in all."""
    return min(GROUP_SIZE, max(items // 4, 2))


@stored("examples")
@dataclass
class Examples:
    """Where expected values come from: the rows that the detector keeps anyway, if they are typical.

    Otherwise averages of small groups of similar rows serve, so that the model holds no row more.
    """

    averages: Floats | None
    view: View  # in which rows are compared
    profile: Profile

    @classmethod
    def fit(cls, scorer: Scorer, values: Floats, schema: Schema, context: Context) -> "Examples":
        """For a `scorer` that was fitted on `values`."""
        profile = Profile.fit(values, schema.fields)
        if scorer.detector.keeps_typical_rows:
            return cls(None, View.unskewed(scorer.detector.kept_rows()[:MOST_EXAMPLES], scorer.features.zeros), profile)
        x = scorer.features.encode(values[context.random().permutation(len(values))[: GROUP_SIZE * MOST_GROUPS]])
        view = View.unskewed(x, scorer.features.zeros)
        z = view(x)
        seeds = z[: max(len(z) // GROUP_SIZE, min(len(z) // 2, 200))]
        _, found = Index(z, group_size(len(z))).query(seeds)
        return cls(np.array([x[members].mean(axis=0) for members in found]), view, profile)


@dataclass(frozen=True)
class Suspects:
    """For each row, some fields, the most guilty first. Arrays have the shape (rows, suspects)."""

    fields: Ints
    donors: Ints  # the example that holds the expected value
    drops: Floats  # by how much the score falls when the field alone is put back
    scores: Floats  # (rows,): before anything is put back


class Attribution:
    """A field's expected value is what the normal `examples` have that are most like the row elsewhere."""

    def __init__(self, detector: Detector, examples: Examples, owner: Ints) -> None:
        self.detector, self.owner, self._view = detector, owner, examples.view
        self.examples = detector.kept_rows()[:MOST_EXAMPLES] if examples.averages is None else examples.averages
        self._index = Index(self._view(self.examples), NEIGHBOURS)

    def _donors(self, z: Floats, k: int) -> tuple[Ints, Floats, Bools]:
        """Each field's donor and gain, and whether each row is itself one of the examples."""
        distances, found = self._index.query(z, k)
        shape = len(z), self.owner.max() + 1
        donors, gains = np.empty(shape, np.int64), np.empty(shape)
        rows = self._index.rows
        in_blocks(
            lambda part: find_donors(z[part], rows, found[part], self.owner, VOTERS, donors[part], gains[part]),
            len(z),
            least=512,
            most=4096,
        )
        return donors, gains, distances[:, 0] < SAME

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
        scores = self.detector.score(x)
        drops = scores[:, None] - after
        # A training row with any field changed lies next to its old self, so every field would seem
        # guilty. There, the fall is shared out by how much each field keeps it from other rows.
        gains = np.take_along_axis(gains, fields, axis=1)[known]
        share = gains / np.maximum(gains.max(axis=1, keepdims=True), 1e-300)
        drops[known] = share * drops[known].max(axis=1, keepdims=True)
        order = np.argsort(-drops, axis=1, kind="stable")
        at = np.arange(len(x))[:, None], order
        return Suspects(fields[at], chosen.reshape(fields.shape)[at], drops[at], scores)
