"""Run a contraction in square tiles, one to a block, with its operands in shared memory.

The block copies a few terms' operands for all the tile's rows and columns. Each thread then adds
those terms to a small square of totals in its registers.
"""

from __future__ import annotations

from opsmith.analysis.call import Call
from opsmith.analysis.layouts import Layouts
from opsmith.analysis.reductions import identity, outer_totals
from opsmith.analysis.tiling import Contraction, as_contraction, copyable
from opsmith.analysis.work import own_cost
from opsmith.ir import walk
from opsmith.ir.expressions import ZERO, Const, Expr, Load, Tensor, Var, ceil_div, minimum, product
from opsmith.ir.gpu import BLOCK, Barrier, Shared
from opsmith.ir.statements import Body, For, Function, If, Let, Reduce, Stmt, Store
from opsmith.passes.block import working_type
from opsmith.passes.gpu.items import Items, counters_of
from opsmith.passes.gpu.launches import WHOLE_BLOCK, launch
from opsmith.passes.gpu.parallelism import map_parallel
from opsmith.passes.jam import zipped
from opsmith.passes.strips import INDEPENDENT, PLANNED, Strip, fallback

_RUN = 4
_ACROSS = 16
_TERMS = 16
_PADDING = 4
"""Spreads a column of a staged operand over the banks, and keeps its rows aligned."""
_MAX_STAGES = 4
"""Which in float64 take 34 of a block's 48 KB."""
_MAX_COST = 128
_FEWEST = 16
_LEAST_RESULTS = 1 << 14
"""With fewer, the tiles would leave most of a GPU idle, and it is better to split the sums."""
_MANY_RESULTS = 1 << 21
"""Enough to give each of a large GPU's processors a tile of twice the side."""
_LIGHT_COST = 48


def tile_contractions(function: Function, call: Call) -> Body:
    layouts = Layouts(function)

    def tiled(loop: For) -> Body:
        nest = as_contraction(loop, layouts)
        if not nest or sum(map(own_cost, walk.statements(nest.term))) > _MAX_COST:
            return (loop,)
        results = product(x.trips for x in (*nest.outer, nest.rows, nest.columns))
        large = (nest.rows.trips >= _FEWEST) & (nest.columns.trips >= _FEWEST)
        tiles, (copy,) = _Tiles(nest, layouts, _RUN).launch(), walk.clone(fallback(loop))
        assert isinstance(copy, For)
        if _is_light(nest) and (twin := as_contraction(copy, layouts)):
            wide = minimum(nest.rows.trips, nest.columns.trips) > _RUN * _ACROSS
            doubled = _Tiles(twin, layouts, 2 * _RUN).launch()
            tiles = (If(wide & (results >= _MANY_RESULTS), doubled, tiles),)
        return (If(large & (results >= _LEAST_RESULTS), tiles, walk.clone(fallback(loop))),)

    return map_parallel(function.body, tiled)


def _is_light(nest: Contraction) -> bool:
    """Whether four times the totals would fit in registers, and their code be quick to compile."""
    reduces = [stmt for stmt in walk.statements(nest.term) if isinstance(stmt, Reduce)]
    sizes = [sum(working_type(total, reduces).size for total in outer_totals(nest.summed[0]))]
    sizes += (cell.dtype.size for cell in walk.cells(nest.term))
    cost = sum(map(own_cost, walk.statements((*nest.before, *nest.term, *nest.after))))
    return max(sizes) <= 4 and cost <= _LIGHT_COST


