"""Pretrained vision networks from Hugging Face: finding their weights, and the features of a picture's patches."""

import hashlib
import json
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import Any

import huggingface_hub
import torch
import transformers
from torch import Tensor
from torch.nn import functional

from offbeat.arrays import Singles
from offbeat.errors import OffbeatError

FILES = ["config.json", "preprocessor_config.json", "model*.safetensors*"]
IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}
_loading = Lock()


def _folder(name: str, revision: str | None) -> Path:
    if (local := Path(name).expanduser()).is_dir():
        return local
    for offline in (True, False):  # what is already downloaded needs no network
        try:
            found = huggingface_hub.snapshot_download(
                name, revision=revision, allow_patterns=FILES, local_files_only=offline
            )
            if not offline or any(Path(found).glob("*.safetensors")):
                return Path(found)
        except Exception as error:  # the hub's client raises its own errors, its HTTP library's and the system's
            cause = error
    raise OffbeatError(
        f'Cannot get the weights "{name}": it is no folder, and Hugging Face did not supply it '
        f"({str(cause).strip().splitlines()[0]}). Give a folder that has them: with --set weights=FOLDER when "
        "fitting, or later in the environment variable OFFBEAT_WEIGHTS."
    )


@contextmanager
def _quiet() -> Iterator[None]:
    """Without the libraries' progress bars and reports, and without drawing on the caller's random numbers."""
    logging: Any = transformers.logging
    with _loading, torch.random.fork_rng(devices=[]):
        level, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
        logging.set_verbosity_error()
        logging.disable_progress_bar()
        try:
            yield
        finally:
            logging.set_verbosity(level)
            if bars:
                logging.enable_progress_bar()


@dataclass(frozen=True)
class Backbone:
    """A vision transformer or a convolutional network, with what identifies its weights."""

    network: Any
    mean: Tensor
    deviation: Tensor
    checksum: str
    revision: str | None  # on the hub

    @property
    def stride(self) -> int:
        """The side of a patch in pixels."""
        return int(getattr(self.network.config, "patch_size", None) or 16)

    def features(self, pictures: Singles, side: int, depths: tuple[float, ...]) -> Singles:
        """(n, rows, columns, layers, features), at the area of `side` pixels each way.

        `depths` are shares of the way through the network; 1 is the last layer before any final normalisation.
        A convolutional network's last stage is too coarse, and the one before stands in for it.
        """
        aspect = min(max(pictures.shape[1] / pictures.shape[2], 1 / 8), 8) ** 0.5
        grid = [max(round(side / self.stride * share), 1) for share in (aspect, 1 / aspect)]
        x = torch.tensor(pictures).movedim(-1, 1)
        x = x if x.shape[1] == 3 else x.mean(1, keepdim=True)
        x = functional.interpolate(x, [self.stride * count for count in grid], mode="bilinear", antialias=True)
        stretch = {"interpolate_pos_encoding": True} if self.network.config.model_type in ("vit", "deit") else {}
        with torch.no_grad():
            x = (x.clamp(-1e3, 1e3) - self.mean) / self.deviation
            layers = self.network(x, output_hidden_states=True, **stretch).hidden_states
        last = len(layers) - 1 - (layers[-1].ndim == 4)
        maps = [_as_map(layers[max(round(last * depth), 1)], grid) for depth in depths]
        width = max(one.shape[3] for one in maps)
        return torch.stack([functional.pad(one, [0, width - one.shape[3]]) for one in maps], 3).numpy()


def _as_map(layer: Tensor, grid: list[int]) -> Tensor:
    if layer.ndim == 4:
        return functional.adaptive_avg_pool2d(layer, (grid[0], grid[1])).movedim(1, -1)
    return layer[:, -math.prod(grid) :].reshape(len(layer), *grid, -1)  # class and register tokens come first


def backbone(name: str, revision: str | None = None, checksum: str | None = None) -> Backbone:
    """From a folder or the hub. With a `checksum`, no other weights will do, and OFFBEAT_WEIGHTS may say where."""
    name = (checksum and os.environ.get("OFFBEAT_WEIGHTS")) or name
    with _quiet():
        folder = _folder(name, revision)
        files = tuple((path, path.stat().st_mtime_ns) for path in sorted(folder.glob("*.safetensors")))
        if not files:
            raise OffbeatError(f'"{name}" has no .safetensors weights. Other formats can run code, and are not read.')
        found = _load(folder, files)
    if checksum not in (None, found.checksum):
        raise OffbeatError(
            f'The weights in "{name}" are not those that the model was fitted with (SHA-256 {str(checksum)[:12]}...). '
            "Name the folder with the right ones in the environment variable OFFBEAT_WEIGHTS, or fit again."
        )
    return found


@lru_cache(maxsize=2)
def _load(folder: Path, files: tuple[tuple[Path, int], ...]) -> Backbone:
    digest, preparation = hashlib.sha256(), folder / "preprocessor_config.json"
    try:
        for path, _ in files:
            with path.open("rb") as file:
                hashlib.file_digest(file, lambda: digest)
        colours = IMAGENET | (json.loads(preparation.read_text("utf-8")) if preparation.exists() else {})
        with torch.inference_mode(False):
            network, report = transformers.AutoModel.from_pretrained(
                folder, use_safetensors=True, trust_remote_code=False, dtype=torch.float32, output_loading_info=True
            )
        if lacking := [key for key in report["missing_keys"] if not key.startswith("pooler")]:
            raise ValueError(f"the weights lack {lacking[0]}")
        mean, deviation = (torch.tensor(colours[key]).view(-1, 1, 1) for key in IMAGENET)
        revision = folder.name if folder.parent.name == "snapshots" else None
        found = Backbone(network.eval(), mean, deviation, digest.hexdigest(), revision)
        found.features(torch.zeros(1, 8, 8, 3).numpy(), 4 * found.stride, (1,))
    except Exception as error:  # a folder may hold anything, and transformers has no error type of its own
        raise OffbeatError(
            f"{folder} is not a vision network that can be used: {str(error).strip().splitlines()[0]}"
        ) from error
    return found
