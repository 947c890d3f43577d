"""Run a contraction as matrix products are run: in tiles, on packed operands, rows side by side.

A tile of totals takes a block of terms at a time. The columns' operands are packed into a panel,
and a few rows at once pass over it with their subtotals in registers. Only the length of those
blocks affects a result, and it depends on the extents alone.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import replace
from functools import partial

from opsmith.analysis.call import Call
from opsmith.analysis.layouts import MAX_INTERLEAVE, Layouts
from opsmith.analysis.nests import nested
from opsmith.analysis.operands import Movers, needed, reduces_always
from opsmith.analysis.reductions import identity
from opsmith.analysis.tiling import Contraction, as_contraction
from opsmith.analysis.work import own_cost
from opsmith.ir import walk
from opsmith.ir.dtypes import F32, F64, DType
from opsmith.ir.expressions import (
    ZERO,
    Const,
    Expr,
    Load,
    Op,
    Tensor,
    Var,
    ceil_div,
    const,
    maximum,
    minimum,
    op,
    product,
    quotient,
    select,
)
from opsmith.ir.statements import THREADS, Body, For, Function, If, Knob, Let, Reduce, Stmt, Store
from opsmith.passes.collapse import joined
from opsmith.passes.jam import zipped
from opsmith.passes.packing import Joined, Pack
from opsmith.passes.pairs import Pairs, flushing
from opsmith.passes.strips import INDEPENDENT, PLANNED, Extent, Strip, fallback, scratch

_ROWS = Knob("rows in a tile of a contraction", choices=(240, 48, 96, 480))
_COLUMNS = Knob("columns in a tile of a contraction", choices=(256, 64, 128, 512))
_LEAST_ROWS = 48
_PANEL = 64
_SIDE_BY_SIDE = 6
_LAST_ROWS = 2
_LINES = 4
_TERMS = 256
_SQUARE = 16
"""Terms are transposed this many at a time."""
_FEWEST = 4
_LEAST_WORK = 4096


def block(function: Function, call: Call) -> Body:
    layouts = Layouts(function)

    def blocked(stmt: Stmt) -> Body | None:
        if isinstance(stmt, For) and (found := as_contraction(stmt, layouts)):
            pairs = Pairs.of(found) if call.pairs else None
            large = walk.clone(_Blocked(pairs.nest if pairs else found, layouts, pairs).loops())
            return (If(_is_large(found), large, fallback(_plain(stmt, found, layouts))),)
        return None

    return walk.descend(function.body, blocked)


def _is_large(nest: Contraction) -> Expr:
    rows, columns, terms = (
        product(loop.trips for loop in loops)
        for loops in (nest.all_rows, nest.all_columns, nest.summed)
    )
    return (rows >= _FEWEST) & (columns >= _FEWEST) & (rows * columns * terms >= _LEAST_WORK)


def _plain(loop: For, nest: Contraction, layouts: Layouts) -> Stmt:
    """With few terms and adjacent columns, as in a filter, the totals need not be widened."""
    *outer, lanes = (*nest.batches, *nest.all_rows, *nest.all_columns)
    local, totals = walk.defined(nest.term), _totals(nest)
    steps = (layouts.step(cell, lanes.var, local) for cell in walk.cells(nest.term))
    narrowed = any(var.dtype is not dtype for var, (_, dtype) in totals.items())
    if not narrowed or not all(step in range(MAX_INTERLEAVE + 1) for step in steps):
        return loop
    parts = {var: Var(var.name, dtype, mutable=True) for var, (_, dtype) in totals.items()}
    summed = [replace(each, schedule=PLANNED) for each in nest.summed]
    adding = (
        *nest.before,
        *(Let(part, identity(totals[var][0], part.dtype)) for var, part in parts.items()),
        *nested(summed, walk.substitute_all(nest.term, parts)),
    )
    ending = (*(Reduce(var, totals[var][0], part) for var, part in parts.items()), *nest.after)
    few = product(each.trips for each in nest.summed) <= _TERMS // _terms_in_a_step(nest)
    if len(nest.all_columns) == 1:
        return If(few, walk.clone(nested([*outer, lanes], adding + ending)), (loop,))
    # Neighbouring lines of an image share their weights and their tests at the border.
    *outer, lines = outer
    group = Var("group")
    copies = [
        walk.clone(
            (*adding, If(line < lines.stop, ending)), {lines.var: minimum(line, lines.stop - 1)}
        )
        for line in (lines.start + group * _LINES + n for n in range(_LINES))
    ]
    groups = replace(lines, var=group, start=ZERO, stop=ceil_div(lines.trips, _LINES))
    together = walk.clone(nested([*outer, groups, lanes], zipped(copies)))
    return If(few & (lines.trips > 1), together, (loop,))


class _Blocked:
    def __init__(self, nest: Contraction, layouts: Layouts, pairs: Pairs | None) -> None:
        self._nest, self._layouts, self._pairs = nest, layouts, pairs
        self._left, self._right = Joined(nest.all_rows), Joined(nest.all_columns)
        rows, columns, totals = self._left.loop, self._right.loop, _totals(nest)
        self._operations = {var: name for var, (name, _) in totals.items()}
        self._totals = {var: Tensor(var.name, dtype) for var, (_, dtype) in totals.items()}
        self._jam = max(_SIDE_BY_SIDE // len(self._totals), 1)
        height, width = _tile_shape(
            rows.trips, columns.trips, product(x.trips for x in nest.batches)
        )
        self._rows = Strip.even(rows, height, self._jam)
        self._columns = Strip.even(columns, width, _PANEL)
        self._panel = Strip(self._columns.inner(), Const(_PANEL))
        self._terms = _blocks(nest.summed, max(_TERMS // _terms_in_a_step(nest), 1))

    def loops(self) -> Body:
        rows, columns, nest = self._rows, self._columns, self._nest
        shape, place = (rows.size + 1, columns.size), self._place(rows.loop.var)
        clearing = (
            Store(tensor, place, identity(self._operations[x], tensor.dtype))
            for x, tensor in self._totals.items()
        )
        merging = (
            Reduce(var, self._operations[var], Load(tensor, place))
            for var, tensor in self._totals.items()
        )
        finishing = (*nest.before, *merging, *nest.after)

        def over_rows(run: For) -> Body:
            return (rows.inner((*self._left.counting, replace(run, body=finishing))),)

        tile = (
            *rows.bounds,
            *columns.bounds,
            *(scratch(tensor, shape, rows.loop.spans[0]) for tensor in self._totals.values()),
            *walk.clone(nested([rows.inner(), columns.inner()], tuple(clearing))),
            *self._accumulating(),
            *walk.clone(self._right.in_runs(columns.inner(), over_rows)),
        )
        inner = columns.outer(tile, INDEPENDENT).noting("tiled")
        # Loads, being shared, cost little beside the arithmetic.
        each = sum(map(own_cost, _reduces(nest))) // 8 + 1
        cost = product(x.trips for x in (*nest.all_rows, *nest.all_columns, *nest.summed)) * each
        *sizing, tiles = rows.tiles((inner,), "tiled", cost)
        blocks = (stmt for terms in self._terms[::-1] for stmt in terms.sizing)
        return (*sizing, *columns.sizing, *blocks, *nested(nest.batches, (tiles,)))

    def _place(self, row: Expr) -> tuple[Expr, Expr]:
        return row - self._rows.low, self._right.loop.var - self._columns.low

    def _accumulating(self) -> Body:
        panel, body = self._panel, (*self._nest.before, *self._nest.term)
        left, right = self._packs(body)
        cells = {operand: cell for pack in left + right for operand, cell in pack.cells.items()}
        term = needed(
            walk.map_exprs(stmt, partial(_packed, cells, position))
            for position, stmt in list(enumerate(body))[len(self._nest.before) :]
        )
        lanes = panel.inner(schedule=PLANNED)
        if self._is_all_packed(term, set(cells.values())):
            # A panel that is over half full is quicker filled up than masked.
            is_full = panel.high - panel.low > _PANEL // 2
            lanes = replace(lanes, stop=select(is_full, panel.low + _PANEL, panel.high))
        spare = (stmt for pack in right for stmt in pack.clearing(lanes.stop))
        rooms = [room for pack in left + right for room in pack.allocations()]
        passing = self._passes(term, lanes, self._layouts.with_scratch(*rooms))
        per_panel = (*panel.bounds, *self._fillings(right, is_left=False), *spare, *passing)
        loops = (*self._fillings(left, is_left=True), panel.outer(per_panel, PLANNED))
        for terms in self._terms[::-1]:
            loops = (terms.outer((*terms.bounds, *loops), PLANNED).noting("operands packed"),)
        if self._pairs:  # Every cell is screened, filled or not.
            return self._pairs.start, *(replace(room, written=None) for room in rooms), *loops
        return (*rooms, *loops)

    def _fillings(self, packs: Sequence[Pack], *, is_left: bool) -> Iterator[Stmt]:
        for pack in packs:
            yield from pack.filling()
            yield from self._pairs.finishing(pack, negative=is_left) if self._pairs else ()

    def _is_all_packed(self, term: Body, cells: Set[Load]) -> bool:
        """Whether the columns' counters do nothing but step through the packed cells."""
        body = needed((*self._nest.before, *term))
        rest = walk.rewrite_all(body, lambda x: const(0, x.dtype) if x in cells else x)
        return not self._right.counters & walk.variables(*walk.all_exprs(rest))

    def _packs(self, body: Body) -> tuple[list[Pack], list[Pack]]:
        left, right, nest = self._left, self._right, self._nest
        movers = Movers(body, left.counters | right.counters | {x.var for x in nest.summed})
        summed = [Extent(terms.inner(), terms.size) for terms in self._terms]

        def packs(side: Joined, other: Joined, strip: Strip) -> list[Pack]:
            groups: dict[tuple[int, ...], list[tuple[int, Expr]]] = {}
            for position, value in movers.operands(body, side.counters, other.counters):
                used = tuple(n for n, x in enumerate(nest.summed) if x.var in movers.of(value))
                is_wanted = side is right or (used and not self._is_at_hand(value))
                if position >= len(nest.before) and is_wanted:
                    groups.setdefault(used, []).append((position, value))
            own = Extent(strip.inner(), strip.size)
            return [
                Pack(body, x, side, [*(summed[n] for n in used), own], self._layouts, side is right)
                for used, x in groups.items()
            ]

        return packs(left, right, self._rows), packs(right, left, self._panel)

    def _is_at_hand(self, value: Expr) -> bool:
        """Whether a row's operand can be read in place, without a new page for each term."""
        along = self._left.last.var
        return isinstance(value, Load) and self._layouts.step(value, along, frozenset()) != 1

    def _passes(self, term: Body, lanes: For, layouts: Layouts) -> Body:
        """Whole groups of rows, and then the rest in small ones."""
        low, high, rest = self._rows.low, self._rows.high, Var("rest")
        sizing, adding = self._adding(term, layouts)
        quick, few = flushing(adding), min(self._jam, _LAST_ROWS)
        passes: Body = (
            Let(rest, high - (high - low) % self._jam),
            self._passing(quick, lanes, low, rest, self._jam),
            self._passing(quick, lanes, rest, high, few),
        )
        if self._pairs:
            plain = self._passing(adding, lanes, low, high, few)
            passes = (If(self._pairs.are_ordinary, passes, (plain,)),)
        return (*sizing, *passes)

    def _adding(self, term: Body, layouts: Layouts) -> tuple[Body, Body]:
        """What sizes the loops over a block's terms, and those loops."""
        term = walk.substitute_all(term, {x.loop.var: x.low + x.loop.var for x in self._terms})
        apart = [
            replace(x.inner(term, PLANNED), start=ZERO, stop=x.high - x.low) for x in self._terms
        ]
        sizing, loops, body = joined(apart, layouts)
        own = walk.defined(self._nest.before) | self._left.counters | self._right.counters
        if own & walk.variables(*walk.all_exprs(sizing)):
            sizing, loops, body = (), apart, term
        # LLVM keeps totals in place only if it sees that none of these loops is empty.
        loops = [replace(loop, stop=maximum(loop.stop, 1)) for loop in loops]
        return sizing, tuple(x for part in _in_turn(body) for x in walk.clone(nested(loops, part)))

    def _passing(self, loops: Body, lanes: For, low: Expr, high: Expr, jam: int) -> Stmt:
        nest, rows = self._nest, self._rows
        group, first = Var("group"), Var("first")
        parts = {x: Var(x.name, total.dtype, mutable=True) for x, total in self._totals.items()}
        counting = (*self._left.counting, *self._right.counting)
        adding = (
            *needed((*counting, *nest.before), walk.variables(*walk.all_exprs(loops))),
            *(Let(part, identity(self._operations[x], part.dtype)) for x, part in parts.items()),
            *walk.substitute_all(loops, parts),
        )

        def for_row(row: Expr) -> Body:
            """Rows past the end repeat the last one, into totals that nothing reads."""
            own = row if high is not rows.high else minimum(row, high - 1)
            cells = {var: Load(total, self._place(row)) for var, total in self._totals.items()}
            saving = (
                Store(cell.tensor, cell.indices, op(self._operations[x], cell, parts[x]))
                for x, cell in cells.items()
            )
            return walk.clone((*adding, *saving), {rows.loop.var: own})

        body = zipped([for_row(first + n) for n in range(jam)])
        lanes = replace(lanes, body=body).noting("vectorised", vector=True, blocked=True)
        inside = walk.clone((Let(first, low + group * jam), lanes))
        groups = For(group, ZERO, ceil_div(high - low, jam), inside, rows.loop.spans, PLANNED)
        return groups.noting("register blocked")


