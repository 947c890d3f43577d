"""Filling tensors, and copying them into other arrangements.

Each gives a tensor of its own, never a view. Counts, widths and shifts are run-time values.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from opsmith.language import Constant, Output, ceil_div, float64, grid, int64, output_tensor, where
from opsmith.operators.aclnn import INT64, INT_ARRAY, SCALAR, aclnn, in_place, output, tensor
from opsmith.operators.declaration import ANY, operator
from opsmith.operators.rules import (
    axes_of,
    axis_of,
    broadcasts,
    destination,
    integers,
    replaced,
    stretched,
)

__all__ = [
    "arange",
    "copy",
    "full_like",
    "repeat",
    "roll",
    "slice_copy",
    "tile",
    "transpose",
    "tril",
    "triu",
    "zeros_like",
]


@operator(x=ANY)
def copy(x: Any, out: Output = None) -> Any:
    """A row-major copy. `x` broadcasts to `out`, and is cast to its dtype, whatever that is."""
    result = output_tensor(x.shape, x.dtype) if out is None else out
    if not broadcasts(x.shape, result.shape):
        raise ValueError(f"x has shape {x.shape}, which does not broadcast to {result.shape}")
    for i in grid(result.shape):
        result[i] = x[stretched(i, x.shape, result.shape)]
    return result


@operator(x=ANY)
def full_like(x: Any, value: Any, out: Output = None) -> Any:
    """The shape and dtype of `x`, with `value` in every cell."""
    result = destination(out, x.shape, x.dtype)
    for i in grid(x.shape):
        result[i] = value
    return result


@operator(x=ANY)
def zeros_like(x: Any, out: Output = None) -> Any:
    """The shape and dtype of `x`, with 0 in every cell."""
    return full_like(x, 0, out)


@operator()
def arange(
    start: Any, stop: Any = None, step: Any = 1, out: Output = None, *, dtype: Any = None
) -> Any:
    """`start + i * step` short of `stop`, or from 0 to a lone `start`.

    It is worked in int64 if all three are integers, and otherwise in float64. That is also the
    dtype, unless `dtype` or `out` gives one.
    """
    bounds = (0, start, step) if stop is None else (start, stop, step)
    working = int64 if all(isinstance(each, (int, np.integer)) for each in bounds) else float64
    if working == int64 and any(abs(float(each)) >= 1 << 62 for each in bounds):
        raise OverflowError(f"start, stop and step are {bounds}, but must be within 2**62")
    first, last, stride = (working(each) for each in bounds)
    if stride == 0 or not abs((float(last) - float(first)) / stride) < 1 << 48:
        raise ValueError(f"step is {step}, which does not lead from {first} to {last}")
    count = (
        ceil_div(last - first, stride) if working == int64 else math.ceil((last - first) / stride)
    )
    chosen = np.dtype(dtype) if dtype is not None else working if out is None else out.dtype
    result = destination(out, (max(count, 0),), chosen)
    for i in range(len(result)):
        result[i] = first + i * stride
    return result


@operator(x=ANY)
def tile(x: Any, reps: Any, out: Output = None) -> Any:
    """The whole of `x`, repeated `reps` times along each axis. The shorter gains leading ones."""
    given = integers("reps", reps)
    if any(count < 0 for count in given):
        raise ValueError(f"reps is {reps}, but must not be negative")
    rank = max(x.ndim, len(given))
    if rank == 0:
        return copy(x, destination(out, (), x.dtype))
    source, counts = x[(None,) * (rank - x.ndim)], (1,) * (rank - len(given)) + given
    shape = [_times(n, count) for n, count in zip(source.shape, counts, strict=True)]
    result, length = destination(out, shape, x.dtype), source.shape[-1]
    for i in grid(shape[:-1] if result.size else (0,) * (rank - 1)):
        row = source[tuple(k % n for k, n in zip(i, source.shape[:-1], strict=True))]
        for r, j in grid((counts[-1], length)):
            result[i, r * length + j] = row[j]
    return result


@operator(x=ANY)
def repeat(x: Any, repeats: int, axis: Constant, out: Output = None) -> Any:
    """Each slice along an axis, `repeats` times in a row."""
    d = axis_of(axis, x.ndim)
    if integers("repeats", (repeats,))[0] < 0:
        raise ValueError(f"repeats is {repeats}, but must not be negative")
    result = destination(out, replaced(x.shape, d, _times(x.shape[d], repeats)), x.dtype)
    if d < x.ndim - 1:
        for i in grid(result.shape):
            result[i] = x[replaced(i, d, i[d] // repeats)]
        return result
    # A few copies of each cell become shuffles of whole vectors, if their number is a constant.
    for few in (2, 3, 4):
        if repeats == few:
            for i in grid(x.shape):
                for r in range(few):
                    result[i[:-1], i[-1] * few + r] = x[i]
            return result
    for i in grid(x.shape):
        run = result[i[:-1], i[-1] * repeats : (i[-1] + 1) * repeats]
        for r in range(len(run)):
            run[r] = x[i]
    return result


@operator(x=ANY)
def transpose(x: Any, axes: Constant = None, out: Output = None) -> Any:
    """A row-major copy with the axes in this order, or reversed."""
    if len(axes_of(axes, x.ndim)) != x.ndim:
        raise ValueError(f"axes is {axes}, which is not an order of {x.ndim} axes")
    view = x.T if axes is None else x.transpose(axes)
    return copy(view, destination(out, view.shape, x.dtype))


@operator(x=ANY)
def slice_copy(
    x: Any,
    axis: Constant,
    start: Any = None,
    stop: Any = None,
    step: Constant = 1,
    out: Output = None,
) -> Any:
    """A copy of `start:stop:step` along an axis. Each step compiles."""
    if integers("step", (step,))[0] == 0:
        raise ValueError("step must not be 0")
    view = x[(slice(None),) * axis_of(axis, x.ndim), start:stop:step]
    return copy(view, destination(out, view.shape, x.dtype))


@operator(x=ANY)
def roll(x: Any, shift: Any, axis: Constant, out: Output = None) -> Any:
    """`x` moved by `shift` along `axis`, wrapping around. Either may be a tuple."""
    shifts, axes = integers("shift", shift), [axis_of(d, x.ndim) for d in integers("axis", axis)]
    if len(axes) == 0 or len(shifts) not in (1, len(axes)):
        raise ValueError(f"shift is {shift}, which does not suit axis {axis}")
    moves = (0,) * x.ndim
    for d, each in zip(axes, shifts * (len(axes) // len(shifts)), strict=True):
        extent = max(x.shape[d], 1)
        moves = replaced(moves, d, (moves[d] + each % extent) % extent)
    result = destination(out, x.shape, x.dtype)
    last = [d for d in range(x.ndim) if d in axes][-1]
    for i in grid(x.shape[:last]):
        rows = x[tuple(k - move for k, move in zip(i, moves[:last], strict=True))]
        for j in range(moves[last]):
            for rest in grid(rows.shape[1:]):
                result[i, j, rest] = rows[j - moves[last] + len(rows), rest]
        for j in range(moves[last], len(rows)):
            for rest in grid(rows.shape[1:]):
                result[i, j, rest] = rows[j - moves[last], rest]
    return result


@operator(x=ANY)
def tril(x: Any, k: int = 0, out: Output = None) -> Any:
    """Each matrix of the last two axes, with zeros above its `k`th diagonal."""
    return _triangle(x, k, out, lambda diagonal: diagonal <= k)


@operator(x=ANY)
def triu(x: Any, k: int = 0, out: Output = None) -> Any:
    """Each matrix of the last two axes, with zeros below its `k`th diagonal."""
    return _triangle(x, k, out, lambda diagonal: diagonal >= k)


def _triangle(x: Any, k: Any, out: Any, is_kept: Any) -> Any:
    integers("k", (k,))
    if x.ndim < 2:
        raise ValueError(f"x has shape {x.shape}, but its rank must be at least 2")
    result = destination(out, x.shape, x.dtype)
    for i in grid(x.shape):
        result[i] = where(is_kept(i[-1] - i[-2]), x[i], x.dtype(0))
    return result


def _times(extent: Any, count: Any) -> Any:
    if float(extent) * float(count) > 1 << 48:
        raise ValueError(f"an axis of length {extent} cannot be repeated {count} times")
    return extent * count


def _repeat_to(x: Any, repeats: int, axis: Constant, size: int, out: Output) -> None:
    length = x.shape[axis_of(axis, x.ndim)] * repeats
    if size != length:
        raise ValueError(f"size is {size}, but the repeated axis has length {length}")
    repeat(x, repeats, axis, out)


_ANY, _OUT, _UPDATED = tensor(), output(), in_place(tensor())
_FLAT = output(holds=lambda out: (out.size,))

aclnn("InplaceCopy", copy, selfRef=_OUT, src=_ANY, header="copy")
aclnn("InplaceZero", zeros_like, selfRef=_UPDATED, header="zero")
aclnn("InplaceFillScalar", full_like, selfRef=_UPDATED, value=SCALAR, header="fill_scalar")
aclnn("Arange", arange, start=SCALAR, end=SCALAR, step=SCALAR, out=_FLAT)
aclnn("Repeat", tile, self=_ANY, repeats=INT_ARRAY, out=_OUT)
aclnn(
    "RepeatInterleaveIntWithDim",
    _repeat_to,
    self=_ANY,
    repeats=INT64,
    dim=INT64,
    outputSize=INT64,
    out=_OUT,
    header="repeat_interleave",
)
aclnn("Permute", transpose, self=_ANY, dims=INT_ARRAY, out=_OUT)
aclnn("Slice", slice_copy, self=_ANY, dim=INT64, start=INT64, end=INT64, step=INT64, out=_OUT)
aclnn("Roll", roll, x=_ANY, shifts=INT_ARRAY, dims=INT_ARRAY, out=_OUT)
aclnn("Tril", tril, self=_ANY, diagonal=INT64, out=_OUT)
aclnn("Triu", triu, self=_ANY, diagonal=INT64, out=_OUT)
aclnn("InplaceTril", tril, selfRef=_UPDATED, diagonal=INT64, header="tril")
aclnn("InplaceTriu", triu, selfRef=_UPDATED, diagonal=INT64, header="triu")
