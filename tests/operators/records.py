"""One record for each operator. `RECORDS` has them by name."""

import math
from functools import partial

import ml_dtypes
import numpy as np
from numpy.exceptions import AxisError
from operators.inputs import (
    BFLOAT16,
    DTYPES,
    FLOATS,
    is_float,
    laid_out,
    pick,
    some_shape,
    sparse,
    values,
    with_specials,
)
from operators.record import Call, Invalid, Record

# Reductions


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
    yield Invalid(Call(x, 0, out=_read_only(np.zeros(3, dtype))), ValueError, "out is read-only")
    yield Invalid(Call(x, 0, out=[0, 0, 0]), TypeError, "out must be a tensor")
    if dtype is not bool:
        yield Invalid(Call(x, 0, out=np.zeros(3, np.int32)), TypeError, "out has dtype int32")
    if name in ("max", "min"):
        yield Invalid(Call(x[:0], 0, out=np.zeros(3, dtype)), ValueError, "x has shape")


def _read_only(x):
    x.flags.writeable = False
    return x


def _sum_error(call, dtype):
    return {2: float(ml_dtypes.finfo(dtype).eps), 4: 1e-6, 8: 1e-13}[dtype.itemsize]


def _product_error(call, dtype):
    working = np.finfo(np.float64 if dtype.itemsize == 8 else np.float32)
    count = call.to(lambda x, axis=None, keepdims=False: _count(x, axis))
    return float(ml_dtypes.finfo(dtype).eps) + count * float(working.eps)


def _reduction(name, **options):
    parts = _reduced, _reduction_samples, _some_reduction, _invalid_reductions
    return Record(name, *(partial(part, name) for part in parts), **options)


# nonzero


def _nonzero(x, as_tuple=False):
    rows = np.argwhere(x != 0).astype(np.int64)
    return tuple(rows.T) if as_tuple else rows


def _nonzero_samples(rng):
    return [
        *(Call(sparse(rng, (37, 67), "float32", density)) for density in (0, 0.02, 0.5, 1)),
        Call(sparse(rng, (1031,), bool, 0.3)),
        Call(sparse(rng, (5, 9, 13), "int16", 0.3).T, as_tuple=True),
    ]


def _some_nonzero(rng):
    rank, density = pick(rng, [0, 1, 1, 2, 2, 2, 3, 4, 5]), pick(rng, [0, 0.001, 0.05, 0.5, 1])
    x = with_specials(rng, sparse(rng, some_shape(rng, rank), pick(rng, DTYPES), density))
    return Call(laid_out(rng, x), as_tuple=bool(rank and rng.random() < 0.3))


def _invalid_nonzeros():
    yield Invalid(Call(np.array(3), as_tuple=True), ValueError, "x has no axes")
    yield Invalid(Call(np.ones(3, np.complex64)), TypeError, "x .*complex64")


# premultiply_alpha


def _premultiplied(rgb, alpha, rounding="down"):
    opacity = alpha[..., None] if alpha.ndim == rgb.ndim - 1 else alpha
    quotient = rgb.astype(float) * opacity / 255
    return (np.floor if rounding == "down" else np.rint)(quotient).astype(np.uint8)


def _premultiply_samples(rng):
    rgb, rgba = values(rng, (37, 67, 3), "uint8"), values(rng, (37, 67, 4), "uint8")
    return [
        Call(rgb, values(rng, (37, 67, 1), "uint8")),
        Call(rgb[0, :4], values(rng, (4, 1), "uint8")),
        Call(rgba[..., :3], rgba[..., 3], "nearest"),
        Call(rgb, values(rng, (1, 67), "uint8"), rounding="nearest"),
    ]


def _some_premultiply(rng):
    pixels, rounding = some_shape(rng, rng.integers(4), 20_000), pick(rng, ["down", "nearest"])
    if rng.random() < 0.3:
        rgba = laid_out(rng, values(rng, (*pixels, 4), "uint8"))
        return Call(rgba[..., pick(rng, [np.s_[:3], np.s_[2::-1]])], rgba[..., 3], rounding)
    shape = tuple(1 if rng.random() < 0.2 else n for n in pixels) + (1,) * rng.integers(2)
    rgb, alpha = values(rng, (*pixels, 3), "uint8"), values(rng, shape, "uint8")
    return Call(laid_out(rng, rgb), laid_out(rng, alpha), rounding)


