"""Remove the checks that cannot fail, by proof or by one test before the kernel starts."""

from __future__ import annotations

from opsmith.analysis.call import Call
from opsmith.analysis.dependence import facts_inside
from opsmith.analysis.polyhedra import Question
from opsmith.analysis.ranges import Ranges
from opsmith.ir import walk
from opsmith.ir.expressions import Const, Expr, Op
from opsmith.ir.statements import Body, Check, For, Function, Loop, Stmt

_MAX_QUESTIONS = 2000
_MANY = 200
"""Checks outside loops stay, so that a bad call compiles nothing. But many are slow to compile."""


def remove_checks(function: Function, call: Call) -> Body:
    return _Prover(function.body, call).body(function.body, (), repeated=False)


class _Prover:
    def __init__(self, body: Body, call: Call) -> None:
        self._ranges = Ranges(body, call)
        self._call = call
        self._questions = 0

    def body(self, body: Body, facts: tuple[Expr, ...], *, repeated: bool) -> Body:
        done: list[Stmt] = []
        answers: dict[Expr, bool] = {}

        def holds(condition: Expr) -> bool:
            if condition not in answers:
                answers[condition] = self._holds(condition, facts, assuming=repeated)
            return answers[condition]

        def unwrapped(expr: Expr) -> Expr:
            if not isinstance(expr, Op) or expr.name != "wrap":
                return expr
            index, extent = expr.args
            return (
                index + extent
                if self._ranges[index][1] < 0
                else index
                if holds(index >= 0)
                else expr
            )

        for stmt in body:
            stmt = walk.map_exprs(stmt, lambda expr: walk.rewrite(expr, unwrapped))
            if isinstance(stmt, Check):
                if holds(stmt.condition):
                    continue
                if walk.is_stable(stmt.condition):
                    facts += (stmt.condition,)
                    answers[stmt.condition] = True
            known = iter(facts_inside(stmt))
            again = repeated or isinstance(stmt, For | Loop)
            done.append(self._inside(stmt, [facts + each for each in known], again))
        return tuple(done)

    def _inside(self, stmt: Stmt, facts: list[tuple[Expr, ...]], repeated: bool) -> Stmt:
        each = iter(facts)
        return walk.map_bodies(stmt, lambda inner: self.body(inner, next(each), repeated=repeated))

    def _holds(self, condition: Expr, facts: tuple[Expr, ...], *, assuming: bool) -> bool:
        match condition:
            case Const(value):
                return bool(value)
            case Op("le", (x, y)) if (
                x.dtype.is_integer and self._ranges[x][1] <= self._ranges[y][0]
            ):
                return True
        self._questions += 1
        if not assuming and self._questions > _MANY and self._call.knows(condition):
            return self._call.assume(condition)
        if self._questions > _MAX_QUESTIONS or not walk.is_stable(condition):
            return False
        question = Question(self._ranges, self._call)
        question.given(facts, [condition])
        question.require(~condition)
        if question.is_impossible():
            return True
        precondition = question.precondition() if assuming else None
        return precondition is not None and self._call.assume(precondition)
