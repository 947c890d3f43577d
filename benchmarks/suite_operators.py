"""The library's operators, against the fastest of NumPy, PyTorch, JAX and OpenCV.

Fixed cases come first, then a sweep drawn from SWEEP_SEED. Set MINDSPORE_PYTHON to an interpreter
that has MindSpore, for a further column.
"""

import math
import os
from functools import partial
from random import Random

import ml_dtypes  # noqa: F401 (teaches NumPy the name "bfloat16")
import numpy as np
from cases import Case
from interfaces import INTERFACES, everyone

PEERS = ["numpy", "torch", "jax", "opencv"]
BESIDE = ["mindspore"] if "MINDSPORE_PYTHON" in os.environ else []
OURS = [*INTERFACES]
FLOATS = ["float32"] * 4 + ["float64", "float16", "bfloat16"]
DTYPES = [*FLOATS, "int8", "uint8", "int16", "int32", "int64", "bool"]
LAYOUTS = ["contiguous"] * 4 + ["transposed", "sliced", "strided"]
TOLERANCES = {"float16": 2e-3, "bfloat16": 2e-2}


def laid_out(values, layout):
    if layout == "transposed":
        return np.asfortranarray(values)
    if layout == "contiguous":
        return values
    *outer, last = values.shape
    room = np.zeros((*outer, last + 5 if layout == "sliced" else 2 * last), values.dtype)
    view = room[..., 2:-3] if layout == "sliced" else room[..., ::2]
    view[...] = values
    return view


def label(shape, dtype, layout="contiguous"):
    return f"{'x'.join(map(str, shape))} {dtype}" + f" {layout}" * (layout != "contiguous")


def reduction(name, shape, axis, dtype="float32", layout="contiguous"):
    def inputs():
        uniform = np.random.default_rng(0).random(shape, np.float32)
        is_float = "float" in dtype
        # The answer to `any` and `all` is rarely known early, and a product stays in range.
        if name in ("any", "all"):
            values = (uniform < 1e-7) != (name == "all")
        elif name == "prod":
            values = 1 + (uniform - 0.5) * 1e-5 if is_float else 1 + (uniform < 1e-6)
        else:
            values = (
                uniform - 0.5 if is_float else uniform < 0.5 if dtype == "bool" else uniform * 99
            )
        return (laid_out(values.astype(dtype), layout),)

    def expected(x):
        return getattr(np, name)(x.astype(np.float64), axis)

    size = f"{label(shape, dtype, layout)}, axis {str(axis).replace(' ', '')}"
    tolerance = TOLERANCES.get(dtype, 1e-2 if name == "prod" else 1e-4)
    return Case(name, size, inputs, expected, everyone("reduce", name, axis), tolerance)


def nonzero(shape, density, dtype="float32", layout="contiguous"):
    def inputs():
        values = np.random.default_rng(0).random(shape, np.float32) < density
        return (laid_out(values.astype(dtype), layout),)

    size = f"{label(shape, dtype, layout)}, {density:.2%} set"
    return Case("nonzero", size, inputs, np.argwhere, everyone("nonzero"))


def premultiply(height, width, *, views=False):
    def inputs():
        image = np.random.default_rng(0).integers(0, 256, (height, width, 4), np.uint8).copy()
        parts = image[..., :3], image[..., 3:]
        return parts if views else tuple(map(np.ascontiguousarray, parts))

    def expected(rgb, alpha):
        return rgb.astype(np.int32) * alpha // 255

    size = f"{height}x{width}" + ", views of RGBA" * views
    return Case("premultiply_alpha", size, inputs, expected, everyone("premultiply"))


def division(sizes, dtype="float32"):
    def inputs():
        random = np.random.default_rng(0)
        return ([random.random(n, np.float32).astype(dtype) for n in sizes],)

    def expected(tensors):
        return [x.astype(np.float64) / 1.2 for x in tensors]

    size = f"{len(sizes)} of {sum(sizes) // len(sizes)} {dtype}"
    return Case("foreach.div", size, inputs, expected, everyone("div"), TOLERANCES.get(dtype, 1e-6))


def fixed():
    total, square = partial(reduction, "sum"), (4096, 4096)
    yield from (total((3, 4, 5, 6), (1,)), total((1 << 20,), None), total((1 << 26,), None))
    yield from (total(square, (1,)), total(square, (0,)), total((32, 64, 56, 56), (0, 2, 3)))
    yield from (total((1 << 21, 3), (1,)), total((1 << 21, 3), (0,)))
    yield from (total((2048, 2048), (1,), "float16"), reduction("max", (2048, 2048), (1,)))
    yield from (nonzero((4, 4), 0.5), nonzero((2048, 2048), 0.01), nonzero((2048, 2048), 0.5))
    yield from (premultiply(4, 4), premultiply(1080, 1920), premultiply(1080, 1920, views=True))
    yield from (division([6, 3]), division([256] * 1000), division([1 << 16] * 64))
    yield division([1 << 20] * 16, "float16")


def shape_of(random, rank):
    """Sizes spread evenly in their logarithm, from tens to tens of millions."""
    size, weights = 10 ** random.uniform(1.5, 7.7), [random.random() + 0.1 for _ in range(rank)]
    return tuple(max(round(size ** (weight / sum(weights))), 2) for weight in weights)


def sweep(random):
    for name in ["sum"] * 4 + ["mean", "max", "min"] * 2 + ["prod", "all", "any"]:
        for _ in range(5):
            rank = random.choice([1, 2, 2, 3, 3, 4, 5])
            axis = tuple(sorted(random.sample(range(rank), random.randint(1, rank))))
            dtype = random.choice(DTYPES + ["bool"] * 8 * (name in ("all", "any")))
            yield reduction(name, shape_of(random, rank), axis, dtype, random.choice(LAYOUTS))
    for _ in range(15):
        shape, density = shape_of(random, random.randint(1, 4)), 10 ** random.uniform(-3.5, 0)
        density = min(density, 5e6 / math.prod(shape))
        yield nonzero(shape, density, random.choice([*DTYPES, "bool"]), random.choice(LAYOUTS))
    for _ in range(8):
        height = round(10 ** random.uniform(0.8, 3.7))
        yield premultiply(
            height, round(height * random.uniform(0.6, 1.8)), views=random.random() < 0.4
        )
    for _ in range(12):
        count = round(10 ** random.uniform(0, 3))
        typical = 10 ** random.uniform(1, 7.5 - math.log10(count))
        sizes = [math.ceil(typical * random.expovariate(1)) for _ in range(count)]
        yield division(sizes, random.choice(FLOATS))


def cases():
    yield from fixed()
    yield from sweep(Random(int(os.environ.get("SWEEP_SEED", "1"))))
