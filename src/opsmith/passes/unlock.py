"""Release Python's lock before long loops."""

from __future__ import annotations

from opsmith.analysis.call import Call
from opsmith.analysis.work import LONG, is_predictable, work
from opsmith.ir import walk
from opsmith.ir.expressions import product, some
from opsmith.ir.statements import Body, For, Function, If, Loop, Stmt, Unlock

_MANY_CELLS = 1 << 12


def unlock(function: Function, call: Call) -> Body:
    large = some(product(argument.shape) >= _MANY_CELLS for argument in function.arguments)

    def visit(body: Body) -> Body:
        return tuple(new for stmt in body for new in unlocked(stmt))

    def unlocked(stmt: Stmt) -> Body:
        if not isinstance(stmt, For | Loop):
            return (walk.map_bodies(stmt, visit),)
        if walk.contains([stmt], Loop):
            return Unlock(), stmt
        long = work((stmt,)) >= LONG
        return If(long if is_predictable((stmt,)) else long | large, (Unlock(),)), stmt

    return visit(function.body)
