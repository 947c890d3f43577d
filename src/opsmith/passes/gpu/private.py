"""Give each team a slot in the scratch tensors that iterations allocate for themselves."""

from __future__ import annotations

from dataclasses import replace

from opsmith.analysis.nests import looped
from opsmith.ir import walk
from opsmith.ir.expressions import ZERO, Const, Expr, Load, Var, const, maximum, product
from opsmith.ir.statements import Allocate, Body, Stmt, Store
from opsmith.passes.strips import INDEPENDENT, scratch

_MAX_BYTES = 256 << 20


class Private:
    def __init__(self, body: Body, *, in_teams: bool) -> None:
        self._in_teams = in_teams
        self.slot, self.slots = Var("team"), Var("teams")
        found = [stmt for stmt in walk.statements(body) if isinstance(stmt, Allocate)]
        self.tensors = {stmt.tensor: replace(stmt.tensor) for stmt in found}
        self.allocations = tuple(
            scratch(self.tensors[x.tensor], self._with(self.slots, x.shape), x.span) for x in found
        )
        size = sum((product(x.shape) * x.tensor.dtype.size for x in found), ZERO)
        self.most = maximum(Const(_MAX_BYTES) // maximum(size, 1), 1)
        """How many teams there is room for."""
        self.body = walk.rewrite_all(walk.transform(body, _cleared), self._moved) if found else body

    def _with(self, slot: Expr, axes: tuple[Expr, ...]) -> tuple[Expr, ...]:
        """Adjacent threads should reach adjacent cells."""
        return (slot, *axes) if self._in_teams else (*axes, slot)

    def _moved(self, expr: Expr) -> Expr:
        if isinstance(expr, Load) and expr.tensor in self.tensors:
            return Load(self.tensors[expr.tensor], self._with(self.slot, expr.indices))
        return expr


def _cleared(stmt: Stmt) -> Body:
    if not isinstance(stmt, Allocate):
        return (stmt,)
    if stmt.written == tuple((ZERO, extent) for extent in stmt.shape):
        return ()
    counters = tuple(Var("cell") for _ in stmt.shape)
    clearing = Store(stmt.tensor, counters, const(0, stmt.tensor.dtype))
    return (looped(counters, stmt.shape, clearing, schedule=INDEPENDENT),)
