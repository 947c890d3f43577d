"""Joining tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from opsmith.jit.frameworks import Call
from opsmith.jit.processors import CPU, Processor
from opsmith.language import Constant, Output, grid
from opsmith.operators.aclnn import INT64, aclnn, list_of, output, tensor
from opsmith.operators.declaration import Operator, operator
from opsmith.operators.rules import axis_of, destination, replaced
from opsmith.runtime.dispatch import Mode

__all__ = ["concatenate"]

_FEW = 8
_MOST_IN_A_KERNEL = 64


class _Joiner(Operator):
    """A kernel has code for each of its tensors, so the CPU copies a long list in pieces."""

    def __init__(self, function: Any) -> None:
        super().__init__(function, {})

    def _call(self, call: Call) -> Any:
        tensors, axis, out = call.values
        is_plain = type(axis) is int and (out is None or type(out) is np.ndarray)
        if is_plain and _is_long(tensors) and not call.interpreted:
            return _in_pieces(tensors, axis, out)
        return super()._call(call)

    def _run(self, arguments: tuple[Any, ...], on: Processor = CPU, mode: Mode = Mode.RUN) -> Any:
        if on is CPU and _is_long(arguments[0]):
            return _in_pieces(*arguments)
        return super()._run(arguments, on, mode)

    def _rehearse(self, arguments: tuple[Any, ...], on: Processor = CPU) -> None:
        if on is CPU and _is_long(arguments[0]):
            _in_pieces(*arguments, rehearsing=True)
        else:
            super()._rehearse(arguments, on)


@_Joiner
def concatenate(tensors: Any, axis: Constant = 0, out: Output = None) -> Any:
    """Tensors joined along an axis, in their common dtype.

    On a GPU, in a trace and in a gradient, each count compiles, and there are at most 64.
    """
    if not isinstance(tensors, tuple) or not all(isinstance(x, np.ndarray) for x in tensors):
        raise TypeError("tensors must be a list of one or more tensors")
    if not 0 < len(tensors) <= _MOST_IN_A_KERNEL:
        raise ValueError(
            f"tensors has {len(tensors)} items, but one kernel joins 1 to {_MOST_IN_A_KERNEL}"
        )
    d = axis_of(axis, tensors[0].ndim)
    result = _room(tensors, _joined_shape(tensors, d), out)
    _place(tensors, d, 0, result)
    return result


aclnn("Cat", concatenate, tensors=list_of(tensor()), dim=INT64, out=output())


def _is_long(tensors: Any) -> bool:
    is_list = isinstance(tensors, list | tuple)
    return is_list and len(tensors) > _FEW and set(map(type, tensors)) == {np.ndarray}


def _in_pieces(tensors: Sequence[Any], axis: Any, out: Any, *, rehearsing: bool = False) -> Any:
    """Tensors that are all alike go a few at a time. Any mixture would compile anew."""
    room, place = (_room.rehearse, _place.rehearse) if rehearsing else (_room, _place)
    first, count = tensors[0], len(tensors)
    d, dtypes = axis_of(axis, first.ndim), {x.dtype: x for x in tensors}
    alike = len(dtypes) == len({x.shape for x in tensors}) == len({x.strides for x in tensors}) == 1
    shape = replaced(first.shape, d, first.shape[d] * count) if alike else _joined_shape(tensors, d)
    result = room(tuple(dtypes.values()), shape, out)
    if out is not None and not rehearsing:
        tensors = [x.copy() if np.may_share_memory(x, out) else x for x in tensors]
    grouped, start, target = count - count % _FEW if alike else 0, 0, result if out is None else out
    pieces = [*zip(*[iter(tensors[:grouped])] * _FEW, strict=True), *zip(tensors[grouped:])]
    for piece in () if target is None else pieces:
        start = place(piece, d, start, target) or 0
    return result


def _joined_shape(tensors: Any, d: int) -> Any:
    first, length = tensors[0].shape, 0
    for n, x in enumerate(tensors):
        shape = x.shape
        if len(shape) != len(first) or shape[:d] != first[:d] or shape[d + 1 :] != first[d + 1 :]:
            raise ValueError(f"tensors[{n}] has shape {shape}, but tensors[0] has {first}")
        length += shape[d]
    return replaced(first, d, length)


@operator()
def _room(tensors: Any, shape: Any, out: Output = None) -> Any:
    return destination(out, shape, np.result_type(*[x.dtype for x in tensors]))


@operator()
def _place(tensors: Any, d: Constant, first: Any, out: Output) -> Any:
    """Copy tensors in from a place along an axis, and give the place after them."""
    for i in grid(out.shape[:d]):
        start = first
        for x in tensors:
            for j in grid(x.shape[d:]):
                out[i, start + j[0], j[1:]] = x[i, j]
            start += x.shape[d]
    return first + sum(x.shape[d] for x in tensors)
