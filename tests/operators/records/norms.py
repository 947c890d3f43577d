from functools import partial

import ml_dtypes
import numpy as np
from numpy.exceptions import AxisError
from operators.inputs import FLOATS, laid_out, pick, some_shape, values, with_specials
from operators.record import Call, Invalid, Record, mapped

X = np.ones((2, 4), np.float32)


def _by_torch(formula):
    """A formula in PyTorch's functions and float64, rounded to the first argument's dtype."""

    def reference(*args, **kwargs):
        import torch

        call = Call(*args, **kwargs).converted(lambda x: torch.tensor(np.array(x, float)))
        result = call.to(partial(formula, torch.nn.functional))
        result = tuple(x.numpy() for x in result) if isinstance(result, tuple) else result.numpy()
        return mapped(lambda x: x.astype(args[0].dtype.type), result)

    return reference


def _rms(f, x, weight=None, eps=1e-6):
    return f.rms_norm(x, x.shape[-1:] if weight is None else weight.shape, weight, eps)


def _group(f, x, groups, weight=None, bias=None, eps=1e-5):
    # PyTorch's own function refuses groups of one cell.
    rows = x.reshape(len(x), groups, x[:1].numel() // groups)
    normal = f.layer_norm(rows, rows.shape[2:], eps=eps).reshape(x.shape).movedim(1, -1)
    return (normal * (1 if weight is None else weight) + (0 if bias is None else bias)).movedim(
        -1, 1
    )


def _error(call, dtype):
    least = min(x.itemsize for x in call.args if isinstance(x, np.ndarray))
    return float(ml_dtypes.finfo(dtype).eps) * 2 + {2: 4e-6, 4: 4e-6, 8: 1e-13}[least]


def _floats(rng, shape, dtype="float32"):
    return values(rng, shape, dtype, -4, 4)


def _some(rng, least=1):
    x = _floats(rng, some_shape(rng, rng.integers(least, 5)), pick(rng, FLOATS))
    return laid_out(rng, x, pick(rng, ["contiguous"] * 3 + ["permuted", "sliced", "reversed"]))


def _some_weight(rng, shape, x):
    dtype = pick(rng, [x.dtype, np.float32, None])
    return None if dtype is None else laid_out(rng, values(rng, shape, dtype, -1, 1))


def _some_softmax(rng):
    x = _some(rng, 0)
    axis = int(rng.integers(-x.ndim, x.ndim)) if x.ndim else -1
    return Call(laid_out(rng, with_specials(rng, x) if rng.random() < 0.3 else x), axis)


def _some_entropy(rng):
    x = _some(rng)
    return Call(x, laid_out(rng, values(rng, x.shape, x.dtype, 0, 1 / max(x.shape[-1], 1))))


def _some_layer_norm(rng):
    x = _some(rng)
    shape = x.shape[rng.integers(x.ndim) :]
    return Call(x, shape, _some_weight(rng, shape, x), _some_weight(rng, shape, x), 0.1)


def _some_group_norm(rng):
    x = _some(rng, 2)
    channels = x.shape[1]
    groups = pick(rng, [n for n in range(1, channels + 2) if channels % n == 0])
    return Call(x, groups, *(_some_weight(rng, (channels,), x) for _ in "wb"), 0.1)


def _some_rms_norm(rng):
    x = _some(rng)
    return Call(x, _some_weight(rng, x.shape[rng.integers(x.ndim) :], x))


def _some_add_rms_norm(rng):
    x, weight = _some_rms_norm(rng).args
    shape = [pick(rng, [n, n, 1]) for n in x.shape[rng.integers(2) :]]
    return Call(x, laid_out(rng, _floats(rng, shape, x.dtype)), weight)


def _invalid_softmaxes():
    yield Invalid(Call(X, 2), AxisError, "axis 2 is out of bounds")
    yield Invalid(Call(X.astype("i4")), TypeError, "x has dtype int32")


def _record(name, formula, samples, draw, *invalid):
    found = _invalid_softmaxes if not invalid else lambda: invalid
    return Record(
        name, _by_torch(formula), samples, draw, found, rtol=_error, atol=_error, costly=True
    )


RECORDS = [
    _record(
        "softmax",
        lambda f, x, axis=-1: f.softmax(x, axis),
        lambda rng: [Call(_floats(rng, (5, 67)) + 1000), Call(_floats(rng, (7, 19), "f2"), 0)],
        _some_softmax,
    ),
    _record(
        "log_softmax",
        lambda f, x, axis=-1: f.log_softmax(x, axis),
        lambda rng: [Call(_floats(rng, (5, 67)) * 100)],
        _some_softmax,
    ),
    _record(
        "softmax_cross_entropy",
        lambda f, x, labels: -(labels * f.log_softmax(x, -1)).sum(-1),
        lambda rng: [Call(_floats(rng, (5, 67)), values(rng, (5, 67), "f4", 0, 0.03))],
        _some_entropy,
        Invalid(Call(X, X[:1]), ValueError, r"labels has shape \(1, 4\)"),
    ),
    _record(
        "layer_norm",
        lambda f, *args: f.layer_norm(*args),
        lambda rng: [Call(_floats(rng, (5, 67)), (67,), _floats(rng, 67), _floats(rng, 67))],
        _some_layer_norm,
        Invalid(Call(X, (2,), X[0], X[0]), ValueError, r"normalized_shape is \(2,\)"),
        Invalid(Call(X, (4,), X[0], X[0, :3]), ValueError, "bias has shape"),
        Invalid(Call(X, 4.0), TypeError, "normalized_shape must be"),
    ),
    _record(
        "group_norm",
        _group,
        lambda rng: [Call(_floats(rng, (2, 6, 19)), 3, _floats(rng, 6), _floats(rng, 6))],
        _some_group_norm,
        Invalid(Call(X[..., None], 3, X[0], X[0]), ValueError, "groups is 3"),
        Invalid(Call(X[..., None], 0, X[0], X[0]), ValueError, "groups is 0"),
        Invalid(Call(X[0], 1), ValueError, "x has shape"),
    ),
    _record(
        "rms_norm",
        _rms,
        lambda rng: [Call(_floats(rng, (5, 67)), _floats(rng, 67))],
        _some_rms_norm,
        Invalid(Call(X, X[0, :3]), ValueError, r"weight has shape \(3,\)"),
        Invalid(Call(X, rstd=X.copy()), ValueError, r"rstd has shape .* must have \(2, 1\)"),
    ),
    _record(
        "add_rms_norm",
        lambda f, x, y, weight=None: (_rms(f, x + y, weight), x + y),
        lambda rng: [Call(_floats(rng, (5, 67)), _floats(rng, (5, 67)), _floats(rng, 67))],
        _some_add_rms_norm,
        Invalid(Call(X[:1], X, X[0]), ValueError, "y has shape"),
    ),
]
