"""Join a loop to the one whose results it uses, so that they are used while still in the cache.

Where each iteration uses only its own, the loops become one. Where it also uses its neighbours',
as a stencil does, each tile of the second loop first computes the rows that it needs.
"""

from __future__ import annotations

from collections.abc import Mapping, Set
from dataclasses import replace
from functools import reduce

from opsmith.analysis.call import Call
from opsmith.analysis.dependence import Dependences
from opsmith.analysis.linear import constant, is_invariant, tidied
from opsmith.analysis.ranges import Ranges
from opsmith.analysis.work import work
from opsmith.ir import walk
from opsmith.ir.expressions import ZERO, Const, Expr, Load, Op, Tensor, Var, maximum, minimum, op
from opsmith.ir.statements import (
    Allocate,
    Body,
    Check,
    For,
    Function,
    Knob,
    Let,
    Reduce,
    Schedule,
    Stmt,
)
from opsmith.passes.strips import Strip

_ROWS = Knob("rows in a tile of fused loops", choices=(32, 16, 64, 128))
_MAX_STATEMENTS = 100

Bounds = tuple[Expr, Expr]


def fuse(function: Function, call: Call) -> Body:
    dependences, ranges = Dependences(function.body, call), Ranges(function.body, call)
    returned = walk.returned(function.body)

    def visit(body: Body) -> Body:
        done: list[Stmt] = []
        for position, stmt in enumerate(body):
            place = _producer(done, stmt) if isinstance(stmt, For) else None
            if place is None or not joined(done, place, stmt, body[position + 1 :]):
                done.append(stmt)
        return tuple(walk.map_bodies(stmt, visit) for stmt in done)

    def joined(done: list[Stmt], place: int, second: Stmt, rest: Body) -> bool:
        first = done[place]
        assert isinstance(first, For) and isinstance(second, For)
        earlier = [*done[:place], *done[place + 1 :]]
        if not _may_interleave(first, second):
            return False
        new: Body | None
        if _in_step(first, second):
            body = (*first.body, *walk.substitute_all(second.body, {second.var: first.var}))
            new = (replace(first, body=body, spans=first.spans + second.spans).noting("fused"),)
        elif source := _passed_on(first, second, earlier, rest, returned):
            earlier.remove(source)
            new = _overlapped(first, second, source, ranges)
        else:
            return False
        if new is None or dependences.obstacle(first) or dependences.obstacle(second):
            return False
        done[:] = [*earlier, *new]
        return True

    return visit(function.body)


def _producer(done: list[Stmt], consumer: For) -> int | None:
    """The previous loop, if the consumer uses what it stores and can be moved up to it."""
    for place, stmt in reversed(list(enumerate(done))):
        if isinstance(stmt, For):
            stored, assigned = walk.stored([stmt]), walk.assigned([stmt])
            between = walk.all_exprs(done[place + 1 :])
            feeds = any(cell.tensor in stored for cell in walk.cells([consumer]))
            free = not walk.loads(*between) and not walk.variables(*between) & assigned
            return place if feeds and free else None
        if not isinstance(stmt, Let | Allocate):
            break
    return None


def _may_interleave(first: For, second: For) -> bool:
    both = (first, second)
    if walk.contains(both, Check) or any(cell.tensor.tangled for cell in walk.cells(both)):
        return False
    reads = [walk.variables(*walk.all_exprs([loop])) for loop in both]
    writes = [walk.assigned([loop]) for loop in both]
    shares = writes[0] & (reads[1] | writes[1]) or writes[1] & reads[0]
    return not shares and walk.length(both) <= _MAX_STATEMENTS


def own_axis(loop: For, tensor: Tensor) -> int | None:
    """An axis of the tensor along which the loop's counter is always the subscript."""
    columns = zip(*(c.indices for c in walk.cells([loop]) if c.tensor is tensor), strict=True)
    return next((axis for axis, each in enumerate(columns) if set(each) == {loop.var}), None)


def _shared(first: For, second: For) -> set[Tensor]:
    touched = [{cell.tensor for cell in walk.cells([loop])} for loop in (first, second)]
    return touched[0] & touched[1] & walk.stored([first, second])


def _in_step(first: For, second: For) -> bool:
    axes = ((own_axis(first, x), own_axis(second, x)) for x in _shared(first, second))
    same = (first.start, first.stop) == (second.start, second.stop)
    return same and all(x is not None and x == y for x, y in axes)


