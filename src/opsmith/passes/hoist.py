"""Move what a loop does not change out of it, so that more nests are perfect.

That is stable definitions, and a choice between two versions of the loops inside.
"""

from __future__ import annotations

from dataclasses import replace

from opsmith.analysis.call import Call
from opsmith.analysis.linear import is_invariant
from opsmith.ir import walk
from opsmith.ir.evaluate import MATHS
from opsmith.ir.expressions import Const, Expr, Load, Op, Var
from opsmith.ir.statements import Body, For, Function, If, Let, Stmt


def hoist(function: Function, call: Call) -> Body:
    def visit(body: Body) -> Body:
        return tuple(new for stmt in body for new in hoisted(stmt))

    def hoisted(stmt: Stmt) -> Body:
        if isinstance(stmt, For) and stmt.schedule.transposes:  # Its two loops are emitted as one.
            return (stmt,)
        return _hoisted(walk.map_bodies(stmt, visit))

    return visit(function.body)


def _hoisted(loop: Stmt) -> Body:
    if not isinstance(loop, For):
        return (loop,)
    local = walk.defined([loop])
    changing = walk.stored(loop.body) | walk.allocated(loop.body)
    outside, inside, names = list[Stmt](), list[Stmt](), dict[Expr, Var]()

    def is_steady(value: Expr) -> bool:
        if isinstance(value, Load) and not value.indices:
            return not any(map(value.tensor.may_alias, changing))
        return is_invariant(value, local)

    def without_maths(expr: Expr) -> Expr:
        if not (isinstance(expr, Op) and _stays_put(expr) and is_invariant(expr, local)):
            return expr
        if expr not in names:
            names[expr] = Var(expr.name, expr.dtype)
            outside.append(Let(names[expr], expr))
        return names[expr]

    for stmt in loop.body:
        if isinstance(stmt, Let) and not stmt.var.mutable and is_steady(stmt.value):
            local.discard(stmt.var)
            outside.append(stmt)
        else:
            inside += walk.rewrite_all([stmt], without_maths)
    match inside:
        case [If(condition) as choice] if is_invariant(condition, local) and _has_loops(choice):
            arms = (walk.clone(_hoisted(replace(loop, body=arm))) for arm in walk.bodies(choice))
            return (*outside, If(condition, *arms))
    return (*outside, replace(loop, body=tuple(inside)))


def _stays_put(expr: Op) -> bool:
    """LLVM moves neither functions that have branches, nor divisions that it fears may trap."""
    divides = expr.name in ("floordiv", "mod") and not isinstance(expr.args[1], Const)
    return divides or expr.name in MATHS


def _has_loops(choice: If) -> bool:
    return all(walk.contains(arm, For) for arm in walk.bodies(choice))
