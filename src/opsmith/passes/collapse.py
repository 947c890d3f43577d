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

    def visit(body: Body) -> Body:
        return tuple(new for stmt in body for new in collapsed(stmt))

    def collapsed(stmt: Stmt) -> Body:
        if not isinstance(stmt, For) or stmt.schedule.brief:
            return (walk.map_bodies(stmt, visit),)
        nest = nest_from(stmt, independent=True)
        body = nest[-1].body
        joins = [continues(outer, inner, body, layouts) or FALSE for outer, inner in pairwise(nest)]
        lets: list[Stmt] = []

        def named(name: str, value: Expr) -> Expr:
            if value in (TRUE, FALSE):
                return value
            lets.append(Let(var := Var(name, value.dtype), value))
            return var

        loops, spans, carried = [], stmt.spans[:0], ONE
        for loop, joined in zip(nest, (*joins, FALSE), strict=True):
            if carried == ONE and joined == FALSE:
                loops.append(loop)
                continue
            total, joined = named("total", carried * loop.trips), named("joined", joined)
            carried, spans = select(joined, total, ONE), (*spans, *loop.spans)
            if joined != TRUE:
                stop = named("stop", loop.start + select(joined, ONE, total))
                loops.append(
                    replace(loop, stop=stop, spans=spans).noting("rows joined where adjacent")
                )
                spans = spans if joined != FALSE else ()
            else:
                body = walk.substitute_all(body, {loop.var: loop.start})
        return (*lets, *nested(loops, visit(body)))

    return visit(function.body)
