"""Drop the axis of a scratch tensor that one loop alone moves along, a slab at a time."""

from __future__ import annotations

from dataclasses import replace

from opsmith.analysis.call import Call
from opsmith.ir import walk
from opsmith.ir.expressions import Expr, Load
from opsmith.ir.statements import Allocate, Body, For, Function
from opsmith.passes.cells import dissolve_scratch, pinned
from opsmith.passes.fills import skip_fills
from opsmith.passes.fuse import own_axis
from opsmith.passes.simplify import simplify


def shrink(function: Function, call: Call) -> Body:
    returned = pinned(function.body)

    def visit(body: Body) -> Body:
        for stmt in body:
            if isinstance(stmt, Allocate) and stmt.tensor not in returned:
                body = _moved_in(stmt, body)
        return tuple(walk.map_bodies(stmt, visit) for stmt in body)

    if (body := visit(function.body)) == function.body and not _has_new_scratch(body):
        return body
    body = skip_fills(replace(function, body=dissolve_scratch(body)), call)
    return simplify(replace(function, body=body), call)


def _has_new_scratch(body: Body) -> bool:
    return any(isinstance(x, Allocate) and x.written is None for x in walk.statements(body))


def _moved_in(allocate: Allocate, body: Body) -> Body:
    tensor = allocate.tensor
    users = [stmt for stmt in body if any(cell.tensor is tensor for cell in walk.cells([stmt]))]
    if len(users) != 1 or not isinstance(loop := users[0], For):
        return body
    # A loop that allocates cannot be a vector's lanes, as a loop over columns should be.
    axis = own_axis(loop, tensor)
    if axis is None or (axis != 0 and len(allocate.shape) > 1):
        return body
    if any(cell.tensor is tensor for cell in walk.loads(*walk.own_exprs(loop))):
        return body

    def without_axis(expr: Expr) -> Expr:
        is_own = isinstance(expr, Load) and expr.tensor is tensor
        return Load(tensor, walk.operands(expr)[1:]) if is_own else expr

    slab = Allocate(tensor, allocate.shape[1:], allocate.span)
    new = replace(loop, body=(slab, *walk.rewrite_all(loop.body, without_axis)))
    new = new.noting(f"{tensor.name} shrunk to one iteration's part")
    return tuple(new if stmt is loop else stmt for stmt in body if stmt is not allocate)
