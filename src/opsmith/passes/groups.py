"""Reduce a few rows together: before float32 terms are widened, and before lanes are folded."""

from __future__ import annotations

from dataclasses import replace

from opsmith.analysis.call import Call
from opsmith.analysis.linear import is_invariant
from opsmith.analysis.reductions import identity
from opsmith.analysis.work import work
from opsmith.ir import walk
from opsmith.ir.dtypes import F32, F64
from opsmith.ir.expressions import Const, Var, cast
from opsmith.ir.statements import GROUP, Body, Check, For, Function, If, Let, Loop, Reduce, Stmt
from opsmith.passes.strips import PLANNED, Strip, fallback

ROWS = 8
SHORT_ROW = 256
_ROWS_PER_FOLD = 16
"""As many as are asked for ahead, so that each group of rows fetches the next."""
_FEWEST_ROWS = 3


def group_rows(function: Function, call: Call) -> Body:
    def visit(body: Body) -> Body:
        return tuple(map(grouped, body))

    def grouped(loop: Stmt) -> Stmt:
        if isinstance(loop, For) and loop.schedule.vector:
            body = loop.body if loop.schedule.blocked else walk.transform(loop.body, _in_groups)
            return replace(loop, body=body)
        if isinstance(loop, For) and (lanes := reducing_lanes(loop)):
            strip = Strip(loop, Const(_ROWS_PER_FOLD))
            rows = strip.inner(schedule=PLANNED._replace(descends=True))
            swapped = grouped(rows_in_lanes(rows, lanes))
            short = walk.clone(strip.tiles((*strip.bounds, swapped), "short rows reduced together"))
            return If(
                (lanes.trips <= SHORT_ROW) & (loop.trips >= _FEWEST_ROWS), fallback(*short), (loop,)
            )
        return walk.map_bodies(loop, visit)

    return visit(function.body)


def reducing_lanes(rows: For) -> For | None:
    """The vector loop that is all of a loop's body, if the two only reduce into variables."""
    match rows.body:
        case (For() as lanes,) if lanes.schedule.vector and rows.independent:
            plain = not walk.stored(lanes.body) and not walk.contains(lanes.body, For, Loop, Check)
            if plain and is_invariant(lanes.start + lanes.trips, {rows.var}):
                return lanes
    return None


def rows_in_lanes(rows: For, lanes: For) -> For:
    schedule = lanes.schedule._replace(brief=True)
    return replace(lanes, body=(replace(rows, body=lanes.body),), schedule=schedule)


def _in_groups(loop: Stmt) -> Body:
    """Add a few float32 terms together before they are widened, which costs more than adding."""
    if not isinstance(loop, For) or walk.contains(loop.body, For) or walk.escapes(loop.body):
        return (loop,)
    strip = Strip(loop, Const(ROWS))
    body = narrowed(strip.inner(loop.body, loop.schedule))
    groups = replace(
        strip.outer((*strip.bounds, *body), PLANNED), cost=work((loop,), in_vectors=True)
    )
    return (loop,) if len(body) == 1 else (groups,)


def narrowed(loop: For) -> Body:
    """A loop of at most `ROWS` iterations, with a float32 subtotal for each widened sum."""
    local = walk.defined(loop.body)
    sums: dict[Var, list[Reduce]] = {}
    for stmt in walk.statements(loop.body):
        if isinstance(stmt, Reduce) and stmt.var.dtype is F64 and stmt.var not in local:
            sums.setdefault(stmt.var, []).append(stmt)
    parts = {
        var: Var(var.name, F32, mutable=True)
        for var, found in sums.items()
        if len(found) * ROWS <= GROUP and all(stmt.value.dtype is F32 for stmt in found)
    }
    return (
        *(Let(part, identity("add", F32)) for part in parts.values()),
        replace(loop, body=walk.substitute_all(loop.body, parts)),
        *(Reduce(var, "add", cast(part, F64)) for var, part in parts.items()),
    )
