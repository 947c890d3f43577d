"""Share a great many running totals among copies of their loop.

They would not fit in registers, and the time that LLVM takes to try grows with their square.
"""

from __future__ import annotations

from dataclasses import replace

from opsmith.analysis.call import Call
from opsmith.analysis.operands import needed
from opsmith.analysis.reductions import outer_totals
from opsmith.ir import walk
from opsmith.ir.expressions import Var
from opsmith.ir.statements import (
    Allocate,
    Assign,
    Body,
    Check,
    Exit,
    For,
    Function,
    Reduce,
    Return,
    Stmt,
    Store,
)
from opsmith.passes.simplify.dead import remove_dead_code

_MAX_TOTALS = 64


def split_crowds(function: Function, call: Call) -> Body:
    def split(loop: Stmt) -> Body | None:
        totals = list(outer_totals(loop)) if isinstance(loop, For) else []
        if not isinstance(loop, For) or len(totals) <= _MAX_TOTALS or not _may_repeat(loop):
            return None
        first, second = set(totals[: len(totals) // 2]), set(totals[len(totals) // 2 :])
        halves = *_without(loop, second, stores=True), *_without(loop, first, stores=False)
        return walk.descend(halves, split)

    body = walk.descend(function.body, split)
    return body if body == function.body else remove_dead_code(body)


def _may_repeat(loop: For) -> bool:
    """Whether it runs to its end, reads nothing that it changes, and assigns no outer variable."""
    inside, local = list(walk.statements([loop])), walk.defined([loop])
    outer = [x for x in inside if isinstance(x, Assign | Reduce) and x.var not in local]
    changes = (*outer, *(x for x in inside if isinstance(x, Store)))
    if walk.contains([loop], Check, Allocate, Exit, Return) or walk.contains(outer, Assign):
        return False
    return not walk.may_change(changes, walk.all_exprs([loop]))


def _without(loop: For, totals: set[Var], *, stores: bool) -> Body:
    def rule(stmt: Stmt) -> Body:
        is_total = isinstance(stmt, Reduce) and stmt.var in totals
        return () if is_total or (isinstance(stmt, Store) and not stores) else (stmt,)

    return walk.clone((replace(loop, body=needed(walk.transform(loop.body, rule))),))
