"""In a nest that sums into cells, move the loops that pick the cell outside those that sum.

Each cell then has a loop of its own, in which `promote_cells` can keep it in a variable.
"""

from __future__ import annotations

from opsmith.analysis.call import Call
from opsmith.analysis.dependence import Dependences
from opsmith.analysis.nests import nest_from, nested, perfected
from opsmith.analysis.reductions import as_update
from opsmith.ir import walk
from opsmith.ir.statements import Body, Check, For, Function, Stmt, Store


def move_kept_loops_out(function: Function, call: Call) -> Body:
    dependences = Dependences(function.body, call)

    def visit(body: Body) -> Body:
        return tuple(map(reordered, body))

    def reordered(stmt: Stmt) -> Stmt:
        if isinstance(stmt, For) and not walk.contains(stmt.body, Check):
            nest = nest_from(perfected(stmt))
            inner = nest[-1].body
            totals = [walk.cell_of(s) for s in inner if isinstance(s, Store) and _accumulates(s)]
            picking = walk.variables(*totals)
            kept = [loop for loop in nest if loop.var in picking]
            order = kept + [loop for loop in nest if loop.var not in picking]
            if [loop.var for loop in order] != [loop.var for loop in nest]:
                new = nested(order, inner)[0]
                assert isinstance(new, For)
                if not any(map(dependences.obstacle, nest_from(new)[: len(kept)])):
                    return new
        return walk.map_bodies(stmt, visit)

    return visit(function.body)


def _accumulates(store: Store) -> bool:
    return as_update(walk.cell_of(store), store.value) is not None
