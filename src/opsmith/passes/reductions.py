"""Turn assignments that accumulate into `Reduce`s, and give float totals room to stay accurate."""

from __future__ import annotations

from opsmith.analysis.call import Call
from opsmith.analysis.reductions import Update, as_update
from opsmith.ir import walk
from opsmith.ir.dtypes import F32, F64
from opsmith.ir.expressions import Var, cast
from opsmith.ir.statements import Assign, Block, Body, For, Function, Let, Loop, Reduce, Stmt


def recognise_reductions(function: Function, call: Call) -> Body:
    return _visit(function.body)


def _visit(body: Body) -> Body:
    return tuple(new for stmt in body for new in _recognised(stmt))


def _recognised(stmt: Stmt) -> Body:
    looping = isinstance(stmt, For | Loop | Block) and walk.contains([stmt], For, Loop)
    updates = _updates(stmt) if looping and not walk.exits([stmt]) else {}
    before: list[Stmt] = []
    after: list[Stmt] = []
    totals = {}
    for var, found in updates.items():
        dtype = max((update.term.dtype for update in found), key=lambda each: each.bits)
        dtype = F64 if (found[0].op, dtype) == ("add", F32) else dtype
        totals[var] = total = var if dtype is var.dtype else Var(var.name, dtype, mutable=True)
        if total is not var:
            before.append(Let(total, cast(var, dtype)))
            after.append(Assign(var, cast(total, var.dtype)))

    def rule(each: Stmt) -> Body:
        if not isinstance(each, Assign) or each.var not in totals:
            return (each,)
        update, total = as_update(each.var, each.value), totals[each.var]
        assert update
        term = update.term if update.op == "add" else cast(update.term, total.dtype)
        return (Reduce(total, update.op, term),)

    reducing = walk.transform([stmt], rule)[0] if totals else stmt
    return (*before, walk.map_bodies(reducing, _visit), *after)


def _updates(stmt: Stmt) -> dict[Var, list[Update]]:
    """The outer variables that the statement only reduces into, each with one operation."""
    updates: dict[Var, list[Update]] = {}
    excluded = walk.defined([stmt])
    for each in walk.statements([stmt]):
        if isinstance(each, Assign) and (update := as_update(each.var, each.value)):
            updates.setdefault(each.var, []).append(update)
            excluded |= walk.variables(update.term)
        else:
            excluded |= walk.variables(*walk.own_exprs(each))
            excluded |= {each.var} if isinstance(each, Assign) else set()
    return {
        var: found
        for var, found in updates.items()
        if var not in excluded and len({update.op for update in found}) == 1
    }
