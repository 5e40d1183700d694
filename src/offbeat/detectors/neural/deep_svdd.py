"""Deep SVDD."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from offbeat.arrays import Floats
from offbeat.detectors.base import fitted, setting
from offbeat.detectors.neural.base import AUTO, Neural, squared_error
from offbeat.detectors.neural.lazy import loop, networks, torch
from offbeat.storage import stored
from offbeat.validation import require_finite, require_shapes

if TYPE_CHECKING:
    from torch import Tensor, nn

LEAST_CENTRE = 0.1  # zero weights would reach a coordinate that is nearer to 0
WARM_UP = 0.1  # the share of the steps before the soft boundary's radius grows


@stored("detector.deep-svdd")
@dataclass(kw_only=True)
class DeepSVDD(Neural):
    """The squared distance |phi(x) - c|^2 to a fixed centre (Ruff et al., 2018).

    phi starts as an auto-encoder's encoder, and c is its mean output. "one-class" then minimises the mean
    distance d. "soft-boundary" minimises R^2 + mean(max(0, d - R^2)) / nu, with R^2 the (1 - nu) quantile of
    the last batch's distances. phi has no biases, so that it cannot simply become the constant c.

    Each picture is normalised by its own mean and contrast, so changes in those alone go unseen.
    """

    name = "deep-svdd"
    summary = "Learns to map normal items close to one point; the baseline for vae-svdd."
    training_only = ("decoder",)

    objective: str = setting(
        "one-class", "Whether to draw in all items or the furthest.", words=("one-class", "soft-boundary")
    )
    nu: float = setting(0.1, "For soft-boundary, the share of items outside the sphere.", float, 0, 1)
    sphere_epochs: int | str = setting("auto", "Passes that shrink the sphere, after `epochs`.", int, 0, words=AUTO)
    weight_decay: float = setting(1e-6, "The weight of the penalty on large weights.", float)
    centre: Floats = fitted()

    def validate(self) -> None:
        super().validate()
        require_shapes(self, centre=(self.chosen["latent"],))
        require_finite(self, "centre")

    def _usual(self) -> dict[str, float]:
        if self.on_pictures:
            return {"steps": 800, "learning_rate": 2e-3, "batch_size": 64, "width": 256, "latent": 32}
        return {"steps": 300, "learning_rate": 1e-3, "batch_size": 128, "width": 128, "latent": 32}

    def _build(self) -> nn.ModuleDict:
        sizes = self._item, self.chosen["width"], self.chosen["latent"]
        first = networks.Apply(networks.contrast_normalised) if self.on_pictures else torch.nn.Identity()
        phi = networks.encoder(*sizes, plain=True).insert(0, first)
        return torch.nn.ModuleDict({"phi": phi, "decoder": networks.decoder(*sizes)})

    def _train(self, network: nn.ModuleDict, trainer: loop.Trainer) -> None:
        phi, steps = network["phi"], self._steps(trainer, self.sphere_epochs)
        normalised = next(phi.children())
        trainer.initialise(network)
        trainer.run(
            "Training the auto-encoder",
            [(network, lambda x: squared_error(normalised(x), network["decoder"](phi(x))).mean())],
            self._steps(trainer, self.epochs),
        )
        centre = trainer.outputs(phi).mean(0)
        centre = centre.abs().clamp(min=LEAST_CENTRE).copysign(centre)
        self.centre = centre.cpu().double().numpy()
        done, squared_radius = 0, centre.new_zeros(())

        def loss(x: Tensor) -> Tensor:
            nonlocal done, squared_radius
            distances = squared_error(phi(x), centre)
            if self.objective == "one-class":
                return distances.mean()
            result = squared_radius + (distances - squared_radius).relu().mean() / self.nu
            if (done := done + 1) > WARM_UP * steps:
                squared_radius = distances.detach().quantile(1 - self.nu)
            return result

        trainer.run("Shrinking the sphere", [(phi, loss)], steps, stop_early=False, weight_decay=self.weight_decay)

    def _measure(self, network: nn.ModuleDict, x: Tensor) -> Tensor:
        return squared_error(network["phi"](x), torch.tensor(self.centre))
