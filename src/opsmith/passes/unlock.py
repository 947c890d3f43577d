"""Release Python's lock before long loops."""

from __future__ import annotations

from opsmith.analysis.call import Call
from opsmith.analysis.work import is_predictable, work
from opsmith.ir import walk
from opsmith.ir.statements import Body, For, Function, If, Loop, Stmt, Unlock

_LONG = 1 << 23
"""Tens of microseconds. Getting the lock back from a busy thread takes milliseconds."""


def unlock(function: Function, call: Call) -> Body:
    return _visit(function.body)


def _visit(body: Body) -> Body:
    return tuple(new for stmt in body for new in _unlocked(stmt))


def _unlocked(stmt: Stmt) -> Body:
    if not isinstance(stmt, For | Loop):
        return (walk.map_bodies(stmt, _visit),)
    return If(work((stmt,)) >= _LONG, (Unlock(),)) if is_predictable((stmt,)) else Unlock(), stmt
