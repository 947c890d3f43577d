"""Find the loops that deserve a launch, and refuse a kernel that has none."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from opsmith.analysis.call import Call
from opsmith.analysis.linear import is_invariant
from opsmith.ir import walk
from opsmith.ir.expressions import Const
from opsmith.ir.gpu import Launch
from opsmith.ir.statements import GRAIN, Allocate, Body, Check, For, Function, Let, Loop, Stmt
from opsmith.language.errors import KernelError

_GRAIN = Const(64)


def set_grain(function: Function, call: Call) -> Body:
    """The CPU's is a setting, which a GPU's results should not depend on."""
    return walk.substitute_all(function.body, {GRAIN: _GRAIN})


def require_parallelism(function: Function, call: Call) -> Body:
    loops = [
        (stmt, stmt.spans[0] if isinstance(stmt, For) else stmt.span)
        for stmt in walk.statements(function.body)
        if isinstance(stmt, Loop) or (isinstance(stmt, For) and stmt.spans)
        if walk.cells([stmt])
    ]
    if not loops or any(is_parallel(loop) for loop, _ in loops):
        return function.body
    loop, span = loops[0]
    obstacle = loop.schedule.obstacle if isinstance(loop, For) else "it is a while loop"
    raise KernelError(
        f"{function.name} has no parallel loop, so a GPU would run it on one thread: call it on "
        f"CPU tensors. This loop runs in order because {obstacle or 'its scratch varies in shape'}",
        span,
    )


def is_parallel(stmt: Stmt) -> bool:
    if not isinstance(stmt, For) or not stmt.independent or not walk.cells([stmt]):
        return False
    local = walk.defined([stmt])
    shapes = (x for s in walk.statements([stmt]) if isinstance(s, Allocate) for x in s.shape)
    return all(is_invariant(x, local) for x in shapes) and not walk.contains([stmt], Launch)


def map_parallel(body: Body, rule: Callable[[For], Sequence[Stmt]]) -> Body:
    """Replace each outermost parallel loop that the host is to reach."""
    done: list[Stmt] = []
    for stmt in body:
        if isinstance(stmt, For) and is_parallel(stmt):
            done += rule(stmt)
        elif isinstance(stmt, Launch) or _would_stall(stmt):
            done.append(stmt)
        else:
            done.append(walk.map_bodies(stmt, lambda inner: map_parallel(inner, rule)))
    return tuple(done)


def _would_stall(stmt: Stmt) -> bool:
    """Whether each iteration checks what it loads, as a scatter does. One block then runs it."""
    if not isinstance(stmt, For) or walk.contains([stmt], Allocate, Launch) or walk.escapes([stmt]):
        return False
    loaded = {s.var for s in stmt.body if isinstance(s, Let) and walk.loads(s.value)}
    return any(isinstance(s, Check) and loaded & walk.variables(s.condition) for s in stmt.body)
