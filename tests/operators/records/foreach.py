import numpy as np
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
        (read_only(np.zeros(7, np.float32)), ValueError, "out.* is read-only"),
    ]:
        yield Invalid(Call(x, 2.0, out=[*out, last]), error, message)


RECORDS = [Record("foreach.div", _quotients, _div_samples, _some_div, _invalid_divs)]
