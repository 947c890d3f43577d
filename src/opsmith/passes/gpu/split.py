"""Cut long reductions into pieces, where there are too few totals to keep a GPU busy.

One launch finds each piece's partial totals, and the next merges them. Pieces depend on extents
alone, so the same input gives the same bits.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from opsmith.analysis.call import Call
from opsmith.analysis.layouts import Layouts
from opsmith.analysis.linear import is_invariant
from opsmith.analysis.nests import nested
from opsmith.analysis.reductions import identity, outer_totals
from opsmith.ir import walk
from opsmith.ir.expressions import (
    ZERO,
    Const,
    Expr,
    Load,
    Tensor,
    Var,
    ceil_div,
    maximum,
    minimum,
    product,
    quotient,
)
from opsmith.ir.gpu import BLOCK, NOWHERE
from opsmith.ir.statements import Allocate, Body, Check, For, Function, If, Let, Loop, Reduce, Store
from opsmith.passes.gpu.parallelism import map_parallel
from opsmith.passes.gpu.teams import share_of, wants_teams, whole_nest
from opsmith.passes.strips import INDEPENDENT, fallback, scratch

_THREADS = 1 << 20
"""Several times as many as a large GPU holds at once."""
_TEAM = BLOCK
_PARTIAL_BYTES = 1 << 20
_ALIGNMENT = 16


def split_reductions(function: Function, call: Call) -> Body:
    layouts = Layouts(function)

    def split(loop: For) -> Body:
        nest = whole_nest(loop)
        if outer_totals(loop):
            pieces = _Pieces([], (), nest, layouts)
            return *pieces.sizing, *pieces.two_launches(())
        body = nest[-1].body
        places = [n for n, stmt in enumerate(body) if walk.contains([stmt], For, Loop)]
        if len(places) != 1 or not isinstance(inner := body[places[0]], For):
            return (loop,)
        before, after, summed = body[: places[0]], body[places[0] + 1 :], whole_nest(inner)
        local = walk.defined([loop])
        steady = all(is_invariant(x.start + x.trips, local) for x in summed)
        if not (inner.independent and outer_totals(inner) and steady):
            return (loop,)
        if walk.stored([*before, inner]) or walk.contains([*before, *after], Check):
            return (loop,)
        if walk.contains(body, Allocate):
            return (loop,)
        pieces = _Pieces(nest, before, summed, layouts)
        return *pieces.sizing, If(pieces.wanted > 1, fallback(*pieces.two_launches(after)), (loop,))

    return map_parallel(function.body, split)


class _Pieces:
    def __init__(self, kept: list[For], before: Body, summed: list[For], layouts: Layouts) -> None:
        self._kept, self._before, self._summed = kept, before, summed
        self._totals = outer_totals(summed[0])
        self._in_teams = wants_teams(kept, (summed[0],), layouts)
        body = summed[-1].body
        results, terms = (product(loop.trips for loop in nest) for nest in (kept, summed))
        team = _TEAM if self._in_teams else 1
        least = 1 if wants_teams(summed, body, layouts) else team * share_of(summed)
        # Partial totals take at most 1% of the input, or a megabyte.
        size = sum(var.dtype.size for var in self._totals)
        read = max((cell.dtype.size for cell in walk.cells(body)), default=1)
        fitting = maximum(Const(_PARTIAL_BYTES // size) // results, terms * read // (100 * size))
        useful = minimum(Const(_THREADS // team) // results, terms // least)
        self.wanted = Var("wanted")
        self.sizing = (Let(self.wanted, maximum(minimum(fitting, useful), 1)),)

    def two_launches(self, after: Body) -> Body:
        lets, pieces, parts = self._cut()
        kept, totals = self._kept, self._totals
        place = (*(loop.var - loop.start for loop in kept), *(loop.var for loop in pieces))
        cells = {var: Load(Tensor(var.name, var.dtype), place) for var in totals}
        own = {var: replace(var) for var in totals}
        summing = (
            *self._before,
            *(Let(own[var], identity(name, var.dtype)) for var, name in totals.items()),
            *walk.substitute_all(nested(parts, self._summed[-1].body), own),
            *(Store(cell.tensor, place, own[var]) for var, cell in cells.items()),
        )
        # Failures are reported in the order of the items, which must then be the source's.
        by_rows = self._in_teams or walk.contains(summing, Check)
        merging = nested(pieces, tuple(Reduce(x, name, cells[x]) for x, name in totals.items()))
        shape = [loop.trips for loop in (*kept, *pieces)]
        span = next((span for loop in self._summed for span in loop.spans), NOWHERE)
        return (
            *lets,
            *(scratch(cell.tensor, shape, span) for cell in cells.values()),
            *walk.clone(nested([*kept, *pieces] if by_rows else [*pieces, *kept], summing)),
            *walk.clone(nested(kept, (*self._before, *merging, *after))),
        )

    def _cut(self) -> tuple[Body, Sequence[For], Sequence[For]]:
        """Some definitions, the loops over the pieces, and the loops within one."""
        lets, pieces, parts = list[Let](), list[For](), list[For]()
        wanted: Expr = self.wanted
        for loop in self._summed:
            size, count, piece = Var("size"), Var("count"), Var("piece")
            is_light = loop is self._summed[-1] and share_of(self._summed) > 1
            unit = _ALIGNMENT if is_light else 1
            lets.append(Let(size, maximum(ceil_div(ceil_div(loop.trips, unit), wanted), 1) * unit))
            lets.append(Let(count, ceil_div(loop.trips, size)))
            wanted = maximum(quotient(wanted, count), 1)
            start = loop.start + piece * size
            pieces.append(For(piece, ZERO, count, (), (), INDEPENDENT))
            part = replace(loop, start=start, stop=minimum(start + size, loop.stop))
            parts.append(part.noting("cut into pieces with partial totals"))
        return tuple(lets), pieces, parts
