"""Give a thread several adjacent iterations, whose cells move in accesses of up to 16 bytes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence, Set
from dataclasses import replace
from typing import NamedTuple

from opsmith.analysis.layouts import MAX_INTERLEAVE, Layouts
from opsmith.analysis.linear import constant, is_invariant, slope
from opsmith.analysis.work import own_cost
from opsmith.ir import walk
from opsmith.ir.dtypes import BOOL
from opsmith.ir.expressions import (
    ZERO,
    Const,
    Expr,
    Load,
    Tensor,
    Var,
    equal,
    every,
    minimum,
)
from opsmith.ir.gpu import NOWHERE, PACKET_BYTES, Atomic, Move, move_width
from opsmith.ir.statements import Body, Check, For, Function, If, Loop, Stmt, Store
from opsmith.passes.groups import ROWS, narrowed
from opsmith.passes.jam import zipped
from opsmith.passes.strips import PLANNED, scratch

_MAX_COST = 1024
"""Of all the copies of a body."""


class Memory(NamedTuple):
    layouts: Layouts
    addresses: dict[Tensor, Var]
    """Of the arguments. Other tensors are aligned."""

    @classmethod
    def of(cls, function: Function) -> Memory:
        return cls(Layouts(function), {a.tensor: a.address for a in function.arguments})


class _Run(NamedTuple):
    """An iteration's cells of one tensor, in order. The next iteration's follow them."""

    cells: list[Load]
    inside: tuple[Var, ...]
    """The counters of the inner loops around them."""
    loaded: bool
    stored: bool

    @property
    def tensor(self) -> Tensor:
        return self.cells[0].tensor


class Packet:
    def __init__(self, nest: Sequence[For], body: Body, memory: Memory) -> None:
        self._nest, self._body, self._memory = nest, body, memory
        self._counter, self._local = nest[-1].var, walk.defined(body)
        self._runs = list(self._runs_in(body, ()))
        self.aligned = Var("aligned", BOOL)
        self.reduces = bool(walk.assigned(body) - self._local)
        depth = max((len(run.inside) for run in self._runs), default=0)
        sizes = (run.tensor.dtype.size for run in self._runs if len(run.inside) == depth)
        self.size = PACKET_BYTES // max(sizes, default=PACKET_BYTES)
        while self.size * sum(map(own_cost, walk.statements(body))) > _MAX_COST:
            self.size //= 2

    @classmethod
    def of(cls, nest: Sequence[For], body: Body, memory: Memory) -> Packet | None:
        if walk.contains(body, Check):
            return None
        packet = cls(nest, body, memory)
        # Side by side in inner loops, terms would come in another order than one by one.
        regroups = packet.reduces and walk.contains(body, For, Loop)
        return packet if packet.size > 1 and not regroups else None

    @property
    def alignment(self) -> Expr:
        """The value for `aligned`: whether every packet's moves are."""
        return every(dict.fromkeys(x for run in self._runs for x in self._conditions(run)))

    def body(self, size: Expr, *, whole: bool | None = None) -> Body:
        """For the `size` iterations from the one that the nest's counters give.

        `whole` says whether they are a full and aligned packet, if that is known.
        """
        last, first, each = self._nest[-1], self._counter, replace(self._counter)
        body = walk.substitute_all(self._body, {first: each})
        loop = For(each, first, minimum(first + size, last.stop), body, (), PLANNED)
        parts = narrowed(loop) if self.size <= ROWS else (loop,)
        position, singly = next((n, x) for n, x in enumerate(parts) if isinstance(x, For))
        if whole is None:
            fits = self.aligned & (first + self.size <= last.stop)
            chosen: Body = (If(fits, self._together(singly), (singly,)),)
        else:
            chosen = self._together(singly) if whole else (singly,)
        return *parts[:position], *chosen, *parts[position + 1 :]

    def _together(self, loop: For) -> Body:
        lane, rooms = Var("lane"), list[Stmt]()

        def staged(body: Body, inside: tuple[Var, ...]) -> Body:
            homes: dict[Expr, Expr] = {}
            before: list[Stmt] = []
            after: list[Stmt] = []
            for run in (run for run in self._runs if run.inside == inside):
                room, step, start = replace(run.tensor), len(run.cells), run.cells[0]
                cells = self.size * step
                rooms.append(scratch(room, (Const(cells),), NOWHERE))
                for n, cell in enumerate(run.cells):
                    own = walk.substitute(cell, {self._counter: loop.var})
                    homes[own] = Load(room, (lane * step + n,))
                before += [Move(room, (ZERO,), start, cells)] * run.loaded
                moving = Move(start.tensor, start.indices, Load(room, (ZERO,)), cells)
                after += [moving] * run.stored
            body = walk.rewrite_all(body, lambda x: homes.get(x, x) if isinstance(x, Load) else x)
            inner = (
                replace(x, body=staged(x.body, (*inside, x.var))) if isinstance(x, For) else x
                for x in body
            )
            return If(equal(lane, 0), (*before,)), *inner, If(equal(lane, self.size - 1), (*after,))

        body = staged(loop.body, ())
        copies = [
            walk.clone(body, {loop.var: self._counter + n, lane: Const(n)})
            for n in range(self.size)
        ]
        joined = zipped(copies) if walk.contains(body, For) else sum(copies, ())
        return *rooms, *walk.transform(joined, _decided)

    def _runs_in(
        self, body: Body, inside: tuple[Var, ...], taken: Set[Tensor] = frozenset()
    ) -> Iterator[_Run]:
        layouts, local = self._memory.layouts, self._local - set(inside)
        groups: list[dict[Load, int]] = []
        for cell in dict.fromkeys(walk.cells(body)):
            if cell.tensor in taken or not is_invariant(layouts.offset(cell), local):
                continue
            for group in groups:
                other = next(iter(group))
                gap = constant(layouts.offset(cell) - layouts.offset(other))
                if other.tensor is cell.tensor and gap is not None:
                    group[cell] = gap
                    break
            else:
                groups.append({cell: 0})
        runs = [run for group in groups if (run := self._run(group, body, inside))]
        yield from runs
        for stmt in body:
            # These are the loops that `zipped` joins.
            if isinstance(stmt, For) and not walk.escapes([stmt]):
                steady = is_invariant(stmt.start + stmt.trips, self._local | {self._counter})
                if steady:
                    held = {*taken, *(run.tensor for run in runs)}
                    yield from self._runs_in(stmt.body, (*inside, stmt.var), held)

    def _run(self, gaps: dict[Load, int], body: Body, inside: tuple[Var, ...]) -> _Run | None:
        cells = sorted(gaps, key=gaps.__getitem__)
        tensor, layouts = cells[0].tensor, self._memory.layouts
        step = layouts.step(cells[0], self._counter, frozenset())
        dense = [gaps[cells[0]] + n * tensor.dtype.size for n in range(len(cells))]
        if not step == len(cells) <= MAX_INTERLEAVE or [gaps[x] for x in cells] != dense:
            return None
        counters = {*inside, *(loop.var for loop in self._nest)}
        slopes = (slope(layouts.offset(cells[0]), var, frozenset()) for var in counters)
        if tensor.tangled or not all(x is not None and is_invariant(x, counters) for x in slopes):
            return None
        loaded = not set(cells).isdisjoint(walk.loads(*walk.all_exprs(body)))
        stored = tensor in walk.stored(body)
        if stored and {cell for cell in walk.cells(body) if cell.tensor is tensor} != set(cells):
            return None
        certain = _certain(body, stores=stored)
        return _Run(cells, inside, loaded, stored) if set(cells) <= certain else None

    def _conditions(self, run: _Run) -> Iterator[Expr]:
        offset = self._memory.layouts.offset(run.cells[0])
        mask = move_width(self.size * len(run.cells) * run.tensor.dtype.size) - 1
        starts = {loop.var: loop.start for loop in self._nest} | dict.fromkeys(run.inside, ZERO)
        address = self._memory.addresses.get(run.tensor, ZERO) + walk.substitute(offset, starts)
        yield equal(address & mask, 0)
        once = {loop.var: loop.trips <= 1 for loop in self._nest}
        for var in (var for var in starts if var is not self._counter):
            stride = slope(offset, var, frozenset())
            assert stride is not None
            yield equal(stride & mask, 0) | once.get(var, False)


def _certain(body: Body, *, stores: bool) -> set[Load]:
    """The cells that every run of a body stores, or else loads."""
    found: set[Load] = set()
    for stmt in body:
        if not stores:
            found.update(walk.loads(*walk.own_exprs(stmt)))
        elif isinstance(stmt, Store) and not isinstance(stmt, Atomic):
            found.add(walk.cell_of(stmt))
        if isinstance(stmt, If):
            found |= _certain(stmt.then, stores=stores) & _certain(stmt.otherwise, stores=stores)
        if walk.escapes([stmt]):
            break
    return found


def _decided(stmt: Stmt) -> Body:
    match stmt:
        case If(Const(holds), then, otherwise):
            return then if holds else otherwise
    return (stmt,)
