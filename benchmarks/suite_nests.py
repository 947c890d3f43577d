"""Deeper nests, against Numba on the same loops. Results are checked against NumPy in float64."""

from functools import partial

import nests
import numpy as np
from cases import Case
from suite_kernels import PEERS, SIZES, compilers

__all__ = ["BESIDE", "PEERS", "cases"]

BESIDE = []
windows = np.lib.stride_tricks.sliding_window_view


def normal(*shapes):
    random = np.random.default_rng(0)
    return tuple(random.standard_normal(shape, np.float32) for shape in shapes)


def integers(limit, shape, dtype=np.int64):
    return np.random.default_rng(1).integers(0, limit, shape, dtype)


def dominant(n):
    return normal((n, n))[0] / n + np.eye(n, dtype=np.float32)


def convolution(x, w):
    return np.tensordot(w, windows(x, w.shape[2:], (1, 2)), ((1, 2, 3), (0, 3, 4)))


def attention(q, k, v):
    powers = np.exp(q @ k.transpose(0, 2, 1) / np.sqrt(q.shape[2]))
    return powers / powers.sum(2, keepdims=True) @ v


def distances(a, b):
    return np.sqrt((a * a).sum(1)[:, None] + (b * b).sum(1) - 2 * a @ b.T)


def heat(a):
    grids = [a.copy(), np.zeros_like(a)]
    for _ in range(8):
        x, y = grids
        y[1:-1, 1:-1] = (x[:-2, 1:-1] + x[2:, 1:-1] + x[1:-1, :-2] + x[1:-1, 2:]) / 4
        grids.reverse()
    return grids[0]


def moving_average(a):
    level = 0
    return np.stack([level := 0.9 * level + 0.1 * column for column in a.T.copy()], 1)


def n_body(position, mass):
    gaps = (position - each for each in position)
    return np.array([mass / ((gap * gap).sum(1) + 0.01) ** 1.5 @ gap for gap in gaps])


def lu(a):
    for k in range(len(a)):
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])
    return a


def separable_blur(a):
    across = a[:, :-2] + a[:, 1:-1] + a[:, 2:]
    return across[:-2] + across[1:-1] + across[2:]


def matrix(n, m):
    return normal((n, m))


MATRICES = list(SIZES.values())

# For each kernel: its result, what makes its arguments, and what that takes at each size.
KERNELS = {
    "matmul": (
        np.matmul,
        lambda n, k, m: normal((n, k), (k, m)),
        [(7, 5, 9), (131, 97, 173), (1001, 903, 1107)],
    ),
    "convolution": (
        convolution,
        lambda f, c, side: normal((c, side, side), (f, c, 3, 3)),
        [(2, 2, 7), (24, 16, 37), (96, 64, 115)],
    ),
    "attention": (
        attention,
        lambda *shape: normal(shape, shape, shape),
        [(1, 7, 8), (4, 101, 48), (8, 1001, 64)],
    ),
    "distances": (
        distances,
        lambda n, m, k: normal((n, k), (m, k)),
        [(7, 9, 5), (211, 173, 37), (3001, 2503, 129)],
    ),
    "transpose": (np.transpose, matrix, MATRICES),
    "heat": (heat, matrix, MATRICES),
    "moving_average": (moving_average, matrix, MATRICES),
    "standardise_columns": (lambda a: (a - a.mean(0)) / a.std(0), matrix, MATRICES),
    "embedding_bag": (
        lambda table, bags: sum(table[column] for column in bags.T),
        lambda rows, depth, *bags: (*normal((rows, depth)), integers(rows, bags)),
        [(20, 8, 5, 3), (1001, 64, 211, 13), (400_009, 128, 20_011, 31)],
    ),
    "histogram": (
        lambda image: np.bincount(image.ravel(), minlength=256),
        lambda *shape: (integers(256, shape, np.uint8),),
        MATRICES,
    ),
    "n_body": (n_body, lambda n: normal((n, 3), n), [(7,), (523,), (8191,)]),
    "lu": (lu, lambda n: (dominant(n),), [(7,), (173,), (1201,)]),
    "triangular_solve": (
        lambda lower, b: np.linalg.solve(np.tril(lower), b),
        lambda n, m: (dominant(n), *normal((n, m))),
        [(7, 5), (173, 131), (1201, 503)],
    ),
    "separable_blur": (separable_blur, matrix, MATRICES),
}


def in_float64(function, *arguments):
    return function(*(x.astype(np.float64) if x.dtype.kind == "f" else x for x in arguments))


def cases():
    return cases_of(nests, KERNELS)


def cases_of(module, kernels):
    for name, (plain, inputs, sizes) in kernels.items():
        expected, contestants = partial(in_float64, plain), compilers(module, name)
        for size, numbers in zip(SIZES, sizes, strict=True):
            yield Case(name, size, partial(inputs, *numbers), expected, contestants, 1e-4)
