import numpy as np
from numpy.exceptions import AxisError
from operators.inputs import DTYPES, laid_out, pick, some_shape, values, with_specials
from operators.record import Call, Invalid, Record

X = np.ones((2, 3), np.float32)


def some_tensor(rng, least=0, most=8000):
    shape = some_shape(rng, rng.integers(least, 5), most)
    return laid_out(rng, with_specials(rng, values(rng, shape, pick(rng, DTYPES))))


def some_axis(rng, x):
    return int(rng.integers(-x.ndim, x.ndim))


def matrix(rng, dtype="float32"):
    return values(rng, (5, 19), dtype)


def _integers(rng, low, high, count):
    return tuple(rng.integers(low, high, count).tolist())


def _arange(start, stop=None, step=1, dtype=None):
    start, stop = (0, start) if stop is None else (start, stop)
    return np.array(start + np.arange(len(np.arange(start, stop, step))) * step, dtype)


def _some_range(rng):
    kind = pick(rng, [int, float])
    start, stop, step = map(kind, rng.uniform([-300, -300, 1], [300, 300, 4]))
    return Call(start, stop, step * pick(rng, [1, -1]), dtype=pick(rng, [None, np.float32]))


def _some_concatenation(rng):
    x = some_tensor(rng, 1)
    axis = some_axis(rng, x)
    parts = [x.take(range(rng.integers(x.shape[axis] + 1)), axis) for _ in range(rng.integers(3))]
    return Call([x, *(laid_out(rng, each) for each in parts)], axis)


def _some_slice(rng):
    x = some_tensor(rng, 1)
    return Call(x, some_axis(rng, x), *_integers(rng, -20, 70, 2), pick(rng, [1, 1, 2, 5, -1]))


def _some_transpose(rng):
    x = some_tensor(rng)
    return Call(x, pick(rng, [None, *[tuple(rng.permutation(x.ndim).tolist())] * 3]))


def _some_roll(rng):
    x, count = some_tensor(rng, 1), rng.integers(1, 4)
    return Call(x, _integers(rng, -99, 99, count), _integers(rng, -x.ndim, x.ndim, count))


def _pad(x, pad_width, mode="constant", constant_values=0):
    """As NumPy's, but a negative width crops."""
    widths = np.broadcast_to(np.array(pad_width or 0), (x.ndim, 2))
    options = {"constant_values": constant_values} if mode == "constant" else {}
    whole = np.pad(x, widths.clip(0), mode, **options) if x.ndim else x
    cuts = zip((-widths).clip(0), whole.shape, strict=True)
    return whole[..., *(slice(before, n - after) for (before, after), n in cuts)]


