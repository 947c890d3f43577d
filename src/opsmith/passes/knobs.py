"""Give the knobs their values."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from opsmith.ir import walk
from opsmith.ir.expressions import Const, Expr, Var
from opsmith.ir.statements import THREADS, Function, Knob


def knobs_of(function: Function) -> list[Knob]:
    found = (x for x in walk.nodes(*walk.all_exprs(function.body)) if isinstance(x, Knob))
    return [knob for knob in dict.fromkeys(found) if knob is not THREADS]


def set_knobs(function: Function, settings: Mapping[Knob, int]) -> Function:
    """Those that are not given take their usual values."""
    values: dict[Var, Expr] = {x: Const(settings.get(x, x.choices[0])) for x in knobs_of(function)}
    return (
        replace(function, body=walk.substitute_all(function.body, values)) if values else function
    )
