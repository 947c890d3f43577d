"""Share a scatter of rows among threads by where the rows go, as in a segment sum.

Every thread reads all the subscripts, and handles the rows in its own part of the tensor. Each cell
then meets its terms in the source's order, however many parts there are.
"""

from __future__ import annotations

from dataclasses import replace

from opsmith.analysis.call import Call
from opsmith.analysis.layouts import Layouts
from opsmith.analysis.linear import is_invariant
from opsmith.analysis.work import PER_GRAIN, work
from opsmith.ir import walk
from opsmith.ir.expressions import ONE, ZERO, Var, ceil_div, minimum, select
from opsmith.ir.statements import GRAIN, THREADS, Body, Check, For, Function, If, Let, Stmt
from opsmith.passes.strips import INDEPENDENT

_MAX_PARTS = 8
_SHORTEST_ROW = 16


def share_by_owner(function: Function, call: Call) -> Body:
    layouts = Layouts(function)

    def visit(body: Body) -> Body:
        return tuple(map(shared, body))

    def shared(stmt: Stmt) -> Stmt:
        if not isinstance(stmt, For) or stmt.schedule.brief:
            return stmt if isinstance(stmt, For) else walk.map_bodies(stmt, visit)
        return (not stmt.independent and _by_owner(stmt, layouts)) or walk.map_bodies(stmt, visit)

    return visit(function.body)


def _by_owner(loop: For, layouts: Layouts) -> For | None:
    *before, row = loop.body
    local, stored = walk.defined([loop]), walk.stored(loop.body)
    if not isinstance(row, For) or not all(isinstance(stmt, Let | Check) for stmt in before):
        return None
    leading, row = _without_leading(row)
    if len(stored) != 1 or walk.assigned([loop]) - local or walk.escapes([loop]):
        return None
    (tensor,), rest = stored, walk.defined([row])
    places = {cell.indices[:1] for cell in walk.cells([loop]) if cell.tensor is tensor}
    if len(places) != 1 or tensor.tangled or tensor in walk.allocated([loop]) or places == {()}:
        return None
    ((place,),) = places
    picking = walk.cells([*before, *leading])
    if walk.contains([row], Check) or any(cell.tensor is tensor for cell in picking):
        return None
    scattered = is_invariant(place, rest) and not is_invariant(place, local - {loop.var})
    if not scattered or not is_invariant(row.trips, local):
        return None
    worthwhile = (row.trips >= _SHORTEST_ROW) & (work((loop,)) >= GRAIN * PER_GRAIN * 64)
    parts, part = select(worthwhile, minimum(THREADS, _MAX_PARTS), ONE), Var("part")
    size = ceil_div(layouts.shapes[tensor][0], parts)
    mine = If((place >= part * size) & (place < (part + 1) * size), (row,))
    body = (*before, If(row.start < row.stop, (*leading, mine)))
    each = replace(loop, body=body, schedule=loop.schedule._replace(brief=True))
    return For(part, ZERO, parts, (each,), loop.spans, INDEPENDENT).noting("shared by destination")


def _without_leading(row: For) -> tuple[Body, For]:
    """The definitions and checks that are the same for all of a row, and the loop without them."""
    own, leading, rest = walk.defined([row]), list[Stmt](), list[Stmt]()
    for stmt in row.body:
        if isinstance(stmt, Check) and row.var not in walk.variables(stmt.condition):
            # It fails at once or never, and its message may show the counter.
            stmt = walk.map_exprs(stmt, lambda expr: walk.substitute(expr, {row.var: row.start}))
        steady = isinstance(stmt, Check) or (isinstance(stmt, Let) and not stmt.var.mutable)
        if steady and not own & walk.variables(*walk.own_exprs(stmt)):
            own -= walk.defined([stmt])
            leading.append(stmt)
        else:
            rest.append(stmt)
    return tuple(leading), replace(row, body=tuple(rest))