def _invalid_premultiplies():
    rgb, alpha = np.ones((5, 3), np.uint8), np.ones((5, 1), np.uint8)
    out = np.full_like(rgb, 7)
    yield Invalid(Call(rgb.astype("float32"), alpha), TypeError, "rgb has dtype float32")
    yield Invalid(Call(rgb, alpha.astype("int8"), out=out), TypeError, "alpha has dtype int8")
    yield Invalid(Call(rgb[:, :2], alpha, out=out), ValueError, "rgb has shape")
    yield Invalid(Call(rgb, alpha[:4], out=out), ValueError, "alpha has shape")
    yield Invalid(Call(rgb, rgb, out=out), ValueError, "alpha has shape")
    yield Invalid(Call(rgb, alpha, "up", out=out), ValueError, "rounding must be")
    yield Invalid(Call(rgb, alpha, out=out[:4]), ValueError, "out has shape")
    yield Invalid(Call(rgb, alpha, out=out.astype("int32")), TypeError, "out has dtype int32")


# foreach.div


def _quotients(tensors, scalar):
    """Half precision is divided in float32."""
    scalars = scalar if isinstance(scalar, list) else [scalar] * len(tensors)
    working = [np.float64 if x.itemsize == 8 else np.float32 for x in tensors]
    triples = zip(tensors, scalars, working, strict=True)
    return [np.asarray(x.astype(kind) / kind(s)).astype(x.dtype.type) for x, s, kind in triples]


def _div_samples(rng):
    def tensors(dtype, *shapes):
        return [values(rng, shape, dtype) for shape in shapes]

    return [
        Call(tensors("float32", (37, 67), 1031, 0, (), 33), 1.2),
        Call(tensors("float16", 67, 130), 3),
        Call([*tensors(BFLOAT16, 67), tensors("float64", 259)[0][::-2]], [0.0, -7.5]),
    ]


def _some_div(rng):
    def tensor():
        x = values(rng, some_shape(rng, rng.integers(4), 20_000), pick(rng, FLOATS))
        return laid_out(rng, with_specials(rng, x))

    tensors, scalars = [tensor() for _ in range(rng.integers(4))], [1.2, -3, 41.0, 0, 1e-39, np.inf]
    return Call(tensors, pick(rng, [*scalars, [pick(rng, scalars) for _ in tensors]]))


def _invalid_divs():
    x, out = [np.ones(9, np.float32), np.ones(7, np.float32)], [np.zeros(9, np.float32)]
    yield Invalid(Call(x[0], 2.0), TypeError, "tensors must be a list")
    yield Invalid(Call([x[0], np.ones(7, int)], 2.0), TypeError, r"tensors\[1\] has dtype int64")
    yield Invalid(Call(x, "2"), TypeError, "scalar must be a number")
    yield Invalid(Call(x, np.ones(2)), ValueError, "scalar has shape")
    yield Invalid(Call(x, [1.0, 2.0, 3.0]), ValueError, "scalar has 3 items")
    yield Invalid(Call(x, 2.0, out=out), ValueError, "out has 1 item")
    yield Invalid(Call(x, 2.0, out=out[0]), TypeError, "out must be a list")
    for last, error, message in [
        (np.zeros(8, np.float32), ValueError, "out.* has shape"),
        (np.zeros(7, np.int32), TypeError, "out.* has dtype int32"),
        (_read_only(np.zeros(7, np.float32)), ValueError, "out.* is read-only"),
    ]:
        yield Invalid(Call(x, 2.0, out=[*out, last]), error, message)


RECORDS = {
    record.name: record
    for record in [
        _reduction("sum", rtol=_sum_error),
        _reduction("mean", rtol=_sum_error),
        _reduction("prod", rtol=_product_error),
        *map(_reduction, ["max", "min", "all", "any"]),
        Record("nonzero", _nonzero, _nonzero_samples, _some_nonzero, _invalid_nonzeros),
        Record(
            "premultiply_alpha",
            _premultiplied,
            _premultiply_samples,
            _some_premultiply,
            _invalid_premultiplies,
        ),
        Record("foreach.div", _quotients, _div_samples, _some_div, _invalid_divs),
    ]
}
