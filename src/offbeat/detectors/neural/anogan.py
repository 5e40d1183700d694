"""AnoGAN and f-AnoGAN."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from offbeat.arrays import Floats
from offbeat.detectors.base import fitted, setting
from offbeat.detectors.neural.base import Rebuilding, unit_range
from offbeat.detectors.neural.lazy import gan, loop, networks, torch
from offbeat.storage import stored
from offbeat.validation import require, require_finite, require_shapes

if TYPE_CHECKING:
    from torch import Tensor, nn

FEATURE_SHARE = 0.1
STARTS = 256  # fixed codes, of which each item's search starts from the best
SEARCH_RATE = 0.2


@stored("detector.anogan")
@dataclass(kw_only=True)
class AnoGAN(Rebuilding):
    """How near a generative adversarial network can come to an item (Schlegl et al., 2017 and 2019):

        0.9 |x - G(z)|_1 + 0.1 |f(x) - f(G(z))|_1

    f is the discriminator's hidden layer; both networks are dense. "search" finds z for each item by gradient
    descent. "encoder" (f-AnoGAN) trains a third network to give z in one pass, which scores far faster.

    Normal items of a kind that the generator has dropped score high.
    """

    name = "anogan"
    summary = "A GAN baseline; slow to score, unless inference=encoder."
    most_values = 3 * 32 * 32

    inference: str = setting("search", "How each item's code is found.", words=("search", "encoder"))
    search_steps: int = setting(100, "Steps of the search.", int, 1, 10_000)
    starts: Floats = fitted()

    def validate(self) -> None:
        super().validate()
        require_shapes(self, starts=(None, self.chosen["latent"]))
        require_finite(self, "starts")
        require(len(self.starts) <= STARTS, 'the number of "starts"')

    def _usual(self) -> dict[str, float]:
        if self.on_pictures:
            return {"steps": 1500, "learning_rate": 2e-3, "batch_size": 64, "width": 256, "latent": 32}
        latent = min(max(self.shape[0] // 2, 1), 32)
        return {"steps": 500, "learning_rate": 2e-3, "batch_size": 128, "width": 64, "latent": latent}

    def _scaling(self, x: Floats) -> tuple[Floats, float]:
        """Pixels run from -1 to 1, as the generator's do."""
        low, span = unit_range(x)
        return (low + span / 2, span / 2) if self.on_pictures else super()._scaling(x)

    @property
    def _together(self) -> int:
        return 256

    def _build(self) -> nn.ModuleDict:
        width, latent = self.chosen["width"], self.chosen["latent"]
        flat = (math.prod(self.shape),)
        encoder = networks.encoder(flat, width, latent) if self.inference == "encoder" else torch.nn.Identity()
        return torch.nn.ModuleDict(gan.parts(flat[0], width, latent, bounded=self.on_pictures) | {"encoder": encoder})

    def _train(self, network: nn.ModuleDict, trainer: loop.Trainer) -> None:
        generator, latent, steps = network["generator"], self.chosen["latent"], self._steps(trainer, self.epochs)
        trainer.initialise(network)
        objectives = gan.objectives(network, lambda x: generator(trainer.noise(len(x), latent)))
        trainer.run("Training the GAN", objectives, steps, stop_early=False, momentum=0.5)
        self.starts = trainer.noise(STARTS, latent).cpu().double().numpy()
        if self.inference == "encoder":
            generator.eval()
            trainer.run(
                "Training the encoder", [(network["encoder"], lambda x: self._measure(network, x).mean())], steps
            )

    def _gap(self, network: nn.ModuleDict, x: Tensor, features: Tensor, z: Tensor) -> Tensor:
        made = network["generator"](z)
        pixels, inner = (x.flatten(1) - made).abs().sum(1), (features - _features(network, made)).abs().sum(1)
        gap: Tensor = (1 - FEATURE_SHARE) * pixels + FEATURE_SHARE * inner
        return gap

    def _code(self, network: nn.ModuleDict, x: Tensor) -> Tensor:
        """Adam treats each coordinate by itself, so no item's search depends on another's."""
        if self.inference == "encoder":
            code: Tensor = network["encoder"](x)
            return code
        x, starts = x.flatten(1), torch.tensor(self.starts).to(x)
        features = _features(network, x)
        z = starts[torch.cdist(x, network["generator"](starts)).argmin(1)].requires_grad_()
        optimiser = torch.optim.Adam([z], fused=True)
        for step in range(self.search_steps):
            optimiser.param_groups[0]["lr"] = SEARCH_RATE * (1 - step / self.search_steps)
            with torch.enable_grad():
                (z.grad,) = torch.autograd.grad(self._gap(network, x, features, z).sum(), z)
            optimiser.step()
            z.mul_((math.sqrt(z.shape[1]) / z.norm(dim=1, keepdim=True)).clamp(max=1))  # among the likely codes
        return z.detach()

    def _rebuild(self, network: nn.ModuleDict, x: Tensor) -> Tensor:
        made: Tensor = network["generator"](self._code(network, x))
        return made.view(x.shape)

    def _measure(self, network: nn.ModuleDict, x: Tensor) -> Tensor:
        return self._gap(network, x, _features(network, x), self._code(network, x))


def _features(network: nn.ModuleDict, x: Tensor) -> Tensor:
    for layer in list(network["discriminator"].children())[:-1]:
        x = layer(x)
    return x
