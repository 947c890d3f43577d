"""Nests that read in one order and store their results in another, as sums of a transpose do.

Scattered stores keep rows from being joined, and make threads fight over cache lines. So a tile of
results is kept in the order of the loops, and then turned on its side.
"""

from __future__ import annotations

from dataclasses import replace

from opsmith.analysis.call import Call
from opsmith.analysis.layouts import MAX_INTERLEAVE, Layouts
from opsmith.analysis.linear import constant
from opsmith.analysis.nests import belongs_inside, innermost_cells, nest_from, nested
from opsmith.analysis.tiling import copyable
from opsmith.analysis.work import work
from opsmith.ir import walk
from opsmith.ir.expressions import Const, Expr, Load, Var, maximum, minimum, quotient
from opsmith.ir.statements import Allocate, Body, For, Function, Stmt, Store
from opsmith.passes.strips import INDEPENDENT, Extent, Stage, Strip, redirected

_ROW = 2048
"""The cells of a tile for each iteration of the loop along which results are adjacent."""
_LINE_BYTES = 64
_SQUARE = 16
_MAX_INNER = 3


def turn_results(function: Function, call: Call) -> Body:
    layouts = Layouts(function)

    def turned(stmt: Stmt) -> Body | None:
        if isinstance(stmt, For) and stmt.spans and not stmt.schedule.brief:
            nest = nest_from(stmt, independent=True)
            if (results := _results(nest)) and (across := _across(nest, results[0], layouts)):
                return _in_tiles(nest, across, results, layouts)
        return None

    return walk.descend(function.body, turned)


def _results(nest: list[For]) -> list[Load]:
    """The cells that each iteration stores and that are its own, if it has loops."""
    body = nest[-1].body
    if not walk.contains(body, For) or walk.contains(body, Allocate):
        return []
    stored = {walk.cell_of(stmt) for stmt in body if isinstance(stmt, Store)}
    cells, counters = copyable(body, walk.defined(body)), {loop.var for loop in nest}
    return [cell for cell in cells if cell in stored and counters <= cell.variables]


def _across(nest: list[For], result: Load, layouts: Layouts) -> For | None:
    """The loop along which results are adjacent, if the reads want the last one inside it."""
    cells = innermost_cells(nest[-1].body)
    adjacent = (loop for loop in nest[:-1] if layouts.step(result, loop.var, set()) == 1)
    return next((x for x in adjacent if belongs_inside(nest[-1], x, cells, layouts)), None)


def _in_tiles(nest: list[For], across: For, results: list[Load], layouts: Layouts) -> Body:
    inner = [loop for loop in nest if loop is not across][-_MAX_INNER:]
    strips = _strips(inner, across, max(_LINE_BYTES // results[0].dtype.size, _SQUARE))
    tiled = {loop.var for loop in (across, *inner)}

    def extent(loop: For) -> Extent:
        if strip := strips.get(loop.var):
            return Extent(strip.inner(schedule=loop.schedule), strip.size)
        return Extent(loop, loop.trips)

    extents = [extent(loop) for loop in nest if loop.var in tiled]
    stages = {cell: Stage(cell, extents, layouts) for cell in results}
    loaded = walk.loads(*walk.all_exprs(nest[-1].body))
    tile = (
        *(stmt for strip in strips.values() for stmt in strip.bounds),
        *(stage.allocation(across.spans[0]) for stage in stages.values()),
        *(stmt for cell in results if cell in loaded for stmt in stages[cell].filling()),
        *nested([loop for loop, _ in extents], redirected(nest[-1].body, stages)),
        *(stmt for stage in stages.values() for stmt in stage.emptying()),
    )
    tiles = (x.outer((), INDEPENDENT).noting("results turned") for x in strips.values())
    first, *rest = *(loop for loop in nest if loop.var not in tiled), *tiles
    first = replace(first, cost=work((nest[0],), in_vectors=True))
    return *(x for strip in strips.values() for x in strip.sizing), *nested([first, *rest], tile)


def _strips(inner: list[For], across: For, least: int) -> dict[Var, Strip]:
    """Inner loops get room first. Tiny ones stay whole, for the passes that unroll them."""
    strips = {}
    room: Expr = Const(_ROW)
    for loop in (*inner[::-1], across):
        if loop is across or constant(loop.trips) not in range(MAX_INTERLEAVE + 1):
            most = room * least if loop is across else room
            strips[loop.var] = strip = Strip(loop, maximum(minimum(loop.trips, most), 1))
            room = quotient(room, strip.size)
    return strips
