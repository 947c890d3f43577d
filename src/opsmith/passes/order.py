"""Order a nest of independent loops so that the inner ones take the shorter strides."""

from __future__ import annotations

from opsmith.analysis.call import Call
from opsmith.analysis.layouts import Layouts
from opsmith.analysis.nests import innermost_cells, nest_from, nested
from opsmith.ir import walk
from opsmith.ir.expressions import Load, Var
from opsmith.ir.statements import Body, Check, For, Function, Stmt


def order_by_stride(function: Function, call: Call) -> Body:
    layouts = Layouts(function)

    def depth(cell: Load, var: Var) -> int | None:
        """The place in memory order of the finest axis that the variable moves along."""
        order = layouts.orders[cell.tensor]
        places = (n for n, axis in enumerate(order) if var in walk.variables(cell.indices[axis]))
        return max(places, default=None)

    def belongs_inside(first: For, second: For, cells: list[Load]) -> bool:
        pairs = ((depth(cell, first.var), depth(cell, second.var)) for cell in cells)
        votes = [x > y for x, y in pairs if x is not None and y is not None and x != y]
        return bool(votes) and all(votes)

    def ordered(stmt: Stmt) -> Stmt:
        # Of several bad subscripts, the first in the source's order is the one to report.
        if not isinstance(stmt, For) or walk.contains(stmt.body, Check):
            return walk.map_bodies(stmt, visit)
        nest = nest_from(stmt, independent=True)
        cells, order = innermost_cells(nest[-1].body), list[For]()
        for loop in nest:
            place = len(order)
            while place and belongs_inside(order[place - 1], loop, cells):
                place -= 1
            order.insert(place, loop if place == len(order) else loop.noting("reordered"))
        return nested(order, visit(nest[-1].body))[0]

    def visit(body: Body) -> Body:
        return tuple(map(ordered, body))

    return visit(function.body)
