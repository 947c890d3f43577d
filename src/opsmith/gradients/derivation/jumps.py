"""Turn the jumps and `while` loops that a gradient passes through into flags and counted loops."""

from __future__ import annotations

from collections.abc import Set
from dataclasses import replace

from opsmith.gradients.derivation.effects import Name, dry_run, target, underivable
from opsmith.ir import walk
from opsmith.ir.dtypes import BOOL
from opsmith.ir.expressions import FALSE, TRUE, ZERO, Expr, Var, some
from opsmith.ir.statements import Assign, Block, Body, Exit, For, If, Label, Let, Loop, Stmt


def without_jumps(body: Body, varied: Set[Name]) -> Body:
    flags: dict[Label, Var] = {}

    def stays(stmt: Stmt) -> Expr:
        leaving = walk.exits([stmt])
        return ~some(flag for label, flag in flags.items() if label in leaving)

    def visit(statements: Body) -> Body:
        done: list[Stmt] = []
        for position, stmt in enumerate(statements):
            done += lowered(stmt)
            if walk.exits([stmt]) and (rest := statements[position + 1 :]):
                return (*done, If(stays(stmt), visit(rest)))
        return tuple(done)

    def lowered(stmt: Stmt) -> Body:
        if isinstance(stmt, Exit):
            return (Assign(flags[stmt.label], TRUE),)
        if not any(target(each) in varied for each in walk.statements([stmt])):
            return _confined(stmt, {label: (Assign(flag, TRUE),) for label, flag in flags.items()})
        match stmt:
            case Block(label, inner):
                flags[label] = Var("left", BOOL, mutable=True)
                return Let(flags[label], FALSE), *visit(inner)
            case Loop():
                *counting, loop = _counted(stmt)
                return *counting, *lowered(loop)
            case For() if walk.exits([stmt]):
                return (replace(stmt, body=(If(stays(stmt), visit(stmt.body)),)),)
        return (walk.map_bodies(stmt, visit),)

    return visit(body)


def _confined(stmt: Stmt, first: dict[Label, Body]) -> Body:
    """A jump out of the statement does what `first` has for it, and goes only to its end."""
    leaving, end = walk.exits([stmt]), Label()

    def rule(each: Stmt) -> Body:
        if isinstance(each, Exit) and each.label in leaving:
            return *first.get(each.label, ()), Exit(end)
        return (each,)

    return (Block(end, walk.transform([stmt], rule)),) if leaving else (stmt,)


def _counted(loop: Loop) -> Body:
    count, trips = Var("count", mutable=True), Var("trips")
    (counting,) = _confined(replace(loop, body=(Assign(count, count + 1), *loop.body)), {})
    if (rehearsal := dry_run(counting, count)) is None:
        raise underivable("the length of this loop depends on cells that it writes", loop.span)
    counted = For(Var("step"), ZERO, trips, loop.body, (loop.span,))
    return Let(count, ZERO), *rehearsal, Let(trips, count), counted