def _tile_shape(rows: Expr, columns: Expr, batches: Expr) -> tuple[Expr, Expr]:
    """The most rows and columns of a tile. Threads get several each, or else equally many."""
    count, enough = ceil_div(rows, _ROWS), THREADS * 4
    panels = ceil_div(columns, _PANEL) * count * batches
    even = maximum(ceil_div(rows, ceil_div(count, THREADS) * THREADS), _LEAST_ROWS)
    height = select((count > 1) & (panels < enough), even, _ROWS)
    return height, minimum(maximum(quotient(panels + THREADS * 2, enough), 1) * _PANEL, _COLUMNS)


def _blocks(summed: Sequence[For], most: int) -> list[Strip]:
    """Runs of each loop that together have at most so many terms. Inner ones get room first."""
    strips, room = list[Strip](), Const(most) + 0
    for loop in summed[:0:-1]:
        strips.append(strip := Strip(loop, maximum(minimum(loop.trips, room), 1)))
        room //= strip.size
    size = room if strips else select(room < _SQUARE, room, room & -_SQUARE)
    return [Strip(summed[0], size), *strips[::-1]]


def _in_turn(term: Body) -> list[Body]:
    """Bodies that add to each total once. More operands at a time would not fit in registers."""
    if not reduces_always(term):
        return [term]
    turns, counts = dict[int, int](), Counter[Var]()
    for position, stmt in enumerate(term):
        if isinstance(stmt, Reduce):
            turns[position] = counts[stmt.var]
            counts[stmt.var] += 1
    return [
        needed(stmt for position, stmt in enumerate(term) if turns.get(position, turn) == turn)
        for turn in range(max(counts.values()))
    ]


def _packed(cells: Mapping[tuple[int, Expr], Load], position: int, expr: Expr) -> Expr:
    if (position, expr) in cells or not isinstance(expr, Op):
        return cells.get((position, expr), expr)
    return replace(expr, args=tuple(_packed(cells, position, part) for part in expr.args))


def _reduces(nest: Contraction) -> list[Reduce]:
    inside = walk.defined(nest.term)
    return [s for s in walk.statements(nest.term) if isinstance(s, Reduce) and s.var not in inside]


def _terms_in_a_step(nest: Contraction) -> int:
    return max(Counter(stmt.var for stmt in _reduces(nest)).values())


def _totals(nest: Contraction) -> dict[Var, tuple[str, DType]]:
    reduces = _reduces(nest)
    return {stmt.var: (stmt.op, working_type(stmt.var, reduces)) for stmt in reduces}


def working_type(total: Var, reduces: list[Reduce]) -> DType:
    """A contraction need only be as accurate as BLAS is, so float32 terms are not widened."""
    narrow = all(stmt.value.dtype is F32 for stmt in reduces if stmt.var is total)
    return F32 if total.dtype is F64 and narrow else total.dtype
