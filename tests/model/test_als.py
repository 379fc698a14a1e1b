import numpy as np
import pytest
from scipy.sparse import csr_array, random_array

from freshrank.model import als


def loss(counts, p, q, alpha, l2):
    return ((1 + alpha * counts) * ((counts > 0) - p @ q.T) ** 2).sum() + l2 * ((p**2).sum() + (q**2).sum())


def exact_half_sweep(counts, fixed, alpha, l2):
    ridge = l2 * np.eye(fixed.shape[1])
    weighted = [fixed.T * (1 + alpha * row) for row in counts]
    return np.array(
        [np.linalg.solve(w @ fixed + ridge, w @ (row > 0)) for w, row in zip(weighted, counts, strict=True)]
    )


@pytest.fixture
def counts():
    return np.ceil(4 * random_array((90, 60), density=0.08, rng=np.random.default_rng(0)).toarray())


@pytest.fixture
def start():
    return np.random.default_rng(1).normal(0, 0.1, (60, 32))


def test_one_sweep_of_a_worked_example():
    counts = csr_array([[3.0, 1, 0], [2, 0, 4]])
    p, q = als.fit_clicks(
        counts, np.array([[0.1, 0.2], [0.3, 0.4], [0.5, 0.6]]), alpha=1, l2=0.1, sweeps=1, threads=1
    )
    np.testing.assert_allclose(p, [[-0.3435, 1.9287], [0.1465, 1.5385]], atol=1e-4)
    np.testing.assert_allclose(q, [[0.3648, 0.5910], [-1.0996, 0.2673], [1.6188, 0.4433]], atol=1e-4)


def test_conjugate_gradient_reaches_the_loss_of_exact_solves(counts, start):
    q = start
    for _ in range(20):
        p = exact_half_sweep(counts, q, 5, 2)
        q = exact_half_sweep(counts.T, p, 5, 2)
    fitted = als.fit_clicks(csr_array(counts), start, alpha=5, l2=2, sweeps=20, threads=1)
    assert loss(counts, *fitted, 5, 2) == pytest.approx(loss(counts, p, q, 5, 2), rel=0.005)


def test_threads_change_nothing(counts, start):
    counts[[0, 1, 88, 89]] = 0  # empty rows at both ends, where blocks are cut
    one, three = (als.fit_clicks(csr_array(counts), start, 5, 2, 3, threads) for threads in (1, 3))
    np.testing.assert_array_equal(np.vstack(one), np.vstack(three))


def test_with_unit_weights_it_solves_ridge_regression_on_the_observed(counts, start):
    observed = csr_array(counts.astype("f4"))
    x, y = np.zeros((90, 32), "f4"), start.astype("f4")
    for _ in range(10):
        als.solve(x, y, observed.sign(), observed.data, np.full(32, 0.5), threads=1)
    for solved, row in zip(x, counts, strict=True):
        met = start[row > 0]
        np.testing.assert_allclose(
            solved, np.linalg.solve(met.T @ met + 0.5 * np.eye(32), met.T @ row[row > 0]), atol=1e-3
        )
