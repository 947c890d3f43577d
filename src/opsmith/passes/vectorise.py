"""Choose the loop of each nest whose iterations become the lanes of a vector."""

from __future__ import annotations

from opsmith.analysis.call import Call
from opsmith.analysis.layouts import MAX_INTERLEAVE, Layouts, varying_in
from opsmith.analysis.linear import is_invariant
from opsmith.analysis.nests import belongs_inside, innermost
from opsmith.analysis.reductions import outer_totals
from opsmith.analysis.rereads import rereads
from opsmith.analysis.tiling import crosswise
from opsmith.analysis.work import own_cost
from opsmith.ir import walk
from opsmith.ir.expressions import Const, Expr, Load, every, select
from opsmith.ir.statements import Allocate, Body, For, Function, If, Loop, Stmt, Store
from opsmith.passes.partition import EDGES
from opsmith.passes.strips import fallback

_LANES = 8
"""What a scalar operation costs, and a gathered or scattered lane, beside a lane of a vector."""
_LONGEST_ROW = 1024
_FEWEST_ROWS = 12
"""Fewer do not repay being turned on their side."""


def vectorise(function: Function, call: Call) -> Body:
    layouts = Layouts(function)

    def best(stmt: Stmt) -> tuple[Stmt, int]:
        """The statement with its loops chosen, and the cost of its innermost bodies."""
        costs: list[int] = []

        def visit(body: Body) -> Body:
            chosen = [best(inner) for inner in body]
            costs.extend(cost for _, cost in chosen)
            return tuple(inner for inner, _ in chosen)

        if _is_edge(stmt):
            return stmt, 0
        inside, cost = walk.map_bodies(stmt, visit), sum(costs)
        if isinstance(stmt, For | Loop) and not walk.contains(stmt.body, For, Loop):
            cost = _LANES * (_arithmetic(stmt.body) + 4 * len(walk.cells(stmt.body)))
        if not isinstance(stmt, For) or not _can_be_lanes(stmt):
            return inside, cost
        own = sum(
            _vector_cost(loop, stmt, layouts) for loop in innermost(stmt) if not _is_edge(loop)
        )
        if own >= cost:
            return inside, cost
        lanes = stmt.noting("vectorised", vector=True)
        again = rereads(stmt, layouts)
        if again or any(isinstance(x, For) and crosswise(stmt, x, layouts) for x in stmt.body):
            fits = every((x.repeating.trips > 1) & (x.along.trips <= _LONGEST_ROW) for x in again)
            suits = fits & (stmt.trips >= _fewest_rows(stmt))
            return If(suits, (lanes,), walk.clone(fallback(inside))), own
        return lanes, own

    return tuple(best(stmt)[0] for stmt in function.body)


def _fewest_rows(lanes: For) -> Expr:
    """Long rows that are only copied repay it sooner, since they would be scattered otherwise."""
    match lanes.body:
        case (For() as inner,) if inner.independent and not outer_totals(inner):
            if is_invariant(inner.trips, {lanes.var}):
                return select(
                    inner.trips >= _LONGEST_ROW, Const(MAX_INTERLEAVE + 1), Const(_FEWEST_ROWS)
                )
    return Const(_FEWEST_ROWS)


def _is_edge(stmt: Stmt) -> bool:
    return isinstance(stmt, For) and stmt.schedule.obstacle == EDGES.obstacle


def _can_be_lanes(loop: For) -> bool:
    if not loop.independent or walk.contains(loop.body, Allocate):
        return False
    inner = [stmt for stmt in walk.statements(loop.body) if isinstance(stmt, For)]
    stores = (stmt for stmt in walk.statements(loop.body) if isinstance(stmt, Store))
    if any(each.schedule.vector for each in inner):
        return False
    if not all(varying_in(loop) & walk.variables(*store.indices) for store in stores):
        return False
    return not varying_in(loop) & walk.variables(
        *(x for each in inner for x in (each.start, each.stop))
    )


def _arithmetic(body: Body) -> int:
    memory = sum(cell.dtype.size for cell in walk.cells(body))
    return max(sum(map(own_cost, walk.statements(body))) - memory, 1)


def _vector_cost(inner: For | Loop, loop: For, layouts: Layouts) -> int:
    body, varying = inner.body, varying_in(loop)
    turned = crosswise(loop, inner, layouts) if isinstance(inner, For) and loop.spans else []
    again = {each.cell for each in rereads(loop, layouts)}

    def cost(cell: Load) -> int:
        if not varying & walk.variables(cell):
            return 0
        step = layouts.step(cell, loop.var, varying)
        if step in (1, -1) or cell in again:
            return 4
        if cell in turned:
            return 12
        if step and 0 < step <= MAX_INTERLEAVE:
            return 6
        # Of two gathers, that with the shorter stride touches fewer lines.
        is_nearer = isinstance(inner, For) and belongs_inside(loop, inner, [cell], layouts)
        return 5 * _LANES - is_nearer

    return _arithmetic(body) + sum(map(cost, walk.cells(body)))
