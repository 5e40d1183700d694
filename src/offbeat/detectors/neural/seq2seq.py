"""The LSTM encoder-decoder."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from offbeat.arrays import Floats
from offbeat.context import Context
from offbeat.detectors.base import fitted, setting
from offbeat.detectors.linear import mean_and_covariance, squared_lengths
from offbeat.detectors.neural.base import Neural
from offbeat.detectors.neural.lazy import loop, networks, torch
from offbeat.errors import OffbeatError
from offbeat.storage import stored
from offbeat.validation import require, require_finite, require_shapes

if TYPE_CHECKING:
    from torch import Tensor, nn

HELD_OUT = 0.2  # the last share of the windows, on which the usual errors are measured


@stored("detector.seq2seq")
@dataclass(kw_only=True)
class Seq2Seq(Neural):
    """An LSTM reads a window, and from its last state another rebuilds it backwards (Malhotra et al., 2016).

    Each step's error, one number for each sensor, has a squared Mahalanobis distance under the errors on the latest
    training windows, which the network has not learnt from. The score is its mean over the window's last quarter.

    A row is one sensor's `window` values, the oldest first, then the next sensor's. Rows are in order of time.
    """

    name = "seq2seq"
    summary = "An LSTM encoder-decoder, for series with a recurring shape."
    takes = ("series",)

    window: int = setting(16, "How many steps the network reads.", int, 2, 128)
    mean: Floats = fitted()
    whitening: Floats = fitted()

    def validate(self) -> None:
        super().validate()
        sensors, rest = divmod(self.shape[0], self.window)
        require(not rest, '"window"')
        require_shapes(self, mean=(sensors,), whitening=(sensors, sensors))
        require_finite(self, "mean", "whitening")

    @property
    def lags(self) -> int:
        return self.window

    def _usual(self) -> dict[str, float]:
        return {"steps": 600, "most_epochs": 100, "learning_rate": 1e-2, "batch_size": 64, "width": 48, "latent": 16}

    def _build(self) -> nn.ModuleDict:
        sizes = self.shape[0] // self.window, self.chosen["width"], self.chosen["latent"]
        return torch.nn.ModuleDict({"both": networks.EncoderDecoder(*sizes)})

    def _fit(self, x: Floats, context: Context) -> None:
        if x.shape[1] % self.window:
            raise OffbeatError(f"Each row must hold {self.window} steps of every sensor; got {x.shape[1]} numbers.")
        held = max(int(HELD_OUT * len(x)), 1)
        self.mean, self.whitening = np.zeros(x.shape[1] // self.window), np.ones(x.shape[1] // self.window)
        super()._fit(x[: max(len(x) - held - self.window, len(x) // 2, 1)], context)
        self.mean, covariance = mean_and_covariance(self._errors(x[-held:][:: -(-held // 5000)]))
        covariance += np.eye(len(covariance)) * (0.01 * np.diag(covariance).mean() + 1e-6)
        self.whitening = np.linalg.inv(np.linalg.cholesky(covariance))

    def _train(self, network: nn.ModuleDict, trainer: loop.Trainer) -> None:
        trainer.initialise(network, gain=0.5)
        steps = self._steps(trainer, self.epochs)  # windows overlap, so none can be watched for early stopping
        trainer.run(
            "Training", [(network, lambda x: self._measure(network, x).square().mean())], steps, stop_early=False
        )

    def _measure(self, network: nn.ModuleDict, x: Tensor) -> Tensor:
        """The errors, (n, steps, sensors)."""
        steps = x.reshape(len(x), -1, self.window).mT
        errors: Tensor = steps - network["both"](steps)
        return errors

    def _errors(self, x: Floats) -> Floats:
        return self._each(self._measure, x)[:, -max(self.window // 4, 1) :].reshape(-1, len(self.mean))

    def _score(self, x: Floats) -> Floats:
        return np.asarray(squared_lengths(self._errors(x), self.mean, self.whitening).reshape(len(x), -1).mean(axis=1))
