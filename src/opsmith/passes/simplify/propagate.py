"""Carry known values forward, and give each value that is assigned in line a name of its own."""

from __future__ import annotations

from dataclasses import replace

from opsmith.ir import walk
from opsmith.ir.expressions import TRUE, Const, Expr, Load, Var
from opsmith.ir.statements import Assign, Body, Check, For, If, Let, Loop, Reduce, Stmt
from opsmith.language.code import is_repeatable

_MAX_HELD = 128


def propagate(body: Body) -> Body:
    return _propagate(body, {}, {})


def _propagate(body: Body, values: dict[Var, Expr], outer: dict[Expr, Var]) -> Body:
    """`outer` has the variables that already hold a stable value, or a cell's present value."""
    done: list[Stmt] = []
    held, own = dict(outer), set()
    for stmt, changes_later in zip(body, _changed_in_place(body), strict=True):
        stmt = walk.map_exprs(stmt, lambda expr: walk.substitute(expr, values))
        if isinstance(stmt, Let) or (isinstance(stmt, Assign) and stmt.var in own):
            own.add(stmt.var)
            if not changes_later and (is_repeatable(stmt.value) or stmt.value in held):
                values[stmt.var] = held.get(stmt.value, stmt.value)
                continue
            values[stmt.var] = new = replace(stmt.var, mutable=changes_later)
            done.append(Let(new, stmt.value))
            if not changes_later and (isinstance(stmt.value, Load) or walk.is_stable(stmt.value)):
                held[stmt.value] = new
            continue
        written = walk.stored([stmt])
        after = held if not written else {
            value: var for value, var in list(held.items())[-_MAX_HELD:]
            if not (isinstance(value, Load) and any(map(value.tensor.may_alias, written)))
        }  # fmt: skip
        done += _statement(stmt, values, after if isinstance(stmt, For | Loop) else held)
        held = after
        if walk.terminates(tuple(done[-1:])):
            break
    return tuple(done)


def _statement(stmt: Stmt, values: dict[Var, Expr], held: dict[Expr, Var]) -> Body:
    match stmt:
        case Assign(var, value) | Reduce(var, _, value):
            target = values[var]
            assert isinstance(target, Var)
            idle = isinstance(stmt, Assign) and value is target
            return () if idle else (replace(stmt, var=target),)
        case Check(condition) if condition == TRUE:
            return ()
        case If(Const(holds), then, otherwise):
            return _propagate(then if holds else otherwise, values, held)
    return (walk.map_bodies(stmt, lambda inner: _propagate(inner, values, held)),)


def _changed_in_place(body: Body) -> list[bool]:
    """For each definition or assignment, whether a nested statement changes the value it gives."""
    changed: set[Var] = set()
    answers = []
    for stmt in reversed(body):
        if isinstance(stmt, Let | Assign):
            answers.append(stmt.var in changed)
            changed.discard(stmt.var)
        else:
            answers.append(False)
            changed |= walk.assigned([stmt])
    return answers[::-1]
