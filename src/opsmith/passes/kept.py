"""In a nest that sums into cells, move the loops that pick the cell outside those that sum.

Each cell then has a loop of its own, in which `promote_cells` can keep it in a variable.
"""

from __future__ import annotations

from dataclasses import replace

from opsmith.analysis.call import Call
from opsmith.analysis.dependence import Dependences
from opsmith.analysis.nests import nest_from, nested
from opsmith.analysis.reductions import as_update
from opsmith.ir import walk
from opsmith.ir.statements import Body, Check, For, Function, Let, Stmt, Store


def move_kept_loops_out(function: Function, call: Call) -> Body:
    dependences = Dependences(function.body, call)

    def visit(body: Body) -> Body:
        return tuple(map(reordered, body))

    def reordered(stmt: Stmt) -> Stmt:
        if isinstance(stmt, For) and not walk.contains(stmt.body, Check):
            nest = nest_from(_perfected(stmt))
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


def _perfected(loop: For) -> For:
    """Move definitions that come before an only inner loop into it."""
    *lets, inner = loop.body
    values = [stmt.value for stmt in lets if isinstance(stmt, Let) and not stmt.var.mutable]
    if not isinstance(inner, For) or len(values) != len(lets):
        return loop
    stored = walk.stored([inner])
    steady = not any(cell.tensor.may_alias(t) for cell in walk.loads(*values) for t in stored)
    steady &= not walk.variables(*values) & walk.assigned([inner])
    if not steady or walk.defined(lets) & walk.variables(inner.start, inner.stop):
        return loop
    return replace(loop, body=(_perfected(replace(inner, body=(*lets, *inner.body))),))
