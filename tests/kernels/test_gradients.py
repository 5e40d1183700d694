import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage

from offbeat.kernels.gradients import pool
from offbeat.kernels.resample import bell_weights, fitted_size, resized


def test_pooling_against_scipy():
    x = np.random.default_rng(0).random((9, 14, 3), np.float32)
    down, across, out = bell_weights(9, 3), bell_weights(14, 4), np.empty((1, 3, 4, 8 + 3), np.float32)
    pool(x[None], down, across, out)

    slopes = np.array([ndimage.sobel(c, 1) + 1j * ndimage.sobel(c, 0) for c in x.transpose(2, 0, 1)]) / 8
    slope = np.take_along_axis(slopes, np.abs(slopes).argmax(axis=0)[None], axis=0)[0, ..., None]
    apart = np.abs(np.angle(slope * np.exp(-2j * np.pi * np.arange(8) / 8))) / (2 * np.pi / 8)
    per_pixel = np.dstack([np.abs(slope) * np.maximum(1 - apart, 0), x])
    assert out[0] == pytest.approx(np.einsum("ay,bx,yxc->abc", down, across, per_pixel), abs=1e-6)


@given(*[st.integers(1, 9)] * 4)
def test_resizing_averages_areas(rows, columns, height, width):
    rows, columns = max(rows, height), max(columns, width)
    x = np.random.default_rng(0).random((2, rows, columns, 3), np.float32)
    fine = x.repeat(height, axis=1).repeat(width, axis=2).reshape(2, height, rows, width, columns, 3)
    assert resized(x, height, width) == pytest.approx(fine.mean(axis=(2, 4)), abs=1e-5)


def test_enlarging_is_bilinear_as_in_pillow():
    x = np.random.default_rng(0).random((5, 7), np.float32)
    expected = np.asarray(Image.fromarray(x).resize((17, 11), Image.Resampling.BILINEAR))
    assert resized(x[None, ..., None], 11, 17)[0, ..., 0] == pytest.approx(expected, abs=1e-5)


@given(st.integers(1, 20_000), st.integers(1, 20_000))
def test_a_fitted_size_is_never_empty_larger_or_over_the_limit(height, width):
    rows, columns = fitted_size(height, width, 1000)
    assert 1 <= rows <= height
    assert 1 <= columns <= width
    assert rows * columns <= 1000
