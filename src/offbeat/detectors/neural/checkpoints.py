"""Finding a pretrained network's files, in a folder or on Hugging Face, and loading them."""

import hashlib
import inspect
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from threading import Lock
from typing import Any

import huggingface_hub
import torch
import transformers

from offbeat.detectors.neural.preprocessing import IMAGE_PROCESSOR, PROCESSOR
from offbeat.errors import OffbeatError
from offbeat.kernels.torch_state import single_precision, standard_modes

FILES = ["config.json", IMAGE_PROCESSOR, "model*.safetensors*"]
UNUSED = "pooler"  # a part that no hidden state depends on; where a checkpoint lacks it, it is drawn at random
WHAT_WORKS = (
    "It must take pictures of any size and give features for each patch, as DINOv2, CLIP, Swin and ConvNeXt do."
)
_loading = Lock()


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """A loaded network, and what identifies its weights."""

    folder: Path
    network: Any
    checksum: str  # SHA-256 of the files
    probed: dict[str, Any] = field(default_factory=dict)  # results that are worth keeping for as long as the network

    @property
    def revision(self) -> str | None:
        """The commit on the hub, if it came from there."""
        return self.folder.name if self.folder.parent.name == "snapshots" else None

    @cached_property
    def digest(self) -> str:
        """SHA-256 of the tensors' values alone, which saving them again does not change."""
        hashes = [
            hashlib.sha256(tensor.contiguous().numpy()).digest()
            for name, tensor in self.network.state_dict().items()
            if tensor.is_floating_point() and not name.startswith(UNUSED)
        ]
        return hashlib.sha256(b"".join(sorted(hashes))).hexdigest()


def local_folder(name: str) -> Path | None:
    """Return the folder of that name, if there is one."""
    path = os.path.expanduser(name)  # noqa: PTH111  (pathlib raises on an unknown user, and on too long a name)
    return Path(path) if os.path.isdir(path) else None  # noqa: PTH112


def at_hand(name: str, revision: str | None) -> Path | None:
    """Return the folder of that name, or that of an earlier download."""
    if folder := local_folder(name):
        return folder
    try:
        folder = _snapshot(name, revision, FILES, offline=True)
    except OffbeatError:
        return None
    return folder if any(folder.glob("*.safetensors")) else None


def find(name: str, revision: str | None, *, with_processor: bool = False) -> Path:
    """Return the folder of a network, which is downloaded unless it is at hand.

    `with_processor` also completes a download that lacks the image processor, if the hub can be reached.
    """
    folder = at_hand(name, revision)
    if folder and (not with_processor or local_folder(name) or _has_processor(folder)):
        return folder
    try:
        return _snapshot(name, revision, [*FILES, PROCESSOR], offline=False)
    except OffbeatError:
        if folder is None:
            raise
        return folder


def _has_processor(folder: Path) -> bool:
    return (folder / IMAGE_PROCESSOR).exists() or (folder / PROCESSOR).exists()


def _snapshot(name: str, revision: str | None, files: list[str], *, offline: bool) -> Path:
    try:
        with _quiet():
            found = huggingface_hub.snapshot_download(
                name, revision=revision, allow_patterns=files, local_files_only=offline
            )
    except Exception as error:  # the hub's client raises its own errors, its HTTP library's and the system's
        raise OffbeatError(
            f'Cannot get the weights "{name}": it is no folder, and Hugging Face did not supply it '
            f"({_first_line(error)}). Give a folder that has them: with --set weights=FOLDER when "
            "fitting, or later in the environment variable OFFBEAT_WEIGHTS."
        ) from error
    return Path(found)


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


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


@contextmanager
def running(folder: Path, advice: str = WHAT_WORKS) -> Iterator[None]:
    """Run Transformers' code under PyTorch's defaults, and turn its failure into a refusal of the folder."""
    try:
        with standard_modes(gradients=False), single_precision():
            yield
    except Exception as error:  # a folder may hold anything, and Transformers has no error type of its own
        cause = _first_line(error).rstrip(".")
        raise OffbeatError(f"{folder} is not a vision network that can be used: {cause}. {advice}") from error


def load(folder: Path) -> Checkpoint:
    """Return the network in `folder`. It is read again only if its files have changed."""
    weights = tuple(sorted(folder.glob("*.safetensors")))
    if not weights:
        raise OffbeatError(f'"{folder}" has no .safetensors weights. Other formats can run code, and are not read.')
    with _quiet(), running(folder, "The folder must be as Transformers' save_pretrained writes it."):
        if not (folder / "config.json").exists():
            raise ValueError("it has no config.json")
        stats = [path.stat() for path in weights]
        stamps = tuple((stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in stats)
        return _load(folder.absolute(), weights, (stamps, (folder / "config.json").read_bytes()))


@lru_cache(maxsize=2)
def _load(folder: Path, weights: tuple[Path, ...], version: object) -> Checkpoint:
    checksum = hashlib.sha256()
    for path in weights:
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: checksum)

    config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    config = getattr(config, "vision_config", config)  # of a model that also reads text
    if config.model_type == "vit_mae":
        config.mask_ratio = 0.0
    network, report = transformers.AutoModel.from_pretrained(
        folder,
        config=config,
        use_safetensors=True,
        trust_remote_code=False,
        dtype=torch.float32,
        output_loading_info=True,
        ignore_mismatched_sizes=True,  # to name them below
    )
    if "pixel_values" not in inspect.signature(network.forward).parameters:
        raise ValueError(f'a "{config.model_type}" takes no pictures')
    if report["mismatched_keys"]:
        raise ValueError(f"config.json gives {min(report['mismatched_keys'])[0]} another shape than the weights do")
    if lacking := sorted(key for key in report["missing_keys"] if not key.startswith(UNUSED)):
        raise ValueError(f"the weights lack {lacking[0]}")
    return Checkpoint(folder, network.eval(), checksum.hexdigest())
