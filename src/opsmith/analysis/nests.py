"""Loops that hold nothing but each other."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from opsmith.analysis.layouts import Layouts
from opsmith.analysis.linear import constant, is_invariant, slope, tidied
from opsmith.ir import walk
from opsmith.ir.expressions import TRUE, ZERO, Const, Expr, Load, Var, equal, every, quotient
from opsmith.ir.statements import Body, For, If, Let, Loop, Schedule, Stmt, Store


def nest_from(loop: For, *, independent: bool = False) -> list[For]:
    """The loop and those perfectly nested in it whose bounds do not depend on each other."""
    nest, counters = [loop], set()
    while len(body := nest[-1].body) == 1 and isinstance(inner := body[0], For):
        counters.add(nest[-1].var)
        rectangular = all(is_invariant(x, counters) for x in walk.own_exprs(inner))
        if not rectangular or (independent and not (loop.independent and inner.independent)):
            break
        nest.append(inner)
    return nest


def nested(loops: Sequence[For], body: Body) -> Body:
    for loop in reversed(loops):
        body = (replace(loop, body=body),)
    return body


def looped(
    counters: Sequence[Var], shape: Sequence[Expr], *body: Stmt, schedule: Schedule | None = None
) -> Stmt:
    """Some statements for every index of a shape, in loops that the source does not have."""
    for counter, extent in zip(counters[::-1], shape[::-1], strict=True):
        body = (For(counter, ZERO, extent, body, (), schedule or Schedule()),)
    return body[0] if len(body) == 1 else If(TRUE, body)


def unravelled(position: Expr, lengths: Sequence[Expr]) -> list[Expr]:
    """The counters, from zero, of a nest's iteration with that number."""
    counters = []
    for length in lengths[:0:-1]:
        rest = quotient(position, length)
        counters.append(position - rest * length)
        position = rest
    return [position, *counters[::-1]][: len(lengths)]


def perfected(loop: For) -> For:
    """Move definitions that come before an only inner loop into it."""
    *lets, inner = loop.body
    values = [stmt.value for stmt in lets if isinstance(stmt, Let) and not stmt.var.mutable]
    if not isinstance(inner, For) or len(values) != len(lets):
        return loop
    steady = not walk.may_change((inner,), values)
    if not steady or walk.defined(lets) & walk.variables(*walk.own_exprs(inner)):
        return loop
    return replace(loop, body=(perfected(replace(inner, body=(*lets, *inner.body))),))


def belongs_inside(first: For, second: For, cells: Sequence[Load], layouts: Layouts) -> bool:
    """Whether the first loop takes the shorter strides, in each access that both move."""

    def depth(cell: Load, var: Var) -> int | None:
        order = layouts.orders[cell.tensor]
        places = (n for n, axis in enumerate(order) if var in walk.variables(cell.indices[axis]))
        return max(places, default=None)

    pairs = ((depth(cell, first.var), depth(cell, second.var)) for cell in cells)
    votes = [x > y for x, y in pairs if x is not None and y is not None and x != y]
    return bool(votes) and all(votes)


def innermost(stmt: Stmt) -> list[For | Loop]:
    """The loops, among the statement and those in it, that hold no other."""
    loops = (each for each in walk.statements([stmt]) if isinstance(each, For | Loop))
    return [loop for loop in loops if not walk.contains(loop.body, For, Loop)]


def innermost_cells(body: Body) -> list[Load]:
    """The accesses that run most often."""
    return walk.cells([loop for stmt in body for loop in innermost(stmt)] or body)


def flowing_counters(body: Body, layouts: Layouts) -> set[Var]:
    """The counters of the loops that will become one with a long loop around them."""
    pairs = {}
    for outer in walk.statements(body):
        if isinstance(outer, For) and constant(outer.trips) is None:
            for first, second in pairwise(nest := nest_from(outer)):
                pairs[id(second), id(nest[-1])] = first, second, nest[-1].body
    return {y.var for x, y, inside in pairs.values() if continues(x, y, inside, layouts) == TRUE}


def continues(outer: For, inner: For, body: Body, layouts: Layouts) -> Expr | None:
    """When counting `inner` past its end reaches the cells of the next `outer` iteration.

    None if the counters do anything in the body but step through memory.
    """

    def without_cells(expr: Expr) -> Expr:
        return walk.rewrite(expr, lambda x: Load(x.tensor, ()) if isinstance(x, Load) else x)

    others = (
        without_cells(expr)
        for stmt in walk.statements(body)
        for expr in ((stmt.value,) if isinstance(stmt, Store) else walk.own_exprs(stmt))
    )
    counters = {outer.var, inner.var}
    if counters & walk.variables(*others):
        return None
    local = {stmt.var for stmt in walk.statements(body) if isinstance(stmt, Let)}
    conditions = []
    for cell in dict.fromkeys(walk.cells(body)):
        offset = layouts.offset(cell)
        far, near = (slope(offset, loop.var, local) for loop in (outer, inner))
        if (
            far is None
            or near is None
            or not is_invariant(far + near, walk.defined(body) | counters)
        ):
            return None
        gap = constant(far - near * (inner.stop - inner.start))
        if gap or (isinstance(far, Const) and not isinstance(near * inner.stop, Const)):
            return None  # Only an axis of length 0 or 1 could make them meet.
        length = inner.stop if inner.start == ZERO else inner.trips
        conditions.append(equal(tidied(far), tidied(near * length)))
    return every(dict.fromkeys(conditions))