class _Tiles:
    def __init__(self, nest: Contraction, layouts: Layouts, square: int) -> None:
        """Each thread has `square` by `square` totals."""
        self._nest, self._layouts = nest, layouts
        self._square, self._side = square, square * _ACROSS
        self._rows, self._columns = (Strip(x, Const(self._side)) for x in (nest.rows, nest.columns))
        self._lane, self._first, self._terms = Var("lane"), Var("first"), Var("terms")
        self._stages: dict[Load, tuple[Tensor, Strip]] = {}
        for cell in copyable(nest.term, walk.defined((*nest.before, *nest.term))):
            used = walk.variables(cell)
            strips = [x for x in (self._rows, self._columns) if x.loop.var in used]
            is_stream = any(loop.var in used for loop in nest.summed)
            if is_stream and strips and len(self._stages) < _MAX_STAGES:
                self._stages[cell] = Tensor(cell.tensor.name, cell.dtype), strips[0]

    def launch(self) -> Body:
        nest, rows, columns = self._nest, self._rows, self._columns
        shape, span = (Const(_TERMS), Const(self._side + _PADDING)), nest.columns.spans[0]
        squares = [self._total(*divmod(n, self._square)) for n in range(self._square**2)]
        body = (
            *rows.bounds,
            *columns.bounds,
            *(Shared(tensor, shape, span) for tensor, _ in self._stages.values()),
            *(self._in_steps(x) if isinstance(x, For) else x for x in zipped(squares)),
        )
        tiles = (x.outer((), INDEPENDENT).noting("tiled") for x in (rows, columns))
        items = Items([*nest.outer, *tiles], body, None)
        terms = Let(self._terms, product(loop.trips for loop in nest.summed))
        return terms, *launch(items, WHOLE_BLOCK, self._lane)

    def _total(self, down: int, across: int) -> Body:
        """One cell's work, with the loop over one step's terms in the place of the whole sum."""
        nest, term = self._nest, Var("term")
        places = {
            self._rows: _place(self._lane // _ACROSS, down),
            self._columns: _place(self._lane % _ACROSS, across),
        }
        totals = outer_totals(nest.summed[0])
        reduces = [stmt for stmt in walk.statements(nest.term) if isinstance(stmt, Reduce)]
        parts = {x: Var(x.name, working_type(x, reduces), mutable=True) for x in totals}

        def staged(expr: Expr) -> Expr:
            if isinstance(expr, Load) and (stage := self._stages.get(expr)):
                return Load(stage[0], (term, places[stage[1]]))
            return parts.get(expr, expr) if isinstance(expr, Var) else expr

        adding = *self._counters(term), *walk.rewrite_all(nest.term, staged)
        spans = tuple(span for loop in nest.summed for span in loop.spans)
        loop = For(term, ZERO, minimum(self._terms - self._first, _TERMS), adding, spans, PLANNED)
        rows, columns = (x.low + place < x.high for x, place in places.items())
        merging = (Reduce(var, name, parts[var]) for var, name in totals.items())
        body = (
            *(_clamped(strip, place) for strip, place in places.items()),
            *nest.before,
            *(Let(parts[var], identity(name, parts[var].dtype)) for var, name in totals.items()),
            loop.noting("operands in shared memory"),
            # Found again, so that no register holds a total's first value during the sum.
            If(rows & columns, walk.clone((*nest.before, *merging, *nest.after))),
        )
        return walk.clone(body)

    def _in_steps(self, adding: For) -> For:
        step = Var("step")
        fillings = (self._filling(cell, *stage) for cell, stage in self._stages.items())
        body = Let(self._first, step * _TERMS), *fillings, Barrier(), adding, Barrier()
        return For(step, ZERO, ceil_div(self._terms, _TERMS), body, (), PLANNED)

    def _filling(self, cell: Load, tensor: Tensor, strip: Strip) -> Stmt:
        turn = Var("round")
        number = turn * BLOCK + self._lane
        if self._layouts.step(cell, strip.loop.var, frozenset()) == 1:
            term, place = number // self._side, number % self._side
        else:
            term, place = number % _TERMS, number // _TERMS
        copying = _clamped(strip, place), *self._counters(term), Store(tensor, (term, place), cell)
        body = (If(self._first + term < self._terms, walk.clone(copying)),)
        return For(turn, ZERO, Const(_TERMS * self._side // BLOCK), body, (), PLANNED)

    def _counters(self, term: Expr) -> Body:
        summed = self._nest.summed
        lets, offsets = counters_of(self._first + term, [loop.trips for loop in summed])
        return *lets, *(Let(x.var, x.start + n) for x, n in zip(summed, offsets, strict=True))


def _place(thread: Expr, number: int) -> Expr:
    """A thread has runs of four, so that a warp's loads of 16 bytes meet no bank twice."""
    run, cell = divmod(number, _RUN)
    return (thread + run * _ACROSS) * _RUN + cell


def _clamped(strip: Strip, place: Expr) -> Let:
    """Places past the end repeat the last one, into totals that nothing reads."""
    return Let(strip.loop.var, minimum(strip.low + place, strip.high - 1))
