"""Accesses that a tile can copy beforehand, and nests that have the shape of a matrix product."""

from __future__ import annotations

from collections.abc import Sequence, Set
from dataclasses import replace
from typing import NamedTuple

from opsmith.analysis.layouts import MAX_INTERLEAVE, Layouts
from opsmith.analysis.linear import is_invariant, slope
from opsmith.analysis.nests import nest_from, perfected
from opsmith.analysis.operands import Movers, reduces_always, spelled_out
from opsmith.ir import walk
from opsmith.ir.expressions import Load, Var
from opsmith.ir.statements import Allocate, Body, Check, For, Loop, Reduce, Store


def copyable(body: Body, local: Set[Var]) -> list[Load]:
    """The accesses that every run of a body makes, at places that no `local` variable affects.

    If one is stored, it is the only cell of its tensor that the body touches.
    """
    if walk.contains(body, Check) or walk.escapes(body):
        return []
    certain = walk.loads(*(expr for stmt in body for expr in walk.own_exprs(stmt)))
    certain += [walk.cell_of(stmt) for stmt in body if isinstance(stmt, Store)]
    stored, cells = walk.stored(body), set(walk.cells(body))
    return [
        cell
        for cell in dict.fromkeys(certain)
        if not cell.tensor.tangled and all(is_invariant(index, local) for index in cell.indices)
        if cell.tensor not in stored or {x for x in cells if x.tensor is cell.tensor} == {cell}
    ]


def crosswise(lanes: For, inner: For, layouts: Layouts) -> list[Load]:
    """The accesses whose cells are adjacent along an inner loop, and far apart along the lanes."""
    local = walk.defined(lanes.body) - {inner.var}
    if inner not in lanes.body or not is_invariant(inner.trips + inner.start, local | {lanes.var}):
        return []
    return [
        cell
        for cell in copyable(inner.body, local)
        if layouts.step(cell, inner.var, local) == 1
        if slope(layouts.offset(cell), lanes.var, frozenset()) is not None
        if layouts.step(cell, lanes.var, local) not in range(-1, MAX_INTERLEAVE + 1)
    ]


class Contraction(NamedTuple):
    """Totals for each row and column, whose terms use what they load in every row or column."""

    outer: list[For]
    rows: For
    columns: For
    before: Body
    summed: list[For]
    after: Body
    all_rows: list[For]
    """The outer loops that move the same operands as `rows` does, and then that."""
    all_columns: list[For]

    @property
    def term(self) -> Body:
        return self.summed[-1].body

    @property
    def batches(self) -> list[For]:
        """The outer loops that count neither rows nor columns."""
        joined = {loop.var for loop in self.all_rows + self.all_columns}
        return [loop for loop in self.outer if loop.var not in joined]


def as_contraction(loop: For, layouts: Layouts) -> Contraction | None:
    kept = nest_from(perfected(loop), independent=True)
    body, local = kept[-1].body, walk.defined([loop])
    places = [n for n, stmt in enumerate(body) if walk.contains([stmt], For, Loop)]
    if len(kept) < 2 or len(places) != 1 or not isinstance(first := body[places[0]], For):
        return None
    before, after = body[: places[0]], body[places[0] + 1 :]
    summed = nest_from(perfected(first), independent=True)
    term = summed[-1].body
    if not first.independent or walk.contains(body, Check, Allocate) or walk.escapes(body):
        return None
    if walk.stored([*before, first]) or walk.assigned(body) - local or _is_ragged(summed, local):
        return None
    if not walk.contains(term, Reduce) or walk.contains(term, For, Loop):
        return None
    if any(cell.tensor.tangled for cell in walk.cells(body)):
        return None
    plain = spelled_out((*before, *term))
    before, term = plain[: len(before)], plain[len(before) :]
    summed[-1] = replace(summed[-1], body=term)
    if not (sides := _rows_and_columns(kept, (*before, *term), summed, layouts)):
        return None
    rows, columns = (side[-1] for side in sides)
    outer = [each for each in kept if each is not rows and each is not columns]
    return Contraction(outer, rows, columns, before, summed, after, *sides)


def _is_ragged(loops: Sequence[For], local: Set[Var]) -> bool:
    return not all(is_invariant(x, local) for loop in loops for x in (loop.start, loop.stop))


def _rows_and_columns(
    kept: Sequence[For], body: Body, summed: Sequence[For], layouts: Layouts
) -> tuple[list[For], list[For]] | None:
    """The columns are best adjacent in the result."""
    movers = Movers(body, {loop.var for loop in (*kept, *summed)})
    uses = [movers.of(cell) for cell in walk.cells(summed[-1].body)]
    streams = [used for used in uses if any(loop.var in used for loop in summed)]
    stores = (stmt for stmt in walk.statements(kept[-1].body) if isinstance(stmt, Store))
    results = [walk.cell_of(stmt) for stmt in stores]
    may_join = reduces_always(body)

    def is_adjacent(loop: For) -> bool:
        return any(layouts.step(cell, loop.var, frozenset()) == 1 for cell in results)

    def moved(loop: For) -> set[int]:
        return {n for n, used in enumerate(streams) if loop.var in used}

    def side(last: For) -> list[For]:
        return [*(x for x in kept if may_join and x is not last and moved(x) == moved(last)), last]

    pairs = ((i, j) for j in sorted(kept, key=is_adjacent)[::-1] for i in kept[::-1])
    suiting = ((i, j) for i, j in pairs if moved(i) and moved(j) and not moved(i) & moved(j))
    return next(((side(i), side(j)) for i, j in suiting), None)
