import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from offbeat.kernels.neighbours import Index
from offbeat.kernels.residual import local_residual

SHAPES = {
    "gaussian": lambda r, n, d: r.normal(size=(n, d)),
    "ties": lambda r, n, d: r.integers(0, 3, (n, d)).astype(float),
    "offset": lambda r, n, d: 1e9 + r.normal(size=(n, d)),
    "tight clusters far apart": lambda r, n, d: r.integers(0, 2, (n, 1)) * 1e6 + r.normal(size=(n, d)) * 1e-4,
    "heavy tails": lambda r, n, d: r.standard_cauchy((n, d)) ** 5,
    "tiny": lambda r, n, d: r.normal(size=(n, d)) * 1e-60,
    "constant": lambda r, n, d: np.ones((n, d)),
    "one wild row": lambda r, n, d: r.normal(size=(n, d)) * np.where(np.arange(n) == n // 2 + 1, 1e40, 1)[:, None],
}


@pytest.mark.parametrize("shape", SHAPES)
@given(
    n=st.sampled_from([1, 2, 31, 33, 100, 700, 2100]),
    d=st.sampled_from([1, 2, 7, 17, 40]),
    k=st.sampled_from([1, 5, 32, 33, 70]),
)
def test_equals_brute_force(shape, n, d, k):
    random = np.random.default_rng(n + d + k)
    rows = SHAPES[shape](random, n, d)
    queries = np.vstack([SHAPES[shape](random, 40, d), rows[:9]])
    every = cdist(queries, rows)
    distances, found = Index(rows, k).query(queries)
    assert distances == pytest.approx(np.sort(every, axis=1)[:, :k], rel=1e-12, abs=0)
    assert np.take_along_axis(every, found, axis=1) == pytest.approx(distances, rel=1e-12, abs=0)
    if shape in ("ties", "gaussian", "constant"):
        assert np.array_equal(found, np.argsort(every, axis=1, kind="stable")[:, :k])


def test_threads_and_blocks_change_nothing():
    rows, queries = np.random.default_rng(0).normal(size=(2, 6000, 8))
    index = Index(rows, 5)
    assert np.array_equal(index.query(queries)[0][-3:], index.query(queries[-3:])[0])


@pytest.mark.parametrize(("k", "d"), [(1, 1), (4, 9), (20, 3), (31, 50)])
def test_local_residual_against_a_direct_solution(k, d):
    random = np.random.default_rng(0)
    rows, x = random.normal(size=(k, d)), random.normal(size=(3, d)) * [[1], [1e-3], [1e30]]
    got = np.empty(3)
    local_residual(x, rows, np.tile(np.arange(k), (3, 1)), 0.2, 0.01, got)
    a, r = rows - rows.mean(axis=0), x - rows.mean(axis=0)
    penalty = 0.2 * (a**2).sum() / k + 0.01
    w = np.linalg.solve(a @ a.T + penalty * np.eye(k), a @ r.T).T
    assert got == pytest.approx(np.sqrt(((r - w @ a) ** 2).sum(axis=1) + penalty * (w**2).sum(axis=1)), rel=1e-4)
