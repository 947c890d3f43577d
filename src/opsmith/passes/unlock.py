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

    def unlocked(stmt: Stmt) -> Body | None:
        if not isinstance(stmt, For | Loop):
            return None
        if walk.contains([stmt], Loop):
            return Unlock(), stmt
        long = work((stmt,)) >= LONG
        return If(long if is_predictable((stmt,)) else long | large, (Unlock(),)), stmt

    return walk.descend(function.body, unlocked)
