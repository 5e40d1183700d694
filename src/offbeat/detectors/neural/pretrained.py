"""The features of a picture's patches, from the very pretrained network that a model was fitted with."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import transformers
from torch import Tensor
from torch.nn import functional

from offbeat.arrays import Singles
from offbeat.detectors.neural import checkpoints
from offbeat.detectors.neural.feature_maps import Layout
from offbeat.detectors.neural.preprocessing import IMAGE_PROCESSOR, Normalisation, read_normalisation
from offbeat.detectors.neural.provenance import (
    DEFAULT_CHECKSUM,
    DEFAULT_PROVENANCE,
    DEFAULT_REVISION,
    DEFAULT_WEIGHTS,
    RESPONSE_SIZE,
    Provenance,
)
from offbeat.errors import OffbeatError

# Saved responses depend on these, and on the order in which `_response` draws its numbers.
PROBE_GRID = (6, 10)
PROBE_DEPTHS = (0.5, 1)

ADVICE = "Name the folder with the right ones in the environment variable OFFBEAT_WEIGHTS, or fit again."


@dataclass(frozen=True)
class Backbone:
    """A vision transformer or a convolutional network, with the way in which it is given pictures."""

    checkpoint: checkpoints.Checkpoint
    normalisation: Normalisation
    format_1: bool = False

    @property
    def _network(self) -> transformers.PreTrainedModel:
        return self.checkpoint.network

    @property
    def _layout(self) -> Layout:
        return (Layout.of_format_1 if self.format_1 else Layout.of)(self._network)

    def features(self, pictures: Singles, side: int, depths: Sequence[float]) -> Singles:
        """Return (n, rows, columns, layers, features), for the pictures at the area of `side` pixels each way."""
        with checkpoints.running(self.checkpoint.folder):
            layout = self._layout
            grid = layout.grid(pictures.shape[1], pictures.shape[2], side)
            x = torch.tensor(pictures).movedim(-1, 1)
            x = x if x.shape[1] == 3 else x.mean(1, keepdim=True)
            x = functional.interpolate(x, [layout.stride * count for count in grid], mode="bilinear", antialias=True)
            return layout.maps(self._network, self._normalised(x), depths).numpy()

    def _normalised(self, x: Tensor) -> Tensor:
        mean = x.new_tensor(self.normalisation.mean).view(3, 1, 1)
        deviation = x.new_tensor(self.normalisation.deviation).view(3, 1, 1)
        return (x.clamp(-1e3, 1e3) - mean) / deviation

    def provenance(self) -> Provenance:
        """Return what a model must record to know this backbone again."""
        return Provenance(self.normalisation, self.checkpoint.digest, self.response())

    def response(self) -> list[float]:
        """Return random projections of the features of a fixed picture."""
        key = f"response {self.normalisation} {self.format_1}"
        if key not in self.checkpoint.probed:
            with checkpoints.running(self.checkpoint.folder):
                self.checkpoint.probed[key] = self._response()
        return list(self.checkpoint.probed[key])

    def _response(self) -> list[float]:
        random = np.random.RandomState(0)  # NumPy keeps this generator's numbers the same in all versions
        maps = self._layout.maps(self._network, self._probe(random), PROBE_DEPTHS)
        vectors = functional.normalize(maps.flatten(0, 3).double(), eps=1e-300).numpy()
        if not np.isfinite(vectors).all():
            raise ValueError("its features are not finite")
        over_patches = random.standard_normal((RESPONSE_SIZE, vectors.shape[0]))
        over_features = random.standard_normal((RESPONSE_SIZE, vectors.shape[1]))
        response: list[float] = (over_patches @ vectors * over_features).sum(axis=1).tolist()
        return response

    def _probe(self, random: np.random.RandomState) -> Tensor:
        height, width = (self._layout.stride * count for count in PROBE_GRID)
        noise = random.random_sample((1, 3, height, width))
        return self._normalised(torch.tensor(noise, dtype=torch.float32))

    def check_places(self) -> None:
        """Refuse a network whose features would put a defect at the wrong place in the map."""
        if self.checkpoint.probed.get("keeps places"):
            return
        with checkpoints.running(self.checkpoint.folder):
            if not self._layout.keeps_places(self._network, self._probe(np.random.RandomState(0))):
                raise ValueError("its hidden states do not follow the picture's patches row by row")
        self.checkpoint.probed["keeps places"] = True


def backbone(name: str) -> Backbone:
    """Return the network in a folder or on the hub, to fit on."""
    revision = DEFAULT_REVISION if name == DEFAULT_WEIGHTS else None
    folder = checkpoints.find(name, revision, with_processor=True)
    found = Backbone(checkpoints.load(folder), read_normalisation(folder))
    found.check_places()
    return found


def fitted_backbone(name: str, revision: str | None, checksum: str, provenance: Provenance | None) -> Backbone:
    """Return the network that a model was fitted with, and refuse any other. OFFBEAT_WEIGHTS may say where it is.

    A model of format 1 has no `provenance`.
    """
    place = os.environ.get("OFFBEAT_WEIGHTS") or name
    folder = checkpoints.find(place, revision)
    if provenance:
        found = Backbone(checkpoints.load(folder), provenance.normalisation)
    else:
        found = _format_1_backbone(folder)
        provenance = _recovered_provenance(name, revision, checksum, found)

    same_files = found.checkpoint.checksum == checksum
    if not same_files and (provenance is None or found.checkpoint.digest != provenance.digest):
        raise OffbeatError(
            f'The weights in "{place}" are not those that the model was fitted with (SHA-256 {checksum[:12]}...). '
            + ADVICE
        )
    if provenance and found.normalisation != provenance.normalisation:
        raise OffbeatError(
            f'The preprocessing in "{place}" is not that of the weights "{name}", which the model was fitted with: '
            f"{IMAGE_PROCESSOR} should have the image_mean {provenance.normalisation.mean} and the image_std "
            f"{provenance.normalisation.deviation}. Mend that file, or fit again."
        )
    if provenance and not provenance.responds_like(found.response()):
        raise OffbeatError(
            f'The weights in "{place}" give other features than when the model was fitted: config.json has other '
            "values, such as the activation, or this version of Transformers runs the network differently. " + ADVICE
        )
    return found


def _format_1_backbone(folder: Path) -> Backbone:
    return Backbone(checkpoints.load(folder), read_normalisation(folder, format_1=True), format_1=True)


def _recovered_provenance(name: str, revision: str | None, checksum: str, found: Backbone) -> Provenance | None:
    """Return what a model of format 1 would have recorded, if that can be known from another source than `found`.

    The folder that it was fitted on is the best witness, as that may have had a preprocessing of its own.
    """
    known = DEFAULT_PROVENANCE if checksum == DEFAULT_CHECKSUM else None
    folder = checkpoints.local_folder(name) if known else checkpoints.at_hand(name, revision)
    if folder:
        with suppress(OffbeatError):  # what lies there may have been replaced by anything
            original = _format_1_backbone(folder)
            if original.checkpoint.checksum == checksum:
                return None if original.checkpoint is found.checkpoint else original.provenance()
    return known
