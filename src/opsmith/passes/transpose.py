"""Vector loops whose lanes are rows, as in a transposition or a scan along each row.

Gathering a cell from each row is slow. So a tile of the rows is first turned on its side, a square
of registers at a time, and what is stored is turned back afterwards.
"""

from __future__ import annotations

from dataclasses import replace

from opsmith.analysis.call import Call
from opsmith.analysis.layouts import Layouts
from opsmith.analysis.rereads import rereads
from opsmith.analysis.tiling import crosswise
from opsmith.ir import walk
from opsmith.ir.expressions import Const, Load
from opsmith.ir.statements import Body, For, Function, Knob, Stmt, Store
from opsmith.passes.simplify.dead import remove_dead_code
from opsmith.passes.strips import (
    INDEPENDENT,
    PLANNED,
    Expansion,
    Extent,
    Stage,
    Strip,
    redirected,
)

_LANES = 64
_STEPS = Knob("steps in a transposed tile", choices=(64, 32, 128, 256))


def transpose(function: Function, call: Call) -> Body:
    layouts = Layouts(function)

    def rule(loop: Stmt) -> Body:
        if isinstance(loop, For) and loop.schedule.vector and loop.independent and loop.spans:
            inner = {n: stmt for n, stmt in enumerate(loop.body) if isinstance(stmt, For)}
            found = {n: cells for n, x in inner.items() if (cells := crosswise(loop, x, layouts))}
            if found or rereads(loop, layouts):
                return _in_tiles(loop, found, layouts)
        return (loop,)

    return remove_dead_code(walk.transform(function.body, rule))


def _in_tiles(loop: For, found: dict[int, list[Load]], layouts: Layouts) -> Body:
    strip, parts, done = Strip(loop, Const(_LANES)), list[Stmt](), 0
    rows = {}
    for cell, _, along in rereads(loop, layouts):
        extents = [Extent(along, along.trips), Extent(strip.inner(), strip.size)]
        rows[cell] = stage = Stage(cell, extents, layouts)
        parts += stage.allocation(loop.spans[0]), *stage.filling()
    strip.loop = replace(loop, body=(body := redirected(loop.body, rows)))
    expansion = Expansion(strip)

    def lanes(statements: Body, later: Body) -> Body:
        own = strip.inner(expansion.part(statements, later), loop.schedule._replace(brief=True))
        return walk.clone((own,))

    for position, cells in found.items():
        inner = body[position]
        assert isinstance(inner, For)
        sums = walk.assigned([inner]) - walk.defined([inner])
        steps = Strip(inner, _STEPS.usual if sums else _STEPS)  # A knob must not regroup a sum.
        extents = [Extent(steps.inner(), steps.size), Extent(strip.inner(), strip.size)]
        stages = {cell: Stage(cell, extents, layouts) for cell in cells}
        loaded, stored = set(walk.loads(*walk.all_exprs([inner]))), walk.stored([inner])
        certain = {walk.cell_of(stmt) for stmt in inner.body if isinstance(stmt, Store)}
        per_tile = (
            *steps.bounds,
            *(stage.allocation(loop.spans[0]) for stage in stages.values()),
            *(s for x in cells if x in loaded or x not in certain for s in stages[x].filling()),
            *lanes((steps.inner(redirected(inner.body, stages), PLANNED),), body[position:]),
            *(s for x in cells if x.tensor in stored for s in stages[x].emptying()),
        )
        parts += lanes(body[done:position], body[position:])
        parts.append(
            steps.outer(per_tile, INDEPENDENT if inner.independent and not sums else PLANNED)
        )
        done = position + 1
    parts += lanes(body[done:], ())
    tile = (*strip.bounds, *expansion.allocations(), *parts)
    return strip.tiles(tile, "tiled, with transposes in registers")
