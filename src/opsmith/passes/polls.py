"""Let loops that may be long notice an interrupt.

One pass through an ordinary tensor is over soon enough, and so is a tile. A call with a huge
tensor, which a broadcast makes for nothing, gets a variant that polls within those too.
"""

from __future__ import annotations

from dataclasses import replace

from opsmith.analysis.call import Call
from opsmith.analysis.linear import constant
from opsmith.ir import walk
from opsmith.ir.expressions import Const, product, some
from opsmith.ir.statements import Body, For, Function, Loop, Parallel, Poll, Schedule, Stmt
from opsmith.passes.strips import PLANNED, Strip

_SHORT = 1024
_HUGE = 1 << 26
_RUN = 1 << 18


def add_polls(function: Function, call: Call) -> Body:
    is_huge = call.assume(some(product(each.shape) > _HUGE for each in function.arguments))

    def visit(body: Body) -> Body:
        return tuple(map(polled, body))

    def polled(stmt: Stmt) -> Stmt:
        if isinstance(stmt, For) and (stmt.schedule.blocked or stmt.schedule.transposes):
            return stmt
        stmt = walk.map_bodies(stmt, visit)
        if isinstance(stmt, Loop | Parallel):
            return replace(stmt, body=(Poll(), *stmt.body))
        return _with_polls(stmt, is_huge) if isinstance(stmt, For) else stmt

    return visit(function.body)


def _with_polls(loop: For, is_huge: bool) -> For:
    trips, is_outer = constant(loop.stop - loop.start), walk.contains(loop.body, For)
    is_in_tile = loop.schedule.obstacle == PLANNED.obstacle or loop.schedule.descends
    if (trips is not None and trips < _SHORT) or (is_in_tile and not (is_huge and is_outer)):
        return loop
    if is_outer or loop.var not in walk.variables(*walk.cells(loop.body)):
        return replace(loop, body=(Poll(), *loop.body))
    return _in_runs(loop) if is_huge else loop


def _in_runs(loop: For) -> For:
    strip = Strip(loop, Const(_RUN))
    body = (Poll(), *strip.bounds, strip.inner(loop.body, loop.schedule))
    return replace(strip.outer(body, Schedule(loop.schedule.obstacle)), spans=())
