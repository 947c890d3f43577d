"""Find the cells of a new tensor that are written before they are read, and need no zeroing.

A scratch tensor that every iteration of a loop overwrites becomes private to the iteration.
"""

from __future__ import annotations

from dataclasses import replace

from opsmith.analysis.call import Call
from opsmith.analysis.linear import constant, is_invariant, slope, tidied
from opsmith.ir import walk
from opsmith.ir.expressions import ZERO, Expr, Tensor
from opsmith.ir.statements import Allocate, Body, For, Function, If, Stmt, Store

Box = tuple[tuple[Expr, Expr], ...]


def skip_fills(function: Function, call: Call) -> Body:
    returned = walk.returned(function.body)

    def visit(body: Body) -> Body:
        done = [walk.map_bodies(stmt, visit) for stmt in body]
        for position, stmt in reversed(list(enumerate(done))):
            if isinstance(stmt, Allocate) and stmt.written is None:
                rest = tuple(done[position + 1 :])
                private = None if stmt.tensor in returned else _made_private(stmt, rest)
                box = _written(stmt.tensor, rest)
                done[position:] = private or (replace(stmt, written=box), *rest)
        return tuple(done)

    return visit(function.body)


def _made_private(allocate: Allocate, body: Body) -> Body | None:
    users = [n for n, stmt in enumerate(body) if _touches([stmt], allocate.tensor)]
    if len(users) != 1 or not isinstance(loop := body[users[0]], For):
        return None
    inner = _made_private(allocate, loop.body)
    whole = tuple((ZERO, tidied(extent)) for extent in allocate.shape)
    if inner is None and _written(allocate.tensor, loop.body) == whole:
        inner = (replace(allocate, written=whole), *loop.body)
    return inner and (*body[: users[0]], replace(loop, body=inner), *body[users[0] + 1 :])


def _touches(body: Body | list[Stmt], tensor: Tensor) -> bool:
    return any(cell.tensor is tensor for cell in walk.cells(body))


def _written(tensor: Tensor, body: Body) -> Box | None:
    """A box that the body fills before it reads it, with bounds known where the body starts."""
    best, local = None, walk.defined(body)
    for stmt in body:
        if walk.escapes([stmt]):
            break
        box = _written_by(tensor, stmt)
        if box is not None and all(is_invariant(x, local) for bounds in box for x in bounds):
            best = box if best is None else _larger(best, box)
        if any(cell.tensor is tensor for cell in walk.loads(*walk.all_exprs([stmt]))):
            break
    return best


def _written_by(tensor: Tensor, stmt: Stmt) -> Box | None:
    if any(cell.tensor is tensor for cell in walk.loads(*walk.own_exprs(stmt))):
        return None
    match stmt:
        case Store(target, indices) if target is tensor:
            return tuple((tidied(index), tidied(index + 1)) for index in indices)
        case If(_, then, otherwise):
            box = _written(tensor, then)
            return box if box == _written(tensor, otherwise) else None
        case For():
            inner = _written(tensor, stmt.body)
            return None if inner is None else _swept(tensor, inner, stmt)
    return None


def _swept(tensor: Tensor, box: Box, loop: For) -> Box | None:
    """The box that a loop fills, if its iterations fill adjacent slabs and read no others."""
    moving = [axis for axis, bounds in enumerate(box) if loop.var in walk.variables(*bounds)]
    if len(moving) != 1:
        return None
    low, high = box[axis := moving[0]]
    change, width = slope(low, loop.var, frozenset()), constant(high - low)
    if change is None or not width or constant(change) not in (width, -width):
        return None
    for cell in walk.loads(*walk.all_exprs(loop.body)):
        if cell.tensor is tensor and constant(cell.indices[axis] - low) not in range(width):
            return None
    first, last = (loop.start, loop.stop - 1)[:: 1 if constant(change) == width else -1]
    bounds = walk.substitute(low, {loop.var: first}), walk.substitute(high, {loop.var: last})
    return (*box[:axis], (tidied(bounds[0]), tidied(bounds[1])), *box[axis + 1 :])


def _larger(first: Box, second: Box) -> Box:
    """The union of two boxes that touch, or else the one that is probably larger."""
    differing = [axis for axis in range(len(first)) if first[axis] != second[axis]]
    if len(differing) == 1:
        axis = differing[0]
        for before, after in ((first[axis], second[axis]), (second[axis], first[axis])):
            if before[1] == after[0]:
                return (*first[:axis], (before[0], after[1]), *first[axis + 1 :])
    return max(first, second, key=lambda box: sum(constant(hi - lo) is None for lo, hi in box))
