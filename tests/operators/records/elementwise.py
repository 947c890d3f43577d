from functools import partial

import ml_dtypes
import numpy as np
import torch
from numpy.exceptions import AxisError
from operators.inputs import (
    BFLOAT16,
    DTYPES,
    FLOATS,
    is_float,
    laid_out,
    pick,
    read_only,
    some_shape,
    values,
    with_specials,
)
from operators.record import Call, Invalid, Record
from torch.nn import functional

POSITIVE, UNIT, ANYWHERE = (0.1, 4.0), (-0.99, 0.99), (-4.0, 4.0)


def in_torch(function, *args, **kwargs):
    """Call PyTorch in float64, and round to the common dtype of the tensors that count."""
    tensors = [x for x in args if isinstance(x, np.ndarray)]
    dtypes = {np.dtype(x.dtype.type) for x in [x for x in tensors if x.ndim] or tensors}
    if len(dtypes) > 1:
        dtypes = {np.dtype("float32") if x == BFLOAT16 else x for x in dtypes}
    given = (torch.tensor(x.astype(float)) if isinstance(x, np.ndarray) else x for x in args)
    result = function(*given, **kwargs).numpy()
    return result if result.dtype == bool else result.astype(np.result_type(*dtypes))


def error(call, dtype):
    """A few roundings. It is also the absolute error, as the samples' terms are not far from 1."""
    return float(ml_dtypes.finfo(dtype).eps) * (1 if dtype.itemsize == 2 else 16)


def operands(rng, count, bounds):
    """Of mixed dtypes and layouts, in shapes that broadcast."""
    shape, dtype = some_shape(rng, rng.integers(5), 20_000), pick(rng, FLOATS)
    shapes = [shape, *[shape[pick(rng, [0, 0, 1, 2]) :] for _ in range(count - 1)]]
    shapes = [tuple(1 if rng.random() < 0.15 else n for n in each) for each in shapes]
    made = [values(rng, x, pick(rng, [dtype] * 8 + FLOATS), *bounds) for x in shapes]
    # Beside a wider tensor without axes, a narrow one decides the precision of the arithmetic.
    return [laid_out(rng, with_specials(rng, x) if x.ndim else x.astype(dtype)) for x in made]


def _formula(name, function, count=1, *numbers, bounds=ANYWHERE, brief=True, **options):
    def samples(rng):
        def call(*kinds):
            return Call(*(values(rng, *x, *bounds) for x in kinds[:count]), *numbers, **options)

        return [
            call((67, "float32"), (67, "float32")),
            call(((5, 1, 19), "float16"), ((3, 19), "float32")),
        ]

    def draw(rng):
        return Call(*operands(rng, count, bounds), *numbers, **options)

    def invalid():
        x = np.ones((2, 3), np.float32)
        call = partial(Call, *[x] * count, *numbers, **options)
        yield Invalid(call(out=x[0].copy()), ValueError, r"out has shape \(3,\)")
        yield Invalid(call(out=read_only(x * 0)), ValueError, "out is read-only")
        yield Invalid(Call(*[x.astype(complex)] * count, *numbers), TypeError, "x .*complex")
        if count > 1:
            yield Invalid(Call(x, x.T, out=x * 0), ValueError, r"has shape \(3, 2\), which")
            yield Invalid(Call(x, None), TypeError, "dtype object")
        if "approximate" in options:
            yield Invalid(Call(x, "erf", x * 0), ValueError, "approximate must be")

    return Record(name, partial(in_torch, function), samples, draw, invalid, error, error, brief)


def _converted(x, dtype):
    if is_float(x.dtype) and np.dtype(dtype).kind in "iu":
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        cells = [
            0 if v != v else int(min(max(v, low), high)) for v in x.astype(float).ravel().tolist()
        ]
        return np.array(cells, dtype).reshape(x.shape)
    return x.astype(x.dtype.type).astype(dtype)


def _cast_samples(rng):
    return [
        Call(values(rng, 67, "float32"), np.dtype("float16")),
        Call(with_specials(rng, values(rng, (5, 19), "float16", -300, 300)).T, "int8"),
    ]


def _some_cast(rng):
    x = with_specials(rng, values(rng, some_shape(rng, rng.integers(4)), pick(rng, DTYPES)))
    return Call(laid_out(rng, x), pick(rng, [x for x in DTYPES if x != BFLOAT16]))


def _invalid_casts():
    yield Invalid(Call(np.ones(3), "text"), TypeError, "not a dtype")
    yield Invalid(Call(np.ones(3), "float32", np.ones(3, int)), TypeError, "out has dtype int64")


def _gated(name, activation, *options):
    def reference(x, axis=-1, *options):
        gate, value = x.chunk(2, axis) if x.shape[axis] else (x, x)
        return activation(gate, *options) * value

    def samples(rng):
        return [Call(values(rng, (5, 38), "float32", *ANYWHERE), -1, *options)]

    def draw(rng):
        shape = list(some_shape(rng, rank := rng.integers(1, 5), 20_000))
        shape[axis := int(rng.integers(-rank, rank))] *= 2
        return Call(laid_out(rng, values(rng, shape, pick(rng, FLOATS), *ANYWHERE)), axis, *options)

    def invalid():
        yield Invalid(Call(np.ones((2, 3))), ValueError, "even length")
        yield Invalid(Call(np.ones((2, 3)), 2), AxisError, "axis 2")

    brief = bool(options)
    return Record(name, partial(in_torch, reference), samples, draw, invalid, error, error, brief)


def sign(x):
    return torch.where(x.isnan(), x, x.sign())


def _gelu(x, approximate="none"):
    """PyTorch's vectorised code gives NaN for +infinity."""
    return torch.where(x == np.inf, x, functional.gelu(x, approximate=approximate))


RECORDS = [
    *(
        _formula(x, getattr(torch, x))
        for x in ["abs", "negative", "exp", "sin", "cos", "tanh", "sigmoid"]
    ),
    *(_formula(x, getattr(torch, x), bounds=POSITIVE) for x in ("log", "sqrt")),
    *(_formula(x, getattr(functional, x)) for x in ("relu", "silu", "hardsigmoid", "hardswish")),
    *(_formula(x, getattr(torch, x), 2) for x in ("multiply", "divide", "maximum", "minimum")),
    _formula("sign", sign),
    _formula("clip", torch.clip, 1, -1.5, 2.0),
    _formula("add", torch.add, 2, alpha=0.5, brief=False),
    _formula("subtract", torch.subtract, 2, alpha=0.5),
    _formula("power", torch.pow, 2, bounds=POSITIVE),
    _formula("equal", torch.eq, 2, bounds=(1, 1 + 3e-7)),
    _formula("greater", torch.greater, 1, 0.5),
    _formula("leaky_relu", functional.leaky_relu, 1, 0.2),
    _formula("threshold", functional.threshold, 1, 0.5, -7.0),
    _formula("elu", torch.ops.aten.elu, 1, 1.5, 0.5, 2.0),
    _formula("softplus", functional.softplus, 1, 2.0, 5.0),
    _formula("gelu", _gelu, approximate="tanh", brief=False),
    Record("astype", _converted, _cast_samples, _some_cast, _invalid_casts),
    _gated("swiglu", functional.silu),
    _gated("geglu", _gelu, "tanh"),
]
