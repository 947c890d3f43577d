"""Reduce several rows side by side, where all read one vector, as in a matrix times a vector.

They share its loads and the loop's overhead, and each hides the others' wait for a total. The rows
are taken from far apart, so that each of the few streams through memory is a long one.
"""

from __future__ import annotations

from dataclasses import replace

from opsmith.analysis.call import Call
from opsmith.analysis.linear import is_invariant
from opsmith.analysis.reductions import outer_totals
from opsmith.ir import walk
from opsmith.ir.expressions import ZERO, Var, ceil_div, minimum
from opsmith.ir.statements import Body, Check, For, Function, If, Let, Reduce, Stmt
from opsmith.passes.jam import zipped
from opsmith.passes.strips import fallback

_ROWS = 4
_FEWEST_ROWS = 16


def run_abreast(function: Function, call: Call) -> Body:
    def rule(rows: Stmt) -> Body:
        if not isinstance(rows, For) or not (count := _reducing(rows)):
            return (rows,)
        adding, ending = rows.body[:count], rows.body[count:]
        group, apart = Var("group"), ceil_div(rows.trips, _ROWS)
        # Rows past the end repeat the last one, and do nothing with its total.
        copies = [
            walk.clone((*adding, If(x < rows.stop, ending)), {rows.var: minimum(x, rows.stop - 1)})
            for x in (rows.start + group + apart * n for n in range(_ROWS))
        ]
        groups = replace(rows, var=group, start=ZERO, stop=apart, body=zipped(copies))
        many = (groups.noting("rows side by side"),)
        return (If(rows.trips >= _FEWEST_ROWS, many, fallback(rows)),)

    return walk.transform(function.body, rule)


def _reducing(rows: For) -> int:
    """How many statements of the body make a row's one total, if the loop suits; else 0."""
    loops = [n for n, stmt in enumerate(rows.body) if walk.contains([stmt], For)]
    if not rows.independent or rows.schedule.brief or rows.schedule.vector or len(loops) != 1:
        return 0
    *before, lanes = rows.body[: loops[0] + 1]
    if not isinstance(lanes, For) or not lanes.schedule.vector or walk.contains([rows], Check):
        return 0
    local, totals = walk.defined([rows]), outer_totals(lanes)
    is_plain = all(isinstance(stmt, Let | Reduce) for stmt in (*before, *lanes.body))
    is_own = len(totals) == 1 and walk.assigned([*before, lanes]) <= local
    shares = any(cell.variables & local == {lanes.var} for cell in walk.cells(lanes.body))
    suits = is_plain and is_own and shares and is_invariant(lanes.start + lanes.stop, local)
    return len(before) + 1 if suits else 0
