"""Random changes to training items: slight ones that keep the class, and gross ones that make outliers."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from offbeat.detectors.neural.loop import Trainer

JITTER = (0.12, 0.07, 0.08, 0.06)  # deviations of the angle, the log of the zoom, the shear and the shift


def _moved(x: Tensor, trainer: Trainer, amount: float, angle: Tensor | float = 0, mirror: Tensor | float = 1) -> Tensor:
    turn, zoom, shear, shift = (amount * size * trainer.noise(2, len(x)) for size in JITTER)
    cos, sin = (wave(turn[0] + angle) * zoom[0].exp() for wave in (torch.cos, torch.sin))
    matrix = torch.stack([cos * mirror, shear[0] - sin, shift[0], sin * mirror, cos, shift[1]], 1).view(-1, 2, 3)
    grid = functional.affine_grid(matrix, list(x.shape), align_corners=False)
    return sampled(x, grid)


def sampled(x: Tensor, grid: Tensor) -> Tensor:
    """`grid_sample` in which points outside a picture take the value of its nearest edge.

    MPS in PyTorch 2.6 has neither `padding_mode="border"` nor this operation's gradient. So the points are kept
    within the centres of the outermost pixels, and a gradient goes by way of the CPU.
    """
    if x.is_mps and x.requires_grad:
        return sampled(x.cpu(), grid.cpu()).to(x.device)
    height, width = x.shape[2:]
    reach = grid.new_tensor([1 - 1 / width, 1 - 1 / height])
    return functional.grid_sample(x, grid.clamp(-reach, reach), align_corners=False)


def varied(x: Tensor, trainer: Trainer, rows: float = 0) -> Tensor:
    """Pictures slightly turned, zoomed and shifted. Rows get noise with the deviation `rows`."""
    return _moved(x, trainer, 0.7) if x.ndim > 2 else x + rows * trainer.noise(*x.shape)


def outliers(x: Tensor, classes: Tensor, trainer: Trainer) -> Tensor:
    """One for each item, often spliced from it and an item of another class."""
    other = x[((classes[:, None] != classes) + trainer.uniform(len(x), len(x))).argmax(1)]
    kind = (4 * trainer.uniform(len(x), *[1] * (x.ndim - 1))).floor()
    return (_of_pictures if x.ndim > 2 else _of_rows)(x, other, kind, trainer)


def _of_pictures(x: Tensor, other: Tensor, kind: Tensor, trainer: Trainer) -> Tensor:
    """Kind 0 is turned far and perhaps mirrored; 1 and 2 are spliced, 2 with a half upside down; 3 is stained."""
    n, turned = len(x), kind.flatten() == 0
    angle = turned * (0.3 + 1.4 * trainer.uniform(n)) * math.pi
    mirrored = turned & (trainer.uniform(n) < 0.5)
    own = _moved(x, trainer, 1, angle, 1 - 2 * mirrored.float())

    down, across = (torch.linspace(-1, 1, side, dtype=x.dtype, device=x.device) for side in x.shape[2:])
    slant = 2 * math.pi * trainer.uniform(n, 1, 1, 1)
    half = (10 * (down[:, None] * slant.sin() + across * slant.cos() + 0.08 * trainer.noise(n, 1, 1, 1))).sigmoid()
    spliced = own.lerp(torch.where(kind == 2, other.flip(2, 3), other), half)

    stain = (2 * functional.interpolate(trainer.noise(n, 1, 5, 5), x.shape[2:], mode="bicubic")).sigmoid()
    stained = own.lerp(
        0.7 * trainer.uniform(n, x.shape[1], 1, 1) * (x.max() - x.min()) + x.min().lerp(x.max(), 0.3), stain
    )
    return torch.where(kind == 0, own, torch.where(kind == 3, stained, spliced))


def _of_rows(x: Tensor, other: Tensor, kind: Tensor, trainer: Trainer) -> Tensor:
    """Kinds 0 and 1 take half of their cells from the other row; 2 and 3 get noise in a few cells or in all."""
    chance = trainer.uniform(*x.shape)
    noisy = x + trainer.noise(*x.shape) * torch.where(kind == 2, 3 * (chance < 0.2).float(), 1.0)
    return torch.where(kind < 2, torch.where(chance < 0.5, other, x), noisy)
