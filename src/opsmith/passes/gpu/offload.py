"""Move to the device the serial code that uses what is there, so that the host need not wait.

Runs of such statements become launches of one block. Their variables live in tensors with no axes
between launches. The host reads one, and so waits, only for a shape or to choose its path.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

from opsmith.analysis.call import Call
from opsmith.ir import walk
from opsmith.ir.expressions import Load, Tensor, Var
from opsmith.ir.gpu import NOWHERE, Launch
from opsmith.ir.statements import (
    Allocate,
    Assign,
    Body,
    Check,
    Function,
    Let,
    Reduce,
    Stmt,
    Store,
)
from opsmith.passes.gpu.launches import single_launch
from opsmith.passes.gpu.packets import Memory
from opsmith.passes.strips import scratch


def offload(function: Function, call: Call) -> Body:
    return _Offloader(function).placed(function.body)


class _Offloader:
    def __init__(self, function: Function) -> None:
        self._memory, self._mentions = Memory.of(function), _mentions(function.body)
        outside = list(_outside_launches(function.body))
        self._needed: set[Var] = set()
        """What the host must know."""
        for stmt in reversed(outside):
            if not self._is_movable(stmt):
                self._needed |= walk.variables(*walk.own_exprs(stmt))
        self._homes: dict[Var, Load] = {}
        """For each variable of the device's."""
        while new := [
            var
            for stmt in outside
            if self._moves(stmt)
            for var in _changed(stmt) - self._homes.keys()
        ]:
            self._homes |= {var: Load(Tensor(var.name, var.dtype), ()) for var in new}
        self._memory.layouts.strides |= {home.tensor: () for home in self._homes.values()}
        self._memory.layouts.orders |= {home.tensor: () for home in self._homes.values()}

    def placed(self, body: Body) -> Body:
        done: list[Stmt] = []
        run: list[Stmt] = []
        for stmt in body:
            if self._moves(stmt):
                run.append(stmt)
                continue
            if not _can_wait(run, stmt):
                done += self._launched(run)
                run = []
            stmt = walk.map_exprs(stmt, lambda expr: walk.substitute(expr, self._homes))
            if isinstance(stmt, Launch):
                done.append(replace(stmt, body=self._with_copies(stmt.body)))
            else:
                done.append(walk.map_bodies(stmt, self.placed))
        return *done, *self._launched(run)

    def _is_movable(self, stmt: Stmt) -> bool:
        is_needed = isinstance(stmt, Let) and stmt.var in self._needed and not stmt.var.mutable
        return _is_plain(stmt) and not is_needed

    def _moves(self, stmt: Stmt) -> bool:
        uses = bool(walk.cells([stmt])) or not self._homes.keys().isdisjoint(_mentions([stmt]))
        return uses and self._is_movable(stmt)

    def _launched(self, run: list[Stmt]) -> Body:
        if not run:
            return ()
        here = _mentions(run)
        made = [s.var for s in run if isinstance(s, Let) and self._mentions[s.var] > here[s.var]]
        body = self._with_copies((*run, *map(self._saving, made)))
        rooms = (scratch(self._homes[var].tensor, (), NOWHERE) for var in made)
        return *rooms, *single_launch(body, self._memory)

    def _with_copies(self, body: Body) -> Body:
        """Load the variables that a launch uses, and store those that it changes."""
        local, changed = walk.defined(body), walk.assigned(body)
        copies = {x: replace(x) for x in _mentions(body) if x in self._homes and x not in local}
        saving = (self._saving(var) for var in copies if var in changed)
        loading = (Let(copy, self._homes[var]) for var, copy in copies.items())
        return *loading, *walk.substitute_all((*body, *saving), copies)

    def _saving(self, var: Var) -> Store:
        return Store(self._homes[var].tensor, (), var)


def _is_plain(stmt: Stmt) -> bool:
    """Whether the device could run it. The host makes a check of its own, having to wait anyway."""
    ends = isinstance(stmt, Check) or walk.escapes([stmt])
    return not ends and not walk.contains([stmt], Launch, Allocate)


def _outside_launches(body: Body) -> Iterator[Stmt]:
    for stmt in body:
        yield stmt
        if not isinstance(stmt, Launch) and not _is_plain(stmt):
            for inner in walk.bodies(stmt):
                yield from _outside_launches(inner)


def _mentions(body: Iterable[Stmt]) -> Counter[Var]:
    found = Counter(x for x in walk.nodes(*walk.all_exprs(body)) if isinstance(x, Var))
    found.update(s.var for s in walk.statements(body) if isinstance(s, Let | Assign | Reduce))
    return found


def _changed(stmt: Stmt) -> set[Var]:
    """The variables to which it gives values that outlive it."""
    return {stmt.var} if isinstance(stmt, Let) else walk.assigned([stmt]) - walk.defined([stmt])


def _can_wait(run: list[Stmt], stmt: Stmt) -> bool:
    """Whether a run may go after a statement, and so share a launch with what follows that."""
    changed = set().union(*map(_changed, run))
    if not changed.isdisjoint(_mentions([stmt])) or not _changed(stmt).isdisjoint(_mentions(run)):
        return False
    if walk.cells(run) or walk.contains(run, Check):
        return isinstance(stmt, Let | Allocate) and not walk.cells([stmt])
    return not walk.escapes([stmt])
