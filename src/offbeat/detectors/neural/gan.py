"""A generative adversarial network: its two parts, and what each is trained for."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from offbeat.detectors.neural import networks
from offbeat.detectors.neural.loop import Objective


def parts(size: int, width: int, latent: int, *, bounded: bool) -> dict[str, nn.Module]:
    """A dense generator of `size` numbers, from -1 to 1 if `bounded`, and a dense discriminator."""
    layers = networks.dense([latent, width, width, size], plain=True)
    generator = nn.Sequential(*layers, nn.Tanh() if bounded else nn.Identity())
    return {"generator": generator, "discriminator": networks.encoder((size,), width, 1)}


def objectives(
    network: nn.ModuleDict, make: Callable[[Tensor], Tensor], penalty: Callable[[Tensor], Tensor] | None = None
) -> list[Objective]:
    """`make` generates as many items as a batch has; `penalty` on them is added to the generator's loss."""
    discriminator = network["discriminator"]

    def judge(x: Tensor, *_: Tensor) -> Tensor:
        with torch.no_grad():
            made = make(x)
        return softplus(-discriminator(x)).mean() + softplus(discriminator(made)).mean()

    def forge(x: Tensor, *_: Tensor) -> Tensor:
        made = make(x)
        return softplus(-discriminator(made)).mean() + (penalty(made) if penalty else 0)

    return [(discriminator, judge), (network["generator"], forge)]
