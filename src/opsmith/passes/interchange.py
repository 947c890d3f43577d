"""Swap two loops that must partly run in order, where the inner one takes the longer strides."""

from __future__ import annotations

from opsmith.analysis.call import Call
from opsmith.analysis.dependence import Dependences
from opsmith.analysis.layouts import Layouts
from opsmith.analysis.nests import belongs_inside, nest_from, nested
from opsmith.ir import walk
from opsmith.ir.statements import Body, Check, For, Function, Loop, Stmt


def interchange(function: Function, call: Call) -> Body:
    layouts, dependences = Layouts(function), Dependences(function.body, call)

    def rule(outer: Stmt) -> Body:
        if not isinstance(outer, For) or len(nest := nest_from(outer)) != 2:
            return (outer,)
        inner = nest[1]
        if walk.contains(inner.body, For, Loop, Check):
            return (outer,)
        # An independent outer loop can be the lanes where it stands.
        wanted = belongs_inside(outer, inner, walk.cells(inner.body), layouts)
        if wanted and dependences.obstacle(outer) and dependences.may_swap(outer, inner):
            return nested([inner.noting("reordered"), outer], inner.body)
        return (outer,)

    return walk.transform(function.body, rule)
