"""The form that is reversed: each float operation, and each read of what may change, has a name."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from opsmith.analysis.reductions import as_update
from opsmith.gradients.derivation.effects import Accumulate, changes, reads
from opsmith.ir import walk
from opsmith.ir.expressions import Expr, Load, Op, Var, cast
from opsmith.ir.statements import Allocate, Assign, Body, For, Let, Loop, Reduce, Stmt, Store

EXTREMES = frozenset(["min", "max", "lesser", "greater"])


def normalised(body: Body) -> Body:
    """Also, a `Reduce` other than a sum has a variable that its outermost loop alone changes."""
    return _Namer().body(tuple(new for stmt in body for new in _with_own_variables(stmt)))


def _with_own_variables(stmt: Stmt) -> Body:
    """A loop works on copies of the variables that it carries, so their tapes span only itself."""
    if not isinstance(stmt, For):
        return (stmt,)
    read, changed = reads([stmt]), changes((stmt,))
    updates = (each for each in walk.statements([stmt]) if isinstance(each, Assign | Reduce))
    copies = {each.var: replace(each.var) for each in updates if each.var in read & changed}
    loop = walk.substitute_all([stmt], copies)
    for copy in copies.values():
        loop = _as_extreme(loop, copy)
    starts = (Let(copy, var) for var, copy in copies.items())
    return *starts, *loop, *(Assign(var, copy) for var, copy in copies.items())


def _as_extreme(loop: Body, var: Var) -> Body:
    """The terms will be compared with the result, so they must give the same bits every time.

    Those that come from an inner sum may not, since it may be grouped differently.
    """
    inside = list(walk.statements(loop))
    has_state = any(isinstance(s, Allocate | Loop) for s in inside)
    if not var.dtype.is_float or has_state or walk.assigned(loop) & walk.defined(loop):
        return loop
    found: set[str] = set()

    def rule(stmt: Stmt) -> Body:
        if isinstance(stmt, Assign) and stmt.var is var:
            update = as_update(var, stmt.value)
            found.add(update.op if update else "other")
            return (Reduce(var, update.op, cast(update.term, var.dtype)) if update else stmt,)
        if isinstance(stmt, Reduce) and stmt.var is var:
            found.add(stmt.op)
        return (stmt,)

    reducing = walk.transform(loop, rule)
    is_pure = len(found) == 1 and found <= EXTREMES and var not in reads(reducing)
    return reducing if is_pure and not var.dtype.is_half else loop


class _Namer:
    def __init__(self) -> None:
        self._done: list[Stmt] = []
        self._known: dict[Expr, Expr] = {}

    def body(self, body: Body) -> Body:
        for stmt in body:
            stmt = walk.map_exprs(stmt, lambda expr: walk.rewrite(expr, self._named))
            if walk.bodies(stmt):
                steady = {var: self._named(var) for var in _steady(stmt)}
                stmt = walk.map_bodies(walk.substitute_all([stmt], steady)[0], normalised)
            self._done.append(stmt)
            self._note(stmt)
        return tuple(self._done)

    def _named(self, expr: Expr) -> Expr:
        match expr:
            case Load(tensor):
                name = tensor.name
            case Var(name, mutable=True):
                pass
            case Op(name) if expr.dtype.is_float:
                pass
            case _:
                return expr
        if expr not in self._known:
            self._known[expr] = var = Var(name, expr.dtype)
            self._done.append(Let(var, expr))
        return self._known[expr]

    def _note(self, stmt: Stmt) -> None:
        if changed := changes((stmt,)):
            self._known = {
                expr: value
                for expr, value in self._known.items()
                if isinstance(expr, Op) or getattr(expr, "tensor", expr) not in changed
            }
        if isinstance(stmt, Store) and not isinstance(stmt, Accumulate):
            self._known[walk.cell_of(stmt)] = stmt.value


def _steady(stmt: Stmt) -> Iterator[Var]:
    """The mutable variables that a statement reads and leaves alone."""
    moving = walk.assigned([stmt]) | walk.defined([stmt])
    for node in walk.nodes(*walk.all_exprs([stmt])):
        if isinstance(node, Var) and node.mutable and node not in moving:
            yield node
