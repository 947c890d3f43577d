"""Mark work that can wait until after the kernel returns, so that one launch serves many calls."""

from __future__ import annotations

from dataclasses import replace

from opsmith.analysis.call import Call
from opsmith.analysis.work import work
from opsmith.ir import walk
from opsmith.ir.expressions import ONE, ZERO, Var
from opsmith.ir.statements import (
    Allocate,
    Body,
    Check,
    For,
    Function,
    Loop,
    Parallel,
    Ready,
    Return,
    Stmt,
    Unlock,
)


def mark_deferrable(function: Function, call: Call) -> Body:
    body = _deferring(function) if function.body else ()
    at_once = walk.stored(s for s in body if not (isinstance(s, Parallel) and s.deferrable))
    ready = Ready(any(argument.tensor in at_once for argument in function.arguments))
    first = next((n for n, stmt in enumerate(body) if _starts_work(stmt)), len(body))
    return (*body[:first], ready, *body[first:])


def _starts_work(stmt: Stmt) -> bool:
    return bool(walk.cells([stmt])) or walk.contains([stmt], Allocate, For, Loop, Unlock)


def _deferring(function: Function) -> Body:
    """The stores must be in the last statements, which cannot fail or use scratch.

    Those into scratch may come earlier, if that lets the stores into arguments wait.
    """
    *body, last = function.body
    scratch, written = walk.allocated(body) - walk.returned([last]), walk.stored(body)
    if written & {argument.tensor for argument in function.arguments}:
        written -= scratch
    first = next((n for n, stmt in enumerate(body) if walk.stored([stmt]) & written), None)
    if first is None or not isinstance(last, Return) or last.values:
        return function.body
    head, tail = tuple(body[:first]), tuple(body[first:])
    if (
        scratch & {cell.tensor for cell in walk.cells(tail)}
        or walk.contains(tail, Check, Allocate, Return)
        or walk.assigned(tail) - walk.defined(tail)
    ):
        return function.body
    if len(tail) == 1 and isinstance(only := tail[0], Parallel):
        cost = work(walk.substitute_all(only.body, {only.var: ZERO})) * only.count
        return (*head, replace(only, deferrable=cost), last)
    if walk.contains(tail, Parallel, Unlock):
        return function.body
    return (*head, Parallel(Var("chunk"), ONE, tail, work(tail)), last)
