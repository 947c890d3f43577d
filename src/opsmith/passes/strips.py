"""What the tiling passes share: strips, per-iteration scratch and staged copies."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from opsmith.analysis.layouts import Layouts
from opsmith.analysis.linear import is_invariant
from opsmith.analysis.nests import nested
from opsmith.analysis.work import work
from opsmith.ir import walk
from opsmith.ir.expressions import ZERO, Const, Expr, Load, Tensor, Var, ceil_div, maximum, minimum
from opsmith.ir.source import Span
from opsmith.ir.statements import Allocate, Body, For, Let, Schedule, Stmt, Store

INDEPENDENT = Schedule(None)
BRIEF = Schedule(None, brief=True)
PLANNED = Schedule("its place in the tile is fixed", brief=True)


class Strip:
    """A loop cut into runs of `size` iterations."""

    def __init__(self, loop: For, size: Expr) -> None:
        name = Var("size")
        self.loop, self.size = loop, size if isinstance(size, Const | Var) else name
        self.number, self.low, self.high = Var("tile"), Var("low"), Var("high")
        self.sizing: Body = () if self.size is size else (Let(name, size),)
        """What must come before the loop over the runs."""

    @classmethod
    def even(cls, loop: For, most: Expr, unit: int = 1) -> Strip:
        """Runs of about one size, which is a multiple of `unit`."""
        count = maximum(ceil_div(loop.trips, most), 1)
        return cls(loop, maximum(ceil_div(loop.trips, count * unit), 1) * unit)

    @property
    def bounds(self) -> Body:
        low = self.loop.start + self.number * self.size
        return Let(self.low, low), Let(self.high, minimum(self.low + self.size, self.loop.stop))

    def outer(self, body: Body, schedule: Schedule) -> For:
        """The loop over the runs. Its body begins with `bounds`, or has them further in."""
        count = ceil_div(self.loop.trips, self.size)
        known = self.loop.schedule
        schedule = schedule._replace(notes=known.notes, fallback=known.fallback)
        return For(self.number, ZERO, count, body, self.loop.spans, schedule)

    def tiles(self, body: Body, note: str, cost: Expr | None = None) -> Body:
        """The runs as independent tiles, which cost what the loop did."""
        cost = cost or work((self.loop,), in_vectors=True)
        return *self.sizing, replace(self.outer(body, INDEPENDENT), cost=cost).noting(note)

    def inner(self, body: Body = (), schedule: Schedule = BRIEF) -> For:
        return replace(
            self.loop, start=self.low, stop=self.high, body=body, schedule=schedule, cost=None
        )


def fallback(*body: Stmt) -> Body:
    """The plain version of some loops, which runs where a cleverer one would not pay."""

    def rule(stmt: Stmt) -> Body:
        if isinstance(stmt, For):
            return (replace(stmt, schedule=stmt.schedule._replace(fallback=True)),)
        return (stmt,)

    return walk.transform(body, rule)


def scratch(tensor: Tensor, shape: Sequence[Expr], span: Span) -> Allocate:
    """For a tensor whose cells are all stored before they are loaded."""
    return Allocate(tensor, tuple(shape), span, tuple((ZERO, extent) for extent in shape))


class Expansion:
    """Room for what each iteration of a strip keeps, so that its body can be several loops."""

    def __init__(self, strip: Strip) -> None:
        self._strip, self._place = strip, strip.loop.var - strip.low
        self._repeated: list[Stmt] = []
        self._kept: list[Var] = []
        self._homes: dict[Var, Tensor] = {}
        for stmt in strip.loop.body:
            if isinstance(stmt, Let):
                if stmt.var.mutable or not is_invariant(stmt.value, set(self._kept)):
                    self._kept.append(stmt.var)
                else:
                    self._repeated.append(stmt)
        self._tensors = {s.tensor: s for s in strip.loop.body if isinstance(s, Allocate)}

    def part(self, body: Iterable[Stmt], later: Iterable[Stmt]) -> Body:
        """Some of an iteration's statements, saving what the `later` ones read."""
        own = [s for s in body if s not in self._repeated and not isinstance(s, Allocate)]
        defined, changed = walk.defined(own), walk.defined(own) | walk.assigned(own)
        used, wanted = _mentioned(own), _mentioned(list(later))
        loaded = [var for var in self._kept if var in used and var not in defined]
        names = {x: x if x in changed else replace(x, mutable=False) for x in loaded}
        loads = [Let(names[var], self._home(var)) for var in loaded]
        saved = [(self._home(x), x) for x in self._kept if x in changed and x in wanted]
        stores = [Store(cell.tensor, cell.indices, var) for cell, var in saved]
        moved = walk.substitute_all(walk.rewrite_all(own, self._expanded), names)
        return (*self._repeated, *loads, *moved, *stores)

    def allocations(self) -> Body:
        """Ask for these once all the parts are made."""
        size, span = self._strip.size, self._strip.loop.spans[0]
        rows = (
            replace(x, shape=(size, *x.shape), written=x.written and ((ZERO, size), *x.written))
            for x in (replace(each, order=()) for each in self._tensors.values())
        )
        return (*(scratch(home, (size,), span) for home in self._homes.values()), *rows)

    def _home(self, var: Var) -> Load:
        return Load(self._homes.setdefault(var, Tensor(var.name, var.dtype)), (self._place,))

    def _expanded(self, expr: Expr) -> Expr:
        if isinstance(expr, Load) and expr.tensor in self._tensors:
            return Load(expr.tensor, (self._place, *expr.indices))
        return expr


