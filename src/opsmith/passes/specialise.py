"""Fix the class of each argument's layout, and which of its axes are broadcast."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from opsmith.analysis.call import Call
from opsmith.analysis.layouts import MAX_INTERLEAVE, strides_in_order
from opsmith.ir import walk
from opsmith.ir.expressions import Const, Expr, Op, Var, equal, every, op, product, select
from opsmith.ir.statements import Allocate, Argument, Body, Function, Stmt

_WORTH_SPECIALISING = 256
"""The fewest cells for which tiny inner extents, such as 3 channels, are compiled in."""


def specialise(function: Function, call: Call) -> Function:
    used = {cell.tensor for cell in walk.cells(function.body)}
    used |= {s.like for s in walk.statements(function.body) if isinstance(s, Allocate) and s.like}
    extents: dict[Var, Expr] = {}
    arguments = [_classify(a, call, extents) if a.tensor in used else a for a in function.arguments]
    body = _with_broadcasts_decided(walk.substitute_all(function.body, extents), call)
    orders = {argument.tensor: argument.order for argument in arguments}

    def laid_out(stmt: Stmt) -> Body:
        if isinstance(stmt, Allocate) and stmt.like:
            orders[stmt.tensor] = orders.get(stmt.like, ())
            return (replace(stmt, like=None, order=orders[stmt.tensor]),)
        return (stmt,)

    body = walk.transform(body, laid_out)
    return replace(function, arguments=tuple(arguments), body=body)


def _with_broadcasts_decided(body: Body, call: Call) -> Body:
    """A subscript such as `i if n > 1 else 0` picks a layout."""
    subscripts = set(walk.nodes(*(index for cell in walk.cells(body) for index in cell.indices)))

    def decided(expr: Expr) -> Expr:
        match expr:
            case Op("select", (test, then, otherwise)) if test in subscripts:
                if call.knows(test) and walk.variables(test) <= call.extents:
                    return then if call.assume(test) else otherwise
        return expr

    # Deciding one selection may change the test of another.
    new = walk.rewrite_all(body, decided)
    return body if new == body else _with_broadcasts_decided(new, call)


def _classify(argument: Argument, call: Call, extents: dict[Var, Expr]) -> Argument:
    shape, strides, size = list(argument.shape), list(argument.strides), argument.tensor.dtype.size
    order = tuple(range(len(shape)))
    if not (contiguous := call.assume(_is_dense(argument, order) | argument.is_empty)):
        order = _order(argument, call)
        contiguous = call.assume(_is_dense(argument, order))
    steps = tuple(size * step for step in range(-1, MAX_INTERLEAVE + 1) if step)
    room, large = MAX_INTERLEAVE, product(shape) >= _WORTH_SPECIALISING
    for axis in order[::-1]:
        stride = None if contiguous else call.choose(strides[axis], steps)
        strides[axis] = strides[axis] if stride is None else Const(stride)
        if axis == order[0] or not call.assume((shape[axis] <= room) & large):
            break
        extent = call.choose(var := shape[axis], range(1, room + 1))
        assert extent and isinstance(var, Var)
        shape[axis] = extents[var] = Const(extent)
        room //= extent
        steps += (stride * extent,) if stride else ()  # The next axis may go on where this ends.
    if contiguous:
        strides = list(strides_in_order(shape, order, size))
    elif call.assume(equal(strides[-1], 0)):
        strides[-1] = Const(0)
    return replace(argument, shape=tuple(shape), strides=tuple(strides), order=order)


def _is_dense(argument: Argument, order: Sequence[int]) -> Expr:
    dense = strides_in_order(argument.shape, order, argument.tensor.dtype.size)
    axes = zip(argument.shape, argument.strides, dense, strict=True)
    return every((extent <= 1) | equal(stride, step) for extent, stride, step in axes)


def _order(argument: Argument, call: Call) -> tuple[int, ...]:
    """The axes from the longest stride to the shortest, after those that do not move."""
    order: list[int] = []

    def length(axis: int) -> Expr:
        extent, stride = argument.shape[axis], argument.strides[axis]
        return select((extent <= 1) | equal(stride, 0), Const(1 << 62), op("abs", stride))

    for axis in range(len(argument.shape)):
        place = len(order)
        while place and call.assume(length(order[place - 1]) < length(axis)):
            place -= 1
        order.insert(place, axis)
    return tuple(order)
