"""Let a team of threads run one iteration, such as a row, where its inner loops follow memory.

The team shares out those loops. Every thread runs the rest of the iteration with the same values,
so they all meet at each barrier, and the first alone stores.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from opsmith.analysis.layouts import Layouts
from opsmith.analysis.nests import belongs_inside, innermost_cells, nest_from, perfected
from opsmith.analysis.reductions import identity, outer_totals
from opsmith.ir import walk
from opsmith.ir.expressions import Expr, Var, equal
from opsmith.ir.gpu import Barrier, Combine
from opsmith.ir.statements import Allocate, Body, Check, For, If, Let, Loop, Reduce, Stmt, Store
from opsmith.passes.gpu.items import Items
from opsmith.passes.gpu.packets import Memory

_LIGHT_ITERATIONS = 16


def whole_nest(loop: For) -> list[For]:
    return nest_from(perfected(loop), independent=True)


def wants_teams(outer: Sequence[For], body: Body, layouts: Layouts) -> bool:
    """Whether a team should run each iteration of some loops, and not one thread."""
    cells = innermost_cells(body)
    return any(
        not outer or not belongs_inside(outer[-1], nest[-1], cells, layouts)
        for nest in shared_nests(body, layouts)
    )


def shared_nests(body: Body, layouts: Layouts) -> Iterator[list[For]]:
    for stmt in body:
        if nest := _shared(stmt, layouts):
            yield nest
        else:
            for inner in walk.bodies(stmt):
                yield from shared_nests(inner, layouts)


def share_of(nest: Sequence[For]) -> int:
    """How many iterations are worth a thread."""
    return 1 if walk.contains(nest[-1].body, For, Loop) else _LIGHT_ITERATIONS


def _shared(stmt: Stmt, layouts: Layouts) -> list[For] | None:
    # A thread that failed by itself would leave the others waiting.
    if not isinstance(stmt, For) or not stmt.independent or walk.contains([stmt], Check, Allocate):
        return None
    nest = whole_nest(stmt)
    return None if wants_teams(nest, nest[-1].body, layouts) else nest


class Team(NamedTuple):
    lane: Var
    shift: Expr
    """The logarithm of its width."""
    memory: Memory

    def running(self, body: Body) -> Body:
        cells = walk.cells(body)

        def visit(body: Body, repeated: bool) -> Body:
            return tuple(new for stmt in body for new in together(stmt, repeated))

        def together(stmt: Stmt, repeated: bool) -> Body:
            if nest := _shared(stmt, self.memory.layouts):
                new = self._sharing(nest)
            elif isinstance(stmt, Store):
                new = (If(equal(self.lane, 0), (stmt,)),)
            else:
                again = repeated or isinstance(stmt, For | Loop)
                return (walk.map_bodies(stmt, lambda inner: visit(inner, again)),)
            stored = walk.stored([stmt])
            everywhere, here = (
                sum(any(map(cell.tensor.may_alias, stored)) for cell in each)
                for each in (cells, walk.cells([stmt]))
            )
            alone = not stored or (everywhere == here and not repeated)
            return new if alone else (Barrier(), *new, Barrier())

        return visit(body, False)

    def _sharing(self, nest: list[For]) -> Body:
        totals = outer_totals(nest[0])
        own = {var: replace(var) for var in totals}
        items = Items(nest, walk.substitute_all(nest[-1].body, own), self.memory)
        return (
            *(Let(own[var], identity(name, var.dtype)) for var, name in totals.items()),
            *items.sizing,
            *items.shared(self.lane, self.shift),
            *(Combine(own[var], own[var], name) for var, name in totals.items()),
            *(Reduce(var, name, own[var]) for var, name in totals.items()),
        )