def _mentioned(body: Sequence[Stmt]) -> set[Var]:
    return walk.variables(*walk.all_exprs(body)) | walk.assigned(body)


class Extent(NamedTuple):
    """A loop of a tile, and the most iterations that it can have."""

    loop: For
    room: Expr


class Stage:
    """A dense copy of the cells that an access reaches in a tile. The last loop moves fastest."""

    def __init__(self, cell: Load, extents: Sequence[Extent], layouts: Layouts) -> None:
        self._original = cell
        self._extents = [each for each in extents if each.loop.var in walk.variables(cell)]
        loops = [replace(loop, schedule=BRIEF, spans=()) for loop, _ in self._extents]
        self._loops, tensor = loops, Tensor(cell.tensor.name, cell.dtype, cell.tensor.swapped)
        self.cell = Load(tensor, tuple(loop.var - loop.start for loop in loops))
        adjacent = [loop for loop in loops if layouts.step(cell, loop.var, frozenset()) == 1]
        self._across = adjacent[-1] if adjacent and adjacent[-1] is not loops[-1] else None

    def allocation(self, span: Span) -> Allocate:
        return scratch(self.cell.tensor, [room for _, room in self._extents], span)

    def filling(self) -> Body:
        return self._copying(self.cell, self._original, (self._across, self._loops[-1]))

    def emptying(self) -> Body:
        return self._copying(self._original, self.cell, (self._loops[-1], self._across))

    def _copying(self, target: Load, source: Load, pair: Sequence[For | None]) -> Body:
        body, loops = (Store(target.tensor, target.indices, source),), self._loops
        if (first := pair[0]) and (second := pair[1]):
            others = (replace(x, schedule=PLANNED) for x in loops if x not in pair)
            turning = replace(first, schedule=PLANNED._replace(transposes=True))
            loops = [*others, turning, replace(second, schedule=PLANNED._replace(vector=True))]
        return walk.clone(nested(loops, body))


def redirected(body: Body, stages: dict[Load, Stage]) -> Body:
    def rule(expr: Expr) -> Expr:
        return stages[expr].cell if isinstance(expr, Load) and expr in stages else expr

    return walk.rewrite_all(body, rule) if stages else body
