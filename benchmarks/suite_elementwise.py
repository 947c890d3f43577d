"""Elementwise operators, the foreach family, ranking and a whole Adam step.

The peers are PyTorch and NumPy. For Adam, "torch" is `foreach=True` in one case and `fused=True` in
another.
"""

from functools import partial
from importlib import import_module
from operator import attrgetter

import numpy as np
from cases import Case

PEERS = ["torch", "numpy"]
BESIDE = []
TINY, CACHED, LARGE = (3, 5), (129, 257), (2049, 2051)


def numbers(shape, dtype="float32", seed=0):
    return np.random.default_rng(seed).uniform(0.1, 2, shape).astype(dtype)


def in_torch(x):
    return [*map(in_torch, x)] if isinstance(x, list) else import_module("torch").from_numpy(x)


def case(name, size, inputs, options, torch, numpy=None, expected=None):
    """`torch` is a function's path, or a function of the module and the tensors."""

    def ours(*arrays):
        return partial(attrgetter(name)(import_module("opsmith")), *arrays, *options)

    def theirs(*arrays):
        module, tensors = import_module("torch"), map(in_torch, arrays)
        if callable(torch):
            return partial(torch, module, *tensors)
        return partial(attrgetter(torch)(module), *tensors, *options)

    contestants = {"opsmith": ours, "torch": theirs}
    if numpy:
        contestants["numpy"] = lambda *arrays: partial(numpy, *arrays)
    return Case(name, size, inputs, expected or numpy, contestants, 2e-3)


def on(name, shapes, torch, numpy=None, *options, dtype="float32", expected=None):
    def inputs():
        return tuple(numbers(shape, dtype, seed) for seed, shape in enumerate(shapes))

    size = " and ".join("x".join(map(str, shape)) for shape in shapes)
    size = ", ".join([f"{size} {dtype}", *map(str, options)])
    return case(name, size, inputs, options, torch, numpy, expected)


def over(name, lists, count, length, formula, *options):
    def inputs():
        return tuple([numbers(length + n % 3, seed=k) for n in range(count)] for k in range(lists))

    def expected(*tensors):
        return [formula(*items) for items in zip(*tensors, strict=True)]

    size = f"{count} of {length}"
    return case(f"foreach.{name}", size, inputs, options, f"_foreach_{name}", expected=expected)


def silu(x):
    return x / (1 + np.exp(-x))


def gelu(x):
    return import_module("torch").nn.functional.gelu(in_torch(x)).numpy()


def swiglu(x):
    return silu(x[..., : x.shape[-1] // 2]) * x[..., x.shape[-1] // 2 :]


def torch_swiglu(torch, x):
    gate, value = x.chunk(2, -1)
    return torch.nn.functional.silu(gate) * value


def transformer(layers, width, words):
    block = [(3 * width, width), (width, width), (4 * width, width), (width, 4 * width)]
    block += [shape[:1] for shape in block] + [(width,)] * 4
    return [(words, width), (1024, width), *block * layers, (width,), (width,)]


def adam_step(p, g, m, v, step, lr=1e-3, b1=0.9, b2=0.999, eps=1e-8):
    m = b1 * m + (1 - b1) * g
    v = b2 * v + (1 - b2) * g * g
    rate, scale = lr / (1 - b1**step), (1 - b2**step) ** -0.5
    return p - rate * m / (np.sqrt(v) * scale + eps), m, v


def adam(layers, width, words, mode):
    shapes = transformer(layers, width, words)

    def inputs():
        return tuple([numbers(shape, seed=seed) for shape in shapes] for seed in range(2))

    def expected(weights, gradients):
        return [adam_step(p, g, 0, 0, 1)[0] for p, g in zip(inputs()[0], gradients, strict=True)]

    def ours(weights, gradients):
        update = import_module("opsmith").foreach.lift(adam_step, into=("p", "m", "v"))
        means, squares = ([np.zeros_like(x) for x in weights] for _ in range(2))
        steps = iter(range(1, 1 << 30))
        return lambda: update(weights, gradients, means, squares, next(steps)) and weights

    def theirs(weights, gradients):
        tensors = in_torch(weights)
        for tensor, gradient in zip(tensors, in_torch(gradients), strict=True):
            tensor.grad = gradient
        optimiser = import_module("torch").optim.Adam(tensors, **{mode: True})
        return lambda: optimiser.step() or tensors

    size = f"{layers} layers of width {width}, against {mode}=True"
    return Case("adam", size, inputs, expected, {"opsmith": ours, "torch": theirs}, 1e-5)


def cases():
    for shape in (TINY, CACHED, LARGE):
        yield on("add", [shape, shape], "add", np.add)
        yield on("exp", [shape], "exp", np.exp)
        yield on("gelu", [shape], "nn.functional.gelu", expected=gelu)
    yield on("add", [(32, 67, 129), (129,)], "add", np.add)
    yield on("multiply", [(1025, 1), (1, 1027)], "mul", np.multiply)
    yield on("multiply", [(4097, 5, 7)] * 2, "mul", np.multiply)
    yield on("divide", [CACHED, CACHED], "div", np.divide, dtype="float16")
    yield on("power", [CACHED], "pow", lambda x: x**2, 2)
    yield on("power", [CACHED, CACHED], "pow", np.power)
    yield on("clip", [CACHED], "clip", lambda x: x.clip(0.5, 1.0), 0.5, 1.0)
    yield on("greater", [LARGE], "gt", lambda x: x > 1, 1.0)
    yield on("tanh", [CACHED], "tanh", np.tanh)
    yield on("silu", [CACHED], "nn.functional.silu", silu)
    yield on("softplus", [CACHED], "nn.functional.softplus", lambda x: np.log1p(np.exp(x)))
    yield on("swiglu", [(257, 2054)], torch_swiglu, swiglu)
    yield on("astype", [LARGE], lambda _, x: x.half(), lambda x: x.astype("float16"), "float16")

    for shape, axis in (((1 << 22,), 0), ((257, 1031), 1), ((257, 1031), 0)):
        yield on("argmax", [shape], "argmax", partial(np.argmax, axis=axis), axis)
    for axis in (0, 1):
        yield on("cumsum", [(257, 1031)], "cumsum", partial(np.cumsum, axis=axis), axis)
    yield on("norm", [LARGE], "linalg.vector_norm", partial(np.linalg.norm, axis=1), 2, 1)
    for shape in ((257, 67), (100_003,)):
        stable = partial(np.argsort, kind="stable")
        yield on("argsort", [shape], lambda _, x: x.argsort(stable=True), stable)

    for count, length in ((2, 5), (1000, 255), (64, 65_537)):
        yield over("add", 2, count, length, np.add)
        yield over("addcdiv", 3, count, length, lambda x, y, z: x + 0.5 * y / z, 0.5)
        yield over("norm", 1, count, length, np.linalg.norm)
    yield over("sqrt", 1, 200, 4099, np.sqrt)
    yield over("lerp", 2, 200, 4099, lambda x, y: x + 0.1 * (y - x), 0.1)
    for mode in ("foreach", "fused"):
        yield adam(2, 64, 1000, mode)
        yield adam(6, 384, 16_000, mode)
