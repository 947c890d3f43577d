"""Rules of shape and dtype that the operators' kernels share."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.exceptions import AxisError

from opsmith.language import as_scalar, output_tensor

_KINDS = {"b": 0, "u": 1, "i": 2, "f": 3}


def axes_of(axis: Any, rank: int) -> Any:
    """The axes that None, an integer or a tuple of integers names, in order."""
    if axis is None:
        return tuple(range(rank))
    given = axis if isinstance(axis, tuple) else (axis,)
    for each in given:
        if isinstance(each, bool) or not isinstance(each, int):
            raise TypeError(f"axis must be None, an integer or a tuple of integers, not {axis}")
        if not -rank <= each < rank:
            raise AxisError(f"axis {each} is out of bounds for a tensor of rank {rank}")
    axes = [d for d in range(rank) if d in given or d - rank in given]
    if len(axes) < len(given):
        raise ValueError(f"axis {axis} names an axis twice")
    return axes


def axis_of(axis: Any, rank: int) -> Any:
    """The one axis that an integer names."""
    if isinstance(axis, bool) or not isinstance(axis, int):
        raise TypeError(f"axis must be an integer, not {axis}")
    return axes_of(axis, rank)[0]


def axis_last(x: Any, axis: Any) -> Any:
    """A view with an axis moved to the end. A tensor with no axes counts as having one."""
    view = x if x.ndim else x[None]
    moved = axis_of(axis, view.ndim)
    return view.transpose(*(d for d in range(view.ndim) if d != moved), moved)


def replaced(items: Any, position: int, item: Any) -> Any:
    return (*items[:position], item, *items[position + 1 :])


def integers(name: str, given: Any) -> Any:
    """An integer or a tuple of them, as a tuple of run-time values."""
    items = given if isinstance(given, tuple) else (given,)
    for each in items:
        if not isinstance(each, (int, np.integer)):
            raise TypeError(f"{name} must be an integer, or several where that makes sense")
    return tuple(int(each) for each in items)


def destination(out: Any, shape: Any, dtype: Any, name: str = "out") -> Any:
    """A new tensor for a result, or `out` if it can hold that."""
    return output_tensor(shape, dtype) if out is None else able_to_hold(out, shape, dtype, name)


def destination_like(x: Any, shape: Any, out: Any) -> Any:
    """As `destination`, with the dtype of `x` and its order of axes in memory."""
    return np.empty_like(x, shape=shape) if out is None else able_to_hold(out, shape, x.dtype)


def as_given(result: Any, out: Any) -> Any:
    """A new result that has no axes is given as a scalar."""
    return as_scalar(result) if out is None and not result.ndim else result


def able_to_hold(out: Any, shape: Any, dtype: Any, name: str = "out") -> Any:
    """As in NumPy's "same_kind" casting, `out` may be narrower, but not of a lesser kind."""
    if _KINDS[out.dtype.kind] < _KINDS[dtype.kind]:
        raise TypeError(f"{name} has dtype {out.dtype}, which cannot hold a result of {dtype}")
    if out.shape != shape:
        raise ValueError(f"{name} has shape {out.shape}, but the result has shape {shape}")
    return out


def flattened(index: Any, shape: Any) -> Any:
    """The position of an index in row-major order."""
    return sum(i * math.prod(shape[d + 1 :]) for d, i in enumerate(index))


def broadcasts(shape: Any, target: Any) -> Any:
    """Whether a shape stretches to the target, by NumPy's rule."""
    pairs = zip(shape[::-1], target[::-1], strict=False)
    return len(shape) <= len(target) and all((n == 1) | (n == m) for n, m in pairs)


def stretched(index: Any, shape: Any, target: Any) -> Any:
    """The index, in a shape that broadcasts to the target, for an index of the target."""
    spare = len(target) - len(shape)
    triples = zip(index[spare:], shape, target[spare:], strict=True)
    return tuple(i if n == m else 0 for i, n, m in triples)
