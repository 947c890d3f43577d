"""Give each tensor that a deep nest sums into its own nest, which can then be a contraction."""

from __future__ import annotations

from opsmith.analysis.call import Call
from opsmith.analysis.nests import nest_from, nested, perfected
from opsmith.analysis.reductions import accumulated
from opsmith.ir import walk
from opsmith.ir.evaluate import MATHS
from opsmith.ir.expressions import Op
from opsmith.ir.statements import Body, For, Function, Let, Stmt, Store
from opsmith.passes.simplify.dead import remove_dead_code


def split_sums(function: Function, call: Call) -> Body:
    return walk.descend(function.body, lambda stmt: _split(stmt) or None)


def _split(loop: Stmt) -> Body:
    if not isinstance(loop, For) or len(nest := nest_from(perfected(loop))) < 3:
        return ()
    body, counters = nest[-1].body, {each.var for each in nest}
    stores = [stmt for stmt in body if isinstance(stmt, Store)]
    lets = [stmt for stmt in body if isinstance(stmt, Let)]
    kept = {frozenset(counters & walk.variables(*store.indices)) for store in stores}
    costly = (x for x in walk.nodes(*walk.all_exprs(lets)) if isinstance(x, Op) and x.name in MATHS)
    if len(kept) < 2 or len(stores) + len(lets) < len(body) or any(costly):
        return ()
    if (totals := accumulated(loop)).keys() != walk.stored(body):
        return ()
    parts = ([s for s in body if not isinstance(s, Store) or s.tensor is x] for x in totals)
    return remove_dead_code(tuple(s for part in parts for s in walk.clone(nested(nest, (*part,)))))
