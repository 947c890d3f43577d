"""Run a contraction as matrix products are run: in tiles, on packed operands, rows side by side.

A tile of totals takes a block of terms at a time. The columns' operands are packed into a panel,
and a few rows at once pass over it with their subtotals in registers. Only the length of those
blocks affects a result, and it is fixed.
"""

from __future__ import annotations

from dataclasses import replace

from opsmith.analysis.call import Call
from opsmith.analysis.layouts import Layouts
from opsmith.analysis.nests import nested
from opsmith.analysis.reductions import identity
from opsmith.analysis.tiling import Contraction, as_contraction, copyable
from opsmith.analysis.work import own_cost
from opsmith.ir import walk
from opsmith.ir.dtypes import F32, F64, DType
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
    op,
    product,
)
from opsmith.ir.statements import THREADS, Body, For, Function, If, Knob, Let, Reduce, Stmt, Store
from opsmith.passes.jam import zipped
from opsmith.passes.strips import (
    INDEPENDENT,
    PLANNED,
    Extent,
    Stage,
    Strip,
    fallback,
    redirected,
    scratch,
)

_ROWS = Knob("rows in a tile of a contraction", choices=(240, 48, 96, 480))
_COLUMNS = Knob("columns in a tile of a contraction", choices=(256, 64, 128, 512))
_PANEL = 64
_SIDE_BY_SIDE = 6
_TERMS = 256
_MAX_TERMS = 4096
_FEWEST = 4
_LEAST_WORK = 4096


def block(function: Function, call: Call) -> Body:
    layouts = Layouts(function)

    def visit(body: Body) -> Body:
        return tuple(map(blocked, body))

    def blocked(stmt: Stmt) -> Stmt:
        if isinstance(stmt, For) and (found := as_contraction(stmt, layouts)):
            return If(
                _is_large(found), walk.clone(_Blocked(found, layouts).loops()), fallback(stmt)
            )
        return walk.map_bodies(stmt, visit)

    return visit(function.body)


def _is_large(nest: Contraction) -> Expr:
    rows, columns = nest.rows.trips, nest.columns.trips
    inner = product(loop.trips for loop in nest.summed[1:])
    enough = rows * columns * nest.summed[0].trips * inner >= _LEAST_WORK
    return (rows >= _FEWEST) & (columns >= _FEWEST) & (inner <= _MAX_TERMS) & enough


