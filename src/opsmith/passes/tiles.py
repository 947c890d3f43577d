"""Loops whose inner loops walk down columns, as column sums and scans do.

Following each vector of columns to the bottom would touch a new page at every step. So a wide tile
of columns keeps its variables in the cache, and takes a few rows at a time. Where the rows are only
summed, blocks of them have totals of their own, which lets threads share even a narrow tensor.
"""

from __future__ import annotations

from dataclasses import replace

from opsmith.analysis.call import Call
from opsmith.analysis.layouts import Layouts
from opsmith.analysis.linear import is_invariant
from opsmith.analysis.nests import belongs_inside, nest_from, nested
from opsmith.analysis.reductions import identity, outer_totals
from opsmith.analysis.work import work
from opsmith.ir import walk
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
    select,
    some,
)
from opsmith.ir.statements import GRAIN, Allocate, Body, For, Function, If, Let, Reduce, Stmt, Store
from opsmith.passes.groups import ROWS, SHORT_ROW, narrowed, reducing_lanes, rows_in_lanes
from opsmith.passes.simplify.dead import remove_dead_code
from opsmith.passes.strips import INDEPENDENT, PLANNED, Expansion, Strip, fallback, scratch

_TILE_BYTES = 32 << 10
_MAX_BLOCKS = 32
_BLOCK_ROWS = 4 * ROWS
_FEW_ROWS = 16
_FEW_CELLS = 4096


def tile(function: Function, call: Call) -> Body:
    layouts = Layouts(function)

    def visit(body: Body) -> Body:
        return tuple(map(tiled, body))

    def tiled(loop: Stmt) -> Stmt:
        if isinstance(loop, For) and loop.independent and not loop.schedule.brief:
            nests = {
                n: x for n, stmt in enumerate(loop.body) if (x := _descent(loop, stmt, layouts))
            }
            if nests and not walk.contains(loop.body, Allocate):
                wanted = some(_is_large(loop, nest) for nest in nests.values())
                return If(wanted, walk.clone(_Columns(loop, nests).tiled()), fallback(loop))
        is_lanes = isinstance(loop, For) and loop.schedule.vector
        return loop if is_lanes else walk.map_bodies(loop, visit)

    return remove_dead_code(visit(function.body))


def _descent(columns: For, stmt: Stmt, layouts: Layouts) -> list[For] | None:
    """The nest that a statement is, if it takes longer strides than the loop around it."""
    if not isinstance(stmt, For) or not columns.spans or stmt.schedule.obstacle == PLANNED.obstacle:
        return None
    nest, local = nest_from(stmt), walk.defined([columns])
    if not all(is_invariant(each.start + each.trips, local) for each in nest):
        return None
    cells = [cell for cell in walk.cells(nest[-1].body) if columns.var in walk.variables(cell)]
    if columns.schedule.vector:
        steps = (layouts.step(cell, nest[-1].var, set()) for cell in cells)
        adjacent = any(layouts.step(cell, columns.var, set()) for cell in cells)
        adjacent = adjacent or belongs_inside(columns, nest[-1], cells, layouts)
        return nest if adjacent and any(step not in (0, 1, -1) for step in steps) else None
    rows = nest[:-1]
    if rows and _totals(columns, rows) and reducing_lanes(rows[-1]):
        return rows if any(belongs_inside(columns, x, cells, layouts) for x in rows) else None
    return None


def _is_large(columns: For, nest: list[For]) -> Expr:
    rows = product(each.trips for each in nest)
    if not columns.schedule.vector and (lanes := reducing_lanes(nest[-1])):
        size = rows * columns.trips * lanes.trips
        return (lanes.trips <= SHORT_ROW) & (rows > 2) & (size > _FEW_CELLS)
    return (rows > _FEW_ROWS) & (rows * columns.trips > _FEW_CELLS)


def _totals(columns: For, nest: list[For]) -> dict[Var, str]:
    """What a nest reduces into, if it changes nothing else that an iteration has."""
    totals = outer_totals(nest[0])
    is_private = totals.keys() <= walk.defined(columns.body)
    return totals if is_private and all(each.independent for each in nest) else {}


