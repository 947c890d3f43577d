"""Computing a contraction's operands for a tile beforehand, into dense scratch tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from opsmith.analysis.layouts import MAX_INTERLEAVE, Layouts
from opsmith.analysis.nests import nested, unravelled
from opsmith.analysis.operands import needed, without_effects
from opsmith.ir import walk
from opsmith.ir.dtypes import BOOL
from opsmith.ir.expressions import (
    ZERO,
    Expr,
    Load,
    Tensor,
    Var,
    ceil_div,
    const,
    maximum,
    minimum,
    product,
    quotient,
)
from opsmith.ir.source import Span
from opsmith.ir.statements import Allocate, Body, For, Let, Stmt, Store
from opsmith.passes.strips import INDEPENDENT, PLANNED, Extent, Stage, scratch

_LANES = PLANNED._replace(vector=True, blocked=True)


class Joined:
    """Some loops, counted through in row-major order as if they were one."""

    def __init__(self, loops: Sequence[For]) -> None:
        self._loops, self.last, self.counters = loops, loops[-1], {loop.var for loop in loops}
        self.loop = self.last
        if len(loops) > 1:
            count = product(loop.trips for loop in loops)
            spans = tuple(span for loop in loops for span in loop.spans)
            whole = replace(self.last, var=Var("position"), start=ZERO, stop=count, spans=spans)
            self.loop = whole.noting("joined")

    @property
    def counting(self) -> Body:
        """Defines the counters from that of the whole."""
        return () if self.loop is self.last else _counting(self.loop.var, self._loops)

    def in_runs(self, part: For, inside: Callable[[For], Body]) -> Body:
        """A part of the whole, as runs of the last loop. `inside` builds the code around one."""
        if self.loop is self.last:
            return inside(part)
        last, run, first = self.last, Var("run"), Var("first")
        start, stop = maximum(part.start - first, 0), minimum(part.stop - first, last.trips)
        body = inside(replace(part, var=last.var, start=last.start + start, stop=last.start + stop))
        body = walk.substitute_all(body, {part.var: first + (last.var - last.start)})
        body = (Let(first, run * last.trips), *_counting(run, self._loops[:-1]), *body)
        bounds = quotient(part.start, last.trips), ceil_div(part.stop, last.trips)
        return (For(run, *bounds, body, (), PLANNED),)


def _counting(position: Expr, loops: Sequence[For]) -> Body:
    counts = unravelled(position, [loop.trips for loop in loops])
    return tuple(Let(loop.var, loop.start + n) for loop, n in zip(loops, counts, strict=True))


class Pack:
    """Operands of one side that change with the same summed loops, each at its place in a body.

    They are computed along the loop in which their cells are adjacent. With `in_lanes`, the side's
    own loop must move fastest in the result, which may then take a transposition.
    """

    def __init__(
        self,
        body: Body,
        operands: Sequence[tuple[int, Expr]],
        side: Joined,
        extents: Sequence[Extent],
        layouts: Layouts,
        in_lanes: bool,
    ) -> None:
        *summed, own = extents
        self._body, self._side, self._part = body, side, replace(own.loop, spans=())
        self._operands = operands
        self._summed = [replace(loop, schedule=PLANNED, spans=()) for loop, _ in summed]
        self._along = _adjacent(self._computing(lambda _, x: _kept(x)), side, summed, layouts)
        others = [each for each in summed if each is not self._along]
        self._extents = [own, *others, self._along] if self._along else [*summed, own]
        place = tuple(loop.var - loop.start for loop, _ in self._extents)
        self._cells = {x: Load(Tensor("operand", x[1].dtype), place) for x in operands}
        self._stages: dict[tuple[int, Expr], Stage] = {}
        if self._along and in_lanes:
            self._turn(extents, layouts)

    def _turn(self, extents: Sequence[Extent], layouts: Layouts) -> None:
        known = {loop.var for loop, _ in extents}
        inner = walk.defined(self._body) | (self._side.counters - known)
        for operand, cell in list(self._cells.items()):
            if isinstance(source := operand[1], Load) and not walk.variables(source) & inner:
                self._stages[operand] = Stage(source, extents, layouts)
                del self._cells[operand]
            else:
                room = scratch(cell.tensor, [x.room for x in self._extents], self._span)
                self._stages[operand] = Stage(cell, extents, layouts.with_scratch(room))

    @property
    def _span(self) -> Span:
        return self._side.last.spans[0]

    @property
    def cells(self) -> dict[tuple[int, Expr], Load]:
        """Where each operand is, once this is filled."""
        return self._cells | {operand: stage.cell for operand, stage in self._stages.items()}

    @property
    def loops(self) -> list[For]:
        """Those that reach every cell."""
        return [*self._summed, replace(self._part, schedule=PLANNED)]

    def allocations(self) -> tuple[Allocate, ...]:
        shape = [room for _, room in self._extents]
        computed = (scratch(cell.tensor, shape, self._span) for cell in self._cells.values())
        return (*computed, *(stage.allocation(self._span) for stage in self._stages.values()))

    def filling(self) -> Body:
        turning = (stmt for stage in self._stages.values() for stmt in stage.filling())
        return (*(walk.clone(self._loops()) if self._cells else ()), *turning)

    def clearing(self, stop: Expr) -> Body:
        """Zeros in the lanes from the end of the side's part, where leftovers could be slow."""
        stores = (Store(x.tensor, x.indices, const(0, x.dtype)) for x in self.cells.values())
        lanes = replace(self._part, start=self._part.stop, stop=stop, schedule=_LANES)
        return walk.clone(nested([lanes, *self._summed], tuple(stores)))

    def _loops(self) -> Body:
        def storing(position: int, value: Expr) -> Body:
            cell = self._cells.get((position, value))
            return (Store(cell.tensor, cell.indices, value),) if cell else ()

        body, part = self._computing(storing), self._part
        if self._along:
            summed = [replace(x, schedule=INDEPENDENT, spans=()) for x, _ in self._extents[1:]]
            body = (*self._side.counting, *nested(summed, body))
            return (replace(part, body=body, schedule=PLANNED),)
        # A mask then serves a whole inner loop.
        tests = [x for x in walk.nodes(*walk.all_exprs(body)) if x.dtype is BOOL]
        body = nested(sorted(self._summed, key=lambda x: x.var not in walk.variables(*tests)), body)
        return self._side.in_runs(part, lambda run: (replace(run, body=body, schedule=_LANES),))

    def _computing(self, using: Callable[[int, Expr], Body]) -> Body:
        done: list[Stmt] = []
        for position, stmt in enumerate(self._body):
            done += (new for x in self._operands if x[0] == position for new in using(*x))
            done += without_effects(stmt)
        return needed(done)


def _kept(value: Expr) -> Body:
    return (Store(Tensor("operand", value.dtype), (), value),)


def _adjacent(
    body: Body, side: Joined, summed: Sequence[Extent], layouts: Layouts
) -> Extent | None:
    """The summed loop to compute along, unless the side's own is as good."""
    local, cells = walk.defined(body), walk.loads(*walk.all_exprs(body))

    def cost(var: Var) -> int:
        steps = [layouts.step(cell, var, local) for cell in cells]
        near = [abs(x) for x in steps if x is not None and -1 <= x <= MAX_INTERLEAVE]
        return sum(near) + (len(steps) - len(near)) * 2 * MAX_INTERLEAVE

    moving = [x for x in summed[::-1] if x.loop.var in walk.variables(*cells)]
    best = min(moving, key=lambda each: cost(each.loop.var), default=None)
    own = cost(side.last.var)
    is_far = own > MAX_INTERLEAVE * len(cells)
    return best if best and is_far and cost(best.loop.var) < own else None
