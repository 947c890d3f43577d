"""Whether one access may come after another, at the same cell."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Set
from itertools import count
from typing import NamedTuple

from opsmith.analysis.call import Call
from opsmith.analysis.dependence import facts_inside
from opsmith.analysis.polyhedra import Question
from opsmith.analysis.ranges import Ranges
from opsmith.ir import walk
from opsmith.ir.expressions import Const, Expr, Load, Var
from opsmith.ir.statements import Body, For, Loop, Stmt, Store

_MAX_QUESTIONS = 3000


class Access(NamedTuple):
    stmt: Stmt
    cell: Load
    writes: bool
    position: int
    path: tuple[tuple[Stmt, int], ...]
    """The statements around it, each with the number of the body that it is in."""

    @property
    def facts(self) -> list[Expr]:
        return [fact for stmt, arm in self.path for fact in facts_inside(stmt)[arm]]


def accesses(body: Body) -> list[Access]:
    positions = count()

    def visit(statements: Body, path: tuple[tuple[Stmt, int], ...]) -> Iterator[Access]:
        for stmt in statements:
            for cell in walk.loads(*walk.own_exprs(stmt)):
                yield Access(stmt, cell, False, next(positions), path)
            if isinstance(stmt, Store):
                yield Access(stmt, walk.cell_of(stmt), True, next(positions), path)
            for arm, inner in enumerate(walk.bodies(stmt)):
                yield from visit(inner, (*path, (stmt, arm)))

    return list(visit(body, ()))


class Order:
    """Compares the accesses of one run of a body. When in doubt, it answers that they may meet."""

    def __init__(self, whole: Body, call: Call) -> None:
        self._ranges, self._call = Ranges(whole, call), call
        self._questions = 0

    def any_follows(self, first: Access, others: Iterable[Access]) -> bool:
        return any(self.may_follow(first, other) for other in others)

    def may_follow(self, first: Access, second: Access) -> bool:
        if first.cell.tensor is not second.cell.tensor:
            return False
        depth = 0
        for (stmt, arm), (other, other_arm) in zip(first.path, second.path, strict=False):
            if stmt is not other:
                break
            if arm != other_arm:
                return False
            if isinstance(stmt, For | Loop) and self.may_cross(stmt, first, second):
                return True
            depth += 1
        apart = walk.defined([stmt for stmt, _ in second.path[depth:][:1]])
        return first.position < second.position and self._may_meet(first, second, apart)

    def may_cross(self, loop: For | Loop, first: Access, second: Access) -> bool:
        """Whether `second` may reach the cell of `first` in a later iteration of a loop."""
        counter = loop.var if isinstance(loop, For) else None
        pairs = zip(first.cell.indices, second.cell.indices, strict=True)
        if any(x is counter and y is counter for x, y in pairs):
            return False
        return self._may_meet(first, second, walk.defined([loop]), counter)

    def _may_meet(
        self, first: Access, second: Access, apart: Set[Var], rising: Var | None = None
    ) -> bool:
        pairs = list(zip(first.cell.indices, second.cell.indices, strict=True))
        if any(isinstance(x, Const) and isinstance(y, Const) and x != y for x, y in pairs):
            return False
        self._questions += 1
        if self._questions > _MAX_QUESTIONS:
            return True
        question = Question(self._ranges, self._call)
        about = (*first.cell.indices, *second.cell.indices, *([rising] if rising else []))
        question.given(first.facts, about)
        question.given(second.facts, about, apart)
        if rising:
            question.relate("lt", rising, rising, apart)
        for x, y in pairs:
            question.relate("eq", x, y, apart)
        return not question.is_impossible()
