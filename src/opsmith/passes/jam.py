"""Run the iterations of a tiny loop over adjacent cells side by side in the loops inside it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from opsmith.analysis.call import Call
from opsmith.analysis.layouts import MAX_INTERLEAVE, Layouts
from opsmith.analysis.linear import constant
from opsmith.analysis.nests import flowing_counters, innermost_cells
from opsmith.ir import walk
from opsmith.ir.statements import Allocate, Body, For, Function, Stmt


def jam(function: Function, call: Call) -> Body:
    layouts = Layouts(function)
    flowing = flowing_counters(function.body, layouts)

    def rule(loop: Stmt) -> Body:
        if not isinstance(loop, For) or not loop.independent or not walk.contains(loop.body, For):
            return (loop,)
        trips = constant(loop.stop - loop.start)
        if trips is None or not 0 < trips <= MAX_INTERLEAVE or walk.contains(loop.body, Allocate):
            return (loop,)
        if loop.var in flowing:
            return (loop,)
        if all(layouts.step(c, loop.var, frozenset()) != 1 for c in innermost_cells(loop.body)):
            return (loop,)
        return zipped([walk.clone(loop.body, {loop.var: loop.start + n}) for n in range(trips)])

    return walk.transform(function.body, rule)


def zipped(copies: Sequence[Body]) -> Body:
    """Independent copies of one body, run side by side in the loops that they have in common."""
    done: list[Stmt] = []
    for alike in zip(*copies, strict=True):
        loops = [stmt for stmt in alike if isinstance(stmt, For)]
        if len({(loop.start, loop.stop) for loop in loops}) != 1 or walk.escapes(loops):
            done += alike
            continue
        first = loops[0]
        bodies = [walk.substitute_all(loop.body, {loop.var: first.var}) for loop in loops]
        done.append(replace(first, body=zipped(bodies)))
    return tuple(done)