class _Blocked:
    def __init__(self, nest: Contraction, layouts: Layouts) -> None:
        self._nest, self._layouts, self._span = nest, layouts, nest.columns.spans[0]
        inside = walk.defined(nest.term)
        reduces = [s for s in walk.statements(nest.term) if isinstance(s, Reduce)]
        self._operations = {stmt.var: stmt.op for stmt in reduces if stmt.var not in inside}
        self._totals = {
            var: Tensor(var.name, working_type(var, reduces)) for var in self._operations
        }
        self._jam = max(_SIDE_BY_SIDE // len(self._totals), 1)
        self._rows = Strip.even(nest.rows, _ROWS, self._jam)
        others = product(x.trips for x in nest.outer) * ceil_div(nest.rows.trips, _ROWS)
        share = ceil_div(nest.columns.trips * others, THREADS * 4 * _PANEL) * _PANEL
        self._columns = Strip.even(nest.columns, maximum(minimum(share, _COLUMNS), 1), _PANEL)
        self._panel = Strip(self._columns.inner(), Const(_PANEL))
        inner = product(loop.trips for loop in nest.summed[1:])
        self._terms = Strip(nest.summed[0], maximum(Const(_TERMS) // maximum(inner, 1), 1))
        self._summed = [self._terms.inner(), *nest.summed[1:]]

    def loops(self) -> Body:
        rows, columns, nest = self._rows, self._columns, self._nest
        shape = rows.size, columns.size
        clearing = (
            Store(tensor, self._place(nest.rows.var), identity(self._operations[x], tensor.dtype))
            for x, tensor in self._totals.items()
        )
        merging = (
            Reduce(var, self._operations[var], Load(tensor, self._place(nest.rows.var)))
            for var, tensor in self._totals.items()
        )
        tile = (
            *rows.bounds,
            *columns.bounds,
            *(scratch(tensor, shape, self._span) for tensor in self._totals.values()),
            *self._over_tile(tuple(clearing)),
            *self._accumulating(),
            *self._over_tile((*nest.before, *merging, *nest.after)),
        )
        inner = columns.outer(tile, INDEPENDENT).noting("tiled")
        # Loads, being shared, cost little beside the arithmetic.
        each = sum(map(own_cost, walk.statements(nest.term))) // 8 + 1
        cost = product(x.trips for x in (nest.rows, nest.columns, *nest.summed)) * each
        *sizing, tiles = rows.tiles((inner,), "tiled", cost)
        return (*sizing, *columns.sizing, *self._terms.sizing, *nested(nest.outer, (tiles,)))

    def _place(self, row: Expr) -> tuple[Expr, Expr]:
        return row - self._rows.low, self._nest.columns.var - self._columns.low

    def _over_tile(self, body: Body) -> Body:
        return walk.clone(nested([self._rows.inner(), self._columns.inner()], body))

    def _accumulating(self) -> Body:
        nest, terms, panel = self._nest, self._terms, self._panel
        summed = [
            Extent(self._summed[0], terms.size),
            *(Extent(x, x.trips) for x in nest.summed[1:]),
        ]
        rows, columns = (
            Extent(self._rows.inner(), self._rows.size),
            Extent(panel.inner(), panel.size),
        )
        left, right = dict[Load, Stage](), dict[Load, Stage]()
        for cell in copyable(nest.term, walk.defined(nest.term)):
            used = walk.variables(cell)
            if not any(loop.var in used for loop in nest.summed):
                continue
            if nest.columns.var in used:
                right[cell] = Stage(cell, [*summed, columns], self._layouts)
            elif self._layouts.step(cell, nest.rows.var, frozenset()) == 1:
                # Otherwise each term would touch another page.
                left[cell] = Stage(cell, [*summed, rows], self._layouts)
        term = redirected(nest.term, left | right)
        per_panel = (*panel.bounds, *_fillings(right), self._passing_over_panel(term))
        per_block = (*terms.bounds, *_fillings(left), panel.outer(per_panel, PLANNED))
        rooms = (stage.allocation(self._span) for stage in (left | right).values())
        return (*rooms, terms.outer(per_block, PLANNED).noting("operands packed"))

    def _passing_over_panel(self, term: Body) -> For:
        nest, rows = self._nest, self._rows
        group, first = Var("group"), Var("first")
        parts = {x: Var(x.name, total.dtype, mutable=True) for x, total in self._totals.items()}
        loops = [replace(loop, schedule=PLANNED) for loop in self._summed]
        adding = (
            *nest.before,
            *(Let(part, identity(self._operations[x], part.dtype)) for x, part in parts.items()),
            *walk.substitute_all(nested(loops, term), parts),
        )

        def for_row(row: Expr) -> Body:
            """Rows past the end repeat the last one, into totals that nothing reads."""
            cells = {var: Load(total, self._place(row)) for var, total in self._totals.items()}
            saving = (
                Store(cell.tensor, cell.indices, op(self._operations[x], cell, parts[x]))
                for x, cell in cells.items()
            )
            return walk.clone((*adding, *saving), {nest.rows.var: minimum(row, rows.high - 1)})

        body = zipped([for_row(first + n) for n in range(self._jam)])
        lanes = self._panel.inner(body, PLANNED).noting("vectorised", vector=True, blocked=True)
        inside = Let(first, rows.low + group * self._jam), lanes
        count = ceil_div(rows.high - rows.low, self._jam)
        return For(group, ZERO, count, inside, nest.rows.spans, PLANNED).noting("register blocked")


def _fillings(stages: dict[Load, Stage]) -> Body:
    return tuple(stmt for stage in stages.values() for stmt in stage.filling())


def working_type(total: Var, reduces: list[Reduce]) -> DType:
    """A contraction need only be as accurate as BLAS is, so float32 terms are not widened."""
    narrow = all(stmt.value.dtype is F32 for stmt in reduces if stmt.var is total)
    return F32 if total.dtype is F64 and narrow else total.dtype
