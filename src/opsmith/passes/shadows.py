"""Accumulate in copies of a tensor, where its cells could not be kept in variables.

Blocks of iterations that have copies of their own can run on different threads, as a histogram's
then do. The copies of floats are wider: half precision always needs that, and float32 gets it when
the copies are small and cheap.
"""

from __future__ import annotations

from dataclasses import replace

from opsmith.analysis.call import Call
from opsmith.analysis.dependence import Dependences
from opsmith.analysis.layouts import Layouts
from opsmith.analysis.linear import is_invariant
from opsmith.analysis.nests import looped
from opsmith.analysis.reductions import accumulated, as_update, identity
from opsmith.analysis.work import PER_GRAIN, work
from opsmith.ir import walk
from opsmith.ir.dtypes import F32, F64
from opsmith.ir.expressions import (
    ONE,
    TRUE,
    ZERO,
    Const,
    Expr,
    Load,
    Tensor,
    Var,
    cast,
    ceil_div,
    maximum,
    minimum,
    op,
    product,
)
from opsmith.ir.statements import GRAIN, Body, For, Function, If, Let, Reduce, Schedule, Stmt, Store
from opsmith.passes.cells import in_range
from opsmith.passes.strips import INDEPENDENT, PLANNED, fallback, scratch

_MAX_BYTES = 1 << 20
_MAX_BLOCKS = 32
_WORK_PER_CELL = 1024
_LINE = 64


def add_shadows(function: Function, call: Call) -> Body:
    layouts, dependences = Layouts(function), Dependences(function.body, call)

    def shadowed(loop: Stmt) -> Body | None:
        if isinstance(loop, For) and not walk.escapes([loop]):
            totals = {
                t: name for t, name in accumulated(loop).items() if dependences.carries(loop, t)
            }
            divisible = bool(totals) and not dependences.obstacle(loop, ignoring=totals.keys())
            shadows = [_Shadow(*pair, loop, layouts) for pair in totals.items()]
            if shadows := [each for each in shadows if divisible or each.widens]:
                return _with_shadows(loop, shadows, divisible=divisible)
        return None

    return walk.descend(function.body, shadowed)


def _with_shadows(loop: For, shadows: list[_Shadow], *, divisible: bool) -> Body:
    size = maximum(sum((shadow.bytes for shadow in shadows), ZERO), 1)
    cost, blocks, block = work((loop,)), Var("blocks"), Var("block")
    affordable = minimum(Const(_MAX_BYTES) // size, cost // (size * _WORK_PER_CELL) * F64.size)
    most = minimum(minimum(affordable, cost // (GRAIN * PER_GRAIN * 8)), _MAX_BLOCKS)
    count = maximum(minimum(most, loop.trips), 1) if divisible else ONE
    wanted = TRUE
    if not any(shadow.is_needed for shadow in shadows):
        wanted = affordable > 0 if any(shadow.widens for shadow in shadows) else blocks > 1
    share = ceil_div(loop.trips, blocks)
    start = loop.start + block * share
    brief = Schedule(brief=divisible)
    part: Body = (
        replace(loop, start=start, stop=minimum(start + share, loop.stop), schedule=brief),
    )
    for shadow in shadows:
        part = (shadow.clearing(block), *shadow.redirected(part, block))
        wanted &= shadow.exists
    each = For(block, ZERO, blocks, part, loop.spans, INDEPENDENT if divisible else Schedule())
    body = (
        *(shadow.allocation(blocks) for shadow in shadows),
        each.noting("accumulated in partial copies"),
        *(shadow.merging(blocks) for shadow in shadows),
    )
    return Let(blocks, count), If(wanted, walk.clone(body), fallback(loop))


class _Shadow:
    """For each block, a copy of the part of a tensor that a loop can reach."""

    def __init__(self, tensor: Tensor, name: str, loop: For, layouts: Layouts) -> None:
        self._tensor, self._op, self._span = tensor, name, loop.spans[0]
        self.is_needed = tensor.dtype.is_half and name in ("add", "mul")
        self.widens = self.is_needed or (tensor.dtype, name) == (F32, "add")
        wide = F64 if self.widens and tensor.dtype is F32 else tensor.dtype.computed
        self._copy, local, shape = (
            Tensor(tensor.name, wide),
            walk.defined([loop]),
            layouts.shapes[tensor],
        )
        columns = zip(*(c.indices for c in walk.cells([loop]) if c.tensor is tensor), strict=True)
        self._fixed = {
            axis: indices[0]
            for axis, indices in enumerate(columns)
            if len(set(indices)) == 1 and is_invariant(indices[0], local)
        }
        self._axes = [axis for axis in range(len(shape)) if axis not in self._fixed]
        self._shape = tuple(shape[axis] for axis in self._axes)
        # Two threads must not write one cache line.
        padding = _LINE // wide.size
        self._room = (*self._shape[:-1], *(extent + padding for extent in self._shape[-1:]))
        self.bytes = product(self._room) * wide.size
        self.exists = in_range(self._fixed.values(), (shape[axis] for axis in self._fixed))

    def allocation(self, blocks: Expr) -> Stmt:
        return scratch(self._copy, (blocks, *self._room), self._span)

    def clearing(self, block: Expr) -> Stmt:
        counters = [Var("cell") for _ in self._axes]
        store = Store(self._copy, (block, *counters), identity(self._op, self._copy.dtype))
        return looped(counters, self._shape, store, schedule=Schedule(brief=True))

    def redirected(self, body: Body, block: Expr) -> Body:
        def rule(stmt: Stmt) -> Body:
            if not isinstance(stmt, Store) or stmt.tensor is not self._tensor:
                return (stmt,)
            update = as_update(walk.cell_of(stmt), stmt.value)
            assert update
            cell = Load(self._copy, (block, *(stmt.indices[axis] for axis in self._axes)))
            value = op(self._op, cell, cast(update.term, cell.dtype))
            return (Store(cell.tensor, cell.indices, value),)

        return walk.transform(body, rule)

    def merging(self, blocks: Expr) -> Stmt:
        counters, block = {axis: Var("cell") for axis in self._axes}, Var("block")
        indices: dict[int, Expr] = {**counters, **self._fixed}
        cell = Load(self._tensor, tuple(indices[axis] for axis in sorted(indices)))
        total = Var(self._tensor.name, self._copy.dtype, mutable=True)
        adding = Reduce(total, self._op, Load(self._copy, (block, *counters.values())))
        body = (
            Let(total, cast(cell, total.dtype)),
            For(block, ZERO, blocks, (adding,), (), PLANNED),
            Store(cell.tensor, cell.indices, cast(total, cell.dtype)),
        )
        return looped(list(counters.values()), self._shape, *body)
