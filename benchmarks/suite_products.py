"""Matrix products, convolution, pooling and attention, against PyTorch and NumPy."""

from functools import partial

import ml_dtypes  # noqa: F401 (teaches NumPy the name "bfloat16")
import numpy as np
from cases import Case
from peers import Torch

PEERS = ["torch", "numpy"]
BESIDE = []
TOLERANCES = {"float32": 1e-4, "float16": 4e-3, "bfloat16": 3e-2}


def normal(dtype, *shapes):
    random = np.random.default_rng(0)
    return tuple(random.standard_normal(shape, np.float32).astype(dtype) for shape in shapes)


def case(name, size, dtype, inputs, ours, theirs, numpy=None):
    """`ours` takes the module `opsmith` and then the arrays; `theirs`, `torch` and its tensors."""

    def with_opsmith(*arrays):
        import opsmith

        return partial(ours, opsmith, *arrays)

    def with_torch(*arrays):
        peer = Torch()
        return partial(theirs, peer.torch, *map(peer.tensor, arrays))

    def expected(*arrays):
        return with_torch(*(x if x.dtype.kind == "i" else x.astype("f4") for x in arrays))()

    contestants = {"opsmith": with_opsmith, "torch": with_torch}
    if numpy and dtype == "float32":
        contestants["numpy"] = partial(partial, numpy)
    return Case(name, f"{size} {dtype}", inputs, expected, contestants, TOLERANCES[dtype])


def label(*shapes):
    return " by ".join("x".join(map(str, shape)) for shape in shapes)


def matmul(left, right, dtype="float32", turned=False):
    def inputs():
        a, b = normal(dtype, left, right[::-1] if turned else right)
        return a, b.T if turned else b

    def product(library, a, b):
        return library.matmul(a, b)

    size = label(left, right) + " transposed" * turned
    return case("matmul", size, dtype, inputs, product, product, np.matmul)


def convolution(image, weight, stride=1, padding=0, groups=1, dtype="float32", transposed=False):
    name = "transposed_convolution" if transposed else "convolution"
    other = f"conv{'_transpose' * transposed}{len(image) - 2}d"
    return case(
        name,
        f"{label(image, weight)} stride {stride} groups {groups}",
        dtype,
        partial(normal, dtype, image, weight, weight[transposed]),
        lambda o, *tensors: getattr(o, name)(*tensors, stride, padding, groups=groups),
        lambda t, *tensors: getattr(t, other)(*tensors, stride, padding, groups=groups),
    )


def attention(query, key, causal=False, dtype="float32"):
    return case(
        "attention",
        label(query, key) + " causal" * causal,
        dtype,
        partial(normal, dtype, query, key, key),
        lambda o, *tensors: o.attention(*tensors, causal=causal),
        lambda t, *tensors: t.nn.functional.scaled_dot_product_attention(
            *tensors, is_causal=causal, enable_gqa=True
        ),
    )


def windows(name, other, shape, *steps):
    return case(
        name,
        f"{label(shape)} {steps}",
        "float32",
        partial(normal, "float32", shape),
        lambda o, x: getattr(o, name)(x, *steps),
        lambda t, x: getattr(t.nn.functional, other)(x, *steps),
    )


def quantised(rows, depth, columns):
    """PyTorch's product has one scale for each column."""

    def inputs():
        x, weight, scale = normal("float32", (rows, depth), (columns, depth), columns)
        return x, (weight * 20).astype(np.int8), scale

    return case(
        "quantised_matmul",
        label((rows, depth), (depth, columns)),
        "float32",
        inputs,
        lambda o, x, weight, scale: o.quantised_matmul(x, weight.T, scale[None]),
        lambda t, *tensors: t._weight_int8pack_mm(*tensors),
    )


def triangular(size, columns):
    def inputs():
        a, b = normal("float32", (size, size), (size, columns))
        return a / size + np.eye(size, dtype=a.dtype), b

    return case(
        "solve_triangular",
        label((size, size), (size, columns)),
        "float32",
        inputs,
        lambda o, a, b: o.solve_triangular(a, b, True),
        lambda t, a, b: t.linalg.solve_triangular(a, b, upper=False),
    )


def cases():
    yield matmul((7, 5), (5, 9))
    yield matmul((131, 97), (97, 173))
    yield matmul((1001, 903), (903, 1107))
    yield matmul((24, 129, 64), (24, 64, 129))
    yield matmul((64, 3, 512), (512, 768), turned=True)
    yield matmul((1, 2048), (2048, 3001))
    yield matmul((3, 2048), (2048, 3001), turned=True)
    yield matmul((8, 2048), (2048, 3001), turned=True)
    yield matmul((301, 517), (517,))
    for dtype in TOLERANCES:
        yield matmul((1, 2048), (2048, 3001), dtype, turned=True)
        yield matmul((257, 768), (768, 1025), dtype, turned=True)
        yield convolution((2, 64, 56, 56), (64, 64, 3, 3), 1, 1, dtype=dtype)
        yield attention((1, 8, 515, 64), (1, 8, 515, 64), dtype=dtype)
        yield attention((1, 32, 1, 128), (1, 8, 1025, 128), dtype=dtype)
    yield quantised(1, 2048, 3001)
    yield quantised(65, 2048, 1025)
    yield convolution((1, 2, 7, 7), (3, 2, 3, 3))
    yield convolution((1, 3, 225, 225), (64, 3, 7, 7), 2, 3)
    yield convolution((4, 128, 29, 29), (256, 128, 3, 3), 2, 1)
    yield convolution((1, 512, 7, 7), (512, 512, 3, 3), 1, 1)
    yield convolution((8, 512, 7, 7), (512, 512, 3, 3), 1, 1)
    yield convolution((4, 1024, 14, 14), (256, 1024, 1, 1))
    yield convolution((2, 256, 28, 28), (256, 8, 3, 3), 1, 1, 32)
    yield convolution((2, 144, 56, 56), (144, 1, 3, 3), 1, 1, 144)
    yield convolution((2, 576, 14, 14), (576, 1, 3, 3), 1, 1, 576)
    yield convolution((1, 80, 3001), (384, 80, 3), 1, 1)
    yield convolution((2, 128, 17, 17), (128, 64, 4, 4), 2, 1, transposed=True)
    yield attention((1, 2, 7, 8), (1, 2, 7, 8))
    yield attention((1, 8, 1025, 64), (1, 2, 1025, 64), causal=True)
    yield windows("max_pool", "max_pool2d", (2, 64, 113, 113), 3, 2, 1)
    yield windows("avg_pool", "avg_pool2d", (2, 64, 57, 57), 2)
    yield windows("unfold", "unfold", (2, 32, 57, 57), 3, 1, 1)
    yield windows("upsample_nearest", "interpolate", (2, 32, 57, 57), (114, 114))
    yield triangular(515, 131)
