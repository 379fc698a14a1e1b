"""Alternating least squares, for clicks (Hu, Koren and Volinsky 2008) and for ratings alike.

With one side Y fixed, each row x of the other solves

    (diag(d) + Σ_e w_e y_e y_eᵀ) x = Σ_e t_e y_e

over its own entries e. For clicks, w = α·count and t = 1 + w, and d holds λ plus the eigenvalues of
YᵀY: both sides are rotated so that this Gramian is diagonal. For ratings, w = 1, t is the rating and d = λ.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array

from freshrank.model.jit import Array, add, dot, f32, kernel
from freshrank.model.tables import floats, record

CG_STEPS = 2  # from the last sweep's solution, more gain less than another sweep would
BLOCKS_PER_THREAD = 8


def fit_clicks(
    counts: csr_array, q: Array, alpha: float, l2: float, sweeps: int, threads: int | None
) -> tuple[Array, Array]:
    """P and Q that minimise Σ (1 + α·count) (1[count > 0] − p·q)² + λ (‖P‖² + ‖Q‖²), starting from `q`."""
    by_user = (alpha * counts).astype(f32)
    sides = by_user, by_user.T.tocsr()
    solved, fixed = np.zeros((counts.shape[0], q.shape[1]), f32), q.astype(f32)
    turned = np.eye(q.shape[1], dtype=f32)
    for weights in sides * sweeps:
        eigenvalues, rotation = np.linalg.eigh(fixed.T @ fixed)
        solved, fixed, turned = solved @ rotation, fixed @ rotation, turned @ rotation
        solve(solved, fixed, weights, 1 + weights.data, np.maximum(eigenvalues, 0) + l2, threads)
        solved, fixed = fixed, solved
    return solved @ turned.T, fixed @ turned.T


def solve(
    x: Array, y: Array, weights: csr_array, targets: Array, diagonal: Array, threads: int | None
) -> None:
    """Improve every row of `x` in place. `targets` lies like `weights.data`."""
    threads = threads or os.cpu_count() or 1
    row = record(v=floats(x.shape[1]))  # so that k is known when the kernel compiles
    x_rows, y_rows = x.view(row)[:, 0], y.view(row)[:, 0]
    starts, columns = weights.indptr.astype(np.int64), weights.indices.astype(np.int32, copy=False)

    def solve_block(block: tuple[int, int]) -> None:
        scratch = np.zeros(5, row)
        scratch["v"][0] = diagonal
        solve_rows(x_rows[slice(*block)], y_rows, starts[block[0] :], columns, weights.data, targets, scratch)

    # Blocks of equal work, not of equal rows.
    cuts = np.searchsorted(starts, np.linspace(0, starts[-1], threads * BLOCKS_PER_THREAD + 1))
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(solve_block, pairwise([*cuts[:-1], len(x)])))


@kernel
def solve_rows(x: Array, y: Array, starts: Array, columns: Array, w: Array, t: Array, scratch: Array) -> None:
    """Conjugate gradient with a Jacobi preconditioner, from each row's present value."""
    d, jacobi, residual, direction, product = (
        scratch[0].v,
        scratch[1].v,
        scratch[2].v,
        scratch[3].v,
        scratch[4].v,
    )
    k = len(d)
    for row in range(len(x)):
        solution = x[row].v
        for f in range(k):
            jacobi[f], residual[f], direction[f] = d[f], -d[f] * solution[f], 0
        for e in range(starts[row], starts[row + 1]):
            other, weight = y[columns[e]].v, w[e]
            miss = t[e] - weight * dot(other, solution)
            for f in range(k):
                residual[f] += miss * other[f]
                jacobi[f] += weight * other[f] * other[f]

        last_size = f32(1)
        for _ in range(CG_STEPS):
            size = f32(0)
            for f in range(k):
                size += residual[f] * residual[f] / jacobi[f]
            if size < 1e-20:
                break
            for f in range(k):
                direction[f] = residual[f] / jacobi[f] + size / last_size * direction[f]
                product[f] = d[f] * direction[f]
            for e in range(starts[row], starts[row + 1]):
                other = y[columns[e]].v
                add(product, w[e] * dot(other, direction), other)
            length = size / dot(direction, product)
            add(solution, length, direction)
            add(residual, -length, product)
            last_size = size
