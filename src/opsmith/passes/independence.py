"""Record for each loop whether its iterations are independent."""

from __future__ import annotations

from dataclasses import replace

from opsmith.analysis.call import Call
from opsmith.analysis.dependence import Dependences, facts_inside
from opsmith.ir import walk
from opsmith.ir.expressions import Expr
from opsmith.ir.statements import Body, For, Function, Schedule, Stmt


def mark_independent(function: Function, call: Call) -> Body:
    dependences = Dependences(function.body, call)

    def marked(stmt: Stmt, facts: tuple[Expr, ...]) -> Stmt:
        if isinstance(stmt, For) and stmt.schedule.obstacle == Schedule().obstacle:
            obstacle = dependences.obstacle(stmt, facts)
            stmt = replace(stmt, schedule=stmt.schedule._replace(obstacle=obstacle))
        known = iter(facts_inside(stmt))
        return walk.map_bodies(stmt, lambda body: visit(body, facts + next(known)))

    def visit(body: Body, facts: tuple[Expr, ...]) -> Body:
        return tuple(marked(stmt, facts) for stmt in body)

    return visit(function.body, ())
