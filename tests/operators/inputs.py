"""Random tensors for the operators' tests."""

import math

import numpy as np

from opsmith.ir.dtypes import DType

DTYPES = [dtype.numpy for dtype in DType]
FLOATS = [dtype.numpy for dtype in DType if dtype.is_float]
BFLOAT16 = DType.bfloat16.numpy
LAYOUTS = [
    "contiguous", "permuted", "sliced", "strided", "reversed", "broadcast", "swapped", "unaligned",
]  # fmt: skip
# Around the vector widths, and around the extents that are compiled in.
_EXTENTS = [1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 31, 33, 64, 67, 130, 259, 1031, 4099]


def is_float(dtype):
    return DType[np.dtype(dtype).name].is_float


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def some_shape(rng, rank, most=60_000):
    while math.prod(shape := [pick(rng, _EXTENTS) for _ in range(rank)]) > most:
        pass
    return tuple(0 if rng.random() < 0.02 else extent for extent in shape)


def values(rng, shape, dtype, low=-100.0, high=100.0):
    """Floats between the bounds, or any values of another dtype."""
    dtype = np.dtype(dtype)
    if is_float(dtype):
        return np.asarray(rng.uniform(low, high, shape)).astype(dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def sparse(rng, shape, dtype, density):
    """Zeros, except for about that share of the cells. A float's zeros have either sign."""
    x = values(rng, shape, dtype, 1, 2)
    x[x == 0] = 1
    zeros = np.asarray(rng.random(shape) >= density)
    x[zeros] = np.where(rng.random(zeros.sum()) < 0.5, 0.0, -0.0)
    return x


def with_specials(rng, x):
    """Put a NaN or an infinity in a few cells of a float tensor."""
    if is_float(x.dtype) and x.size:
        x.flat[rng.integers(x.size, size=3)] = rng.choice([np.nan, np.inf, -np.inf], 3)
    return x


def laid_out(rng, x, layout=None):
    """A tensor like x, arranged otherwise in memory. "broadcast" alone changes the values."""
    layout = layout or pick(rng, ["contiguous"] * 3 + LAYOUTS)
    if layout == "contiguous" or x.ndim == 0:
        return x
    axis = rng.integers(x.ndim)
    before = (slice(None),) * axis
    match layout:
        case "broadcast":
            return np.broadcast_to(x[*before, :1], x.shape)
        case "permuted":
            order = np.roll(np.arange(x.ndim), 1 + rng.integers(max(x.ndim - 1, 1)))
            view = np.empty([x.shape[d] for d in order], x.dtype).transpose(np.argsort(order))
        case "sliced":
            view = np.ones([n + 3 for n in x.shape], x.dtype)[(slice(1, -2),) * x.ndim]
        case "strided":
            view = np.ones_like(x).repeat(2, axis)[*before, ::2]
        case "reversed":
            view = np.empty_like(x)[*before, ::-1]
        case "swapped":
            view = np.empty(x.shape, x.dtype if x.dtype == BFLOAT16 else x.dtype.newbyteorder())
        case "unaligned":
            view = np.empty(x.nbytes + 1, np.uint8)[1:].view(x.dtype).reshape(x.shape)
    view[...] = x
    return view


def read_only(x):
    x.flags.writeable = False
    return x