def _some_pad(rng):
    x, mode = some_tensor(rng, most=2000), pick(rng, ["constant", "constant", "edge", "reflect"])
    limits = [4 if mode == "constant" else min(max(n, 1), 6) for n in x.shape]
    pairs = (_integers(rng, -min(n // 2, 2), m, 2) for n, m in zip(x.shape, limits, strict=True))
    return Call(x, tuple(pairs), mode, 1)


def _record(name, reference, sample, draw, *invalid):
    return Record(
        name, reference, lambda rng: [sample(rng)], draw, lambda: invalid, costly=name != "pad"
    )


RECORDS = [
    _record(
        "copy",
        np.copy,
        lambda rng: Call(matrix(rng)),
        lambda rng: Call(some_tensor(rng)),
        Invalid(Call(X, out=np.zeros((1, 3), "f4")), ValueError, "x has shape .* not broadcast"),
    ),
    _record(
        "full_like",
        np.full_like,
        lambda rng: Call(matrix(rng), -np.inf),
        lambda rng: Call(some_tensor(rng), pick(rng, [7, 2.5, True])),
        Invalid(Call(X, 1.0, out=X[:1].copy()), ValueError, "out has shape"),
    ),
    _record(
        "zeros_like",
        np.zeros_like,
        lambda rng: Call(matrix(rng)),
        lambda rng: Call(some_tensor(rng)),
        Invalid(Call(X, out=X.astype("i4")), TypeError, "out has dtype int32"),
    ),
    _record(
        "arange",
        _arange,
        lambda rng: Call(0.5, 9.0, 0.3),
        _some_range,
        Invalid(Call(0.0, 1.0, 0.0), ValueError, "step is 0"),
        Invalid(Call(0.0, np.inf, 1.0), ValueError, "does not lead"),
        Invalid(Call(-(1 << 63), 1 << 62, 1 << 61), OverflowError, "within 2"),
        Invalid(Call(np.nan, 1.0, 1.0), ValueError, "does not lead"),
    ),
    _record(
        "concatenate",
        np.concatenate,
        lambda rng: Call([matrix(rng), values(rng, (5, 7), "int8")], 1),
        _some_concatenation,
        Invalid(Call([X, X[:1].astype("i1")], 1), ValueError, r"tensors\[1\] has shape"),
        Invalid(Call([X, X[0]]), ValueError, r"tensors\[1\] has shape"),
        Invalid(Call([X, 1]), TypeError, "tensors must be"),
        Invalid(Call([X] * 9 + [X[0]]), ValueError, r"tensors\[9\] has shape"),
    ),
    _record(
        "tile",
        np.tile,
        lambda rng: Call(matrix(rng), (2, 1, 3)),
        lambda rng: Call(some_tensor(rng, most=900), _integers(rng, 0, 5, rng.integers(5))),
        Invalid(Call(X, (1, 1, -1)), ValueError, "reps is .* negative"),
        Invalid(Call(X, (1, 1, 1 << 62)), ValueError, "cannot be repeated"),
    ),
    _record(
        "repeat",
        np.repeat,
        lambda rng: Call(matrix(rng), 3, -1),
        lambda rng: Call(x := some_tensor(rng, 1), int(rng.integers(6)), some_axis(rng, x)),
        Invalid(Call(X, -1, -1), ValueError, "repeats is -1"),
        Invalid(Call(X, 1.5, -1), TypeError, "repeats must be an integer"),
    ),
    _record(
        "transpose",
        np.transpose,
        lambda rng: Call(values(rng, (3, 9, 19), "f4"), (0, -1, 1)),
        _some_transpose,
        Invalid(Call(X, (0,)), ValueError, "not an order of 2 axes"),
        Invalid(Call(X, (0, 0)), ValueError, "twice"),
    ),
    _record(
        "slice_copy",
        lambda x, axis, *part: x[(slice(None),) * (axis % x.ndim) + (slice(*part),)],
        lambda rng: Call(matrix(rng), 1, -17, 99, 2),
        _some_slice,
        Invalid(Call(X, 0, step=0), ValueError, "step must not be 0"),
        Invalid(Call(X, 2), AxisError, "axis 2 is out of bounds"),
    ),
    _record(
        "roll",
        np.roll,
        lambda rng: Call(matrix(rng), (-7, 40), (0, 1)),
        _some_roll,
        Invalid(Call(X, (1, 2, 3), (0, 1)), ValueError, "does not suit axis"),
    ),
    *(
        _record(
            name,
            getattr(np, name),
            lambda rng: Call(matrix(rng), 2),
            lambda rng: Call(some_tensor(rng, 2), int(rng.integers(-9, 9))),
            Invalid(Call(X[0]), ValueError, "rank must be at least 2"),
        )
        for name in ("tril", "triu")
    ),
    _record(
        "pad",
        _pad,
        lambda rng: Call(matrix(rng), ((1, 2), (-3, 4)), constant_values=1.5),
        _some_pad,
        Invalid(Call(X, ((0, 0), (-2, -2)), constant_values=1.5), ValueError, "pad_width has"),
        Invalid(Call(X, 2, "reflect"), ValueError, "pad_width has .* length 2"),
        Invalid(Call(X, (1, 2, 3)), ValueError, "must have a pair"),
        Invalid(Call(X, 1, "wrap"), ValueError, "mode must be"),
    ),
]
