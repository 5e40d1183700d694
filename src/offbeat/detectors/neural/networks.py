"""The networks, apart from what they are trained for. Pictures have the shape (n, channels, height, width)."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from offbeat.kernels.resample import bell_weights

Shape = tuple[int, ...]  # of one item: (columns,) or (channels, height, width)


class Apply(nn.Module):
    """A layer without weights."""

    def __init__(self, function: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.function = function

    def forward(self, x: Tensor) -> Tensor:
        return self.function(x)


def dense(sizes: Sequence[int], *, plain: bool = False) -> list[nn.Module]:
    """Layers of these widths, the last one linear. `plain` ones have no biases, and are batch-normalised."""
    layers: list[nn.Module] = [nn.Flatten()]
    for inputs, outputs in pairwise(sizes[:-1]):
        layers += [nn.Linear(inputs, outputs, bias=not plain), *[nn.BatchNorm1d(outputs, affine=False)] * plain]
        layers.append(nn.LeakyReLU(0.1))
    return [*layers, nn.Linear(sizes[-2], sizes[-1], bias=not plain)]


def _stages(shape: Shape, width: int) -> list[Shape]:
    """The shapes on the way from a picture to a map of 8 by 8 at most, halving each time."""
    stages = [shape]
    while len(stages) == 1 or stages[-1][1] * stages[-1][2] > 64:
        channels = width // 16 * min(len(stages), 2) or 1
        stages.append((channels, *(-(-side // 2) for side in stages[-1][1:])))
    return stages


def encoder(shape: Shape, width: int, outputs: int, *, plain: bool = False) -> nn.Sequential:
    """Convolutional for pictures, dense for rows."""
    if len(shape) == 1:
        return nn.Sequential(*dense([*shape, width, outputs], plain=plain))
    layers: list[nn.Module] = []
    for (inputs, *_), (channels, *_) in pairwise(stages := _stages(shape, width)):
        layers += [nn.Conv2d(inputs, channels, 5, 2, 2, bias=not plain)]
        layers += [*[nn.BatchNorm2d(channels, affine=False)] * plain, nn.LeakyReLU(0.1)]
    return nn.Sequential(*layers, *dense([math.prod(stages[-1]), outputs], plain=plain))


def decoder(shape: Shape, width: int, inputs: int) -> nn.Sequential:
    """The mirror of `encoder`."""
    if len(shape) == 1:
        return nn.Sequential(*dense([inputs, width, *shape]))
    stages = _stages(shape, width)[::-1]
    layers = [*dense([inputs, math.prod(stages[0])]), nn.Unflatten(1, stages[0])]
    for (wide, *_), (narrow, *_) in pairwise(stages):
        layers += [nn.LeakyReLU(0.1), nn.Conv2d(wide, 4 * narrow, 3, padding=1), nn.PixelShuffle(2)]
    return nn.Sequential(*layers, Apply(lambda x: x[..., : shape[1], : shape[2]]))


def classifier(shape: Shape, width: int, hidden: int) -> nn.Sequential:
    """Up to the last hidden layer."""
    if len(shape) == 1:
        return nn.Sequential(*dense([*shape, width, width, hidden]), nn.LeakyReLU(0.1))
    first, (channels, *sides) = width // 16 or 1, shape
    layers: list[nn.Module] = []
    for i, (times, stride) in enumerate([(1, 2), (2, 2), (2, 1), (4, 2), *[(4, 2)] * (math.prod(sides) > 40 * 40)]):
        side = 3 if i else 5
        layers += [nn.Conv2d(channels, times * first, side, stride, side // 2, bias=False)]
        layers += [nn.BatchNorm2d(channels := times * first), nn.ReLU()]
        sides = [-(-one // stride) for one in sides]
    last = nn.Linear(channels * math.prod(sides), hidden, bias=False), nn.BatchNorm1d(hidden), nn.ReLU()
    return nn.Sequential(*layers, nn.Flatten(), *last)


def _squashed(x: Tensor) -> Tensor:
    """The same directions, with lengths below 1."""
    squared = x.square().sum(-1, keepdim=True)
    return x * (squared + 1e-12).sqrt() / (1 + squared)


class Capsules(nn.Module):
    """Primary capsules, and class capsules of `size` dimensions that they agree on by dynamic routing."""

    PRIMARY, ROUNDS = 8, 3

    def __init__(self, shape: Shape, width: int, classes: int, size: int) -> None:
        super().__init__()
        self.classes, kinds = classes, width // 64 or 1
        if len(shape) == 1:
            self.primary, count = nn.Sequential(*dense([*shape, width, 4 * kinds * self.PRIMARY])), 4 * kinds
        else:
            channels, strides = width // 8 or 1, (2, 3 if math.prod(shape[1:]) <= 40 * 40 else 5)
            self.primary = nn.Sequential(
                nn.Conv2d(shape[0], channels, 5, strides[0], 2),
                nn.ReLU(),
                nn.Conv2d(channels, kinds * self.PRIMARY, 7, strides[1], 3),
                Apply(lambda x: x.movedim(1, -1)),
            )
            count = kinds * math.prod(-(-side // math.prod(strides)) for side in shape[1:])
        self.weight = nn.Parameter(torch.empty(count * classes * size, self.PRIMARY))

    def forward(self, x: Tensor) -> Tensor:
        primary = _squashed(self.primary(x).reshape(len(x), -1, self.PRIMARY))
        weight = self.weight.view(primary.shape[1], self.classes, -1, self.PRIMARY)
        votes = torch.einsum("bpi,pcoi->bcpo", primary, weight).contiguous() * (self.classes / primary.shape[1] ** 0.5)
        with torch.no_grad():
            agreement = votes.new_zeros(votes.shape[:3])
            for _ in range(self.ROUNDS - 1):
                agreement += (votes @ _squashed(agreement.softmax(1)[:, :, None] @ votes).mT)[..., 0]
        return _squashed(agreement.softmax(1)[:, :, None] @ votes)[:, :, 0]


class EncoderDecoder(nn.Module):
    """Two LSTMs on (n, steps, sensors). The second starts from the first's last state, and runs backwards in time."""

    def __init__(self, sensors: int, width: int, latent: int) -> None:
        super().__init__()
        self.reader, self.code = nn.LSTM(sensors, width, batch_first=True), nn.Linear(width, latent)
        self.start, self.writer = nn.Linear(latent, width), nn.LSTM(latent, width, batch_first=True)
        self.output = nn.Linear(width, sensors)

    def forward(self, x: Tensor) -> Tensor:
        code = self.code(self.reader(x)[1][0])
        state = self.start(code).tanh()
        backwards: Tensor = self.output(self.writer(code[0, :, None].expand(-1, x.shape[1], -1), (state, state))[0])
        return backwards.flip(1)


