"""What all neural detectors share: scaling, training, weights as plain arrays, and repeatable scoring."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from offbeat.arrays import Floats
from offbeat.context import Context
from offbeat.detectors.base import Detector, fitted, setting
from offbeat.detectors.neural.lazy import loop, torch
from offbeat.detectors.pickling import WithoutCaches
from offbeat.errors import ModelFileError, OffbeatError
from offbeat.kernels.torch_state import standard_modes
from offbeat.validation import require, require_finite, require_shapes

if TYPE_CHECKING:
    from torch import Tensor, nn

AUTO = ("auto",)
MOST_EPOCHS = 400  # where few items would make the usual steps far more passes than that
FARTHEST = 1e9  # of scaled inputs, so that squares fit single precision


@dataclass(kw_only=True)
class Neural(WithoutCaches, Detector):
    """Subclasses write `_build`, `_train` and `_measure`.

    Items are centred and divided by one common scale. Scoring runs on the CPU in batches of one fixed size, so a
    score depends neither on the other items nor on where the network was trained.
    """

    cross_fit_rows = 0
    most_values = 3 * 64 * 64
    training_only: ClassVar[tuple[str, ...]] = ()  # parts of the network that are not kept

    epochs: int | str = setting(
        "auto", "The most passes over the data; auto is a fixed number of steps.", int, 0, words=AUTO
    )
    learning_rate: float | str = setting("auto", "Adam's step size.", float, words=AUTO)
    batch_size: int | str = setting("auto", "Items in each step.", int, 2, words=AUTO)
    width: int | str = setting(
        "auto", "Units in a hidden layer; a first convolution has a sixteenth as many.", int, 4, 8192, words=AUTO
    )
    latent: int | str = setting("auto", "Dimensions of the code.", int, 1, 4096, words=AUTO)
    device: str = setting("auto", "Where to train; auto prefers a GPU.", words=("auto", "cpu"), changes_scores=False)
    chosen: dict[str, Any] = fitted()  # the settings, with a number for each "auto", and `steps`
    origin: Floats = fitted()
    scale: float = fitted()
    weights: dict[str, NDArray[Any]] = fitted()

    def validate(self) -> None:
        """Check all that needs no PyTorch. The weights' shapes are checked when the network is built."""
        super().validate()
        for name in ("width", "latent"):
            size, allowed = self.chosen.get(name), self.declared()[name]
            require(type(size) is int and allowed.low <= size <= allowed.high, f'the chosen "{name}"')
        require_shapes(self, origin=(1 if self.on_pictures else self.shape[0],))
        require_finite(self, "origin", "scale")
        require(self.scale > 0, '"scale"')
        require(self.weights, '"weights"')
        for name, values in self.weights.items():
            require(values.dtype in (np.float32, np.int64) and np.isfinite(values).all(), f"the weights {name!r}")
            require(not name.endswith("running_var") or (values >= 0).all(), f"the variances {name!r}")

    @abstractmethod
    def _usual(self) -> dict[str, float]:
        """What "auto" means for items of this shape: `steps`, `learning_rate`, `batch_size`, `width`, `latent`."""

    @abstractmethod
    def _build(self) -> nn.ModuleDict:
        """The network's parts."""

    @abstractmethod
    def _train(self, network: nn.ModuleDict, trainer: loop.Trainer) -> None: ...

    @abstractmethod
    def _measure(self, network: nn.ModuleDict, x: Tensor) -> Tensor:
        """The scores of a batch."""

    def _scaling(self, x: Floats) -> tuple[Floats, float]:
        sample = x[:: len(x) // 2000 + 1].astype(float) if self.on_pictures else x
        origin = np.atleast_1d(sample.mean(axis=None if self.on_pictures else 0))
        return origin, float(np.sqrt(np.mean((sample - origin) ** 2)))

    @property
    def _item(self) -> tuple[int, ...]:
        """The shape of an item in the network: channels come first."""
        return (self.shape[-1], *self.shape[:-1])

    def _rows(self, items: NDArray[Any]) -> Floats:
        return items.reshape(len(items), -1)  # pictures stay in single precision

    def _tensor(self, x: Floats) -> Tensor:
        scaled = np.clip((x - self.origin.astype(x.dtype)) / self.scale, -FARTHEST, FARTHEST)
        return torch.from_numpy(scaled).reshape(-1, *self.shape).movedim(-1, 1)

    def _untensor(self, x: NDArray[Any]) -> Floats:
        """Items of the network in their own shape and units."""
        return np.asarray(np.moveaxis(x, 1, -1) * self.scale + self.origin)

    def _outline(self) -> nn.ModuleDict:
        """The network without values. It takes no memory, and draws nothing from PyTorch's global generator."""
        with torch.device("meta"):
            return self._build().float()

    def _blank(self) -> nn.ModuleDict:
        network = self._outline()
        zeros = {name: torch.zeros(value.shape, dtype=value.dtype) for name, value in network.state_dict().items()}
        network.load_state_dict(zeros, assign=True)
        return network

    def _kept(self, network: nn.ModuleDict) -> nn.ModuleDict:
        return torch.nn.ModuleDict({name: part for name, part in network.items() if name not in self.training_only})

    def _steps(self, trainer: loop.Trainer, epochs: int | str) -> int:
        if not isinstance(epochs, str):
            return trainer.steps(epochs)
        return int(min(self.chosen["steps"], trainer.steps(self.chosen.get("most_epochs", MOST_EPOCHS))))

    def _fit(self, x: Floats, context: Context) -> None:
        self.chosen = self._usual() | {key: value for key, value in self.settings().items() if value != "auto"}
        self.origin, scale = self._scaling(x)
        self.scale = scale or 1.0
        device = loop.best_device() if self.device == "auto" else self.device
        repeatable = torch.backends.cudnn.flags(enabled=True, deterministic=True) if device == "cuda" else nullcontext()
        with repeatable, standard_modes(gradients=True):
            rates = self.chosen["batch_size"], self.chosen["learning_rate"]
            classes = torch.tensor(context.classes) if self.needs_classes else None
            trainer = loop.Trainer(self._tensor(x).float(), context, *rates, device, classes)
            network = self._blank()
            self._train(network, trainer)
            state = self._kept(network).state_dict()
            self.weights = {name: value.cpu().contiguous().numpy() for name, value in state.items()}
        self._check(x[:: len(x) // 32 + 1], context)

    def _check(self, x: Floats, context: Context) -> None:
        """Refuse a network that gives no finite score, or the same one to training items and to noise."""
        noise = self.origin + 3 * self.scale * context.random().normal(size=x.shape)
        scores = self._score(np.vstack([x, noise.astype(x.dtype)]))
        if not np.isfinite(scores).all():
            raise loop.diverged(self.chosen["learning_rate"])
        if np.ptp(scores) <= 1e-3 * np.abs(scores).max() + 1e-12:
            lower = "learning_rate or weight_decay" if "weight_decay" in self.chosen else "learning_rate"
            raise OffbeatError(
                "The network collapsed: it gives every item the same score, so it would flag nothing. "
                f"Lower the setting {lower}, or train for fewer epochs."
            )

    @cached_property
    def _network(self) -> nn.ModuleDict:
        with standard_modes(gradients=False):
            network = self._kept(self._outline())
            if not self._fits(network):
                raise ModelFileError("The model is damaged: its weights do not fit its network. Fit a new model.")
            outlined = network.state_dict()
            weights = {name: torch.tensor(value).reshape(outlined[name].shape) for name, value in self.weights.items()}
            network.load_state_dict(weights, assign=True)
            return network.to(torch.float32 if self.on_pictures else torch.float64).eval().requires_grad_(False)

    def _fits(self, network: nn.ModuleDict) -> bool:
        """Whether the fitted arrays have the shapes and types that this outline of the network needs."""
        # A model file keeps a single number, such as a count of batches, as an array of length 1.
        needed = {
            name: (value.shape or (1,), value.is_floating_point()) for name, value in network.state_dict().items()
        }
        held = {name: (value.shape or (1,), value.dtype.kind == "f") for name, value in self.weights.items()}
        return needed == held

    @property
    def _together(self) -> int:
        """How many items are scored at once."""
        return 64 if self.on_pictures else 256

    def _each(self, function: Callable[[nn.ModuleDict, Tensor], Tensor], x: Floats) -> NDArray[Any]:
        parts, network = [], self._network
        with standard_modes(gradients=False):
            for start in range(0, len(x), self._together):
                batch = x[start : start + self._together]
                padded = np.resize(batch, (self._together, x.shape[1]))
                parts.append(function(network, self._tensor(padded))[: len(batch)].numpy())
        return np.concatenate(parts)

    def _score(self, x: Floats) -> Floats:
        return self._each(self._measure, x).astype(float)


@dataclass(kw_only=True)
class Rebuilding(Neural):
    """A network whose score comes from how well it can rebuild an item."""

    @abstractmethod
    def _rebuild(self, network: nn.ModuleDict, x: Tensor) -> Tensor: ...

    def reconstruct(self, x: ArrayLike) -> Floats:
        """Each item as the network rebuilds it, in the shape and units of `x`."""
        return self._untensor(self._each(self._rebuild, self._new_rows(x))).reshape(np.shape(x))


def unit_range(x: Floats) -> tuple[Floats, float]:
    """The origin and scale that bring `x` to run from 0 to 1."""
    return np.array([x.min()], float), float(np.ptp(x))


def squared_error(a: Tensor, b: Tensor) -> Tensor:
    """|a - b|^2 for each item."""
    return (a - b).square().flatten(1).sum(1)
