"""Move stable definitions out of loops that do not change them, so that more nests are perfect."""

from __future__ import annotations

from dataclasses import replace

from opsmith.analysis.call import Call
from opsmith.analysis.linear import is_invariant
from opsmith.ir import walk
from opsmith.ir.statements import Body, For, Function, Let, Stmt


def hoist(function: Function, call: Call) -> Body:
    return walk.transform(function.body, _hoisted)


def _hoisted(loop: Stmt) -> Body:
    if not isinstance(loop, For):
        return (loop,)
    local = walk.defined([loop])
    outside, inside = [], []
    for stmt in loop.body:
        if isinstance(stmt, Let) and not stmt.var.mutable and is_invariant(stmt.value, local):
            local.discard(stmt.var)
            outside.append(stmt)
        else:
            inside.append(stmt)
    return (*outside, replace(loop, body=tuple(inside)))
