"""The hidden states of Transformers' vision networks, as maps on one grid of patches."""

import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

Grid = tuple[int, int]  # rows and columns of patches

USUAL_STRIDE = 16  # of the stage before the last, in a network that halves its maps from stage to stage
#: Their stages give tokens, and end by merging them into the next stage's coarser grid.
MERGING = ("swin", "swinv2", "donut-swin")
#: A `patch_size` holds for only one of their stages, and their last stage needs at least two patches each way.
STAGED = ("convnext", "convnextv2", "efficientnet", "focalnet", "mobilevitv2", *MERGING)


@dataclass(frozen=True)
class Layout:
    """How a network is called, and where in its hidden states the patches lie."""

    stride: int  # the side of a patch in pixels
    interpolates: bool  # it must be told to fit its position embeddings to the picture
    merges: bool = False
    least_patches: int = 1  # along each side
    trailing_tokens: int = 0  # that follow the patches; class and register tokens come before them

    @classmethod
    def of(cls, network: Any) -> "Layout":
        """Return the layout of a Transformers model."""
        config = network.config
        if config.model_type in STAGED:
            return cls(USUAL_STRIDE, interpolates=True, merges=config.model_type in MERGING, least_patches=2)
        trailing_tokens = getattr(config, "num_detection_tokens", 0)
        return cls(_patch_size(config), interpolates=True, trailing_tokens=trailing_tokens)

    @classmethod
    def of_format_1(cls, network: Any) -> "Layout":
        """Return the layout with which a model of format 1 was fitted."""
        return cls(_patch_size(network.config), interpolates=network.config.model_type in ("vit", "deit"))

    def grid(self, height: int, width: int, side: int) -> Grid:
        """Return the grid of about a picture's proportions that covers the area of a square of `side` pixels."""
        stretch = min(max(height / width, 1 / 8), 8) ** 0.5
        rows = round(side / self.stride * stretch)
        columns = round(side / self.stride * (1 / stretch))
        return max(rows, self.least_patches), max(columns, self.least_patches)

    def maps(self, network: Any, pixels: Tensor, depths: Sequence[float]) -> Tensor:
        """Return features of shape (n, rows, columns, layers, features) for normalised pixels that fill a grid.

        `depths` are shares of the way through the network; 1 is the last layer before any final normalisation.
        The last of several stages is too coarse, and the hidden state before it stands in for it.
        """
        states = self._hidden_states(network, pixels)
        last = len(states) - 1 - (states[-1].ndim == 4)
        maps = [self._as_map(states[max(round(last * depth), 1)], pixels) for depth in depths]
        width = max(one.shape[3] for one in maps)
        padded = [functional.pad(one, [0, width - one.shape[3]]) for one in maps]
        return torch.stack(padded, 3)

    def keeps_places(self, network: Any, pixels: Tensor) -> bool:
        """Return whether a change to one patch of a picture shows in that patch of the first hidden state."""
        row, column = 1, pixels.shape[3] // self.stride - 3
        top, left = row * self.stride, column * self.stride
        marked = pixels.clone()
        marked[..., top : top + self.stride, left : left + self.stride] *= -3
        states = self._hidden_states(network, torch.cat([pixels, marked]))
        token_counts = {state.shape[1] for state in states if state.ndim == 3}
        before, after = self._as_map(states[0], pixels)
        change = (after - before).norm(dim=2)
        return len(token_counts) <= 1 and bool(change[row, column] > change.max() / 2)

    def _hidden_states(self, network: Any, pixels: Tensor) -> Sequence[Tensor]:
        if getattr(network.config, "num_channels", 3) == 1:
            pixels = pixels.mean(1, keepdim=True)
        options: dict[str, Any] = {"interpolate_pos_encoding": True} if self.interpolates else {}
        if self.merges:
            return _stage_outputs(network, pixels, options)
        if network.config.model_type == "vit_mae":  # it sorts the patches by this noise
            patches = math.prod(self._filled_grid(pixels))
            options["noise"] = torch.arange(patches).expand(len(pixels), -1)
        outputs = network(pixels, output_hidden_states=True, return_dict=True, **_accepted(network.forward, options))
        states: Sequence[Tensor] = outputs.hidden_states
        if network.config.model_type == "focalnet":  # its last two maps are both of the last stage
            states = outputs.reshaped_hidden_states[:-1]
        return states

    def _filled_grid(self, pixels: Tensor) -> Grid:
        return pixels.shape[2] // self.stride, pixels.shape[3] // self.stride

    def _as_map(self, state: Tensor, pixels: Tensor) -> Tensor:
        grid = self._filled_grid(pixels)
        if state.ndim == 4:
            return functional.adaptive_avg_pool2d(state, grid).movedim(1, -1)
        end = state.shape[1] - self.trailing_tokens
        patches = state[:, :end][:, -math.prod(grid) :]
        return patches.reshape(len(state), *grid, -1)


def _patch_size(config: Any) -> int:
    size = getattr(config, "patch_size", None) or USUAL_STRIDE
    if not isinstance(size, int):
        raise ValueError(f"its patch_size is {size}, and not one number")
    return size


def _accepted(function: Callable[..., Any], options: dict[str, Any]) -> dict[str, Any]:
    """Return the options that `function` names."""
    parameters = inspect.signature(function).parameters
    return {name: value for name, value in options.items() if name in parameters}


def _stage_outputs(network: Any, pixels: Tensor, options: dict[str, Any]) -> Sequence[Tensor]:
    """Return the map of each stage before its patches are merged, which only the encoder itself offers."""
    tokens, grid = network.embeddings(pixels, **_accepted(network.embeddings.forward, options))
    # Without this, Swin shrinks its windows to fit a small map, fails, and keeps them shrunk for all later pictures.
    windows = _accepted(network.encoder.forward, {"always_partition": True})
    outputs = network.encoder(
        tokens, grid, output_hidden_states=True, output_hidden_states_before_downsampling=True, **windows
    )
    stages: Sequence[Tensor] = outputs.reshaped_hidden_states
    return stages
