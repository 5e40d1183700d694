"""A picture's edges and colours, pooled over a grid."""

import numpy as np

from offbeat.arrays import Singles
from offbeat.kernels import kernel


@kernel
def pool(pictures: Singles, down: Singles, across: Singles, out: Singles) -> None:
    """Fill `out`, (n, cells down, cells across, directions + channels), with weighted sums over the pixels.

    A pixel gives the Sobel gradient of its steepest channel, shared between the two nearest directions, and
    then its own channels. `down` and `across` are the cells' weights along each side.
    """
    n, height, width, channels = pictures.shape
    depth = out.shape[3]
    directions = depth - channels
    line = np.empty((width, depth), np.float32)
    lines = np.empty((len(down), width * depth), np.float32)
    flat = line.reshape(width * depth)
    for i in range(n):
        p = pictures[i]
        lines[:] = 0
        for y in range(height):
            flat[:] = 0
            up, low = max(y - 1, 0), min(y + 1, height - 1)
            for x in range(width):
                left, right = max(x - 1, 0), min(x + 1, width - 1)
                steepest = dx = dy = 0.0
                for c in range(channels):
                    rising, falling = p[low, right, c] - p[up, left, c], p[up, right, c] - p[low, left, c]
                    gx = rising + falling + 2.0 * (p[y, right, c] - p[y, left, c])
                    gy = rising - falling + 2.0 * (p[low, x, c] - p[up, x, c])
                    if gx * gx + gy * gy > steepest:
                        steepest, dx, dy = gx * gx + gy * gy, gx, gy
                    line[x, directions + c] = p[y, x, c]
                if steepest > 0:
                    turn, size = (np.arctan2(dy, dx) / (2 * np.pi) + 1) * directions, np.sqrt(steepest) / 8
                    first = int(turn)
                    line[x, first % directions] = size * (first + 1 - turn)
                    line[x, (first + 1) % directions] = size * (turn - first)
            for cell in range(len(down)):
                weight = down[cell, y]
                if weight > 0:
                    for j in range(len(flat)):
                        lines[cell, j] += weight * flat[j]
        out[i] = 0
        for cell in range(len(down)):
            sums = lines[cell].reshape(width, depth)
            for other in range(len(across)):
                for x in range(width):
                    weight = across[other, x]
                    if weight > 0:
                        for j in range(depth):
                            out[i, cell, other, j] += weight * sums[x, j]
