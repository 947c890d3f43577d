import math
from functools import partial

import ml_dtypes
import numpy as np
import torch
from numpy.exceptions import AxisError
from operators.inputs import (
    DTYPES,
    FLOATS,
    is_float,
    laid_out,
    pick,
    read_only,
    some_shape,
    sparse,
    values,
    with_specials,
)
from operators.record import Call, Invalid, Record


def _reduced(name, x, axis=None, keepdims=False):
    in_floats = name == "mean" or (is_float(x.dtype) and name not in ("all", "any"))
    if not in_floats:
        return getattr(np, name)(x, axis, keepdims=keepdims)
    wide = x.astype(np.longdouble if x.itemsize == 8 else float)
    result = getattr(np, name.replace("mean", "sum"))(wide, axis, keepdims=keepdims)
    result = result / _count(x, axis) if name == "mean" else result
    return result.astype(x.dtype.type if is_float(x.dtype) else float)


def _count(x, axis=None):
    return x.size if axis is None else math.prod(x.shape[d] for d in np.array(axis, int, ndmin=1))


def _terms(name, rng, shape, axis, dtype):
    """Sums do not cancel, products stay in range, and `any` and `all` go either way."""
    count = max(_count(np.broadcast_to(0, shape), axis), 1)
    if name in ("any", "all"):
        return sparse(rng, shape, dtype, 0.7 / count if name == "any" else 1 - 0.7 / count)
    if name == "prod" and is_float(dtype):
        x = values(rng, shape, float, 1 - count**-0.5 / 2, 1 + count**-0.5 / 2)
        return np.asarray(x * rng.choice([-1, 1], shape)).astype(dtype)
    x = values(rng, shape, dtype, 0.0 if name in ("sum", "mean") else -1.0, 1.0)
    if name == "mean" and x.dtype == np.int64:
        x &= np.iinfo(np.int64).max
    if name == "prod" and x.dtype.kind in "iu":
        x |= 1
    return x


def _reduction_samples(name, rng):
    def terms(shape, axis, dtype):
        return _terms(name, rng, shape, axis, dtype)

    return [
        Call(terms((37, 67), 1, "float32"), 1),
        Call(terms((37, 67), 0, "int8"), axis=-2, keepdims=True),
        Call(terms((131,), None, "float16")),
    ]


def _some_reduction(name, rng):
    rank = pick(rng, [0, 1, 1, 2, 2, 2, 2, 3, 3, 3, 4, 5])
    axes = tuple(int(d - rank * rng.integers(2)) for d in rng.permutation(rank))
    axis = pick(rng, [None, *[axes[: rng.integers(rank + 1)]] * 2, *axes[:2]])
    shape = some_shape(rng, rank)
    shape = tuple(n or 1 for n in shape) if name in ("max", "min") else shape
    x = _terms(name, rng, shape, axis, pick(rng, DTYPES + FLOATS))
    x = laid_out(rng, with_specials(rng, x) if rng.random() < 0.2 else x)
    if name == "prod" and 0 in x.strides and is_float(x.dtype):
        x = np.broadcast_to(np.sign(x[..., :1]), x.shape)  # A repeated factor would overflow.
    return Call(x, axis, bool(rng.random() < 0.3))


def _invalid_reductions(name):
    x = np.ones((2, 3), np.float32)
    dtype = bool if name in ("all", "any") else np.float32
    yield Invalid(Call(x, 2, out=np.ones(2, dtype)), AxisError, "axis 2 is out of bounds")
    yield Invalid(Call(x, (0, -3)), AxisError, "axis -3 is out of bounds")
    yield Invalid(Call(x, (1, -1)), ValueError, "axis .* twice")
    yield Invalid(Call(x, 1.0), TypeError, "axis must be")
    yield Invalid(Call(x, keepdims="yes"), TypeError, "keepdims must be")
    yield Invalid(Call(x.astype(np.complex64)), TypeError, "x .*complex64")
    yield Invalid(Call(x, 0, out=np.zeros(2, dtype)), ValueError, r"out has shape \(2,\)")
    yield Invalid(Call(x, 0, out=read_only(np.zeros(3, dtype))), ValueError, "out is read-only")
    yield Invalid(Call(x, 0, out=[0, 0, 0]), TypeError, "out must be a tensor")
    if dtype is not bool:
        yield Invalid(Call(x, 0, out=np.zeros(3, np.int32)), TypeError, "out has dtype int32")
    if name in ("max", "min"):
        yield Invalid(Call(x[:0], 0, out=np.zeros(3, dtype)), ValueError, "x has shape")


