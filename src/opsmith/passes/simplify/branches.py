"""Jumps to plain branches, and small branches to selections."""

from __future__ import annotations

from collections.abc import Set
from dataclasses import replace

from opsmith.analysis.work import own_cost
from opsmith.ir import walk
from opsmith.ir.expressions import Expr, Var, select
from opsmith.ir.statements import Assign, Block, Body, Exit, If, Label, Let, Stmt

_CHEAP = 15
_MAX_NESTING = 40


def remove_exits(body: Body, following: Set[Label] = frozenset(), depth: int = 0) -> Body:
    """`following` are the labels that control reaches anyway from the end of the body."""
    done: list[Stmt] = []
    for position, stmt in enumerate(body):
        rest = body[position + 1 :]
        if isinstance(stmt, If) and rest and depth < _MAX_NESTING:
            if _jumps(stmt.then):
                stmt, rest = replace(stmt, otherwise=stmt.otherwise + rest), ()
            elif _jumps(stmt.otherwise):
                stmt, rest = replace(stmt, then=stmt.then + rest), ()
        goes_on = rest and not (isinstance(rest[0], Exit) and rest[0].label in following)
        labels = frozenset() if goes_on else following
        match stmt:
            case Exit(label):
                return tuple(done if label in following else [*done, stmt])
            case Block(label, inner):
                inner = remove_exits(inner, {*labels, label}, depth)
                done += [Block(label, inner)] if label in walk.exits(inner) else inner
            case If(condition, then, otherwise):
                arms = (remove_exits(arm, labels, depth + 1) for arm in (then, otherwise))
                done.append(If(condition, *arms))
            case _:
                done.append(walk.map_bodies(stmt, remove_exits))
        if not rest:
            break
    return tuple(done)


def _jumps(body: Body) -> bool:
    return walk.terminates(body) and bool(walk.exits(body))


def select_instead(body: Body) -> Body:
    return walk.transform(body, _as_selections)


def _as_selections(stmt: Stmt) -> Body:
    if not isinstance(stmt, If):
        return (stmt,)
    both = stmt.then + stmt.otherwise
    if not all(isinstance(each, Let | Assign) for each in both) or walk.loads(
        *walk.all_exprs(both)
    ):
        return (stmt,)
    if sum(own_cost(each) - 1 for each in both) > _CHEAP:
        return (stmt,)
    test = Var("test", stmt.condition.dtype)
    lets: list[Stmt] = [Let(test, stmt.condition)]
    then, otherwise = (_final_values(arm, lets) for arm in (stmt.then, stmt.otherwise))
    changed = [var for var in then | otherwise if var not in walk.defined(both)]
    choices = (select(test, then.get(var, var), otherwise.get(var, var)) for var in changed)
    return (*lets, *map(Assign, changed, choices))


def _final_values(arm: Body, lets: list[Stmt]) -> dict[Var, Expr]:
    values: dict[Var, Expr] = {}
    for stmt in arm:
        assert isinstance(stmt, Let | Assign)
        lets.append(
            Let(new := Var(stmt.var.name, stmt.var.dtype), walk.substitute(stmt.value, values))
        )
        values[stmt.var] = new
    return values
