"""Whether the iterations of a loop may run in any order."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence, Set
from typing import NamedTuple

from opsmith.analysis.call import Call
from opsmith.analysis.linear import constant, slope
from opsmith.analysis.polyhedra import Question
from opsmith.analysis.ranges import Ranges
from opsmith.ir import walk
from opsmith.ir.expressions import Expr, Load, Tensor, Var
from opsmith.ir.statements import Assign, Body, Check, For, If, Reduce, Stmt, Store

_MAX_QUESTIONS = 200


class Access(NamedTuple):
    cell: Load
    writes: bool
    facts: tuple[Expr, ...]


def facts_inside(stmt: Stmt) -> list[tuple[Expr, ...]]:
    """What holds in each of a statement's bodies."""
    match stmt:
        case For(var, start, stop):
            return [((start <= var) & (var < stop),)]
        case If(condition):
            return [(condition,), (~condition,)]
    return [()] * len(walk.bodies(stmt))


def accesses(body: Body, facts: tuple[Expr, ...] = ()) -> Iterator[Access]:
    for stmt in body:
        for cell in walk.loads(*walk.own_exprs(stmt)):
            yield Access(cell, False, facts)
        if isinstance(stmt, Store):
            yield Access(walk.cell_of(stmt), True, facts)
        if isinstance(stmt, Check):
            facts += (stmt.condition,)
        for inner, known in zip(walk.bodies(stmt), facts_inside(stmt), strict=True):
            yield from accesses(inner, facts + known)


class Dependences:
    def __init__(self, body: Body, call: Call) -> None:
        self._ranges = Ranges(body, call)
        self._call = call

    def obstacle(
        self, loop: For, facts: tuple[Expr, ...] = (), *, ignoring: Set[Tensor] = frozenset()
    ) -> str | None:
        """Why the iterations must run in order, if they must. `facts` hold around the loop."""
        if walk.escapes(loop.body):
            return "it may end early"
        shared = walk.stored(loop.body) - walk.allocated(loop.body) - set(ignoring)
        return _carried_number(loop) or self._carried_cell(loop, shared, facts)

    def carries(self, loop: For, tensor: Tensor) -> bool:
        return self._carried_cell(loop, {tensor}, ()) is not None

    def may_swap(self, outer: For, inner: For) -> bool:
        """Whether no iteration depends on one that is earlier in `outer` but later in `inner`."""
        found, local = list(dict.fromkeys(accesses((outer,)))), walk.defined([outer])
        if walk.escapes([outer]) or _carried_number(outer) or len(found) ** 2 > _MAX_QUESTIONS:
            return False
        order = ("lt", outer.var), ("gt", inner.var)
        return not any(x.cell.tensor.tangled for x in found) and not any(
            self._may_meet(x, y, order, local)
            for x in found
            for y in found
            if x.cell.tensor is y.cell.tensor and (x.writes or y.writes)
        )

    def may_coincide(self, cell: Load, other: Access) -> bool:
        """Whether an access may be to a cell whose subscripts do not change meanwhile."""
        pairs = list(zip(cell.indices, other.cell.indices, strict=True))
        if any(constant(x - y) for x, y in pairs):
            return False
        question = Question(self._ranges, self._call)
        question.given(other.facts, (*cell.indices, *other.cell.indices))
        for x, y in pairs:
            question.relate("eq", x, y, frozenset())
        return not question.is_impossible()

    def _carried_cell(self, loop: For, tensors: Set[Tensor], facts: tuple[Expr, ...]) -> str | None:
        local = walk.defined([loop])
        found = list(dict.fromkeys(accesses((loop,), facts)))
        shared = [access for access in found if access.cell.tensor in tensors]
        tangled = {access.cell.tensor for access in found if access.cell.tensor.tangled}
        questions, distinct = 0, [("ne", loop.var)]
        apart = functools.cache(functools.partial(_apart, var=loop.var, local=local))
        for write in (access for access in shared if access.writes):
            tensor = write.cell.tensor
            if tensor.folded or (tensor.tangled and len(tangled) > 1):
                return f"{tensor.name} overlaps itself or another argument"
            for other in (access for access in shared if access.cell.tensor is tensor):
                if any(map(apart, write.cell.indices, other.cell.indices)):
                    continue
                questions += 1
                if questions > _MAX_QUESTIONS or self._may_meet(write, other, distinct, local):
                    verb = "writes" if other.writes else "reads"
                    return f"one iteration may write a cell of {tensor.name} that another {verb}"
        return None

    def _may_meet(
        self, first: Access, second: Access, order: Sequence[tuple[str, Var]], local: Set[Var]
    ) -> bool:
        """`order` has the relations between the counters of the two accesses."""
        question = Question(self._ranges, self._call)
        about = (*(var for _, var in order), *first.cell.indices, *second.cell.indices)
        question.given(first.facts, about)
        question.given(second.facts, about, local)
        for name, var in order:
            question.relate(name, var, var, local)
        for x, y in zip(first.cell.indices, second.cell.indices, strict=True):
            question.relate("eq", x, y, local)
        return not question.is_impossible()


def _carried_number(loop: For) -> str | None:
    local = walk.defined([loop])
    read = walk.variables(*walk.all_exprs(loop.body))
    operations: dict[Var, str] = {}
    for stmt in walk.statements(loop.body):
        if isinstance(stmt, Assign | Reduce) and stmt.var not in local:
            reduces = (
                isinstance(stmt, Reduce) and operations.setdefault(stmt.var, stmt.op) == stmt.op
            )
            if not reduces or stmt.var in read:
                return f"{stmt.var.name} is carried from one iteration to the next"
    return None


def _apart(x: Expr, y: Expr, var: Var, local: Set[Var]) -> bool:
    """The common case, which needs no solver: a subscript that tells the iteration."""
    gap = constant(x - y)
    step = None if (change := slope(x, var, local)) is None else constant(change)
    if gap is None or step is None or abs(step) >> 16:
        return False
    return (gap == 0 and step != 0) or (gap != 0 and (step == 0 or gap % step != 0))
