"""Rough costs, in units of which `PER_GRAIN` make one simple operation on an element."""

from __future__ import annotations

from collections.abc import Mapping, Set

from opsmith.analysis.linear import is_invariant, tidied
from opsmith.ir import walk
from opsmith.ir.evaluate import MATHS
from opsmith.ir.expressions import ZERO, Const, Expr, Load, Op, Var, maximum
from opsmith.ir.statements import Body, For, Let, Loop, Stmt, Store

PER_GRAIN = 8
LONG = 1 << 23
"""Worth releasing Python's lock for. Getting it back from a busy thread takes milliseconds."""
_SCALAR_PENALTY = 8
_UNKNOWN_TRIPS = 32
_IDLE_LANES = 16
"""What the ends of a vector loop cost, which matters where rows are short."""
_MAX_NODES = 64
_DIVISIONS = "div", "sqrt", "floordiv", "quotient", "mod"


def cost(expr: Expr) -> int:
    """Of one lane of vector code."""
    match expr:
        case Load():
            return expr.dtype.size
        case Op(name, args):
            own = 16 if name in MATHS else 4 if name in _DIVISIONS else 1
            return own + sum(map(cost, args))
    return 0


def own_cost(stmt: Stmt) -> int:
    if isinstance(stmt, Store):
        return stmt.value.dtype.size + cost(stmt.value)
    return 1 if isinstance(stmt, For) else 1 + sum(map(cost, walk.own_exprs(stmt)))


def work(body: Body, *, in_vectors: bool = False) -> Expr:
    """The cost of running the body, as an expression that can be evaluated before it."""
    return _work(body, walk.defined(body), {}, 1 if in_vectors else _SCALAR_PENALTY)


def is_predictable(body: Body) -> bool:
    """Whether no loop's length depends on data."""
    data: set[Var] = set()
    for stmt in walk.statements(body):
        if isinstance(stmt, Let) and not is_invariant(stmt.value, data):
            data.add(stmt.var)
        if isinstance(stmt, Loop) or (isinstance(stmt, For) and not is_invariant(stmt.trips, data)):
            return False
    return True


def _given(loop: For, typical: Mapping[Var, Expr], local: Set[Var]) -> Expr | None:
    cost = loop.cost and walk.substitute(loop.cost, typical)
    return cost if cost and is_invariant(cost, local) else None


def _work(body: Body, local: Set[Var], outer: Mapping[Var, Expr], penalty: int) -> Expr:
    typical, fixed, total = dict(outer), 0, ZERO
    for stmt in body:
        fixed += own_cost(stmt) * penalty
        if isinstance(stmt, Let) and not stmt.var.mutable and stmt.var.dtype.is_integer:
            value = walk.substitute(stmt.value, typical)
            if is_invariant(value, local) and walk.size(value) < _MAX_NODES:
                typical[stmt.var] = value
        elif isinstance(stmt, For) and (given := _given(stmt, typical, local)):
            total += given
        elif isinstance(stmt, For):
            start, length = (
                walk.substitute(x, typical) for x in (stmt.start, stmt.stop - stmt.start)
            )
            length = tidied(length)
            trips = maximum(length, 0) if is_invariant(length, local) else Const(_UNKNOWN_TRIPS)
            middle = {stmt.var: start + trips // 2} if is_invariant(start, local) else {}
            is_vector = stmt.schedule.vector
            each = _work(stmt.body, local, typical | middle, 1 if is_vector else penalty)
            total += (trips + _IDLE_LANES * is_vector) * each
        else:
            parts = [_work(inner, local, typical, penalty) for inner in walk.bodies(stmt)]
            if parts:
                total += maximum(parts[0], parts[-1]) * (
                    _UNKNOWN_TRIPS if isinstance(stmt, Loop) else 1
                )
    return total + fixed
