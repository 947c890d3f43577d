"""Where one loop stores a cheap value and the next overwrites it, let the second recompute it.

Each cell is then written once and never read, which lets a large result pass the cache by.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import pairwise

from opsmith.analysis.call import Call
from opsmith.analysis.operands import written_out
from opsmith.ir import walk
from opsmith.ir.evaluate import MATHS
from opsmith.ir.expressions import Expr, Op
from opsmith.ir.statements import Assign, Body, For, Function, Let, Reduce, Stmt, Store
from opsmith.passes.simplify.dead import remove_dead_code

_MAX_NODES = 48


def recompute(function: Function, call: Call) -> Body:
    def visit(body: Body) -> Body:
        done = [walk.map_bodies(stmt, visit) for stmt in body]
        loops = [n for n, stmt in enumerate(done) if not isinstance(stmt, Let | Assign)]
        for first, second in pairwise(loops):
            for store in (stmt for inner in walk.bodies(done[first]) for stmt in inner):
                if isinstance(store, Store) and (new := _moved(store, done[first : second + 1])):
                    done[first], done[second] = new
        return tuple(done)

    body = visit(function.body)
    return body if body == function.body else remove_dead_code(body)


def _moved(store: Store, stretch: list[Stmt]) -> tuple[For, For] | None:
    first, *between, second = stretch
    if not isinstance(first, For) or not isinstance(second, For) or first.var not in store.indices:
        return None
    bounds = first.start, first.stop
    if bounds != (second.start, second.stop) or not walk.is_stable(*bounds, *store.indices):
        return None
    if not all(isinstance(x, Let | Reduce | Store) for x in (*first.body, *second.body)):
        return None
    lets = [stmt for stmt in first.body if isinstance(stmt, Let) and not stmt.var.mutable]
    value, cell = written_out(lets, store.value), walk.cell_of(store)
    if value is None or not _is_cheap(value) or walk.variables(cell) & walk.defined(first.body):
        return None
    rest = tuple(stmt for stmt in first.body if stmt is not store)
    later = walk.substitute(cell, {first.var: second.var})
    if any(each.tensor.may_alias(store.tensor) for each in walk.cells([*rest, *between])):
        return None
    touching = {each for each in walk.cells(second.body) if each.tensor.may_alias(store.tensor)}
    stores = [n for n, x in enumerate(second.body) if walk.stored([x]) == {store.tensor}]
    stored = walk.stored(stretch)
    if touching != {later} or not stores:
        return None
    if any(each.tensor.may_alias(tensor) for each in walk.loads(value) for tensor in stored):
        return None
    value, count = walk.substitute(value, {first.var: second.var}), stores[0] + 1

    def rule(expr: Expr) -> Expr:
        return value if expr == later else expr

    head = (walk.map_exprs(x, lambda expr: walk.rewrite(expr, rule)) for x in second.body[:count])
    return replace(first, body=rest), replace(second, body=(*head, *second.body[count:]))


def _is_cheap(value: Expr) -> bool:
    """Whether it is small, and none of its variables can change."""
    parts = list(walk.nodes(value))
    costly = any(isinstance(x, Op) and x.name in (*MATHS, "div", "sqrt") for x in parts)
    return len(parts) <= _MAX_NODES and not costly and not any(x.mutable for x in value.variables)
