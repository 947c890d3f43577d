"""Let loops that may be long notice an interrupt."""

from __future__ import annotations

from dataclasses import replace

from opsmith.analysis.call import Call
from opsmith.analysis.linear import constant
from opsmith.ir import walk
from opsmith.ir.statements import Body, For, Function, Loop, Parallel, Poll, Stmt
from opsmith.passes.strips import PLANNED


def add_polls(function: Function, call: Call) -> Body:
    def rule(stmt: Stmt) -> Body:
        if isinstance(stmt, Loop | Parallel) or (isinstance(stmt, For) and _may_be_long(stmt)):
            return (replace(stmt, body=(Poll(), *stmt.body)),)
        return (stmt,)

    return walk.transform(function.body, rule)


def _may_be_long(loop: For) -> bool:
    """One pass through memory is over soon enough, and so is a tile."""
    trips = constant(loop.stop - loop.start)
    if loop.schedule.obstacle == PLANNED.obstacle or (trips is not None and trips < 1024):
        return False
    moves = loop.var in walk.variables(*walk.cells(loop.body))
    return not moves or walk.contains(loop.body, For)
