"""Write out short loops of constant length, so that the loop around them becomes innermost."""

from __future__ import annotations

from opsmith.analysis.call import Call
from opsmith.analysis.layouts import Layouts
from opsmith.analysis.linear import constant
from opsmith.analysis.nests import flowing_counters
from opsmith.ir import walk
from opsmith.ir.statements import Allocate, Body, For, Function, Loop, Stmt, Store

_MAX_TRIPS = 8
_MAX_STATEMENTS = 200


def unroll(function: Function, call: Call) -> Body:
    return unrolled(function.body, Layouts(function))


def unrolled(body: Body, layouts: Layouts) -> Body:
    flowing = flowing_counters(body, layouts)

    def rule(loop: Stmt) -> Body:
        if not isinstance(loop, For) or (trips := constant(loop.stop - loop.start)) is None:
            return (loop,)
        size = trips * walk.length(loop.body)
        simple = not walk.contains(loop.body, For, Loop, Allocate) and not _rounds_a_total(loop)
        short = trips <= _MAX_TRIPS and size <= _MAX_STATEMENTS and loop.var not in flowing
        if trips > 1 and not (short and simple):
            return (loop,)
        if trips == 1:
            return walk.substitute_all(loop.body, {loop.var: loop.start})
        copies = (walk.clone(loop.body, {loop.var: loop.start + n}) for n in range(trips))
        return tuple(stmt for copy in copies for stmt in copy)

    return walk.transform(body, rule)


def _rounds_a_total(loop: For) -> bool:
    """Whether it may accumulate in a half-precision cell, which must stay a reduction."""
    local = walk.defined(loop.body)
    return any(
        isinstance(stmt, Store)
        and stmt.tensor.dtype.is_half
        and walk.cell_of(stmt) in walk.loads(stmt.value)
        and (loop.var not in stmt.indices or bool(local & walk.variables(*stmt.indices)))
        for stmt in walk.statements(loop.body)
    )
