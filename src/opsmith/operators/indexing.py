"""Reading and writing the slices along an axis that a tensor of indices picks.

Negative indices wrap. One that is out of range is an `IndexError`, before anything is written.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from opsmith.ir.dtypes import I8, I16, I32, I64, U8, U16, U32
from opsmith.language import Constant, Output, grid, int64, maximum, minimum, output_tensor
from opsmith.operators.aclnn import INT64, INT_ARRAY, SCALAR, aclnn, output, tensor
from opsmith.operators.copies import copy
from opsmith.operators.declaration import ANY, operator
from opsmith.operators.rules import axis_of, destination

__all__ = ["index_copy", "index_fill", "take"]

_INDICES = I8, I16, I32, I64, U8, U16, U32


@operator(x=ANY, indices=_INDICES)
def take(x: Any, indices: Any, axis: Constant, out: Output = None) -> Any:
    """The slices at `indices`, whose axes take the place of `axis`."""
    d = axis_of(axis, x.ndim)
    outer, inner = x.shape[:d], x.shape[d + 1 :]
    result = destination(out, (*outer, *indices.shape, *inner), x.dtype)
    _require_within(indices, x.shape[d])
    for i in grid(outer):
        for k in grid(indices.shape):
            picked = x[None, i, indices[k]]
            for j in grid(inner):
                result[i, k, j] = picked[0, j]
    return result


@operator(indices=_INDICES, source=ANY)
def index_copy(x: Any, indices: Any, source: Any, axis: Constant, out: Output = None) -> Any:
    """`x`, with the slices at `indices` replaced by those of `source`. The last of equals wins.

    `source` has the shape that `take` would give. If `x` is None, `out` is updated in place.
    """
    shape, d = _updated(x, axis, out)
    needed = (*shape[:d], *indices.shape, *shape[d + 1 :])
    if source.shape != needed:
        raise ValueError(f"source has shape {source.shape}, but must have {needed}")
    return _scatter(x, indices, axis, out, lambda place: source[place])


@operator(indices=_INDICES)
def index_fill(x: Any, indices: Any, value: Any, axis: Constant, out: Output = None) -> Any:
    """`x`, with `value` in the slices at `indices`. If `x` is None, `out` is updated in place."""
    return _scatter(x, indices, axis, out, lambda _: value)


def _updated(x: Any, axis: Any, out: Any) -> Any:
    if x is None and out is None:
        raise TypeError("x is None, so out must be a tensor")
    if x is not None and not isinstance(x, np.ndarray):
        raise TypeError("x must be a tensor or None")
    shape = out.shape if x is None else x.shape
    return shape, axis_of(axis, len(shape))


def _scatter(x: Any, indices: Any, axis: Any, out: Any, value_at: Any) -> Any:
    shape, d = _updated(x, axis, out)
    result = out if x is None else destination(out, shape, x.dtype)
    _require_within(indices, shape[d])
    if x is not None:
        copy(x, result)
    for i in grid(shape[:d]):
        for k in grid(indices.shape):
            picked = result[None, i, indices[k]]
            for j in grid(shape[d + 1 :]):
                picked[0, j] = value_at((i, k, j))
    return result


def _require_within(indices: Any, length: Any) -> None:
    least, greatest = 0, -1
    for k in grid(indices.shape):
        least, greatest = minimum(least, int64(indices[k])), maximum(greatest, int64(indices[k]))
    if least < -length or greatest >= length:
        wrong = least if least < -length else greatest
        raise IndexError(f"indices has {wrong}, which is out of range for a length of {length}")


def _select(x: Any, axis: Constant, indices: Any, out: Output) -> None:
    take(x, indices[None] if indices.ndim == 0 else indices, axis, out)


def _gather(x: Any, axis: Constant, indices: Any, out: Output) -> None:
    take(x, indices, axis, out)


def _copy_slices(out: Output, axis: Constant, indices: Any, source: Any) -> None:
    index_copy(None, indices[None] if indices.ndim == 0 else indices, source, axis, out)


def _fill_slices(out: Output, axis: Constant, indices: Any, value: Any) -> None:
    length = out.shape[axis_of(axis, out.ndim)]
    if not all(-length <= index < length for index in indices):
        raise IndexError(f"indices is {indices}, which is out of range for a length of {length}")
    listed = output_tensor((len(indices),), int64)
    for n, index in enumerate(indices):
        listed[n] = index
    index_fill(None, listed, value, axis, out)


_LIST, _LIKE = tensor(I32, I64, max_rank=1), output(like="self")

aclnn("GatherV2", _gather, self=tensor(), dim=INT64, index=tensor(I32, I64), out=_LIKE)
aclnn("IndexSelect", _select, self=tensor(), dim=INT64, index=_LIST, out=_LIKE)
aclnn(
    "InplaceIndexCopy",
    _copy_slices,
    selfRef=output(),
    dim=INT64,
    index=_LIST,
    source=tensor(like="selfRef"),
    header="index_copy",
)
aclnn(
    "InplaceIndexFillTensor",
    _fill_slices,
    selfRef=output(),
    dim=INT64,
    index=INT_ARRAY,
    value=SCALAR,
    header="index_fill_tensor",
)
