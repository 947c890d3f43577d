"""Move parallel loops out of a serial one that carries nothing across them, as a column scan does.

One launch then does what would have taken one for each iteration.
"""

from __future__ import annotations

from dataclasses import replace

from opsmith.analysis.call import Call
from opsmith.analysis.dependence import Dependences
from opsmith.analysis.layouts import varying_in
from opsmith.analysis.linear import is_invariant
from opsmith.analysis.nests import nest_from, nested, perfected
from opsmith.ir import walk
from opsmith.ir.statements import Body, Check, For, Function, Stmt


def lift_parallel_loops(function: Function, call: Call) -> Body:
    dependences = Dependences(function.body, call)

    def lifted(loop: Stmt) -> Body | None:
        if not isinstance(loop, For) or loop.independent or loop.schedule.brief:
            return None
        nest = nest_from(perfected(loop))
        body, free = nest[-1].body, [each for each in nest if each.independent]
        inside = (stmt for stmt in walk.statements(body) if isinstance(stmt, For))
        if not free or any(x.independent for x in inside) or _checks_vary(body, free):
            return None
        for first in free:
            (turned,) = nested([first, *(each for each in nest if each is not first)], body)
            assert isinstance(turned, For)
            if dependences.obstacle(turned):
                return None
        serial = (each for each in nest if not each.independent)
        return nested([*(each.noting("reordered") for each in free), *serial], body)

    return walk.descend(function.body, lifted)


def _checks_vary(body: Body, loops: list[For]) -> bool:
    """Whether another order could change which failure comes first."""
    varying = set().union(*(varying_in(replace(loop, body=body)) for loop in loops))
    checks = (stmt for stmt in walk.statements(body) if isinstance(stmt, Check))
    return not all(is_invariant(check.condition, varying) for check in checks)
