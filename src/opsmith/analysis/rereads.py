"""Rows that an iteration reads again and again, as each point's is for every centre."""

from __future__ import annotations

from typing import NamedTuple

from opsmith.analysis.layouts import Layouts
from opsmith.analysis.linear import is_invariant
from opsmith.analysis.tiling import crosswise
from opsmith.ir import walk
from opsmith.ir.expressions import Load
from opsmith.ir.statements import Check, For


class Reread(NamedTuple):
    cell: Load
    repeating: For
    along: For


def rereads(lanes: For, layouts: Layouts) -> list[Reread]:
    """The crosswise loads that a loop in the body makes the same way in each of its iterations."""
    local, stored = walk.defined([lanes]), walk.stored(lanes.body)
    if lanes.schedule.fallback or walk.contains(lanes.body, Check) or walk.escapes(lanes.body):
        return []
    return [
        Reread(cell, outer, inner)
        for outer in lanes.body
        if isinstance(outer, For) and is_invariant(outer.trips, local)
        if not walk.escapes(outer.body)
        for inner in outer.body
        if isinstance(inner, For) and is_invariant(inner.start + inner.trips, local)
        for cell in crosswise(For(lanes.var, lanes.start, lanes.stop, (inner,), ()), inner, layouts)
        if cell.tensor not in stored and walk.variables(cell) & local <= {lanes.var, inner.var}
    ]
