"""Which loops each value of a body changes with, and what it takes to compute one."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence, Set

from opsmith.ir import walk
from opsmith.ir.dtypes import I64
from opsmith.ir.expressions import Expr, Op, Var
from opsmith.ir.statements import Body, Let, Reduce, Stmt, Store

_MAX_NODES = 200


class Movers:
    """For a body that has no loops and stores nothing, in loops with these counters."""

    def __init__(self, body: Body, counters: Set[Var]) -> None:
        self._known = {var: frozenset([var]) for var in counters}
        before = None
        while before != self._known:
            before = dict(self._known)
            for stmt in body:
                # What is set beside a reduction cannot be computed without it.
                movers = counters if _has_effects(stmt) else self.of(*walk.all_exprs([stmt]))
                for var in _changed(stmt):
                    self._known[var] = self._known.get(var, frozenset()) | movers

    def of(self, *exprs: Expr) -> frozenset[Var]:
        return frozenset[Var]().union(*(self._known.get(x, ()) for x in walk.variables(*exprs)))

    def operands(self, body: Body, side: Set[Var], other: Set[Var]) -> Iterator[tuple[int, Expr]]:
        """Where values that change with one side alone meet the rest, with the statement's place.

        Every run of the body computes them.
        """

        def parts(expr: Expr) -> Iterator[Expr]:
            if self.of(expr) & other:
                for part in expr.args if isinstance(expr, Op) else ():
                    yield from parts(part)
            elif self.of(expr) & side:
                yield expr

        for position, stmt in enumerate(body):
            if _has_effects(stmt) or self.of(*_changed(stmt)) & other:
                found = (part for expr in walk.own_exprs(stmt) for part in parts(expr))
                yield from ((position, part) for part in dict.fromkeys(found))


def needed(body: Iterable[Stmt], wanted: Iterable[Var] = ()) -> Body:
    """The statements that store or reduce, or that lead to those or to a wanted variable."""
    kept, live = list[Stmt](), set(wanted)
    for stmt in reversed(tuple(body)):
        if _has_effects(stmt) or _changed(stmt) & live:
            kept.append(stmt)
            live |= walk.variables(*walk.all_exprs([stmt])) | _changed(stmt)
    return tuple(reversed(kept))


def reduces_always(body: Body) -> bool:
    """Whether no reduction is under a condition, so that all operands can be computed first."""
    return not any(walk.contains(inner, Reduce) for stmt in body for inner in walk.bodies(stmt))


def without_effects(stmt: Stmt) -> Body:
    return () if _has_effects(stmt) else (stmt,)


def spelled_out(body: Body) -> Body:
    """With the definitions that subscripts use written into them, so that their steps show."""
    values: dict[Var, Expr] = {}
    used = walk.variables(*walk.cells(body))
    for stmt in walk.statements(body):
        if isinstance(stmt, Let) and stmt.var in used and not stmt.var.mutable:
            value = walk.substitute(stmt.value, values)
            small = walk.size(value) <= _MAX_NODES
            if value.dtype is I64 and small and walk.is_stable(value):
                values[stmt.var] = value
    return walk.substitute_all(body, values) if values else body


def written_out(lets: Sequence[Stmt], value: Expr) -> Expr | None:
    """A value without the variables that some definitions give, if it stays small."""
    for stmt in reversed(lets):
        if not isinstance(stmt, Let) or walk.size(value) > _MAX_NODES:
            return None
        value = walk.substitute(value, {stmt.var: stmt.value})
    return value


def _has_effects(stmt: Stmt) -> bool:
    return walk.contains([stmt], Reduce, Store)


def _changed(stmt: Stmt) -> set[Var]:
    return walk.defined([stmt]) | walk.assigned([stmt])