def _passed_on(
    first: For, second: For, earlier: list[Stmt], rest: Body, returned: Set[Tensor]
) -> Allocate | None:
    """The scratch tensor that is all that the first loop makes, if only the second uses it."""
    made = walk.stored([first]) - walk.allocated([first])
    changes = any(walk.assigned([loop]) - walk.defined([loop]) for loop in (first, second))
    if len(made) != 1 or changes or _shared(first, second) != made:
        return None
    if made & (
        returned | walk.stored([second]) | {x.tensor for x in walk.cells([*earlier, *rest])}
    ):
        return None
    return next((s for s in earlier if isinstance(s, Allocate) and s.tensor in made), None)


def _overlapped(first: For, second: For, source: Allocate, ranges: Ranges) -> Body | None:
    tensor, axis = source.tensor, own_axis(first, source.tensor)
    if axis is None or not walk.contains(second.body, For):
        return None
    local = walk.defined([second])
    inner = (each for each in walk.statements(second.body) if isinstance(each, For))
    spans = {x.var: (x.start, x.stop - 1) for x in inner if is_invariant(x.trips + x.start, local)}
    rows = dict.fromkeys(c.indices[axis] for c in walk.cells([second]) if c.tensor is tensor)
    offsets = [x for row in rows if (x := _offsets(row, second.var, spans, local))]
    if len(offsets) < len(rows) or not all(map(ranges.is_small, rows)):
        return None
    if not _clamps_to(rows, source.shape[axis]):
        return None
    lows, highs = zip(*offsets, strict=True)
    below, above = reduce(minimum, lows), reduce(maximum, highs)
    sums = walk.contains([first, second], Reduce)  # How those are scheduled depends on the tile.
    strip = Strip.even(
        replace(second, spans=first.spans + second.spans),
        maximum((above - below) * 8, _ROWS.usual if sums else _ROWS),
    )
    # A clamped subscript may stick at either end of the axis.
    last = maximum(source.shape[axis] - 1, 0)
    base, top = (minimum(maximum(x, 0), last) for x in (strip.low + below, strip.high - 1 + above))
    start, copy = Var("start"), replace(tensor)

    def moved(expr: Expr) -> Expr:
        if isinstance(expr, Load) and expr.tensor is tensor:
            return Load(
                copy, tuple(x - start if n == axis else x for n, x in enumerate(expr.indices))
            )
        return expr

    brief = Schedule(brief=True)
    bounds = maximum(first.start, start), minimum(first.stop, top + 1)
    making = replace(first, start=bounds[0], stop=bounds[1], schedule=brief)
    shape = tuple(
        maximum(top + 1 - start, 0) if n == axis else x for n, x in enumerate(source.shape)
    )
    loops = walk.rewrite_all((making, strip.inner(second.body, brief)), moved)
    body = (*strip.bounds, Let(start, base), Allocate(copy, shape, source.span), *loops)
    return strip.tiles(body, "fused, a tile at a time", work((first, second), in_vectors=True))


def _is_clamped(row: Expr) -> bool:
    return isinstance(row, Op) and row.name in ("min", "max")


def _clamps_to(rows: Mapping[Expr, None], extent: Expr) -> bool:
    def is_right(row: Expr) -> bool:
        if not isinstance(row, Op) or not _is_clamped(row):
            return True
        edge = ZERO if row.name == "max" else extent - 1
        others = [x for x in row.args if constant(x - edge) != 0]
        return len(others) == 1 and is_right(others[0])

    return all(map(is_right, rows))


def _offsets(row: Expr, var: Var, spans: Mapping[Var, Bounds], local: Set[Var]) -> Bounds | None:
    """The least and greatest that a subscript, before any clamp, lies beyond the counter."""
    while isinstance(row, Op) and _is_clamped(row):
        row = max(row.args, key=lambda x: var in walk.variables(x))

    def reach(expr: Expr) -> Bounds | None:
        match expr:
            case _ if is_invariant(expr, local):
                return expr, expr
            case Var():
                return spans.get(expr)
            case Op("add", (x, y)) if (left := reach(x)) and (right := reach(y)):
                return left[0] + right[0], left[1] + right[1]
            case Op("mul", (x, Const(factor))) if ends := reach(x):
                low, high = (op("mul", end, factor) for end in ends)
                return (low, high) if factor > 0 else (high, low)
        return None

    return reach(tidied(row - var))
