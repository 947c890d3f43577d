"""Users' kernels, against Numba on the same loops, with NumPy beside."""

from functools import partial

import loops
import numpy as np
from cases import Case

PEERS = ["numba", "numba-prange"]
BESIDE = ["numpy"]
SIZES = {"tiny": (7, 13), "in cache": (211, 523), "large": (6007, 8191)}


def softmax(a):
    e = np.exp(a - a.max(1, keepdims=True))
    return e / e.sum(1, keepdims=True)


def smoothstep(a):
    t = np.clip(a, 0, 1)
    return t * t * (3 - 2 * t)


def layer_norm(a, weight, bias):
    centred = a - a.mean(1, keepdims=True)
    return centred / np.sqrt((centred * centred).mean(1, keepdims=True) + 1e-5) * weight + bias


def jacobi(a):
    c = np.zeros_like(a)
    c[1:-1, 1:-1] = 0.2 * (a[1:-1, 1:-1] + a[:-2, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:])
    return c


def blur(a):
    padded = np.pad(a, 1, mode="edge")
    rows = padded[:-2] + 2 * padded[1:-1] + padded[2:]
    return (rows[:, :-2] + 2 * rows[:, 1:-1] + rows[:, 2:]) / 16


# For each kernel: its arguments (m is a matrix, and v a value per column), and NumPy's way.
KERNELS = {
    "add": ("mm", np.add),
    "scale_and_shift": ("mvv", lambda a, weight, bias: a * weight + bias),
    "smoothstep": ("m", smoothstep),
    "leaky_relu": ("m", lambda a: np.maximum(a, 0.01 * a)),
    "gelu": ("m", lambda x: 0.5 * x * (1 + np.tanh(0.7978845608 * (x + 0.044715 * x * x * x)))),
    "swiglu": ("mm", lambda a, b: a / (1 + np.exp(-a)) * b),
    "row_sum": ("m", lambda a: a.sum(1)),
    "row_max": ("m", lambda a: a.max(1)),
    "row_cosine": ("mm", lambda a, b: np.vecdot(a, b) / np.sqrt(np.vecdot(a, a) * np.vecdot(b, b))),
    "softmax": ("m", softmax),
    "layer_norm": ("mvv", layer_norm),
    "rms_norm": ("mv", lambda a, w: a / np.sqrt((a * a).mean(1, keepdims=True) + 1e-5) * w),
    "jacobi": ("m", jacobi),
    "blur": ("m", blur),
}


def inputs(kinds, shape):
    random = np.random.default_rng(0)
    return tuple(random.standard_normal(shape[kind == "v" :], np.float32) for kind in kinds)


def with_opsmith(function, *arguments):
    import opsmith

    return partial(opsmith.kernel(function), *arguments)


def with_numba(function, *arguments, parallel):
    import numba

    function.__globals__["outer"] = numba.prange if parallel else range
    options = {"fastmath": True, "error_model": "numpy", "parallel": parallel}
    return partial(numba.njit(**options)(function), *arguments)


def compilers(module, name):
    function = getattr(module, name)
    return {
        "opsmith": partial(with_opsmith, function),
        "numba": partial(with_numba, function, parallel=False),
        "numba-prange": partial(with_numba, function, parallel=True),
    }


def cases():
    for name, (kinds, plain) in KERNELS.items():
        contestants = compilers(loops, name) | {"numpy": partial(partial, plain)}
        for size, shape in SIZES.items():
            yield Case(name, size, partial(inputs, kinds, shape), plain, contestants, 1e-4)
