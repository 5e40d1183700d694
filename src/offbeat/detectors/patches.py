"""Pretrained patch features, compared with those of normal pictures."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offbeat.arrays import Floats, Singles
from offbeat.context import Context
from offbeat.detectors.base import fitted, setting
from offbeat.detectors.mapping import PartByPart
from offbeat.detectors.neural.lazy import pretrained
from offbeat.detectors.neural.provenance import DEFAULT_WEIGHTS, Provenance
from offbeat.detectors.pickling import WithoutCaches
from offbeat.errors import ModelFileError
from offbeat.kernels.coreset import coreset
from offbeat.kernels.neighbours import Index
from offbeat.storage import stored
from offbeat.validation import require, require_finite, require_shapes

AXES, LEVELLED = 128, 48  # principal axes that are kept; and about how many of them are scaled to equal variance
REMAINDER = 0.5  # its weight: a new colour or light shows there too
SAMPLE, CHUNK = 20_000, 120_000  # patches from which the axes are found; and that are thinned at a time
TOP = 0.004  # the share of the patches that make a picture's score: fewer find smaller defects, and more noise
LEAST_SIDE, MOST_SIDE, MOST_NEIGHBOURS = 56, 672, 100
MOST_LAYERS = MOST_TOGETHER = 8  # of a preset; they bound the memory that a model file can ask for


@stored("patches.preset")
@dataclass(frozen=True)
class Preset:
    """What trades speed for accuracy. A model keeps the values that it was fitted with."""

    side: int
    detail: int  # pictures are decoded at no more than the area of this square
    depths: list[float]  # of the layers whose features are used
    mix: list[float]  # the weights with which those are summed, to save memory; none keeps them side by side
    blend: float  # how much of a patch's features is the mean of its 3 by 3 surroundings
    kept: int
    neighbours: int
    together: int  # pictures in each call of the network: always as many, so that no score depends on its batch

    def validate(self) -> None:
        require(LEAST_SIDE <= self.side <= MOST_SIDE, "the preset's side")
        require(LEAST_SIDE <= self.detail <= 2 * MOST_SIDE, "the preset's detail")
        require(1 <= len(self.depths) <= MOST_LAYERS, "the preset's number of layers")
        require(len(self.mix) in (0, len(self.depths)), "a weight for each layer")
        require(all(0 <= share <= 1 for share in (*self.depths, *self.mix, self.blend)), "the preset's shares")
        require(self.kept > 0 and 1 <= self.neighbours <= MOST_NEIGHBOURS, "the preset's neighbours")
        require(1 <= self.together <= MOST_TOGETHER, "the preset's batch size")


#: Those of the models of format 1, which hold only a preset's name. They must never change.
FORMAT_1_PRESETS = {
    "accurate": Preset(336, 672, [0.75, 1.0], [0.25, 1.0], blend=0.8, kept=8000, neighbours=20, together=1),
    "fast": Preset(168, 256, [0.25, 0.75, 1.0], [], blend=0.0, kept=3000, neighbours=8, together=4),
}
#: Those of new fits, which may be tuned.
PRESETS = dict(FORMAT_1_PRESETS)


@stored("detector.patches")
@dataclass(kw_only=True)
class Patches(WithoutCaches, PartByPart):
    """Each patch's mean distance to the nearest normal patches, in a pretrained network's features.

    After PatchCore (Roth et al., 2022) and AnomalyDINO (Damm et al., 2025). The features are scaled to unit length,
    blended with their surroundings and turned to partly whitened principal axes; the length of the remainder is
    one more coordinate. A farthest-point coreset thins the normal patches. A picture's score is the mean of its
    top 0.4% of patches.

    It misses faults of arrangement, such as a missing or misplaced part whose patches all look normal.
    """

    name = "patches"
    summary = "What auto is for photographs: finds small defects, and shows where."

    weights: str = setting(DEFAULT_WEIGHTS, "A model on Hugging Face, or a folder with one.", str)
    preset: str = setting("accurate", "fast sees a quarter of the pixels.", words=tuple(PRESETS))
    side: int | str = setting(
        "auto", "Pictures are scaled to the area of this square.", int, LEAST_SIDE, MOST_SIDE, words=("auto",)
    )
    max_patches: int | str = setting("auto", "The most normal patches to keep.", int, 10, 100_000, words=("auto",))
    n_neighbors: int | str = setting(
        "auto", "How many neighbours to average over.", int, 1, MOST_NEIGHBOURS, words=("auto",)
    )
    checksum: str = fitted()  # of the weights' files
    revision: str | None = fitted()
    provenance: Provenance | None = fitted(None)  # None in format 1
    preset_values: Preset | None = fitted(None)  # likewise
    top: float = fitted(0.004)
    centre: Singles = fitted()  # the features' mean, and below it their scale
    axes: Singles = fitted()
    gains: Singles = fitted()  # of the axes, and then of the remainder
    bank: Singles = fitted()

    def validate(self) -> None:
        super().validate()
        require_shapes(self, centre=(2, None), axes=(None, None))
        features, axes = self.axes.shape
        require(axes <= features, 'the shape of "axes"')
        require_shapes(self, centre=(2, features), gains=(axes + 1,), bank=(None, axes + 1))
        require_finite(self, "centre", "axes", "gains", "bank")

    @property
    def _is_fitted(self) -> bool:
        return "checksum" in vars(self)

    @property
    def _preset(self) -> Preset:
        if self.preset_values:
            return self.preset_values
        return (FORMAT_1_PRESETS if self._is_fitted else PRESETS)[self.preset]

    @property
    def _side(self) -> int:
        return self._preset.side if isinstance(self.side, str) else self.side

    @property
    def most_values(self) -> int:  # type: ignore[override]
        return 3 * max(self._preset.detail, self._side) ** 2

    @cached_property
    def _backbone(self) -> pretrained.Backbone:
        if self._is_fitted:
            return pretrained.fitted_backbone(self.weights, self.revision, self.checksum, self.provenance)
        return pretrained.backbone(self.weights)

    def _rows(self, items: NDArray[Any]) -> Any:
        """8-bit features of shape (n, rows, columns, layers, features), so that thousands of pictures fit in memory."""
        preset = self._preset
        groups = (
            np.resize(items[i : i + preset.together], (preset.together, *items.shape[1:]))
            for i in range(0, len(items), preset.together)
        )
        features = np.concatenate([self._backbone.features(group, self._side, preset.depths) for group in groups])[
            : len(items)
        ]
        if preset.mix:
            lengths = np.maximum(np.linalg.norm(features, axis=-1, keepdims=True), 1e-30)
            features = np.array([preset.mix], np.float32) @ (features / lengths)
        scale = 127 / np.maximum(np.abs(features).max(axis=-1, keepdims=True), 1e-30)
        return (features * scale).round().astype(np.int8)

    def _vectors(self, rows: NDArray[Any]) -> Singles:
        """A row for each patch."""
        x, blend = rows.astype(np.float32), self._preset.blend
        x /= np.maximum(np.sqrt(np.einsum("...i,...i", x, x))[..., None], 1)
        if blend:
            around = np.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0), (0, 0)], "edge")
            around = around[:, :-2] + around[:, 1:-1] + around[:, 2:]
            x = (1 - blend) * x + blend / 9 * (around[:, :, :-2] + around[:, :, 1:-1] + around[:, :, 2:])
        return x.reshape(-1, x.shape[3] * x.shape[4])

    def _points(self, rows: NDArray[Any]) -> Singles:
        vectors = self._vectors(rows)
        if vectors.shape[1] != self.centre.shape[1]:
            raise ModelFileError("The model is damaged: its patches do not fit its network. Fit a new model.")
        x = (vectors - self.centre[0]) * self.centre[1]
        along = x @ self.axes
        remainder = np.sqrt(np.maximum(np.einsum("ij,ij->i", x, x) - np.einsum("ij,ij->i", along, along), 0))
        return np.asarray(np.column_stack([along, remainder]) * self.gains)

    def _fit(self, x: Floats, context: Context) -> None:
        backbone = self._backbone
        self.preset_values, self.top = PRESETS[self.preset], TOP
        self.checksum, self.revision = backbone.checkpoint.checksum, backbone.checkpoint.revision
        self.provenance = backbone.provenance()
        if Path(self.weights).expanduser().is_dir():
            self.weights = str(Path(self.weights).expanduser().resolve())
        order, patches, layers = context.random().permutation(len(x)), x.shape[1] * x.shape[2], x.shape[3]
        step = max(SAMPLE // patches, 1)
        every = -(-min(len(x), 4 * step) // step)
        sample = np.concatenate([self._vectors(x[[i]])[i % every :: every] for i in order[: 4 * step]]).astype(float)
        spread = np.sqrt(sample.var(axis=0).reshape(layers, -1).sum(axis=1) + 1e-6)  # so that layers count alike
        self.centre = np.array([sample.mean(axis=0), np.repeat(1 / spread, x.shape[4])], np.float32)
        sample = (sample - self.centre[0]) * self.centre[1]
        variances, axes = np.linalg.eigh(sample.T @ sample / len(sample))
        variances, self.axes = variances[::-1], np.ascontiguousarray(axes[:, ::-1][:, :AXES], np.float32)
        floor = max(variances[min(LEVELLED, len(variances) // 2)], 1e-4)
        self.gains = (np.append(variances[:AXES], 0) + floor).astype(np.float32) ** -0.5
        self.gains[-1] *= REMAINDER

        count = self._preset.kept if isinstance(self.max_patches, str) else self.max_patches
        self.bank, chunk = np.empty((0, len(self.gains)), np.float32), max(CHUNK // patches, 1)
        for start in range(0, len(x), chunk):
            if start:
                context.progress("Choosing patches", start, len(x))
            pool = np.concatenate([self.bank, *(self._points(x[[i]]) for i in order[start : start + chunk])])
            self.bank = pool[coreset(pool, count)]

    @cached_property
    def _index(self) -> Index:
        neighbours = self._preset.neighbours if isinstance(self.n_neighbors, str) else self.n_neighbors
        return Index(self.kept_rows(), neighbours)

    def _map(self, row: NDArray[Any]) -> Floats:
        points = self._points(row[None]).astype(float)
        return self._index.map(points, lambda _, distances, found: distances.mean(axis=1)).reshape(row.shape[:2])

    def holdings(self, noun: str) -> list[str]:
        return [f"the pretrained network's features of {len(self.bank):,} patches of training {noun}s, but no pixels"]

    def kept_rows(self) -> Floats:
        return self.bank.astype(float)
