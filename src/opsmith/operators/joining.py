"""Joining tensors."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from operator import call
from typing import Any

import numpy as np

from opsmith.jit.arguments import require_extents
from opsmith.jit.frameworks import Call, Framework
from opsmith.jit.processors import CPU, Processor
from opsmith.language import Constant, Output, allocate, grid
from opsmith.operators.aclnn import INT64, aclnn, list_of, output, tensor
from opsmith.operators.declaration import Operator, list_operator, operator
from opsmith.operators.rules import able_to_hold, axis_of, replaced
from opsmith.runtime import dispatch
from opsmith.runtime.dispatch import LONG_LIST, Mode

__all__ = ["concatenate"]

_MOST_IN_A_KERNEL = 64


class _Joiner(Operator):
    """The kernel has code for each of its tensors, so it is kept from long lists.

    They are copied by a list operator, or joined a few at a time if a framework has to follow.
    """

    def _run(self, arguments: tuple[Any, ...], on: Processor = CPU, mode: Mode = Mode.RUN) -> Any:
        tensors, axis, out = arguments
        if not isinstance(tensors, tuple) or len(tensors) < LONG_LIST:
            return super()._run(arguments, on, mode)
        self._on_long_list = _in_one_launch
        self.go_native()
        _require_tensors(tensors)
        require_extents("the result", _shape(tensors, axis))
        step = "_rehearse" if mode is Mode.REHEARSE else "_run"
        return _in_one_launch([*tensors], axis, out, lambda f, *x: getattr(f, step)(x, on))

    def _traced(self, framework: Framework, traced: Call) -> Any:
        tensors, axis, out = traced.values
        is_long = isinstance(tensors, list | tuple) and len(tensors) > (n := LONG_LIST - 1)
        if is_long and not traced.interpreted and all(hasattr(x, "shape") for x in tensors):
            _shape(tensors, int(axis))
            # Promotion is not associative, so each group has one dtype.
            runs = [[*run] for _, run in itertools.groupby(tensors, lambda x: x.dtype)]
            groups = [run[start : start + n] for run in runs for start in range(0, len(run), n)]
            if len(groups) < len(tensors):
                return self([self(group, axis) for group in groups], axis, out)
        return super()._traced(framework, traced)


@_Joiner
def concatenate(tensors: Any, axis: Constant = 0, out: Output = None) -> Any:
    """Tensors joined along an axis, in their common dtype.

    There may be any number, but at most 64 for `opsmith.grad`, `interpret` and `explain`, and under
    autograd or tracing if no two neighbours have the same dtype.
    """
    _require_tensors(tensors)
    shape = _shape(tensors, axis)
    if len(tensors) > _MOST_IN_A_KERNEL:
        raise ValueError(f"tensors has {len(tensors)} items, but the limit is {_MOST_IN_A_KERNEL}")
    d = axis_of(axis, len(shape))
    result = _room(tensors, d, shape[d], out)
    for i in grid(shape[:d]):
        start = 0
        for x in tensors:
            for j in grid(x.shape[d], *shape[d + 1 :]):
                result[i, start + j[0], j[1:]] = x[i, j]
            start += x.shape[d]
    return result


aclnn("Cat", concatenate, tensors=list_of(tensor()), dim=INT64, out=output())


def _require_tensors(tensors: Any) -> None:
    is_list = isinstance(tensors, tuple) and len(tensors) > 0
    if not is_list or not all(isinstance(x, np.ndarray) for x in tensors):
        raise TypeError("tensors must be a list of one or more tensors")


def _shape(tensors: Any, axis: Any) -> Any:
    first, length = tensors[0].shape, 0
    d = axis_of(axis, len(first))
    for n, x in enumerate(tensors):
        shape = x.shape
        if len(shape) != len(first) or shape[:d] != first[:d] or shape[d + 1 :] != first[d + 1 :]:
            raise ValueError(f"tensors[{n}] has shape {shape}, but tensors[0] has {first}")
        length += shape[d]
    return replaced(first, d, length)


def _in_one_launch(tensors: Any, axis: Any, out: Any, run: Callable[..., Any] = call) -> Any:
    """NotImplemented unless the tensors are arrays that fit together. `run` may only rehearse."""
    is_plain = type(axis) is int and (out is None or type(out) is type(tensors[0]))
    if not (found := is_plain and dispatch.end_to_end(tuple(tensors), axis, out)):
        return NotImplemented
    starts, kinds, overlaps = found
    result = run(_room, tuple(kinds), axis, starts.pop(), out)
    if overlaps and result is not None:
        tensors, starts = [_in_one_launch(tensors, axis, None, run)], [0]
    if (target := result if out is None else out) is not None:
        run(_place, tensors, axis, starts, target)
    return result


@operator()
def _room(tensors: Any, axis: Constant, length: Any, out: Output = None) -> Any:
    shape = replaced(tensors[0].shape, axis_of(axis, tensors[0].ndim), length)
    dtype = np.result_type(*[x.dtype for x in tensors])
    return allocate(shape, dtype, zeroed=False) if out is None else able_to_hold(out, shape, dtype)


@list_operator()
def _place(tensors: Any, axis: Constant, start: Any, out: Any) -> None:
    d = axis_of(axis, tensors.ndim)
    for i in grid(tensors.shape):
        out[replaced(i, d, start + i[d])] = tensors[i]
