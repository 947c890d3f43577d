"""Split a loop's body where a part of it would be a contraction, as in attention.

The loop is first cut into strips, so what the parts pass on takes room for one strip only.
"""

from __future__ import annotations

import itertools
from dataclasses import replace

from opsmith.analysis.call import Call
from opsmith.analysis.layouts import Layouts
from opsmith.analysis.linear import is_invariant
from opsmith.analysis.tiling import as_contraction
from opsmith.ir import walk
from opsmith.ir.expressions import Const
from opsmith.ir.statements import Allocate, Body, Check, For, Function, Reduce, Stmt
from opsmith.passes.simplify.dead import remove_dead_code
from opsmith.passes.strips import BRIEF, INDEPENDENT, Expansion, Strip

_ROWS = Const(96)


def distribute(function: Function, call: Call) -> Body:
    layouts = Layouts(function)

    def distributed(stmt: Stmt) -> Body | None:
        if isinstance(stmt, For) and as_contraction(stmt, layouts):
            return (stmt,)
        split = _split(stmt, layouts) if isinstance(stmt, For) and _is_divisible(stmt) else None
        return split or None

    return remove_dead_code(walk.descend(function.body, distributed))


def _is_divisible(loop: For) -> bool:
    local = walk.defined([loop])
    shapes = (x for s in loop.body if isinstance(s, Allocate) for x in walk.own_exprs(s))
    plain = not walk.contains(loop.body, Check) and walk.assigned(loop.body) <= local
    return loop.independent and plain and all(is_invariant(x, local) for x in shapes)


def _split(loop: For, layouts: Layouts) -> Body | None:
    def contracts(stmt: Stmt) -> bool:
        if not isinstance(stmt, For) or not is_invariant(stmt.trips, walk.defined([loop])):
            return False
        body = Expansion(Strip(loop, _ROWS)).part([stmt], ())
        found = as_contraction(replace(loop, body=body), layouts.with_rows(loop.body))
        return found is not None and loop.var in (found.rows.var, found.columns.var)

    def unfused(stmt: Stmt) -> Body:
        pieces = _without_last_reduction(stmt)
        return pieces if len(pieces) > 1 and contracts(pieces[0]) else (stmt,)

    loop = replace(loop, body=tuple(piece for stmt in loop.body for piece in unfused(stmt)))
    marks = [contracts(stmt) for stmt in loop.body]
    if not any(marks):
        return None
    strip = Strip.even(loop, _ROWS)
    expansion, parts = Expansion(strip), list[Stmt]()
    cuts = {0, len(marks), *(n + side for n, mark in enumerate(marks) if mark for side in (0, 1))}
    for start, stop in itertools.pairwise(sorted(cuts)):
        body = expansion.part(loop.body[start:stop], loop.body[stop:])
        parts += walk.clone((strip.inner(body, INDEPENDENT if marks[start] else BRIEF),))
    body = (*strip.bounds, *expansion.allocations(), *parts)
    return strip.tiles(body, "split, a strip at a time")


def _without_last_reduction(loop: Stmt) -> Body:
    """Give what reduces the cells that a loop has just made a loop of its own."""
    if not isinstance(loop, For) or not loop.independent or walk.contains(loop.body, Allocate):
        return (loop,)
    local = walk.defined(loop.body)

    def is_separable(stmt: Stmt) -> bool:
        return isinstance(stmt, Reduce) and not local & {stmt.var, *walk.variables(stmt.value)}

    last = tuple(itertools.takewhile(is_separable, loop.body[::-1]))[::-1]
    if len(last) in (0, len(loop.body)):
        return (loop,)
    return replace(loop, body=loop.body[: -len(last)]), *walk.clone((replace(loop, body=last),))
