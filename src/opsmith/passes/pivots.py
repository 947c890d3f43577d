"""Split a loop around the one iteration that writes what the others read, as a pivot row is.

The iterations before it are independent, and so are those after.
"""

from __future__ import annotations

from dataclasses import replace

from opsmith.analysis.call import Call
from opsmith.analysis.dependence import Dependences
from opsmith.analysis.linear import is_invariant
from opsmith.ir import walk
from opsmith.ir.expressions import ZERO, Const, Expr, Var, equal, maximum, minimum, op, select
from opsmith.ir.statements import Body, For, Function, Let, Schedule, Stmt, Store

_PARTS = Schedule("the others read what one iteration writes")


def split_at_pivots(function: Function, call: Call) -> Body:
    dependences = Dependences(function.body, call)

    def visit(body: Body) -> Body:
        return tuple(map(split, body))

    def split(loop: Stmt) -> Stmt:
        is_serial = isinstance(loop, For) and not loop.independent and not loop.schedule.brief
        pivot = _pivot(loop) if isinstance(loop, For) and is_serial else None
        if not isinstance(loop, For) or pivot is None:
            return walk.map_bodies(loop, visit)
        if dependences.obstacle(loop, (op("ne", loop.var, pivot),)):
            return walk.map_bodies(loop, visit)
        return _in_three(replace(loop, body=visit(loop.body)), pivot)

    return visit(function.body)


def _pivot(loop: For) -> Expr | None:
    """The only other subscript that is used on an axis where stores have the counter."""
    stores = [stmt for stmt in walk.statements(loop.body) if isinstance(stmt, Store)]
    others = {
        cell.indices[axis]
        for store in stores
        for axis, index in enumerate(store.indices)
        if index is loop.var
        for cell in walk.cells(loop.body)
        if cell.tensor is store.tensor and cell.indices[axis] is not index
    }
    pivot = others.pop() if len(others) == 1 else None
    return pivot if pivot and is_invariant(pivot, walk.defined([loop])) else None


def _in_three(loop: For, pivot: Expr) -> For:
    part, start, stop = Var("part"), Var("start"), Var("stop")
    low = select(equal(part, 0), loop.start, maximum(pivot + part - 1, loop.start))
    high = select(equal(part, 2), loop.stop, minimum(pivot + part, loop.stop))
    inner = replace(loop, start=start, stop=stop).noting("split around a pivot", obstacle=None)
    return For(part, ZERO, Const(3), (Let(start, low), Let(stop, high), inner), (), _PARTS)