def published(channels: int, outputs: int) -> tuple[nn.Sequential, nn.Sequential]:
    """The encoder and decoder of the VAE + Deep SVDD paper, for 28 by 28 pixels. The decoder gives logits."""
    down: list[nn.Module] = []
    for i, (inputs, width) in enumerate(pairwise([channels, 64, 64, 128, 128, 256, 256])):
        down += [nn.Conv2d(inputs, width, 3, stride=1 + i % 2, padding=int(i < 5), bias=False), nn.ReLU()]
    down += [nn.Flatten(), nn.Linear(2304, 2304, bias=False), nn.ReLU(), nn.Linear(2304, 2 * outputs, bias=False)]
    up = [
        nn.Linear(outputs, outputs), nn.ReLU(), nn.Linear(outputs, 2304), nn.ReLU(), nn.Unflatten(1, (256, 3, 3)),
        nn.ConvTranspose2d(256, 128, 3, 2), nn.ReLU(),
        nn.ConvTranspose2d(128, 64, 3, 2, padding=1, output_padding=1), nn.ReLU(),
        nn.ConvTranspose2d(64, channels, 3, 2, padding=1, output_padding=1),
    ]  # fmt: skip
    return nn.Sequential(*down), nn.Sequential(*up)


def resized(x: Tensor, size: Sequence[int]) -> Tensor:
    """Pictures at another height and width."""
    return x if x.shape[2:] == tuple(size) else functional.interpolate(x, tuple(size), mode="bilinear", antialias=True)


def contrast_normalised(x: Tensor) -> Tensor:
    """Each picture less its mean, over its mean absolute deviation."""
    x = x - x.mean((1, 2, 3), keepdim=True)
    return x / (x.abs().mean((1, 2, 3), keepdim=True) + 1e-6)


def _pooled(x: Tensor, cells: int) -> Tensor:
    down, across = (torch.from_numpy(bell_weights(side, cells)).to(x) for side in x.shape[2:])
    return (down @ x @ across.T).flatten(1)


class Edges(nn.Module):
    """A first layer that tolerates small shifts and changes of contrast.

    Its filters have zero mean and unit length. Their rectified responses are pooled over a grid, compressed by
    a power, and scaled to unit length.
    """

    FILTERS, SIDE, GRID, POWER = 16, 5, 7, 0.35

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(self.FILTERS, shape[0], self.SIDE, self.SIDE))
        self.outputs = self.FILTERS * math.prod(len(bell_weights(side, self.GRID)) for side in shape[1:])

    def forward(self, x: Tensor) -> Tensor:
        filters = functional.normalize((self.weight - self.weight.mean((2, 3), keepdim=True)).flatten(1))
        x = functional.conv2d(functional.pad(x, [self.SIDE // 2] * 4, "replicate"), filters.view_as(self.weight))
        return functional.normalize((_pooled(x.relu(), self.GRID) + 3e-3) ** self.POWER) * math.sqrt(self.outputs)


class Centred(nn.Module):
    """Subtracts the running mean of its input."""

    mean: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(size))

    def forward(self, x: Tensor) -> Tensor:
        if self.training:
            self.mean.lerp_(x.detach().mean(0), 0.1)
        return x - self.mean


class Layered(nn.Module):
    """The first two layers of an encoder. Its output is both side by side, and for pictures their coarse colours.

    `sizes` has the widths of those parts.
    """

    COLOUR_GRID = 4

    def __init__(self, shape: Shape, width: int) -> None:
        super().__init__()
        self.first = Edges(shape) if len(shape) > 1 else nn.Identity()
        inputs = self.first.outputs if isinstance(self.first, Edges) else shape[0]
        self.second = nn.Sequential(Centred(inputs), nn.Linear(inputs, width), nn.ReLU())
        colours = shape[0] * math.prod(len(bell_weights(side, self.COLOUR_GRID)) for side in shape[1:])
        self.sizes = [inputs, width, colours][: 2 + (len(shape) > 1)]

    def forward(self, x: Tensor) -> Tensor:
        first = self.first(x)
        return torch.cat([first, self.second(first), *([_pooled(x, self.COLOUR_GRID)] if x.ndim > 2 else [])], 1)
