"""Order a nest of independent loops so that the inner ones take the shorter strides."""

from __future__ import annotations

from dataclasses import replace

from opsmith.analysis.call import Call
from opsmith.analysis.layouts import Layouts
from opsmith.analysis.linear import constant
from opsmith.analysis.nests import belongs_inside, innermost_cells, nest_from, nested
from opsmith.analysis.tiling import crosswise
from opsmith.ir import walk
from opsmith.ir.statements import Body, Check, For, Function, Stmt, Store
from opsmith.passes.unroll import unrolled


def order_by_stride(function: Function, call: Call) -> Body:
    layouts = Layouts(function)

    def ordered(stmt: Stmt) -> Body | None:
        # Of several bad subscripts, the first in the source's order is the one to report.
        if not isinstance(stmt, For) or walk.contains(stmt.body, Check):
            return None
        nest = nest_from(stmt, independent=True)
        cells, order = innermost_cells(nest[-1].body), list[For]()
        for loop in nest:
            place = len(order)
            while place and belongs_inside(order[place - 1], loop, cells, layouts):
                place -= 1
            order.insert(place, loop if place == len(order) else loop.noting("reordered"))
        order = _turning_last(order, nest[-1].body, layouts)
        new = nested(order, walk.descend(nest[-1].body, ordered))
        is_tiny = order[-1].var is not nest[-1].var and constant(order[-1].trips) is not None
        return unrolled(new, layouts) if is_tiny and not stmt.schedule.brief else new

    return walk.descend(function.body, ordered)


def _turning_last(loops: list[For], body: Body, layouts: Layouts) -> list[For]:
    """Where stores lie along one loop and loads along another, those two go innermost."""
    stores = [walk.cell_of(stmt) for stmt in walk.statements(body) if isinstance(stmt, Store)]
    if len(loops) < 2 or walk.contains(body, For):
        return loops
    for lanes in (x for x in loops if stores and layouts.step(stores[0], x.var, set()) == 1):
        for other in (replace(x, body=body) for x in loops if x is not lanes):
            if crosswise(replace(lanes, body=(other,)), other, layouts):
                return [*(x for x in loops if x.var not in (lanes.var, other.var)), lanes, other]
    return loops
