"""Let an inner loop run on through the following rows, where they lie end to end.

Whether they do is decided at run time, and changes only the loops' lengths: one body serves every
shape. The order of the iterations stays the same.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import pairwise

from opsmith.analysis.call import Call
from opsmith.analysis.layouts import Layouts
from opsmith.analysis.nests import continues, nest_from, nested
from opsmith.ir import walk
from opsmith.ir.expressions import FALSE, ONE, TRUE, Expr, Var, select
from opsmith.ir.statements import Body, For, Function, Let, Stmt


def collapse(function: Function, call: Call) -> Body:
    layouts = Layouts(function)

    def collapsed(stmt: Stmt) -> Body | None:
        if not isinstance(stmt, For) or stmt.schedule.brief:
            return None
        lets, loops, body = joined(nest_from(stmt, independent=True), layouts)
        return (*lets, *nested(loops, walk.descend(body, collapsed)))

    return walk.descend(function.body, collapsed)


def joined(nest: list[For], layouts: Layouts) -> tuple[Body, list[For], Body]:
    """What sizes the new loops, those, and their body."""
    body = nest[-1].body
    joins = [continues(outer, inner, body, layouts) or FALSE for outer, inner in pairwise(nest)]
    lets: list[Stmt] = []

    def named(name: str, value: Expr) -> Expr:
        if value in (TRUE, FALSE):
            return value
        lets.append(Let(var := Var(name, value.dtype), value))
        return var

    loops, spans, carried = [], nest[0].spans[:0], ONE
    for loop, joins_on in zip(nest, (*joins, FALSE), strict=True):
        if carried == ONE and joins_on == FALSE:
            loops.append(loop)
            continue
        total, joins_on = named("total", carried * loop.trips), named("joined", joins_on)
        carried, spans = select(joins_on, total, ONE), (*spans, *loop.spans)
        if joins_on != TRUE:
            stop = named("stop", loop.start + select(joins_on, ONE, total))
            loops.append(replace(loop, stop=stop, spans=spans).noting("rows joined where adjacent"))
            spans = spans if joins_on != FALSE else ()
        else:
            body = walk.substitute_all(body, {loop.var: loop.start})
    return tuple(lets), loops, body