def _sum_error(call, dtype):
    return {2: float(ml_dtypes.finfo(dtype).eps), 4: 1e-6, 8: 1e-13}[dtype.itemsize]


def _product_error(call, dtype):
    working = np.finfo(np.float64 if dtype.itemsize == 8 else np.float32)
    count = call.to(lambda x, axis=None, keepdims=False: _count(x, axis))
    return float(ml_dtypes.finfo(dtype).eps) + count * float(working.eps)


def _reduction(name, **options):
    parts = _reduced, _reduction_samples, _some_reduction, _invalid_reductions
    return Record(name, *(partial(part, name) for part in parts), **options)


def _minmax(x, *where, **options):
    return tuple(_reduced(name, x, *where, **options) for name in ("min", "max"))


def _invalid_minmaxes():
    x = np.ones((2, 3), np.float32)
    yield Invalid(Call(x[:0], 0), ValueError, "x has shape")
    yield Invalid(Call(x, 0, low=x[0] * 0, high=x[:, 0] * 0), ValueError, "high has shape")


def _norm(x, ord=2, axis=None, keepdims=False):
    wide = torch.tensor(x.astype(float))
    result = wide.abs() if axis == () else torch.linalg.vector_norm(wide, ord, axis, keepdims)
    return result.numpy().astype(x.dtype.type if is_float(x.dtype) else float)


def _norm_samples(rng):
    return [Call(values(rng, (9, 67), "float32"), ord, 1) for ord in (2, 0, 2.5, np.inf)]


def _some_norm(rng):
    x, axis, keepdims = _some_reduction("max", rng).args
    return Call(x, 1 if axis == () else pick(rng, [0, 1, 2, 3, np.inf, -np.inf]), axis, keepdims)


def _invalid_norms():
    yield Invalid(Call(np.ones(3), "fro"), TypeError, "ord must be a number")


def _cumsum(x, axis=None):
    floats = is_float(x.dtype)
    return np.cumsum(x.astype(float), axis).astype(x.dtype.type) if floats else np.cumsum(x, axis)


def _cumsum_samples(rng):
    return [Call(values(rng, (37, 67), "float32", 0, 1), 1), Call(values(rng, (5, 7), "int8").T)]


def _some_cumsum(rng):
    x, axis, _ = _some_reduction("sum", rng).args
    return Call(x, None if isinstance(axis, tuple) else axis)


def _invalid_cumsums():
    yield Invalid(Call(np.ones((2, 3)), (0, 1)), TypeError, "axis must be an integer")
    yield Invalid(Call(np.ones((2, 3)), out=np.ones((2, 3))), ValueError, "out has shape")


RECORDS = [
    Record(
        "minmax",
        _minmax,
        partial(_reduction_samples, "max"),
        partial(_some_reduction, "max"),
        _invalid_minmaxes,
        brief=True,
    ),
    Record("norm", _norm, _norm_samples, _some_norm, _invalid_norms, _sum_error),
    Record("cumsum", _cumsum, _cumsum_samples, _some_cumsum, _invalid_cumsums, _sum_error),
    _reduction("sum", rtol=_sum_error),
    _reduction("mean", rtol=_sum_error),
    _reduction("prod", rtol=_product_error),
    *map(_reduction, ["max", "min", "all", "any"]),
]
