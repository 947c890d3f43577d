"""Fix the class of each argument's layout, and which arguments overlap."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from opsmith.analysis.call import Call
from opsmith.analysis.layouts import MAX_INTERLEAVE
from opsmith.ir import walk
from opsmith.ir.expressions import (
    FALSE,
    Const,
    Expr,
    Load,
    Tensor,
    Var,
    equal,
    every,
    maximum,
    minimum,
    op,
    product,
    some,
)
from opsmith.ir.statements import Argument, Function, contiguous_strides

_WORTH_SPECIALISING = 4096
"""The fewest cells for which tiny inner extents, such as 3 channels, are compiled in."""


def specialise(function: Function, call: Call) -> Function:
    used = {cell.tensor for cell in walk.cells(function.body)}
    constants: dict[Var, Expr] = {}
    arguments = [
        _classify(a, call, constants) if a.tensor in used else a for a in function.arguments
    ]
    active = [argument for argument in arguments if argument.tensor in used]
    same, tangled = _overlaps(active, walk.stored(function.body), call)
    marked = {tensor: replace(tensor, tangled=True) for tensor in tangled}
    renamed = same | marked

    def rule(expr: Expr) -> Expr:
        if isinstance(expr, Load) and expr.tensor in renamed:
            return Load(renamed[expr.tensor], expr.indices)
        return constants.get(expr, expr) if isinstance(expr, Var) else expr

    final = (replace(a, tensor=marked.get(a.tensor, a.tensor)) for a in arguments)
    return replace(function, arguments=tuple(final), body=walk.rewrite_all(function.body, rule))


def _classify(argument: Argument, call: Call, constants: dict[Var, Expr]) -> Argument:
    shape, strides, size = list(argument.shape), list(argument.strides), argument.tensor.dtype.size
    dense = contiguous_strides(argument.shape, Const(size))
    matching = every((n <= 1) | equal(s, d) for n, s, d in zip(shape, strides, dense, strict=True))
    contiguous = call.assume(matching | _is_empty(argument))
    order = tuple(range(len(shape))) if contiguous else _order(argument, call)
    room = MAX_INTERLEAVE
    for axis in order[::-1]:
        if not contiguous:
            steps = tuple(size * step for step in range(-1, MAX_INTERLEAVE + 1) if step)
            if (stride := call.choose(strides[axis], steps)) is not None:
                strides[axis] = Const(stride)
        tiny = (shape[axis] <= room) & (product(argument.shape) >= _WORTH_SPECIALISING)
        if axis == order[0] or not call.assume(tiny):
            break
        extent = call.choose(var := shape[axis], range(1, room + 1))
        assert extent and isinstance(var, Var)
        shape[axis] = constants[var] = Const(extent)
        room //= extent
    if contiguous:
        strides = list(contiguous_strides(tuple(shape), Const(size)))
    elif order[-1] != len(shape) - 1 or len(shape) == 1:
        if call.assume(equal(argument.strides[-1], 0)):
            strides[-1] = Const(0)
    return replace(argument, shape=tuple(shape), strides=tuple(strides), order=order)


def _order(argument: Argument, call: Call) -> tuple[int, ...]:
    """The axes from the longest stride to the shortest, after those that do not move."""
    order: list[int] = []

    def still(axis: int) -> Expr:
        return (argument.shape[axis] <= 1) | equal(argument.strides[axis], 0)

    def length(axis: int) -> Expr:
        return op("select", still(axis), Const(1 << 62), op("abs", argument.strides[axis]))

    for axis in range(len(argument.shape)):
        place = len(order)
        while place and call.assume(length(order[place - 1]) < length(axis)):
            place -= 1
        order.insert(place, axis)
    return tuple(order)


def _overlaps(
    arguments: Sequence[Argument], written: set[Tensor], call: Call
) -> tuple[dict[Tensor, Tensor], set[Tensor]]:
    """The arguments that are another one passed again, and those in any other overlap."""
    writers = [a for a in arguments if a.tensor in written]
    same: dict[Tensor, Tensor] = {}
    tangled = {a.tensor for a in writers if call.assume(_folds(a))}
    for position, first in enumerate(writers):
        for second in (*writers[position + 1 :], *(a for a in arguments if a not in writers)):
            if call.assume(_apart(first, second)):
                continue
            if _alike(first, second) and call.assume(_identical(first, second)):
                same.setdefault(second.tensor, first.tensor)
            else:
                tangled |= {first.tensor, second.tensor}
    return ({}, {*tangled, *same, *same.values()}) if tangled else (same, tangled)


def _is_empty(argument: Argument) -> Expr:
    return some(equal(extent, 0) for extent in argument.shape)


def _span(argument: Argument) -> tuple[Expr, Expr]:
    """The first byte, and the one after the last."""
    low, high = argument.address + 0, argument.address + argument.tensor.dtype.size
    for extent, stride in zip(argument.shape, argument.strides, strict=True):
        reach = (extent - 1) * stride
        low, high = low + minimum(reach, 0), high + maximum(reach, 0)
    return low, high


def _apart(first: Argument, second: Argument) -> Expr:
    (low, high), (other_low, other_high) = _span(first), _span(second)
    return (high <= other_low) | (other_high <= low) | _is_empty(first) | _is_empty(second)


def _alike(first: Argument, second: Argument) -> bool:
    x, y = first.tensor, second.tensor
    return (x.dtype, x.swapped, len(first.shape)) == (y.dtype, y.swapped, len(second.shape))


def _identical(first: Argument, second: Argument) -> Expr:
    words = [(a.address, *a.shape, *a.strides) for a in (first, second)]
    return every(map(equal, *words))


def _folds(argument: Argument) -> Expr:
    """Whether two cells may share a byte: some stride is within the reach of the shorter ones."""
    size = Const(argument.tensor.dtype.size)
    if argument.strides == contiguous_strides(argument.shape, size):
        return FALSE
    reach, conditions = size + 0, []
    for axis in argument.order[::-1]:
        extent, stride = argument.shape[axis], op("abs", argument.strides[axis])
        conditions.append((extent > 1) & (stride < reach))
        reach += (extent - 1) * stride
    return some(conditions)
