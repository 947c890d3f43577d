"""Give the knobs their values."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace

from opsmith.ir import walk
from opsmith.ir.expressions import Const, Expr
from opsmith.ir.statements import THREADS, Body, Function, Knob, Let


def knobs_of(function: Function) -> list[Knob]:
    found = (x for x in walk.nodes(*walk.all_exprs(function.body)) if isinstance(x, Knob))
    return [knob for knob in dict.fromkeys(found) if knob is not THREADS]


def untuned(body: Body) -> Callable[[Expr], Expr]:
    """Gives the value that an expression in the body has when every knob is at its usual setting."""
    values: dict[Expr, Expr] = {}

    def usual(expr: Expr) -> Expr:
        return walk.rewrite(expr, lambda x: x.usual if isinstance(x, Knob) else values.get(x, x))

    for stmt in walk.statements(body):
        is_size = isinstance(stmt, Let) and not stmt.var.mutable and walk.is_stable(stmt.value)
        if isinstance(stmt, Let) and is_size and (value := usual(stmt.value)) is not stmt.value:
            values[stmt.var] = value
    return usual


def set_knobs(function: Function, settings: Mapping[Knob, int]) -> Function:
    """Those that are not given take their usual values."""
    values = {x: Const(settings[x]) if x in settings else x.usual for x in knobs_of(function)}
    return replace(function, body=walk.substitute_all(function.body, values)) if values else function