class _Columns:
    def __init__(self, loop: For, nests: dict[int, list[For]]) -> None:
        self._loop, self._nests = loop, nests
        totals = [_totals(loop, nest) for nest in nests.values()]
        size = max(sum(var.dtype.size for var in each) for each in totals)
        most: Expr = Const(max(_TILE_BYTES // (size or 8) & -64, 64))
        # Threads that share rows fight over cache lines, but a scan or few rows leave nothing else.
        narrow = maximum(ceil_div(loop.trips, 8), 256 if loop.schedule.vector else 64)
        if all(each.independent for nest in nests.values() for each in nest):
            rows = product(each.trips for each in next(iter(nests.values())))
            narrow = select(rows < 2 * _BLOCK_ROWS, narrow, most)
        self._strip = Strip.even(loop, minimum(most, narrow), 64)
        self._expansion = Expansion(self._strip)

    def tiled(self) -> Body:
        body, parts, plain = self._loop.body, list[Stmt](), list[Stmt]()
        for position, stmt in enumerate(body):
            if (nest := self._nests.get(position)) is None:
                plain.append(stmt)
                continue
            parts += self._lanes(self._expansion.part(plain, body[position:]))
            if totals := _totals(self._loop, nest):
                summing, merging = self._in_blocks(nest, totals)
                parts, plain = [*parts, *summing], [merging]
            else:
                parts, plain = [*parts, *self._in_order(nest, body[position:])], []
        parts += self._lanes(self._expansion.part(plain, ()))
        tile = (*self._strip.bounds, *self._expansion.allocations(), *parts)
        return self._strip.tiles(tile, "tiled")

    def _lanes(self, body: Body) -> Body:
        return walk.clone((self._strip.inner(body, self._loop.schedule._replace(brief=True)),))

    def _group(self, rows: For) -> Body:
        if not self._loop.schedule.vector and (lanes := reducing_lanes(rows)):
            swapped = rows_in_lanes(rows, lanes)
            return (replace(swapped, body=narrowed(replace(rows, body=lanes.body))),)
        rows = replace(rows, schedule=rows.schedule._replace(descends=True))
        return (rows,) if walk.contains(rows.body, For) else narrowed(rows)

    def _in_order(self, nest: list[For], later: Body) -> Body:
        rows = Strip(nest[-1], Const(ROWS))
        group = self._group(rows.inner(nest[-1].body, nest[-1].schedule))
        is_free = all(each.independent for each in nest) and not outer_totals(nest[0])
        schedule, width = INDEPENDENT if is_free else PLANNED, self._strip.high - self._strip.low
        per_group = (*rows.bounds, *self._lanes(self._expansion.part(group, later)))
        groups = replace(
            rows.outer(per_group, schedule), cost=work((nest[-1],), in_vectors=True) * width
        )
        return nested([replace(each, schedule=schedule) for each in nest[:-1]], (groups,))

    def _in_blocks(self, nest: list[For], operations: dict[Var, str]) -> tuple[Body, Stmt]:
        """The loops that fill each block's totals, and a statement that merges a column's."""
        strip, (*outer, inner) = self._strip, nest
        block, blocks, group, first = map(Var, ["block", "blocks", "group", "first"])
        totals = {var: Tensor(var.name, var.dtype) for var in operations}
        cell, per_row = (block, self._loop.var - strip.low), ceil_div(inner.trips, ROWS)
        lets: list[Stmt] = []
        index: Expr = group
        for each, count in ((inner, per_row), *((x, x.trips) for x in reversed(outer))):
            position = index if each is nest[0] else index % count
            start = each.start + position * (ROWS if each is inner else 1)
            lets += (
                Let(first if each is inner else each.var, start),
                Let(rest := Var("rest"), index // count),
            )
            index = rest
        adding = (
            *(Let(var, Load(tensor, cell)) for var, tensor in totals.items()),
            *self._group(replace(inner, start=first, stop=minimum(first + ROWS, inner.stop))),
            *(Store(tensor, cell, var) for var, tensor in totals.items()),
        )
        clearing = (
            Store(x, cell, identity(operations[var], var.dtype)) for var, x in totals.items()
        )
        groups = per_row * product(each.trips for each in outer)
        bounds = groups * block // blocks, groups * (block + 1) // blocks
        per_group = (*lets, *self._lanes(self._expansion.part(adding, ())))
        per_block = (*self._lanes(tuple(clearing)), For(group, *bounds, per_group, (), PLANNED))
        merging = (Reduce(var, operations[var], Load(x, cell)) for var, x in totals.items())
        cost = work((nest[0],), in_vectors=True) * (strip.high - strip.low)
        summing = (
            Let(blocks, self._block_count(nest)),
            *(scratch(x, (blocks, strip.size), self._loop.spans[0]) for x in totals.values()),
            *walk.clone((For(block, ZERO, blocks, per_block, nest[0].spans, INDEPENDENT, cost),)),
        )
        return summing, For(block, ZERO, blocks, tuple(merging), (), PLANNED)

    def _block_count(self, nest: list[For]) -> Expr:
        rows, width = product(each.trips for each in nest), self._strip.size
        run = lanes.trips if (lanes := reducing_lanes(nest[-1])) else ONE
        worthwhile = minimum(rows // _BLOCK_ROWS, rows * width * run // (GRAIN * 4))
        tiles = maximum(ceil_div(self._loop.trips, width), 1)
        return maximum(minimum(Const(_MAX_BLOCKS) // tiles, worthwhile), ONE)
