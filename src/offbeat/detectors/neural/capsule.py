"""The capsule network."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from offbeat.arrays import Details, Floats
from offbeat.detectors.base import setting, with_score_setting
from offbeat.detectors.neural.base import Rebuilding, squared_error, unit_range
from offbeat.detectors.neural.classifying import Classifying
from offbeat.detectors.neural.lazy import distortions, loop, networks, torch
from offbeat.storage import stored

if TYPE_CHECKING:
    from torch import Tensor, nn

PRESENT, ABSENT, ABSENT_WEIGHT = 0.9, 0.1, 0.5  # of the margin loss
REBUILDING = 0.0005 * 784  # the weight of the mean squared error; 0.0005 of the sum at 28 by 28 pixels


@stored("detector.capsule")
@with_score_setting
@dataclass(kw_only=True)
class Capsule(Classifying, Rebuilding):
    """A capsule for each class, whose length says how surely an item has that class (Li et al., 2020).

    Primary capsules of 8 dimensions vote for class capsules of `latent`, in three rounds of routing. Training
    minimises the margin loss, and the error of a decoder that rebuilds the item from its class's capsule.
    "length" is one minus the longest capsule's length; "reconstruction" is |x - x'|^2 / |x|; "both" is their product.
    """

    name = "capsule"
    summary = "A classifier with --classes that can also rebuild items; slower than confidence."
    most_values = 3 * 32 * 32

    score_: str = setting("both", "What counts as odd.", words=("both", "reconstruction", "length"))

    def _usual(self) -> dict[str, float]:
        steps = {"steps": 3500, "most_epochs": 80} if self.on_pictures else {"steps": 600}
        return steps | {"learning_rate": 3e-3, "batch_size": 64, "width": 256, "latent": 16}

    def _scaling(self, x: Floats) -> tuple[Floats, float]:
        """Pixels run from 0 to 1, so that |x| is a picture's amount of light."""
        return unit_range(x) if self.on_pictures else super()._scaling(x)

    def _build(self) -> nn.ModuleDict:
        width, size, classes = self.chosen["width"], self.chosen["latent"], len(self.known)
        layers = networks.dense([classes * size, width, 2 * width, math.prod(self.shape)])
        decoder = torch.nn.Sequential(*layers, torch.nn.Unflatten(1, self._item))
        return torch.nn.ModuleDict(
            {"capsules": networks.Capsules(self._item, width, classes, size), "decoder": decoder}
        )

    def _decode(self, network: nn.ModuleDict, capsules: Tensor, classes: Tensor) -> Tensor:
        rebuilt: Tensor = network["decoder"](
            capsules * torch.nn.functional.one_hot(classes, len(self.known))[..., None]
        )
        return (4 * rebuilt).sigmoid() if self.on_pictures else 4 * rebuilt

    def _train(self, network: nn.ModuleDict, trainer: loop.Trainer) -> None:
        def loss(x: Tensor, classes: Tensor) -> Tensor:
            capsules = network["capsules"](x := distortions.varied(x, trainer))
            length, own = capsules.norm(dim=2), torch.nn.functional.one_hot(classes, len(self.known)).bool()
            margin = torch.where(own, (PRESENT - length).relu() ** 2, ABSENT_WEIGHT * (length - ABSENT).relu() ** 2)
            error = (x - self._decode(network, capsules, classes)).square().mean()
            return margin.sum(1).mean() + REBUILDING * error

        trainer.initialise(network)
        trainer.run("Training", [(network, loss)], self._steps(trainer, self.epochs), stop_early=False)

    def _rebuild(self, network: nn.ModuleDict, x: Tensor) -> Tensor:
        capsules = network["capsules"](x)
        return self._decode(network, capsules, capsules.norm(dim=2).argmax(1))

    def _measure(self, network: nn.ModuleDict, x: Tensor) -> Tensor:
        """The relative error, and then the longest capsule's length and position."""
        capsules = network["capsules"](x)
        length, best = capsules.norm(dim=2).max(1)
        error = squared_error(x, self._decode(network, capsules, best)) / x.flatten(1).norm(dim=1).clamp(min=1)
        return torch.stack([error, length, best.to(error)], 1)

    def _assess(self, x: Floats) -> tuple[Floats, Details]:
        error, length, best = self._each(self._measure, x).astype(float).T
        details: Details = {"predicted_class": self.known[best.astype(int)], "confidence": length}
        return {"length": 1 - length, "reconstruction": error, "both": error * (1 - length)}[self.score_], details
