"""Tidying that lets later passes see what the code does."""

from __future__ import annotations

from opsmith.analysis.call import Call
from opsmith.ir.statements import Body, Function
from opsmith.passes.simplify.branches import remove_exits, select_instead
from opsmith.passes.simplify.dead import remove_dead_code
from opsmith.passes.simplify.inline import inline
from opsmith.passes.simplify.propagate import propagate


def simplify(function: Function, call: Call) -> Body:
    body = propagate(remove_dead_code(remove_exits(function.body)))
    body = remove_dead_code(propagate(select_instead(remove_exits(body))))
    return remove_dead_code(inline(body))
