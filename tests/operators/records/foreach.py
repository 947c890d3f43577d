from dataclasses import replace
from functools import partial

import numpy as np
import torch
from operators.inputs import (
    BFLOAT16,
    FLOATS,
    laid_out,
    pick,
    read_only,
    some_shape,
    values,
    with_specials,
)
from operators.record import Call, Invalid, Record
from operators.records.elementwise import ANYWHERE, POSITIVE, UNIT, error, in_torch, operands, sign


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
    yield Invalid(Call([x[0], np.ones(7, complex)], 2.0), TypeError, r"tensors\[1\] has dtype comp")
    yield Invalid(Call(x, "2"), TypeError, "scalar has dtype")
    yield Invalid(Call(x, np.ones(2)), ValueError, "scalar has shape")
    yield Invalid(Call(x, [1.0, 2.0, 3.0]), ValueError, "scalar has 3 items")
    yield Invalid(Call(x, 2.0, out=out), ValueError, "out has 1 item")
    yield Invalid(Call(x, 2.0, out=out[0]), TypeError, "out must be a list")
    for last, kind, message in [
        (np.zeros(8, np.float32), ValueError, r"out\[1\] has shape"),
        (np.zeros(7, np.int32), TypeError, r"out\[1\] has dtype int32"),
        (read_only(np.zeros(7, np.float32)), ValueError, r"out\[1\] is read-only"),
    ]:
        yield Invalid(Call(x, 2.0, out=[*out, last]), kind, message)


def _each(function, *arguments, **options):
    """PyTorch's own form, on lists of one."""
    listed = [x if isinstance(x, list) else [x] * len(arguments[0]) for x in arguments]

    def once(*items):
        return function(*([x] if torch.is_tensor(x) else x for x in items), **options)[0]

    return [in_torch(once, *items) for items in zip(*listed, strict=True)]


def _record(name, lists=1, *numbers, function=None, bounds=ANYWHERE, brief=True, **options):
    function = function or getattr(torch, f"_foreach_{name.rstrip('_')}")

    def samples(rng):
        tensors = ([values(rng, n, "float32", *bounds) for n in (67, 9)] for _ in range(lists))
        return [Call(*tensors, *numbers, **options)]

    def draw(rng):
        rows = [operands(rng, lists, bounds) for _ in range(rng.integers(1, 3))]
        if name.endswith("_"):
            rows = [[np.array(np.broadcast_arrays(*row)[0]), *row[1:]] for row in rows]
            rows = [[np.asarray(x, row[0].dtype) for x in row] for row in rows]
        return Call(*map(list, zip(*rows, strict=True)), *numbers, **options)

    def invalid():
        x = np.ones(3, np.float32)
        bad = [x, x.astype(complex)]
        yield Invalid(Call(*[bad] * lists, *numbers), TypeError, r"tensors\[1\] .*complex")

    reference = partial(_each, function)
    return Record(f"foreach.{name}", reference, samples, draw, invalid, error, error, brief)


def _forms(name, *arguments, **options):
    """All in-place forms are made alike, so a few stand for them."""
    brief = name not in ("exp", "add", "addcmul", "lerp")
    return [
        _record(name, *arguments, **options),
        _record(f"{name}_", *arguments, brief=brief, **options),
    ]


def _reduction(name, function, *numbers):
    def draw(rng):
        shape = tuple(n or 1 for n in some_shape(rng, rng.integers(4), 20_000))
        return Call([laid_out(rng, values(rng, shape, pick(rng, FLOATS), *UNIT))], *numbers)

    return replace(_record(name, 1, *numbers, function=function), draw=draw)


def _unscaling(rng):
    tensors = [values(rng, n, "float32", *ANYWHERE) for n in (67, 9)]
    return Call(tensors, np.zeros((), np.float32), np.array(0.25, np.float32))


_BOUNDS = {
    ANYWHERE: "abs neg exp expm1 sin cos atan sinh cosh tanh sigmoid erf erfc "
    "ceil floor trunc round frac",
    POSITIVE: "reciprocal sqrt rsqrt log log2 log10 log1p lgamma",
    UNIT: "tan asin acos",
}
_BINARY = "mul", "maximum", "minimum", "clamp_min", "clamp_max"

RECORDS = [
    *(
        record
        for bounds, names in _BOUNDS.items()
        for name in names.split()
        for record in _forms(name, bounds=bounds)
    ),
    *(record for name in _BINARY for record in _forms(name, 2)),
    *_forms("sign", function=lambda tensors: [*map(sign, tensors)]),
    *_forms("add", 2, alpha=0.5),
    *_forms("sub", 2, alpha=0.5),
    *_forms("pow", 2, bounds=POSITIVE),
    *_forms("addcmul", 3, 0.5),
    *_forms("addcdiv", 3, 0.5, bounds=POSITIVE),
    *_forms("lerp", 2, 0.75),
    Record("foreach.div", _quotients, _div_samples, _some_div, _invalid_divs),
    _record("div_", 2),
    _record("clone"),
    _record(
        "copy_", 2, brief=False, function=lambda tensors, source: [source[0].expand_as(tensors[0])]
    ),
    _record("zero_", brief=False, function=lambda tensors: [*map(torch.zeros_like, tensors)]),
    _reduction("norm", torch._foreach_norm, 2),
    _reduction("powsum", torch._foreach_powsum, 3),
    _reduction("max", torch._foreach_max),
    Record(
        "foreach.check_and_unscale_",
        lambda tensors, found_inf, inv_scale: [x * inv_scale for x in tensors],
        lambda rng: [_unscaling(rng)],
        _unscaling,
        lambda: [Invalid(Call([np.ones(3)], np.ones(2), np.ones(1)), ValueError, "found_inf has")],
    ),
]
