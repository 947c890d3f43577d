"""Norms, softmax, indexing and copies, against the faster of PyTorch and NumPy."""

from functools import partial

import numpy as np
from cases import Case
from peers import Torch

PEERS = ["numpy", "torch"]
BESIDE = []


def normal(shape, dtype="float32"):
    return np.random.default_rng(0).standard_normal(shape, np.float32).astype(dtype)


def case(name, size, inputs, in_numpy, in_torch, *options):
    """The formulas take the inputs, and Opsmith's operator takes `options` after them."""

    def opsmith(*args):
        import opsmith

        return partial(getattr(opsmith, name), *args, *options)

    def torch(*args):
        peer = Torch()
        return partial(in_torch, peer.torch, *(peer.tensor(x) for x in args))

    def expected(*args):
        return in_numpy(*(x.astype(float) if x.dtype.kind == "f" else x for x in args))

    contestants = {"opsmith": opsmith, "torch": torch, "numpy": partial(partial, in_numpy)}
    return Case(name, size, inputs, expected, contestants, 1e-2 if "float16" in size else 1e-5)


def unary(name, shape, in_numpy, in_torch, *options, dtype="float32", note=""):
    size = f"{'x'.join(map(str, shape))} {dtype}{note}"
    return case(name, size, lambda: (normal(shape, dtype),), in_numpy, in_torch, *options)


def softmax(shape, axis=-1, dtype="float32"):
    def in_numpy(x):
        powers = np.exp(x - x.max(axis, keepdims=True))
        return powers / powers.sum(axis, keepdims=True)

    note = f", axis {axis}"
    return unary(
        "softmax", shape, in_numpy, lambda _, x: x.softmax(axis), axis, dtype=dtype, note=note
    )


def standard(x):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)


def layer_norm(rows, n, dtype="float32"):
    found = case(
        "layer_norm",
        f"{rows}x{n} {dtype}",
        lambda: (normal((rows, n), dtype), normal(n, dtype), normal(n, dtype)),
        lambda x, weight, bias: standard(x) * weight + bias,
        lambda torch, x, weight, bias: torch.layer_norm(x, (n,), weight, bias),
    )
    ours = found.contestants["opsmith"]
    found.contestants["opsmith"] = lambda x, *others: ours(x, (n,), *others)
    return found


def rms_norm(rows, n):
    return case(
        "rms_norm",
        f"{rows}x{n} float32",
        lambda: (normal((rows, n)), normal(n)),
        lambda x, weight: x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6) * weight,
        lambda torch, x, weight: torch.rms_norm(x, (n,), weight, 1e-6),
    )


def group_norm(shape, groups):
    return unary(
        "group_norm",
        shape,
        lambda x: standard(x.reshape(len(x), groups, -1)).reshape(shape),
        lambda torch, x: torch.group_norm(x, groups),
        groups,
    )


def take(shape, count, axis):
    return case(
        "take",
        f"{count} of {'x'.join(map(str, shape))}, axis {axis}",
        lambda: (normal(shape), np.random.default_rng(1).integers(0, shape[axis], count)),
        lambda x, indices: x.take(indices, axis),
        lambda _, x, indices: x.index_select(axis, indices),
        axis,
    )


def index_copy(rows, n, count):
    def in_numpy(x, indices, source):
        result = x.copy()
        result[indices] = source
        return result

    def inputs():
        indices = np.random.default_rng(1).permutation(rows)[:count]
        return normal((rows, n)), indices, -normal((count, n))

    size = f"{count} of {rows}x{n}"
    return case("index_copy", size, inputs, in_numpy, lambda _, x, *y: x.index_copy(0, *y), 0)


def concatenate(shape, axis, count=3):
    found = case(
        "concatenate",
        f"{count} of {'x'.join(map(str, shape))}, axis {axis}",
        lambda: tuple(normal(shape) + n for n in range(count)),
        lambda *tensors: np.concatenate(tensors, axis),
        lambda torch, *tensors: torch.cat(tensors, axis),
        axis,
    )
    ours = found.contestants["opsmith"]
    found.contestants["opsmith"] = lambda *tensors: ours(tensors)
    return found


def like_numpy(name, shape, in_torch, *options):
    def in_numpy(x):
        return np.ascontiguousarray(getattr(np, name)(x, *options))

    note = "".join(f", {each}".replace(", ", ",") for each in options)
    return unary(name, shape, in_numpy, in_torch, *options, note=note)


def pad(shape, width, mode):
    def in_torch(torch, x):
        return torch.nn.functional.pad(x, (width,) * 4, mode)

    return like_numpy("pad", shape, in_torch, ((0, 0), (width, width), (width, width)), mode)


def transpose(shape, axes):
    return like_numpy("transpose", shape, lambda _, x: x.permute(axes).contiguous(), axes)


def tile(shape, reps):
    return like_numpy("tile", shape, lambda _, x: x.repeat(reps), reps)


def repeat(shape, count, axis):
    return like_numpy("repeat", shape, lambda _, x: x.repeat_interleave(count, axis), count, axis)


def cases():
    yield from (softmax((4, 10)), softmax((127, 1001)), softmax((4099, 4099)))
    yield from (softmax((1001, 515), 0), softmax((100003, 10)), softmax((515, 1001), -1, "float16"))
    yield from (layer_norm(4, 16), layer_norm(197, 768), layer_norm(8191, 2048))
    yield from (layer_norm(515, 1001, "float16"), rms_norm(1, 4096), rms_norm(2047, 4096))
    yield from (group_norm((2, 64, 27, 27), 8), group_norm((1, 320, 128, 128), 32))
    yield from (take((10, 8), 4, 0), take((30011, 768), 2047, 0), take((100003,), 300007, 0))
    yield from (take((515, 1001), 333, 1), index_copy(4099, 257, 1001))
    yield from (concatenate((4, 5), 0), concatenate((257, 333), 1), concatenate((2047, 2047), 0))
    yield from (concatenate((4, 5), 0, 64), concatenate((129, 65), 1, 64))
    yield from (tile((33, 65), (7, 9)), tile((1001, 1), (1, 515)))
    yield from (repeat((515, 257), 2, 1), repeat((8, 257, 128), 4, 0))
    yield from (transpose((2047, 2049), (1, 0)), transpose((8, 197, 12, 64), (0, 2, 1, 3)))
    yield from (pad((3, 5, 5), 1, "constant"), pad((64, 57, 57), 1, "constant"))
    yield from (pad((3, 1080, 1920), 3, "constant"), pad((3, 225, 225), 3, "reflect"))
    yield like_numpy("tril", (515, 515), lambda _, x: x.tril())
    yield like_numpy("triu", (12, 1001, 1001), lambda _, x: x.triu(1), 1)
    yield like_numpy("roll", (515, 1001), lambda _, x: x.roll(333, 1), 333, 1)
    yield like_numpy("full_like", (515, 1001), lambda torch, x: torch.full_like(x, 1.5), 1.5)
    yield like_numpy("copy", (515, 1001), lambda _, x: x.clone())
