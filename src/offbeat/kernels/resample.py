"""Resizing pictures, as one matrix product along each side."""

from functools import cache, lru_cache

import numpy as np

from offbeat.arrays import Singles


@cache
def bell_weights(side: int, cells: int) -> Singles:
    """(cells, side): overlapping Gaussian windows. A short side gets fewer cells, one for every two pixels."""
    cells = max(min(cells, side // 2), 1)
    offsets = (np.arange(side) + 0.5) * cells / side - (np.arange(cells)[:, None] + 0.5)
    weights = np.exp(-2 * offsets**2) * (np.abs(offsets) < 2.5)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)


@lru_cache(maxsize=64)
def _area_weights(side: int, cells: int) -> Singles:
    if cells > side:  # straight lines between the old pixels
        places = np.clip((np.arange(cells)[:, None] + 0.5) * side / cells - 0.5, 0, side - 1)
        return np.asarray(np.maximum(1 - np.abs(places - np.arange(side)), 0), np.float32)
    edges = np.arange(cells + 1)[:, None] * side / cells
    return np.asarray(np.diff(np.clip(edges - np.arange(side), 0, 1), axis=0) * cells / side, np.float32)


def resized(pictures: Singles, height: int, width: int) -> Singles:
    """Pictures (n, height, width, channels) at another size; each new pixel is the mean of the area it covers.

    >>> resized(np.arange(4, dtype=np.float32).reshape(1, 1, 4, 1), 1, 2).ravel()
    array([0.5, 2.5], dtype=float32)
    """
    n, rows, columns, channels = pictures.shape
    if (rows, columns) == (height, width):
        return pictures
    short = _area_weights(rows, height) @ pictures.reshape(n, rows, columns * channels)
    return np.asarray(_area_weights(columns, width) @ short.reshape(n, height, columns, channels))


def enlarged(grid: Singles, height: int, width: int) -> Singles:
    """A map (rows, columns) at another size, blurred by half a cell."""

    def weights(cells: int, side: int) -> Singles:
        bells = np.exp(-2 * ((np.arange(side)[:, None] + 0.5) * cells / side - 0.5 - np.arange(cells)) ** 2)
        return np.asarray(np.where(bells > 1e-9, bells, 0) / bells.sum(axis=1, keepdims=True), np.float32)

    return weights(grid.shape[0], height) @ grid @ weights(grid.shape[1], width).T


def fitted_size(height: float, width: float, most_pixels: int) -> tuple[int, int]:
    """The largest size of the same proportions that has no more than `most_pixels`.

    >>> fitted_size(300, 1200, 4096), fitted_size(28, 28, 4096)
    ((32, 128), (28, 28))
    """
    shrink = min((most_pixels / (height * width)) ** 0.5, 1)
    rows = min(max(int(height * shrink + 1e-9), 1), most_pixels)
    return rows, min(max(int(width * shrink + 1e-9), 1), most_pixels // rows)
