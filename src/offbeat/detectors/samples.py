"""A detector for training data that has anomalies in it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offbeat.arrays import Floats, Singles
from offbeat.context import Context
from offbeat.detectors.base import Detector, fitted, setting
from offbeat.detectors.descriptors import KEPT_AS, describe, widths
from offbeat.detectors.views import View
from offbeat.kernels import in_blocks
from offbeat.kernels.copies import copies
from offbeat.kernels.neighbours import SAME, Index
from offbeat.kernels.samples import mean_least_distance
from offbeat.kernels.simd import LANES
from offbeat.storage import stored
from offbeat.validation import require, require_finite, require_shapes

POOL = 2000  # rows that the samples are drawn from
COPIES_ARE_USUAL = 10  # copies of the typical row
RARE = 100  # times fewer copies than that begin to count


@stored("detector.samples")
@dataclass(kw_only=True)
class Samples(Detector):
    """The mean distance to the nearest row in each of many small random samples (after Sugiyama and
    Borgwardt, 2013): city-block over columns divided by their range, and Euclidean over standardised ones.

    A sample of 32 rows seldom holds an anomaly, so anomalies cannot vouch for each other as they do
    with kNN. Before sampling, copies are merged and the share `trim` of the rows that lie furthest from
    their nearest eighth of the data is set aside, which removes clusters of anomalies. Where most rows
    have many copies, none is set aside, and a row scores higher the fewer it has.

    It sees only coarse structure, and takes a small, distant group of normal rows for anomalies. Pictures
    are described as for `auto`.
    """

    name = "samples"
    summary = "For data with anomalies in it, also clustered or repeated ones; what `scan` uses."
    keeps_typical_rows = True

    n_samples: int = setting(48, "How many samples of 32 rows to draw.", int, 1, 1000)
    trim: float = setting(0.2, "The share of outlying rows that is never sampled.", float, 0, 0.5)
    rows: Floats = fitted()
    views: list[View] = fitted()
    samples: list[Singles] = fitted()
    usual: Floats = fitted()  # the median distance in each view
    common: Floats = fitted()  # repeated rows, if copies are usual
    counts: Floats = fitted()
    typical_count: float = fitted()

    def _rows(self, items: NDArray[Any]) -> Floats:
        return describe(items) if items.ndim > 2 else items

    def _fit(self, x: Floats, context: Context) -> None:
        random = context.random()
        drawn = x[random.permutation(len(x))[: 10 * POOL]]
        first, rank = copies(drawn)
        counts = np.bincount(first, minlength=len(drawn))
        self.typical_count = float(np.median(counts[first]))
        common = np.flatnonzero((counts > 1) & (self.typical_count >= COPIES_ARE_USUAL))
        self.common, self.counts = drawn[common], counts[common].astype(float)

        pool = drawn[rank == 0][:POOL]
        z = View.by_range(pool)(pool)
        isolation = Index(z, len(z) // 8 + 2).map(z, lambda _, distances, found: distances[:, -1])
        trim = 0 if len(common) else self.trim  # few distinct rows: each may stand for many
        self.rows = pool[np.sort(np.argsort(isolation, kind="stable")[: len(pool) - int(trim * len(pool))])]
        self.views = [View.by_range(pool), View.standard(self.rows)]
        whole = View.standard(pool).scale  # trimming may leave a column of rare values nearly constant
        self.views[1].scale = np.where(np.ptp(self.rows, axis=0) > 0, np.minimum(self.views[1].scale, 4 * whole), whole)
        size = max(min(LANES, len(self.rows) // 4), 2)
        members = [np.resize(random.permutation(len(self.rows))[:size], LANES) for _ in range(self.n_samples)]
        self.samples = [
            np.ascontiguousarray(_single(view(self.rows))[np.array(members)].transpose(0, 2, 1)) for view in self.views
        ]
        self.usual = np.maximum(np.median(self._distances(pool), axis=1), 1e-12)

    def _distances(self, x: Floats) -> Floats:
        out = np.empty((2, len(x)))

        def measure(part: slice) -> None:
            for v, view in enumerate(self.views):
                mean_least_distance(_single(view(x[part])), self.samples[v], v == 1, out[v, part])

        in_blocks(measure, len(x), least=256, most=4096)
        return out

    def _score(self, x: Floats) -> Floats:
        scores: Floats = (self._distances(x) / self.usual[:, None]).mean(axis=0)
        if len(self.common):
            gap, found = self._index.query(x)
            count = np.where(gap[:, 0] < SAME, self.counts[found[:, 0]], 1)
            scores = (1 + scores / 8) * np.sqrt(1 + self.typical_count / count / RARE)
        return scores

    @cached_property
    def _index(self) -> Index:
        return Index(self.common, 1)

    def validate(self) -> None:
        super().validate()
        d = sum(widths(self.shape)) if self.on_pictures else self.shape[0]
        require_shapes(self, rows=(None, d), usual=(2,), counts=(self.counts.size,), common=(self.counts.size, d))
        require([view.origin.size for view in self.views] == [d, d], '"views"')
        require([one.shape for one in self.samples] == 2 * [(self.n_samples, d, LANES)], 'the shape of "samples"')
        require_finite(self, "rows", "samples", "usual", "common", "counts", "typical_count")
        require((self.usual > 0).all() and (self.counts > 0).all() and self.typical_count > 0, "the counts")

    def holdings(self, noun: str) -> list[str]:
        held = [f"{len(self.rows):,} training {noun}s, {KEPT_AS if self.on_pictures else self.kept_as}"]
        if len(self.common):
            held.append(f"likewise the {len(self.common):,} {noun}s that training repeated, and how often")
        return held

    def kept_rows(self) -> Floats:
        return self.rows


def _single(z: Floats) -> Singles:
    return np.clip(z, -1e15, 1e15).astype(np.float32)
