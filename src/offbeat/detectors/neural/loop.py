"""The one training loop: seeded, with progress, early stopping, and a GPU if there is one."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from offbeat.context import Context
from offbeat.errors import OffbeatError

#: The part of a network to change, and the loss that it should lower: of a batch, and its classes if there are any.
Objective = tuple[nn.Module, Callable[..., Tensor]]

CHECKS, PATIENCE = 15, 4  # in a whole run; without a new best before it stops
LEAST_WATCHED, MOST_WATCHED = 20, 500  # items set aside for early stopping, a tenth of all


def best_device() -> str:
    """CUDA or Apple's MPS if present, otherwise the CPU."""
    return "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"


@dataclass
class Trainer:
    """Trains on the items `x`. All its chance comes from its own generator, never from PyTorch's global one."""

    x: Tensor
    context: Context
    batch_size: int
    learning_rate: float
    device: str
    classes: Tensor | None = None

    def __post_init__(self) -> None:
        self.random = torch.Generator().manual_seed(int(self.context.random().integers(2**63)))
        order = torch.randperm(len(self.x), generator=self.random)
        order = order.repeat(2) if len(order) == 1 else order  # batch normalisation needs two
        self.x, self.classes = self.x[order], None if self.classes is None else self.classes[order]

    @property
    def channels_last(self) -> bool:
        """Whether pictures may lie in memory with their channels last. On MPS, gradients fail in that layout."""
        return self.device != "mps"

    def on_device(self, x: Tensor) -> Tensor:
        """`x` on the training device, in a layout that it supports."""
        return (x if self.channels_last else x.contiguous()).to(self.device)

    def noise(self, *shape: int) -> Tensor:
        """Standard normal numbers."""
        return torch.randn(shape, generator=self.random, dtype=torch.float32).to(self.device)

    def uniform(self, *shape: int) -> Tensor:
        """Numbers from 0 to 1."""
        return torch.rand(shape, generator=self.random, dtype=torch.float32).to(self.device)

    def initialise(self, network: nn.Module, gain: float = 1) -> None:
        """Draw weights from N(0, gain / inputs) and set biases to 0."""
        network.to(self.device)
        with torch.no_grad():
            for layer in network.modules():
                if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d):
                    layer.reset_parameters()
                    continue
                for name, values in layer.named_parameters(recurse=False):
                    inputs = values[0].numel()
                    if isinstance(layer, nn.ConvTranspose2d):
                        inputs = max(values.numel() // layer.out_channels // 4, 1)
                    values.copy_(self.noise(*values.shape) * (not name.startswith("bias")) * math.sqrt(gain / inputs))

    def steps(self, epochs: int) -> int:
        """How many updates make that many passes over the items."""
        return epochs * max(len(self.x) // self.batch_size, 1)

    def outputs(self, network: nn.Module, most: int = 20_000, x: Tensor | None = None) -> Tensor:
        """What `network`, as it would score, makes of the items, or of `x`."""
        training = network.training
        network.eval()
        with torch.no_grad():
            result = torch.cat(
                [network(self.on_device(batch)) for batch in torch.split((self.x if x is None else x)[:most], 128)]
            )
        network.train(training)
        return result

    def _take(self, which: Tensor) -> list[Tensor]:
        return [self.on_device(one[which]) for one in (self.x, self.classes) if one is not None]

    def _batches(self, first: int) -> Iterator[list[Tensor]]:
        n = len(self.x) - first
        size = min(self.batch_size, n)
        while True:
            yield from map(self._take, torch.split(first + torch.randperm(n, generator=self.random), size)[: n // size])

    def run(
        self,
        task: str,
        objectives: Sequence[Objective],
        steps: int,
        *,
        stop_early: bool = True,
        anneal: bool = True,
        weight_decay: float = 0,
        momentum: float = 0.9,
    ) -> None:
        """Take `steps` Adam steps on each objective in turn, at a rate that `anneal` lowers towards the end.

        With `stop_early`, some items are only watched. Training ends when their loss has stopped falling,
        and the best weights are kept.
        """
        count = min(len(self.x) // 10, MOST_WATCHED) * (stop_early and len(self.x) >= 10 * LEAST_WATCHED)
        watched, batches = self._take(torch.arange(count)), self._batches(count)
        whole = nn.ModuleList(part for part, _ in objectives).train()
        optimisers = [
            torch.optim.Adam(part.parameters(), betas=(momentum, 0.999), weight_decay=weight_decay, fused=True)
            for part, _ in objectives
        ]
        first, least, best, stale, losses = None, math.inf, None, 0, []
        for step in range(steps):
            self.context.progress(task, step, steps)
            batch = next(batches)
            for optimiser, (_, objective) in zip(optimisers, objectives, strict=True):
                group = optimiser.param_groups[0]
                group["lr"] = self.learning_rate * (min(2.5 * (1 - step / steps), 1) if anneal else 1)
                optimiser.zero_grad()
                loss = objective(*batch)
                torch.autograd.backward(loss, inputs=group["params"])
                optimiser.step()
            losses.append(loss.detach())
            if (steps - 1 - step) % max(steps // CHECKS, 1):
                continue
            first = float(losses[0]) if first is None else first
            if not float(torch.stack(losses).median()) < 100 * (abs(first) + 1):
                raise diverged(self.learning_rate)
            losses.clear()
            if count:
                whole.eval()
                with torch.no_grad():
                    now = sum(float(objective(*watched)) for _, objective in objectives)
                whole.train()
                if now < least:
                    least, stale, best = now, 0, {name: value.clone() for name, value in whole.state_dict().items()}
                elif (stale := stale + 1) == PATIENCE:
                    break
        if best:
            whole.load_state_dict(best)
        self.context.progress(task, steps, steps)


def diverged(learning_rate: float) -> OffbeatError:
    """The error for a loss that has blown up."""
    return OffbeatError(
        f"Training diverged: the loss grew without bound. Lower the setting learning_rate from {learning_rate:g}."
    )
