"""Move a value that is used once into the statement that uses it."""

from __future__ import annotations

from collections import Counter

from opsmith.ir import walk
from opsmith.ir.expressions import Expr, Var
from opsmith.ir.statements import Allocate, Body, For, Let, Stmt

_MAX_SIZE = 64
_MAX_PENDING = 64


def inline(body: Body) -> Body:
    uses = Counter(node for node in walk.nodes(*walk.all_exprs(body)) if isinstance(node, Var))
    # Subscripts, shapes and loop bounds stay stable.
    fixed = [index for cell in walk.cells(body) for index in cell.indices]
    for stmt in walk.statements(body):
        fixed += walk.own_exprs(stmt) if isinstance(stmt, For | Allocate) else ()
    anchored = walk.variables(*fixed)

    def visit(statements: Body) -> Body:
        done: list[Stmt] = []
        pending: dict[Var, Expr] = {}
        for stmt in statements:
            stmt = walk.map_exprs(stmt, lambda expr: walk.substitute(expr, pending))
            done.append(walk.map_bodies(stmt, visit))
            _forget_changed(pending, stmt)
            if isinstance(stmt, Let) and not stmt.var.mutable and stmt.var not in anchored:
                small = walk.size(stmt.value) <= _MAX_SIZE
                if isinstance(stmt.value, Var) or (uses[stmt.var] == 1 and small):
                    pending[stmt.var] = stmt.value
        return tuple(done)

    return visit(body)


def _forget_changed(pending: dict[Var, Expr], stmt: Stmt) -> None:
    assigned, stored = walk.assigned([stmt]), walk.stored([stmt])
    for age, (var, value) in enumerate(reversed(list(pending.items()))):
        changed = (assigned and assigned & walk.variables(value)) or (
            stored and any(cell.tensor.may_alias(t) for cell in walk.loads(value) for t in stored)
        )
        if changed or age >= _MAX_PENDING:
            del pending[var]
