from functools import partial

import numpy as np
import torch
from numpy.exceptions import AxisError
from operators.inputs import DTYPES, is_float, laid_out, pick, some_shape, values, with_specials
from operators.record import Call, Invalid, Record


def _tied(rng, shape, dtype):
    return with_specials(rng, np.asarray(rng.integers(-9, 10, shape)).astype(dtype))


def _exact(x):
    """In a dtype that PyTorch can order."""
    if x.dtype.kind == "u" and x.itemsize == 8:
        return torch.tensor(np.asarray((x ^ np.uint64(1 << 63)).astype(np.int64)))
    return torch.tensor(x.astype(float if is_float(x.dtype) else np.int64))


def _index(name, x, axis=None, keepdims=False):
    return getattr(torch, f"arg{name}")(_exact(x), axis, keepdims).numpy()


def _with_index(name, x, axis=None, keepdims=False):
    cells = x.astype(float) if is_float(x.dtype) else x
    value = getattr(np, name)(cells, axis, keepdims=keepdims).astype(x.dtype.type)
    return value, _index(name, x, axis, keepdims)


def _order(x, axis=-1, descending=False):
    return _exact(x).argsort(dim=axis, descending=descending, stable=True).numpy()


def _samples(rng):
    return [Call(_tied(rng, (9, 67), "float32"), 1), Call(_tied(rng, (300, 3), "float16"), 0, True)]


def _draw(rng, whole=True):
    rank = rng.integers(1, 4)
    shape = tuple(n or 1 for n in some_shape(rng, rank, 20_000))
    x = laid_out(rng, pick(rng, [_tied, values])(rng, shape, pick(rng, DTYPES)))
    return Call(x, pick(rng, [None] * whole + [*range(-rank, rank)]), bool(rng.random() < 0.4))


def _invalid(name):
    x = np.ones((2, 300), np.float32)
    yield Invalid(Call(x, 2), AxisError, "axis 2 is out of bounds")
    yield Invalid(Call(x, (0, 1)), TypeError, "axis must be an integer")
    if name != "argsort":
        yield Invalid(Call(x[:0], 0), ValueError, "x has shape")
    if name.startswith("arg"):
        out = np.zeros(x.shape if name == "argsort" else 2, np.int8)
        yield Invalid(Call(x, 1, out=out), TypeError, "cannot hold indices up to 299")


def _record(name, reference, draw=_draw, brief=True):
    return Record(name, reference, _samples, draw, partial(_invalid, name), brief=brief)


RECORDS = [
    _record("argmax", partial(_index, "max"), brief=False),
    _record("argmin", partial(_index, "min")),
    _record("max_with_index", partial(_with_index, "max")),
    _record("min_with_index", partial(_with_index, "min")),
    _record("argsort", _order, partial(_draw, whole=False)),
]
