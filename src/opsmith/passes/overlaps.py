"""Find which arguments share memory with one that is written.

An array that is passed twice becomes one tensor. Any other overlap makes its tensors tangled.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from opsmith.analysis.call import Call
from opsmith.analysis.nests import looped
from opsmith.ir import walk
from opsmith.ir.expressions import (
    FALSE,
    ZERO,
    Const,
    Expr,
    Load,
    Op,
    Tensor,
    Var,
    equal,
    every,
    maximum,
    minimum,
    op,
    select,
    some,
)
from opsmith.ir.statements import (
    Allocate,
    Argument,
    Body,
    For,
    Function,
    Loop,
    Return,
    Stmt,
    Store,
    contiguous_strides,
)


def resolve_overlaps(function: Function, call: Call) -> Function:
    body, written = function.body, walk.stored(function.body)
    used = {cell.tensor for cell in walk.cells(body)}
    writers = [a for a in function.arguments if a.tensor in written]
    readers = [a for a in function.arguments if a.tensor in used - written]
    folded = {a.tensor for a in writers if call.assume(_folds(a))}
    same: dict[Tensor, Tensor] = {}
    tangled, crossed = set(folded), set()
    for position, first in enumerate(writers):
        for second in (*writers[position + 1 :], *readers):
            if call.assume(_apart(first, second)):
                continue
            crossed.add(first.tensor)
            in_step = not first.output or _is_elementwise(body, first, second)
            if in_step and call.assume(_identical(first, second)):
                same.setdefault(second.tensor, first.tensor)
            else:
                tangled |= {first.tensor, second.tensor}
    if not tangled:
        return replace(function, body=_renamed(body, same))
    for output in (a for a in writers if a.output and a.tensor in crossed):
        body = _written_last(body, output)
    tangled |= {*same, *same.values()}
    marked = {t: replace(t, tangled=True, folded=t in folded) for t in tangled}
    arguments = (replace(a, tensor=marked.get(a.tensor, a.tensor)) for a in function.arguments)
    return replace(function, arguments=tuple(arguments), body=_renamed(body, marked))


def _renamed(body: Body, names: Mapping[Tensor, Tensor]) -> Body:
    def rule(expr: Expr) -> Expr:
        return (
            Load(names.get(expr.tensor, expr.tensor), expr.indices)
            if isinstance(expr, Load)
            else expr
        )

    return walk.rewrite_all(body, rule) if names else body


def _is_elementwise(body: Body, output: Argument, other: Argument) -> bool:
    """Whether one statement stores each cell, after the only reads of it."""
    stores = [
        s for s in walk.statements(body) if isinstance(s, Store) and s.tensor is output.tensor
    ]
    cells = [cell for cell in walk.cells(body) if cell.tensor in (output.tensor, other.tensor)]
    counters = {tuple(map(_unwrapped, cell.indices)) for cell in cells}
    if len(stores) != 1 or len(counters) != 1:
        return False
    loops = [
        s for s in walk.statements(body) if walk.bodies(s) and stores[0] in walk.statements([s])
    ]
    repeating = {
        loop.var if isinstance(loop, For) else None
        for loop in loops
        if isinstance(loop, For | Loop)
    }
    order = list(walk.statements(body))
    later = walk.loads(
        *(x for stmt in order[order.index(stores[0]) + 1 :] for x in walk.own_exprs(stmt))
    )
    return repeating <= set(counters.pop()) and all(
        cell.tensor is not other.tensor for cell in later
    )


def _unwrapped(index: Expr) -> Expr:
    return index.args[0] if isinstance(index, Op) and index.name == "wrap" else index


def _written_last(body: Body, output: Argument) -> Body:
    """Work on a copy of an output, and write it back on returning."""
    assert output.output
    copy = Tensor(output.tensor.name, output.tensor.dtype)

    def copying(target: Tensor, source: Tensor) -> Stmt:
        index = tuple(Var("cell") for _ in output.shape)
        return looped(index, output.shape, Store(target, index, Load(source, index)))

    def rule(stmt: Stmt) -> Body:
        return (copying(output.tensor, copy), stmt) if isinstance(stmt, Return) else (stmt,)

    start = Allocate(copy, output.shape, output.output), copying(copy, output.tensor)
    # The first checks stay ahead of the copy, where a rehearsal reaches them.
    first = next(n for n, s in enumerate(body) if walk.cells([s]) or walk.contains([s], Return))
    rest = walk.transform(_renamed(body[first:], {output.tensor: copy}), rule)
    return *body[:first], *start, *rest


def _span(argument: Argument, period: int = 0) -> tuple[Expr, Expr]:
    """The first byte and the one after the last, ignoring axes that step by whole periods."""
    low, high = argument.address + 0, argument.address + argument.tensor.dtype.size
    for extent, stride in zip(argument.shape, argument.strides, strict=True):
        reach = (extent - 1) * stride
        reach = select(equal(stride % period, 0), ZERO, reach) if period else reach
        low, high = low + minimum(reach, 0), high + maximum(reach, 0)
    return low, high


def _apart(first: Argument, second: Argument) -> Expr:
    (low, high), (other_low, other_high) = _span(first), _span(second)
    separate = (high <= other_low) | (other_high <= low) | first.is_empty | second.is_empty
    return separate | some(
        _interleaved(first, second, period) for period in _periods(first, second)
    )


def _periods(*arguments: Argument) -> Sequence[int]:
    return sorted(
        {
            int(stride.value)
            for argument in arguments
            if not _is_contiguous(argument)
            for stride in argument.strides
            if isinstance(stride, Const) and stride.value > argument.tensor.dtype.size
        }
    )


def _interleaved(first: Argument, second: Argument, period: int) -> Expr:
    """Whether they keep to different bytes of each period, as the channels of an image do."""
    (low, high), (other_low, other_high) = _span(first, period), _span(second, period)
    gap = (other_low - low) % period
    return (high - low <= gap) & (gap + other_high - other_low <= period)


def _identical(first: Argument, second: Argument) -> Expr:
    x, y = first.tensor, second.tensor
    if (x.dtype, x.swapped, len(first.shape)) != (y.dtype, y.swapped, len(second.shape)):
        return FALSE
    return every(map(equal, *((a.address, *a.shape, *a.strides) for a in (first, second))))


def _is_contiguous(argument: Argument) -> bool:
    return argument.strides == contiguous_strides(argument.shape, Const(argument.tensor.dtype.size))


def _folds(argument: Argument) -> Expr:
    """Whether two cells may share a byte: some stride is within the reach of the shorter ones."""
    reach, conditions = Const(argument.tensor.dtype.size) + 0, []
    for axis in argument.order[::-1]:
        extent, stride = argument.shape[axis], op("abs", argument.strides[axis])
        conditions.append((extent > 1) & (stride < reach))
        reach += (extent - 1) * stride
    return FALSE if _is_contiguous(argument) else some(conditions)
