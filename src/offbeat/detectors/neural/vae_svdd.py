"""VAE + Deep SVDD, the headline method."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from offbeat.arrays import Floats, Singles
from offbeat.detectors.base import fitted, setting
from offbeat.detectors.linear import mean_and_covariance
from offbeat.detectors.neural.base import AUTO, Neural, squared_error, unit_range
from offbeat.detectors.neural.lazy import loop, networks, torch
from offbeat.detectors.neural.vae import negative_elbo
from offbeat.storage import stored
from offbeat.validation import require_finite, require_shapes

if TYPE_CHECKING:
    from torch import Tensor, nn

SHARES = (1, 1, 0.5)  # of the variance that the sphere's layer sees: first layer, second layer, colours
NOISE = 0.5  # of the default VAE's Gaussian likelihood
PAPER_SIDE, PAPER_EPOCHS, PAPER_DECAY = 28, 10, 1e-6


@stored("detector.vae-svdd")
@dataclass(kw_only=True)
class VAESVDD(Neural):
    """A variational auto-encoder, then a sphere around its centre. The score is |phi(x) - c|^2.

    The VAE is trained on the ELBO, and c is its encoder's mean output. phi starts from that encoder and minimises

        mean |phi(x) - c|^2 + weight_decay / 2 x |W|^2

    The preset "paper" does so by gradient descent on all weights of the published network, with the latent means
    as outputs. Nothing there stops phi from discarding what would tell an anomaly apart.

    The preset "default" forbids that. Its phi(x) is c + W (h(x) - c), where h is the encoder's two hidden layers
    side by side (for tables, the input and the hidden layer). Only the square matrix W changes, and it must keep
    volume. The minimum is then known exactly: W'W is proportional to (covariance of h + weight_decay / 2)^-1.
    """

    name = "vae-svdd"
    summary = "The most accurate network for small pictures; holds no training items."
    training_only = ("head", "decoder")

    preset: str = setting("default", "paper is the published network and procedure.", words=("default", "paper"))
    sphere_epochs: int | str = setting("auto", "For paper, passes that shrink the sphere.", int, 0, words=AUTO)
    weight_decay: float | str = setting("auto", "The weight of the penalty on large weights.", float, words=AUTO)
    centre: Floats = fitted()
    sphere: Singles = fitted()  # W; empty for the paper preset

    def validate(self) -> None:
        super().validate()
        if self.preset == "paper":
            require_shapes(self, centre=(self.chosen["latent"],), sphere=(0, 0))
        else:
            require_shapes(self, centre=(None,), sphere=(self.centre.size, self.centre.size))
        require_finite(self, "centre", "sphere")

    def _fits(self, network: nn.ModuleDict) -> bool:
        encoder = network["encoder"]
        if isinstance(encoder, networks.Layered) and sum(encoder.sizes) != len(self.centre):
            return False
        return super()._fits(network)

    def _usual(self) -> dict[str, float]:
        if self.preset == "paper":
            return {"learning_rate": 1e-4, "batch_size": 100, "width": 256, "latent": 10, "weight_decay": PAPER_DECAY}
        own = {"steps": 600, "most_epochs": 50, "width": 512, "weight_decay": 0.6} if self.on_pictures else {}
        usual = {"steps": 300, "learning_rate": 2e-3, "batch_size": 64, "width": 256, "latent": 32}
        return usual | {"weight_decay": 0.06} | own

    @property
    def _published(self) -> bool:
        """Whether the network is the paper's, which takes pixels from 0 to 1."""
        return self.preset == "paper" and self.on_pictures

    def _scaling(self, x: Floats) -> tuple[Floats, float]:
        return unit_range(x) if self._published else super()._scaling(x)

    def _tensor(self, x: Floats) -> Tensor:
        items = super()._tensor(x)
        return networks.resized(items, [PAPER_SIDE] * 2) if self._published else items

    def _build(self) -> nn.ModuleDict:
        nn, width, latent = torch.nn, self.chosen["width"], self.chosen["latent"]
        encoder: torch.nn.Module
        if self._published:
            encoder, decoder = networks.published(self.shape[-1], latent)
            return nn.ModuleDict({"encoder": encoder, "head": nn.Identity(), "decoder": decoder})
        if self.preset == "paper":
            encoder, head = networks.encoder(self._item, width, 2 * latent, plain=True), nn.Sequential()
        else:
            encoder = layered = networks.Layered(self._item, width)
            second = networks.Apply(lambda h: torch.split(h, layered.sizes, 1)[1])
            head = nn.Sequential(second, nn.Linear(width, 2 * latent))
        decoder = networks.decoder((math.prod(self.shape),), width // 2, latent).append(nn.Unflatten(1, self._item))
        return nn.ModuleDict({"encoder": encoder, "head": head, "decoder": decoder})

    def _train(self, network: nn.ModuleDict, trainer: loop.Trainer) -> None:
        def misfit(x: Tensor, rebuilt: Tensor) -> Tensor:
            if self._published:
                cross_entropy = torch.nn.functional.binary_cross_entropy_with_logits(rebuilt, x, reduction="none")
                return cross_entropy.flatten(1).sum(1)
            return squared_error(x, rebuilt) / (2 * NOISE**2)

        def loss(x: Tensor) -> Tensor:
            code, drawing = network["head"](network["encoder"](x)), trainer if network.training else None
            return negative_elbo(code, lambda z: misfit(x, network["decoder"](z)), drawing).mean()

        paper = self.preset == "paper"
        trainer.initialise(network, gain=2 if paper else 1 / 3)
        steps = self._steps(trainer, self.chosen.get("epochs", PAPER_EPOCHS if paper else "auto"))
        trainer.run("Training the VAE", [(network, loss)], steps, stop_early=not paper, anneal=not paper)
        (self._descend if paper else self._solve)(network["encoder"], trainer)

    def _descend(self, encoder: nn.Module, trainer: loop.Trainer) -> None:
        centre = trainer.outputs(encoder).chunk(2, 1)[0].mean(0)
        self.centre, self.sphere = centre.cpu().double().numpy(), np.empty((0, 0), np.float32)
        trainer.run(
            "Shrinking the sphere",
            [(encoder, lambda x: squared_error(encoder(x).chunk(2, 1)[0], centre).mean())],
            trainer.steps(self.chosen.get("sphere_epochs", PAPER_EPOCHS)),
            stop_early=False,
            anneal=False,
            weight_decay=self.chosen["weight_decay"],
        )

    def _solve(self, encoder: nn.Module, trainer: loop.Trainer) -> None:
        """h is first scaled so that its parts hold `SHARES` of the variance, and a first-layer unit has 1."""
        from scipy.linalg import solve_triangular

        assert isinstance(encoder, networks.Layered)
        self.centre, covariance = mean_and_covariance(trainer.outputs(encoder).cpu().double().numpy())
        parts = np.split(np.diag(covariance), np.cumsum(encoder.sizes)[:-1])
        gains = [share * len(parts[0]) / (part.sum() + 1e-6) for share, part in zip(SHARES, parts, strict=False)]
        gain = np.sqrt(np.repeat(gains, encoder.sizes))
        covariance = covariance * np.outer(gain, gain) + np.eye(len(gain)) * self.chosen["weight_decay"] / 2
        sphere = solve_triangular(np.linalg.cholesky(covariance), np.diag(gain), lower=True)
        self.sphere = np.ascontiguousarray(sphere, np.float32)

    def _measure(self, network: nn.ModuleDict, x: Tensor) -> Tensor:
        h = network["encoder"](x)
        if self.preset == "paper":
            return squared_error(h.chunk(2, 1)[0], torch.tensor(self.centre))
        offsets: Tensor = (h - torch.tensor(self.centre).to(h)) @ self._sphere.T
        return offsets.square().sum(1)

    @cached_property
    def _sphere(self) -> Tensor:
        return torch.tensor(self.sphere, dtype=torch.float32 if self.on_pictures else torch.float64)
