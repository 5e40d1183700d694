"""Reasons for pictures: where one differs from what was expected, and how."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from offbeat.arrays import Details, Floats, Ints, Singles
from offbeat.attribution import GROUP_SIZE, group_size
from offbeat.breaches import Breach, PixelLimits
from offbeat.context import Context, Progress
from offbeat.detectors.base import Reconstructs
from offbeat.detectors.mapping import PartByPart
from offbeat.encoders.base import Cells
from offbeat.encoders.pictures import PictureSchema
from offbeat.reasons import SCHEMA, Grounds
from offbeat.scorer import Scorer
from offbeat.storage import stored

REGIONS = ("top left", "top", "top right", "left", "centre", "right", "bottom left", "bottom", "bottom right")
MOST_GROUPS, MOST_VALUES = 200, 600_000
SUSPECTS, MOST_NAMED = 3, 2
MINOR = 0.5  # a region is not named if it explains less than this share of what the first one does


def _distances(x: Floats, others: Floats | Singles) -> Floats:
    """Squared, and less a constant for each of `x`."""
    a, b = (one.reshape(len(one), -1).astype(float) for one in (x, others))
    return np.asarray(np.einsum("ij,ij->i", b, b) - 2 * a @ b.T)


@stored("lookalikes")
@dataclass
class Lookalikes:
    """Averages of small groups of similar normal pictures; none if the detector rebuilds or maps pictures."""

    averages: Singles | None

    @classmethod
    def fit(cls, scorer: Scorer, values: Floats, schema: PictureSchema, context: Context) -> "Lookalikes":
        """For a `scorer` that was fitted on `values`."""
        if isinstance(scorer.detector, Reconstructs | PartByPart):
            return cls(None)
        x = scorer.features.encode(values[context.random().permutation(len(values))[: GROUP_SIZE * MOST_GROUPS]])
        seeds = x[: min(max(len(x) // 4, 1), MOST_GROUPS, MOST_VALUES // x[0].size)]
        groups = np.argsort(_distances(seeds, x), axis=1)[:, : group_size(len(x))]
        return cls(np.array([x[members].mean(axis=0) for members in groups]))


def _masks(height: int, width: int) -> Singles:
    """(regions, height, width, 1), with soft borders, so that putting a region back draws no new edge."""

    def thirds(side: int) -> Floats:
        offsets = (np.arange(side) + 0.5) * 3 / side - (np.arange(3)[:, None] + 0.5)
        return np.asarray(np.clip(2.5 - 3 * np.abs(offsets), 0, 1))

    masks = np.einsum("ay,bx->abyx", thirds(height), thirds(width))
    return np.asarray(masks.reshape(len(REGIONS), height, width, 1), np.float32)


def _hot_spots(heat: Singles) -> list[dict[str, object]]:
    """The hottest place, and a second one if it is far off and nearly as hot."""
    down, across = np.meshgrid(*((np.arange(side) + 0.5) / side for side in heat.shape), indexing="ij")
    above = heat - np.median(heat)
    spots: list[dict[str, object]] = []
    left = above.copy()
    while len(spots) < MOST_NAMED and (not spots or left.max() > 0.85 * above.max()):
        y, x, height = down.flat[left.argmax()], across.flat[left.argmax()], float(left.max())
        name = REGIONS[3 * int(3 * y) + int(3 * x)]
        text = f"{name} is unlike the normal pictures, most at {x:.0%} across and {y:.0%} down"
        spots.append({"column": name, "value": f"{x:.2f}, {y:.2f}", "contribution": height, "text": text})
        left[
            (np.hypot(down - y, across - x) < 0.3)
            | ((3 * down).astype(int) == int(3 * y)) & ((3 * across).astype(int) == int(3 * x))
        ] = 0
    return spots


@dataclass(frozen=True)
class RegionExplainer(Grounds):
    """Names breaches, a map's hot spots, or else the ninths that lower the score most when put back."""

    schema: PictureSchema
    limits: PixelLimits
    examples: Lookalikes

    def tones(self) -> tuple[float, float]:
        """The value to show as black, and how far white is above it."""
        low, high = self.limits.low, self.limits.high
        return (0, 1) if low >= 0 and 0.5 < high <= 1 else (low, high - low or 1)

    def expected(self, x: Floats) -> Singles:
        """The detector's reconstruction of each encoded picture, or else the nearest normal average."""
        if isinstance(self.scorer.detector, Reconstructs):
            return self.scorer.detector.reconstruct(x).astype(np.float32)
        assert self.examples.averages is not None
        return np.asarray(self.examples.averages[_distances(x, self.examples.averages).argmin(axis=1)])

    def maps(self, cells: Cells, rows: Ints, details: Details) -> Singles:
        """(n, rows, columns): the detector's own maps, or else each pixel's distance from what was expected."""
        if "map" in details:
            return details["map"][rows]
        x = self.scorer.features.encode(cells.values[rows])
        return np.asarray(np.sqrt(np.mean((x - self.expected(x)).astype(float) ** 2, axis=3)), np.float32)

    def explain(self, cells: Cells, rows: Ints, details: Details, progress: Progress) -> pl.DataFrame:
        """One line for each finding about each of `rows`; `SCHEMA` gives the columns."""
        lines: list[dict[str, object]] = []
        for part in self.scorer.batches(len(rows), weight=SUSPECTS):
            progress("Finding reasons", part.start, len(rows))
            values = cells.values[rows[part]]
            kinds = self.limits.check(values)
            forced = np.where(self.escalation.forcing(kinds) > 0, kinds, 0)
            findings = (
                map(_hot_spots, details["map"][rows[part]])
                if "map" in details
                else self._findings(self.scorer.features.encode(values))
            )
            for row, own, breaches, found in zip(rows[part].tolist(), values, forced.tolist(), findings, strict=True):
                if kind := next(filter(None, breaches), None):
                    text = self._breach(Breach(kind), own, cells.problems.get(row))
                    found = [{"column": "whole picture", "breach": Breach(kind).label, "text": text}]
                lines += [line | {"row": row, "rank": rank + 1} for rank, line in enumerate(found)]
        progress("Finding reasons", len(rows), len(rows))
        return pl.DataFrame(lines, SCHEMA)

    def _breach(self, kind: Breach, values: Floats, problem: str | None) -> str:
        if kind == Breach.UNREADABLE:
            return f"the picture is unreadable: {problem}"
        if kind == Breach.CHANGED_CONSTANT:
            return "the picture has colour (always grey in training)"
        return (
            f"pixels run from {values[:-1].min():.3g} to {values[:-1].max():.3g} of white "
            f"({self.limits.low:.3g} to {self.limits.high:.3g} in training)"
        )

    def _findings(self, x: Floats) -> list[list[dict[str, object]]]:
        detector, expected, masks = self.scorer.detector, self.expected(x), _masks(*x.shape[1:3])
        masks = np.concatenate([masks, np.ones_like(masks[:1])])  # the last is the whole picture
        weights = masks.reshape(len(masks), -1) / np.maximum(masks.sum(axis=(1, 2)), 1e-9)
        gap = (x - expected).astype(float)
        own, shift, error = (weights @ a.reshape(len(x), -1, x.shape[3]) for a in (x, gap, gap**2))
        error, light = error.mean(axis=2) + 1e-30, shift.mean(axis=2)
        plain = (shift**2).mean(axis=2) / error  # the share of the error that is a plain shift of the channels

        errors = error * masks.sum(axis=(1, 2, 3))
        suspects = np.argsort(-errors[:, :-1], axis=1, kind="stable")[:, :SUSPECTS]
        suspects[plain[:, -1] > 0.6] = len(REGIONS)
        drops = np.take_along_axis(errors, suspects, axis=1) * x.shape[3]
        if not isinstance(detector, Reconstructs):  # whose score is that error already
            after = [detector.score(x + masks[region] * (expected - x)) for region in suspects.T]
            drops = (detector.score(x)[:, None] - np.column_stack(after)) / detector.unit()

        def finding(i: int, region: int, drop: float) -> dict[str, object]:
            name, brightness, step = (*REGIONS, "whole picture")[region], own[i, region].mean(), light[i, region]
            if plain[i, region] < 0.15:
                how = "has an unexpected pattern"
            elif shift[i, region].var() > 0.2 * step**2:
                how = "has an unexpected colour"
            else:
                how = f"is {'brighter' if step > 0 else 'darker'} than expected"
            shown = {"value": f"{brightness:.2f}", "expected": f"{brightness - step:.2f}"}
            return {"column": name, "contribution": drop, "text": f"{name} {how}", **shown}

        findings = []
        for i, (regions, falls) in enumerate(zip(suspects.tolist(), drops.tolist(), strict=True)):
            ranked = sorted(dict(zip(regions, falls, strict=True)).items(), key=lambda pair: -pair[1])[:MOST_NAMED]
            telling = [pair for pair in ranked[1:] if pair[1] > MINOR * ranked[0][1] > 0]
            findings.append([finding(i, *pair) for pair in (ranked[0], *telling)])
        return findings
