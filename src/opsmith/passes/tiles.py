"""Reductions whose lanes lie along a kept axis, such as the sums of columns.

Walking each vector of columns to the bottom would touch a new page at every step. So a wide tile of
totals stays in the cache, and takes a few rows at a time. Blocks of rows have totals of their own,
which lets threads share even a narrow tensor.
"""

from __future__ import annotations

from dataclasses import replace

from opsmith.analysis.call import Call
from opsmith.analysis.layouts import Layouts, varying_in
from opsmith.analysis.linear import is_invariant
from opsmith.analysis.nests import nest_from
from opsmith.analysis.reductions import identity
from opsmith.ir import walk
from opsmith.ir.dtypes import F32, F64
from opsmith.ir.expressions import (
    ONE,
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
)
from opsmith.ir.statements import (
    GRAIN,
    GROUP,
    Allocate,
    Assign,
    Body,
    For,
    Function,
    If,
    Let,
    Reduce,
    Schedule,
    Stmt,
    Store,
)
from opsmith.passes.simplify.dead import remove_dead_code

_TILE_BYTES = 16 << 10
_MAX_BLOCKS = 32
_ROWS = 8
_FEW_ROWS = 16
_FEW_CELLS = 4096

_INDEPENDENT = Schedule(None)


def tile(function: Function, call: Call) -> Body:
    layouts = Layouts(function)

    def rule(stmt: Stmt) -> Body:
        match stmt:
            case For(schedule=Schedule(vector=True)):
                direct = replace(stmt, body=walk.transform(stmt.body, _in_groups))
                columns = _Columns.of(stmt, layouts)
                return (If(columns.is_small, (direct,), columns.tiled()) if columns else direct,)
            case For(var, body=(If(condition, (For(),), (_, *_)) as choice,)) if is_invariant(
                condition, {var}
            ):
                arms = (walk.clone((replace(stmt, body=arm),)) for arm in walk.bodies(choice))
                return (If(condition, *arms),)
        return (stmt,)

    return remove_dead_code(walk.transform(function.body, rule))


def _in_groups(loop: Stmt) -> Body:
    """Add a few float32 terms together before they are widened, which costs more than adding."""
    if not isinstance(loop, For) or walk.contains(loop.body, For) or walk.escapes(loop.body):
        return (loop,)
    group, first = Var("group"), Var("first")
    body = _narrowed(replace(loop, start=first, stop=minimum(first + _ROWS, loop.stop)))
    if len(body) == 1:
        return (loop,)
    body = (Let(first, loop.start + group * _ROWS), *body)
    return (For(group, ZERO, ceil_div(loop.trips, _ROWS), body, ()),)


def _narrowed(loop: For) -> Body:
    """A loop of at most `_ROWS` iterations, with a float32 subtotal for each widened sum."""
    local = walk.defined(loop.body)
    sums: dict[Var, list[Reduce]] = {}
    for stmt in walk.statements(loop.body):
        if isinstance(stmt, Reduce) and stmt.var.dtype is F64 and stmt.var not in local:
            sums.setdefault(stmt.var, []).append(stmt)
    parts = {
        var: Var(var.name, F32, mutable=True)
        for var, found in sums.items()
        if len(found) * _ROWS <= GROUP and all(stmt.value.dtype is F32 for stmt in found)
    }
    return (
        *(Let(part, identity("add", F32)) for part in parts.values()),
        replace(loop, body=walk.substitute_all(loop.body, parts)),
        *(Reduce(var, "add", part) for var, part in parts.items()),
    )


