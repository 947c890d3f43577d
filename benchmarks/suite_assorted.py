"""Assorted kernels, against Numba on the same loops."""

import assorted
import numpy as np
from suite_kernels import PEERS
from suite_nests import BESIDE, MATRICES, cases_of, dominant, integers, matrix, normal

__all__ = ["BESIDE", "PEERS", "cases"]


def mandelbrot(real, imaginary):
    """In float32, operation for operation, since rounding decides the count near the edge."""
    real, imaginary = real.astype(np.float32), imaginary.astype(np.float32)[:, None]
    x, y, steps = np.zeros((3, len(imaginary), len(real)), np.float32)
    for _ in range(50):
        steps += (inside := x * x + y * y < 4)
        x, y = np.where(inside, (x * x - y * y + real, 2 * x * y + imaginary), (x, y))
    return steps


def plane(n, m):
    return tuple(np.linspace(*ends, dtype=np.float32) for ends in ((-2, 0.6, m), (-1.2, 1.2, n)))


def diffusion_3d(a):
    grids, inner = np.stack([a, np.zeros_like(a)]), (slice(1, -1),) * 3
    for t in range(4):
        rolled = (np.roll(grids[t % 2], step, axis) for step in (-1, 1) for axis in range(3))
        grids[1 - t % 2][inner] = sum(rolled)[inner] / 6
    return grids


def clusters(n, count, depth):
    centres, noise = normal((count, depth), (n, depth))
    return centres[integers(count, n)] + noise / 100, centres


def max_pool(x):
    c, n, m = x.shape
    return x[:, : n // 2 * 2, : m // 2 * 2].reshape(c, n // 2, 2, m // 2, 2).max((2, 4))


def segment_sum(rows, owners):
    np.add.at(c := np.zeros((len(rows) // 4 + 1, rows.shape[1])), owners, rows)
    return c


def shortest_paths(d):
    for k in range(len(d)):
        np.minimum(d, d[:, k, None] + d[k], out=d)
    return d


def life(board):
    count = sum(np.roll(board, (u, v), (0, 1)) for u in (-1, 0, 1) for v in (-1, 0, 1))
    return (count == 3) | (count == 4) & (board == 1)


KERNELS = {
    "batched_matmul": (
        np.matmul,
        lambda b, n, k, m: normal((b, n, k), (b, k, m)),
        [(2, 3, 4, 5), (13, 37, 29, 53), (61, 301, 257, 211)],
    ),
    "covariance": (lambda x: x.T @ x / len(x), matrix, [(7, 13), (523, 67), (8191, 301)]),
    "mandelbrot": (mandelbrot, plane, [(7, 13), (101, 173), (1001, 1501)]),
    "diffusion_3d": (diffusion_3d, normal, [[(4, 5, 7)], [(23, 29, 61)], [(257, 263, 401)]]),
    "column_totals": (lambda a: a.cumsum(0), matrix, MATRICES),
    "nearest_centre": (
        lambda points, centres: ((centres * centres).sum(1) - 2 * points @ centres.T).argmin(1),
        clusters,
        [(7, 3, 5), (1009, 17, 19), (200_003, 61, 37)],
    ),
    "max_pool": (max_pool, normal, [[(2, 7, 9)], [(16, 57, 115)], [(211, 451, 451)]]),
    "segment_sum": (
        segment_sum,
        lambda n, m: (*normal((n, m)), integers(n // 4 + 1, n)),
        [(7, 13), (1601, 67), (400_009, 100)],
    ),
    "interpolate": (
        lambda table, places: np.interp(places, np.arange(len(table)), table),
        lambda n: (*normal(1001), integers(9999, n).astype(np.float32) / 10),
        [(91,), (110_351,), (40_000_003,)],
    ),
    "shortest_paths": (shortest_paths, lambda n: (abs(*matrix(n, n)),), [(7,), (131,), (701,)]),
    "cholesky": (
        np.linalg.cholesky,
        lambda n: (dominant(n) @ dominant(n).T,),
        [(7,), (173,), (1501,)],
    ),
    "grey": (
        lambda image: image @ [0.299, 0.587, 0.114] - 0.5,
        lambda n, m: (integers(256, (n, m, 3), np.uint8),),
        MATRICES,
    ),
    "life": (life, lambda *shape: (integers(2, shape, np.uint8),), MATRICES),
    "cross_entropy": (
        lambda x, labels: np.log(np.exp(x).sum(1)) - x[np.arange(len(x)), labels],
        lambda n, m: (*matrix(n, m), integers(m, n)),
        MATRICES,
    ),
}


def cases():
    for case in cases_of(assorted, KERNELS):
        yield case._replace(tolerance=3e-3) if case.name == "grey" else case
