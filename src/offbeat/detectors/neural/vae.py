"""The variational auto-encoder."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from offbeat.detectors.base import setting
from offbeat.detectors.neural.base import Rebuilding, squared_error
from offbeat.detectors.neural.lazy import loop, networks, torch
from offbeat.storage import stored

if TYPE_CHECKING:
    from torch import Tensor, nn


def negative_elbo(code: Tensor, misfit: Callable[[Tensor], Tensor], trainer: loop.Trainer | None) -> Tensor:
    """misfit(z) + KL(N(mean, variance) || N(0, I)) for each item; `code` is the means, then the log variances.

    z is drawn by the `trainer`. Without one it is the mean, which makes the result deterministic.
    """
    mean, log_variance = code.chunk(2, 1)
    log_variance = log_variance.clamp(max=10)
    z = mean + trainer.noise(*mean.shape) * (log_variance / 2).exp() if trainer else mean
    return misfit(z) + (mean.square() + log_variance.exp() - log_variance - 1).sum(1) / 2


@stored("detector.vae")
@dataclass(kw_only=True)
class VAE(Rebuilding):
    """The negative evidence lower bound of a variational auto-encoder (Kingma and Welling, 2014), at the mean code:

        |x - decode(mean)|^2 / (2 noise^2) + KL(q(z | x) || N(0, I))

    Convolutional for pictures, dense for tables. Like all likelihoods, it passes anomalies that are plainer than
    normal items.
    """

    name = "vae"
    summary = "An auto-encoder that also notices items far along the directions it can rebuild."

    noise: float = setting(0.3, "The deviation that the code need not explain, as a share of the data's.", float)

    def _usual(self) -> dict[str, float]:
        if self.on_pictures:
            return {"steps": 1000, "learning_rate": 3e-3, "batch_size": 64, "width": 256, "latent": 32}
        latent = min(self.shape[0], 32)
        return {"steps": 500, "learning_rate": 1e-2, "batch_size": 128, "width": 64, "latent": latent}

    def _build(self) -> nn.ModuleDict:
        sizes, latent = (self._item, self.chosen["width"]), self.chosen["latent"]
        parts = {"encoder": networks.encoder(*sizes, 2 * latent), "decoder": networks.decoder(*sizes, latent)}
        return torch.nn.ModuleDict(parts)

    def _train(self, network: nn.ModuleDict, trainer: loop.Trainer) -> None:
        def loss(x: Tensor) -> Tensor:
            return self._measure(network, x, trainer if network.training else None).mean()

        trainer.initialise(network)
        trainer.run("Training", [(network, loss)], self._steps(trainer, self.epochs))

    def _rebuild(self, network: nn.ModuleDict, x: Tensor) -> Tensor:
        rebuilt: Tensor = network["decoder"](network["encoder"](x).chunk(2, 1)[0])
        return rebuilt

    def _measure(self, network: nn.ModuleDict, x: Tensor, trainer: loop.Trainer | None = None) -> Tensor:
        spread = 2 * self.noise**2
        return negative_elbo(network["encoder"](x), lambda z: squared_error(x, network["decoder"](z)) / spread, trainer)
