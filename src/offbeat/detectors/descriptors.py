"""Small pictures described by their shapes, light and colours. Nothing here is fitted."""

import numpy as np

from offbeat.arrays import Floats, Singles
from offbeat.kernels import in_blocks
from offbeat.kernels.gradients import pool
from offbeat.kernels.resample import bell_weights

DIRECTIONS, GRID, POWER = 12, 6, 0.3
KEPT_AS = f"as outlines: their edges, light and colours on a {GRID} x {GRID} grid"
OPPONENTS = np.array([[1, -1, 0], [0.5, 0.5, -1]]).T  # red against green, yellow against blue


def widths(shape: list[int]) -> list[int]:
    """How many numbers of `describe` are about shapes, light and (if there are several channels) colours."""
    height, width, channels = shape
    cells = len(bell_weights(height, GRID)) * len(bell_weights(width, GRID))
    return [DIRECTIONS * cells, cells + 1, (2 if channels == 3 else channels) * cells][: 2 + (channels > 1)]


def describe(pictures: Singles) -> Floats:
    """A row for each picture of (n, height, width, channels).

    Shapes: how much edge runs in each direction in each cell of a grid, compressed by a power and scaled to unit
    length. Light: each cell's brightness, and the strength of all edges. Colours: each cell's tint.
    """
    n, height, width, channels = pictures.shape
    down, across = bell_weights(height, GRID), bell_weights(width, GRID)
    out = np.empty((n, sum(widths([height, width, channels]))))

    def block(part: slice) -> None:
        pooled = np.empty((part.stop - part.start, len(down), len(across), DIRECTIONS + channels), np.float32)
        pool(pictures[part], down, across, pooled)
        edges, means = pooled[..., :DIRECTIONS].reshape(len(pooled), -1), pooled[..., DIRECTIONS:].astype(float)
        shapes = (edges**POWER).astype(float)
        shapes /= np.maximum(np.linalg.norm(shapes, axis=1, keepdims=True), 1e-30)
        light = means.mean(axis=3, keepdims=True)
        strength = edges.sum(axis=1, dtype=float) / np.sqrt(len(down) * len(across))
        colours = [means @ OPPONENTS if channels == 3 else means - light] * (channels > 1)
        out[part] = np.hstack([one.reshape(len(pooled), -1) for one in (shapes, light, strength, *colours)])

    in_blocks(block, n, least=32, most=512)
    return out
