"""Auto-encoders: dense, sparse and convolutional."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from offbeat.detectors.base import setting
from offbeat.detectors.neural.base import Rebuilding, squared_error
from offbeat.detectors.neural.lazy import loop, networks, torch
from offbeat.storage import stored

if TYPE_CHECKING:
    from torch import Tensor, nn


@stored("detector.autoencoder")
@dataclass(kw_only=True)
class AutoEncoder(Rebuilding):
    """The squared error |x - decode(encode(x))|^2 of a dense network.

    A table's code may be wider than its rows, but is bounded, so that far rows cannot be copied. It fails on
    anomalies that are plainer than normal items.
    """

    name = "autoencoder"
    summary = "For many columns or pixels with curved relations; a small model that holds no rows."
    most_values = 3 * 32 * 32

    def _usual(self) -> dict[str, float]:
        if self.on_pictures:
            return {"steps": 1500, "learning_rate": 2e-3, "batch_size": 64, "width": 256, "latent": 32}
        return {"steps": 300, "learning_rate": 3e-3, "batch_size": 128, "width": 128, "latent": 32}

    def _build(self) -> nn.ModuleDict:
        flat, width, latent = (math.prod(self.shape),), self.chosen["width"], self.chosen["latent"]
        decoder = networks.decoder(flat, width, latent).append(torch.nn.Unflatten(1, self._item))
        return torch.nn.ModuleDict({"encoder": networks.encoder(flat, width, latent), "decoder": decoder})

    def _code(self, encoded: Tensor) -> Tensor:
        return encoded if self.on_pictures else (3 * encoded).tanh()

    def _loss(self, network: nn.ModuleDict, x: Tensor) -> Tensor:
        return self._measure(network, x).mean()

    def _train(self, network: nn.ModuleDict, trainer: loop.Trainer) -> None:
        trainer.initialise(network)
        trainer.run("Training", [(network, lambda x: self._loss(network, x))], self._steps(trainer, self.epochs))

    def _rebuild(self, network: nn.ModuleDict, x: Tensor) -> Tensor:
        rebuilt: Tensor = network["decoder"](self._code(network["encoder"](x)))
        return rebuilt

    def _measure(self, network: nn.ModuleDict, x: Tensor) -> Tensor:
        return squared_error(x, self._rebuild(network, x))


@stored("detector.sparse-autoencoder")
@dataclass(kw_only=True)
class SparseAutoEncoder(AutoEncoder):
    """An auto-encoder with a wide code of sigmoid units that are seldom active. Training adds

        beta x sum over units j of KL(rho || mean activation of j)

    to half the squared error. The score is the squared error alone.
    """

    name = "sparse-autoencoder"
    summary = "An auto-encoder for data made of a few of many recurring parts."

    rho: float = setting(0.1, "The mean activation that each unit should have.", float, 0, 0.99)
    beta: float = setting(3.0, "The weight of the sparsity penalty.", float)

    def _usual(self) -> dict[str, float]:
        return super()._usual() | ({"latent": 128} if self.on_pictures else {"learning_rate": 1e-2})

    def _loss(self, network: nn.ModuleDict, x: Tensor) -> Tensor:
        code, rho = self._code(network["encoder"](x)), self.rho
        active = code.mean(0).clamp(1e-6, 1 - 1e-6)
        penalty: Tensor = rho * (rho / active).log() + (1 - rho) * ((1 - rho) / (1 - active)).log()
        return squared_error(x, network["decoder"](code)).mean() / 2 + self.beta * penalty.sum()

    def _code(self, encoded: Tensor) -> Tensor:
        return encoded.sigmoid()


@stored("detector.dcae")
@dataclass(kw_only=True)
class DCAE(AutoEncoder):
    """The deep convolutional auto-encoder: the squared error of a network that halves a picture down to a code."""

    name = "dcae"
    summary = "An auto-encoder for pictures; its reconstructions show where they differ."
    takes = ("pictures",)
    most_values = Rebuilding.most_values

    def _usual(self) -> dict[str, float]:
        return super()._usual() | {"steps": 1000, "learning_rate": 3e-3}

    def _build(self) -> nn.ModuleDict:
        sizes = self._item, self.chosen["width"], self.chosen["latent"]
        return torch.nn.ModuleDict({"encoder": networks.encoder(*sizes), "decoder": networks.decoder(*sizes)})