class _Columns:
    """A vector loop whose body is some definitions, a nest that reduces, and anything after."""

    def __init__(self, loop: For, position: int, nest: list[For]) -> None:
        self._loop, self._nest = loop, nest
        self._before, self._after = loop.body[:position], loop.body[position + 1 :]
        reduces = (stmt for stmt in walk.statements(nest[:1]) if isinstance(stmt, Reduce))
        inner = walk.defined(nest[:1])
        self._operations = {stmt.var: stmt.op for stmt in reduces if stmt.var not in inner}
        self._totals = {var: Tensor(var.name, var.dtype) for var in self._operations}
        self._rows = product(each.trips for each in nest)
        self.is_small = (self._rows <= _FEW_ROWS) | (self._rows * loop.trips <= _FEW_CELLS)

    @classmethod
    def of(cls, loop: For, layouts: Layouts) -> _Columns | None:
        position = next((n for n, stmt in enumerate(loop.body) if isinstance(stmt, For)), None)
        if position is None or not isinstance(first := loop.body[position], For):
            return None
        nest, before = nest_from(first, independent=True), loop.body[:position]
        local, body, varying = walk.defined([loop]), nest[-1].body, varying_in(loop)
        if not first.independent or not all(
            is_invariant(each.trips, local) and is_invariant(each.start, local) for each in nest
        ):
            return None
        # The definitions are repeated for each group of rows, so they must change nothing.
        stored = walk.stored(body)
        if walk.stored(before) or walk.assigned(before) - local or walk.escapes([*before, first]):
            return None
        if any(cell.tensor in stored for cell in walk.cells(before)) or walk.contains(body, For):
            return None
        totals = walk.assigned(body) - walk.defined(body)
        strides = any(
            varying & walk.variables(cell)
            and layouts.step(cell, nest[-1].var, set()) not in (0, 1, -1)
            for cell in walk.cells(body)
        )
        return cls(loop, position, nest) if strides and totals and totals <= local else None

    def tiled(self) -> Body:
        loop = self._loop
        most = max(_TILE_BYTES // sum(var.dtype.size for var in self._totals) & -64, 64)
        tile, tiles, width, low, high, blocks = map(
            Var, ["tile", "tiles", "width", "low", "high", "blocks"]
        )
        worthwhile = minimum(self._rows // (4 * _ROWS), self._rows * width // (GRAIN * 4))
        lets = (
            Let(tiles, ceil_div(loop.trips, most)),
            Let(width, ceil_div(ceil_div(loop.trips, tiles), 64) * 64),
            Let(blocks, maximum(minimum(Const(_MAX_BLOCKS) // tiles, worthwhile), ONE)),
        )
        shape = (blocks, width)
        written = tuple((ZERO, extent) for extent in shape)
        body = (
            Let(low, loop.start + tile * width),
            Let(high, minimum(low + width, loop.stop)),
            *(Allocate(totals, shape, loop.spans[0], written) for totals in self._totals.values()),
            *walk.clone(self._accumulating(blocks, low, high)),
            *walk.clone(self._finishing(blocks, low, high)),
        )
        return (*lets, For(tile, ZERO, tiles, body, loop.spans, _INDEPENDENT).noting("tiled"))

    def _lanes(self, low: Expr, high: Expr, body: Body) -> For:
        schedule = self._loop.schedule._replace(brief=True)
        return replace(self._loop, start=low, stop=high, body=body, schedule=schedule)

    def _accumulating(self, blocks: Expr, low: Expr, high: Expr) -> Body:
        block, group, first = Var("block"), Var("group"), Var("first")
        *outer, inner = self._nest
        cell = (block, self._loop.var - low)
        per_row = ceil_div(inner.trips, _ROWS)
        lets: list[Stmt] = []
        index: Expr = group
        for each, count in ((inner, per_row), *((x, x.trips) for x in reversed(outer))):
            position = index if each is self._nest[0] else index % count
            lets.append(
                Let(first, each.start + position * _ROWS)
                if each is inner
                else Let(each.var, each.start + position)
            )
            lets.append(Let(rest := Var("rest"), index // count))
            index = rest
        rows = replace(inner, start=first, stop=minimum(first + _ROWS, inner.stop))
        adding = (
            *self._before,
            *(Assign(var, Load(totals, cell)) for var, totals in self._totals.items()),
            *_narrowed(rows),
            *(Store(totals, cell, var) for var, totals in self._totals.items()),
        )
        clearing = tuple(
            Store(totals, cell, identity(self._operations[var], var.dtype))
            for var, totals in self._totals.items()
        )
        groups = per_row * product(each.trips for each in outer)
        body = (
            *walk.clone((self._lanes(low, high, clearing),)),
            For(
                group,
                groups * block // blocks,
                groups * (block + 1) // blocks,
                (*lets, self._lanes(low, high, adding)),
                (),
            ),
        )
        return (For(block, ZERO, blocks, body, self._nest[0].spans, _INDEPENDENT),)

    def _finishing(self, blocks: Expr, low: Expr, high: Expr) -> Body:
        block = Var("block")
        merging = tuple(
            Reduce(var, self._operations[var], Load(totals, (block, self._loop.var - low)))
            for var, totals in self._totals.items()
        )
        return (
            self._lanes(
                low, high, (*self._before, For(block, ZERO, blocks, merging, ()), *self._after)
            ),
        )
