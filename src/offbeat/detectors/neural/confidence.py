"""A classifier that is taught to be unsure of outliers."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from offbeat.arrays import Details, Floats, Singles
from offbeat.detectors.base import fitted, setting, with_score_setting
from offbeat.detectors.classes import MOST_KEPT, NEIGHBOURS, SCORES, distance, from_logits
from offbeat.detectors.linear import mean_and_covariance
from offbeat.detectors.neural.base import unit_range
from offbeat.detectors.neural.classifying import Classifying
from offbeat.detectors.neural.lazy import distortions, gan, loop, networks, torch
from offbeat.kernels.neighbours import Index
from offbeat.storage import stored
from offbeat.validation import require, require_finite, require_shapes

if TYPE_CHECKING:
    from torch import Tensor, nn

SHOWN = 16  # generated outliers that are kept for the report
RIDGE = 0.01  # of the hidden layer's mean variance
SURE, SURE_SHARE = 0.9, 0.975  # the confidence that this share of rightly named training items should have
NOISE = 32  # dimensions of the generator's input


def _from_uniform(logits: Tensor) -> Tensor:
    """KL(uniform || softmax(logits)) for each item."""
    return -logits.log_softmax(1).mean(1) - math.log(logits.shape[1])


def _sharpen(classifier: nn.Module, head: nn.Module, trainer: loop.Trainer) -> None:
    """Outliers leave a classifier too unsure of normal items. Scale its logits up, at most twofold, to undo that."""
    assert trainer.classes is not None
    logits = trainer.outputs(classifier, MOST_KEPT).cpu()
    right = logits[logits.argmax(1) == trainer.classes[:MOST_KEPT]]
    sure = (
        f
        for f in np.linspace(1, 2, 21).tolist()
        if ((f * right).softmax(1).amax(1) > SURE).float().mean() >= SURE_SHARE
    )
    factor = next(sure, 2.0)
    with torch.no_grad():
        for values in head.parameters():
            values.mul_(factor)


@stored("detector.confidence")
@with_score_setting
@dataclass(kw_only=True)
class Confidence(Classifying):
    """Names each item's class, and scores how badly it fits any. Training minimises (Lee et al., 2018)

        cross-entropy on normal items + beta KL(uniform || p(class | outlier))

    Outliers are distorted training items ("synthetic") or come from a generator that is trained alongside to be
    lifelike and yet leave the classifier unsure ("gan"). Real ones in the context enter the same term.

    "softmax" is one minus the largest probability, "energy" minus the log-sum-exp of the logits, and "distance"
    the mean distance to the five nearest training items in the last hidden layer, raised up to twelvefold near a real
    outlier. The first three pass anomalies that lie deep on one class's side.
    """

    name = "confidence"
    summary = "For normal data with --classes: names the class, and flags what belongs to none."
    takes_outliers = True
    training_only = ("generator", "discriminator")

    score_: str = setting("distance", "What counts as odd.", words=SCORES)
    outliers: str = setting(
        "auto",
        "The outliers to generate; auto is synthetic for pictures, none for tables.",
        words=("auto", "gan", "synthetic", "none"),
    )
    beta: float = setting(0.25, "The weight of being unsure of outliers.", float)
    hidden: Singles = fitted()  # of some training items; none unless the score is "distance"
    fed_back: Singles = fitted()  # the same of the real outliers
    whitening: Floats = fitted()
    generated: Singles = fitted()

    def validate(self) -> None:
        super().validate()
        require(self.chosen.get("outliers") in ("gan", "synthetic", "none"), 'the chosen "outliers"')
        size = self.chosen["latent"]
        require_shapes(
            self,
            hidden=(None if self.score_ == "distance" else 0, size),
            fed_back=(len(self.fed_back), size),
            whitening=(0, 0) if self.on_pictures else (size, size),
            generated=(min(len(self.generated), SHOWN), *self.shape),
        )
        require_finite(self, "hidden", "fed_back", "whitening", "generated")

    def _usual(self) -> dict[str, Any]:
        rate = 1e-3 if self.outliers == "gan" else 4e-3
        if self.on_pictures:
            own = {
                "steps": 2500 if self.outliers == "gan" else 5000,
                "most_epochs": 80,
                "width": 256,
                "latent": 128,
                "outliers": "synthetic",
            }
            return own | {"learning_rate": rate, "batch_size": 64}
        own = {"steps": 1000, "most_epochs": 200, "width": 128, "latent": 64, "outliers": "none"}
        return own | {"learning_rate": rate, "batch_size": 128}

    def _scaling(self, x: Floats) -> tuple[Floats, float]:
        return unit_range(x) if self.on_pictures else super()._scaling(x)

    def _build(self) -> nn.ModuleDict:
        width, hidden = self.chosen["width"], self.chosen["latent"]
        head = torch.nn.Linear(hidden, len(self.known))
        parts = {"body": networks.classifier(self._item, width, hidden), "head": head}
        rivals = gan.parts(math.prod(self.shape), width, NOISE, bounded=self.on_pictures)
        return torch.nn.ModuleDict(parts | (rivals if self.chosen["outliers"] == "gan" else {}))

    def _maker(self, network: nn.ModuleDict, trainer: loop.Trainer) -> Callable[..., Tensor]:
        """From items and their classes to as many outliers."""
        if self.chosen["outliers"] == "gan":
            shift, scale = (1, 2) if self.on_pictures else (0, 1)  # its pixels run from -1 to 1
            return lambda x, *_: (network["generator"](trainer.noise(len(x), NOISE)).view(x.shape) + shift) / scale
        return lambda x, classes: (
            distortions.outliers(x, classes, trainer) if self.chosen["outliers"] != "none" else x[:0]
        )

    def _train(self, network: nn.ModuleDict, trainer: loop.Trainer) -> None:
        classifier, make = torch.nn.Sequential(network["body"], network["head"]), self._maker(network, trainer)
        given = trainer.context.outliers
        real = trainer.x[:0] if given is None else self._tensor(self._new_rows(given)).float()[:MOST_KEPT]

        def loss(x: Tensor, classes: Tensor) -> Tensor:
            half = max(len(x) // 2, 2)
            picked = (trainer.uniform(min(8 * len(real), half)) * len(real)).long().cpu()
            with torch.no_grad():
                made = make(x[:half], classes[:half])
                # Generated items are varied too, or else the classifier would know them by their sharpness.
                parts = [distortions.varied(x, trainer), distortions.varied(made, trainer) if rivals else made]
                parts.append(
                    distortions.varied(trainer.on_device(real[picked].clamp(-30, 30)), trainer, rows=0.1)
                    if len(real)
                    else x[:0]
                )
            logits = classifier(torch.cat(parts))
            unsure = _from_uniform(logits[len(x) :]).sum() / half
            return torch.nn.functional.cross_entropy(logits[: len(x)], classes) + self.beta * unsure

        def sureness(made: Tensor) -> Tensor:
            classifier.eval()  # a batch of outliers alone would spoil the batch statistics
            logits = classifier(distortions.varied(made, trainer))
            classifier.train()
            return self.beta * _from_uniform(logits).mean()

        trainer.initialise(network, gain=1 / 3)
        if self.on_pictures and trainer.channels_last:
            classifier.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        rivals = gan.objectives(network, make, sureness) if self.chosen["outliers"] == "gan" else []
        steps, momentum = self._steps(trainer, self.epochs), 0.5 if rivals else 0.9
        trainer.run("Training", [*rivals, (classifier, loss)], steps, stop_early=False, momentum=momentum)

        assert trainer.classes is not None
        with torch.no_grad():
            made = make(trainer.on_device(trainer.x[:SHOWN]), trainer.on_device(trainer.classes[:SHOWN]))
        self.generated = self._untensor(made.cpu().numpy()).astype(np.float32)
        if len(made):
            _sharpen(classifier, network["head"], trainer)
        hidden = trainer.outputs(network["body"], MOST_KEPT).cpu().double().numpy()
        covariance = mean_and_covariance(hidden)[1]
        covariance += np.eye(len(covariance)) * (RIDGE * np.diag(covariance).mean() + 1e-12)
        self.whitening = np.empty((0, 0)) if self.on_pictures else np.linalg.inv(np.linalg.cholesky(covariance)).T
        self.hidden = self._comparable(hidden[: MOST_KEPT * (self.score_ == "distance")]).astype(np.float32)
        self.fed_back = self.hidden[:0]
        if len(real) and len(self.hidden):
            theirs = trainer.outputs(network["body"], MOST_KEPT, real).cpu().double().numpy()
            self.fed_back = self._comparable(theirs).astype(np.float32)

    def _comparable(self, hidden: Floats) -> Floats:
        """For pictures the direction, as lengths fall for all that is unfamiliar. For rows, whitened."""
        if self.on_pictures:
            return np.asarray(hidden / np.maximum(np.linalg.norm(hidden, axis=1, keepdims=True), 1e-12))
        return hidden @ self.whitening

    def _measure(self, network: nn.ModuleDict, x: Tensor) -> Tensor:
        """The logits, and then the hidden layer."""
        hidden = network["body"](x)
        return torch.cat([network["head"](hidden), hidden], 1)

    @cached_property
    def _index(self) -> Index:
        return Index(self.kept_rows(), NEIGHBOURS)

    @cached_property
    def _fed_back_index(self) -> Index:
        return Index(self.fed_back.astype(float), 1)

    def _assess(self, x: Floats) -> tuple[Floats, Details]:
        logits, hidden = np.split(self._each(self._measure, x).astype(float), [len(self.known)], axis=1)
        scores, details = from_logits(logits, self.score_)
        details["predicted_class"] = self.known[details["predicted_class"]]
        if self.score_ == "distance":
            scores = distance(self._index, hidden := self._comparable(hidden))
            if len(self.fed_back):
                details["likeness"] = (
                    1 + (scores / (distance(self._fed_back_index, hidden) + 0.3 * scores + 1e-30)) ** 2
                )
                scores *= details["likeness"]
        return scores, details

    def generated_outliers(self) -> Floats:
        """A few of them, in the shape and units of the items; none if it made none."""
        return self.generated.astype(float)

    def holdings(self, noun: str) -> list[str]:
        held = [f"the network's weights, which were fitted to the training {noun}s"]
        if len(self.hidden):
            held.append(f"the network's last hidden layer for each of {len(self.hidden):,} training {noun}s")
        if len(self.fed_back):
            held.append(f"the network's last hidden layer for each of {len(self.fed_back):,} known outliers")
        if self.chosen["outliers"] == "synthetic":
            held.append(f"{len(self.generated):,} training {noun}s, distorted or spliced, as examples of outliers")
        return held

    def kept_rows(self) -> Floats:
        distorted = self.generated[: SHOWN * (self.chosen["outliers"] == "synthetic")]
        return (self.hidden if len(self.hidden) else distorted).astype(float)
