import numpy as np
from operators.inputs import laid_out, pick, some_shape, values
from operators.record import Call, Invalid, Record
from operators.records.copies import X, matrix, some_axis, some_tensor

AT = np.array([3, -1, 0, 3])


def _index_copy(x, indices, source, axis):
    result, before = x.copy(), (slice(None),) * (axis % x.ndim)
    for k in np.ndindex(indices.shape):
        result[*before, indices[k]] = source[*before, *k]
    return result


def _index_fill(x, indices, value, axis):
    return _index_copy(x, indices, np.full_like(x.take(indices, axis), value), axis)


def _some_take(rng):
    x = some_tensor(rng, 1, 2000)
    axis = some_axis(rng, x)
    length = x.shape[axis]
    shape = some_shape(rng, rng.integers(3), 70) if length else (0,)
    indices = rng.integers(-length, length or 1, shape).astype(pick(rng, ["i2", "i4", "i8"]))
    return Call(x, laid_out(rng, indices), axis)


def _some_copy(rng):
    x, indices, axis = _some_take(rng).args
    source = values(rng, x.take(indices, axis).shape, x.dtype.type)
    return Call(x, indices, laid_out(rng, source), axis)


def _some_fill(rng):
    x, indices, axis = _some_take(rng).args
    return Call(x, indices, pick(rng, [7, 2.5]), axis)


RECORDS = [
    Record(
        "take",
        np.take,
        lambda rng: [Call(matrix(rng), AT, 0)],
        _some_take,
        lambda: [Invalid(Call(X, X[0], 0), TypeError, "indices has dtype float32")],
    ),
    Record(
        "index_copy",
        _index_copy,
        lambda rng: [Call(matrix(rng), AT, matrix(rng)[:4], 0)],
        _some_copy,
        lambda: [
            Invalid(Call(X, AT, X, 0), ValueError, r"source has shape .* \(4, 3\)"),
            Invalid(Call(None, AT, X, 0), TypeError, "out must be a tensor"),
        ],
        costly=True,
    ),
    Record(
        "index_fill",
        _index_fill,
        lambda rng: [Call(matrix(rng), AT, 1.5, 1)],
        _some_fill,
        lambda: [Invalid(Call(X, AT, 1.5, (0, 1)), TypeError, "axis must be an integer")],
        costly=True,
    ),
]
