"""Statements to LLVM. In a vector loop, lanes that branch apart run both ways under masks."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from itertools import pairwise

from opsmith.analysis.reductions import settled
from opsmith.backends.cpu.access import store_positions
from opsmith.backends.cpu.channels import leading_channels, store_channels
from opsmith.backends.cpu.frame import REHEARSAL, Status
from opsmith.backends.cpu.lanes import VEIL, Lanes
from opsmith.backends.cpu.routine import Routine
from opsmith.backends.cpu.totals import Total, reduce_into
from opsmith.backends.cpu.transposes import copy_transposed
from opsmith.backends.cpu.vectors import VectorLoop
from opsmith.backends.llvm import builder
from opsmith.backends.llvm.builder import Variable
from opsmith.backends.llvm.values import Value, select, trailing_zeros
from opsmith.ir import statements as s
from opsmith.ir import walk
from opsmith.ir.dtypes import BOOL, I64
from opsmith.ir.evaluate import MATHS
from opsmith.ir.expressions import Load, Op, Var

_DEEP = 6
"""LLVM takes minutes to trace addresses through dozens of loops, so it sees only the inner ones."""


class Emitter:
    def __init__(self, routine: Routine, lanes: Lanes, totals: Mapping[Var, Total]) -> None:
        self._routine, self._lanes, self._totals, self._b = routine, lanes, totals, lanes.b
        self._ends: dict[s.Label, builder.Label] = {}
        self._left: dict[s.Label, Variable] = {}
        """In a vector loop, the lanes that have left each block."""

    def run(self, body: s.Body) -> None:
        lanes = self._lanes
        first, *later = _stretches(body) if lanes.count > 1 else [body]
        self._straight(first)
        if not later:
            return
        labels: set[s.Label] = set()
        with self._b.block() as end:
            for before, stretch in pairwise([first, *later]):
                labels |= walk.exits(before)
                with self._under(remaining := self._remaining(labels)):
                    if self._needs_a_lane(stretch):
                        end.leave_if(~remaining.any())
                    self._straight(stretch)

    def _straight(self, body: s.Body) -> None:
        done = 0
        for position, stmt in enumerate(body):
            if position < done:
                continue
            if channels := leading_channels(body[position:], self._lanes):
                store_channels(channels, self._lanes)
                done = position + len(channels)
                continue
            if walk.bodies(stmt):
                self._lanes.release_stores()
            self._statement(stmt)
        self._lanes.release_stores()

    def _statement(self, stmt: s.Stmt) -> None:
        lanes, b, routine = self._lanes, self._b, self._routine
        match stmt:
            case s.Let(var, value):
                result = lanes.value(value)
                result = result.broadcast(lanes.count) if var in lanes.varying else result
                lanes.names[var] = b.variable(result) if var.mutable else result
            case s.Assign(var, value):
                new, home = lanes.value(value), self._home(var)
                home.set(new if lanes.mask is None else select(lanes.mask, new, home.get()))
            case s.Reduce(var, _, value) if total := self._totals.get(var):
                total.add(value, lanes)
            case s.Reduce(var, name, value):
                reduce_into(self._home(var), name, value, lanes)
            case s.StoreBits(value=value, bits=bits):
                store_positions(
                    lanes.place(walk.cell_of(stmt)), lanes.value(value), lanes.value(bits)
                )
            case s.Store(value=value):
                lanes.store(walk.cell_of(stmt), lanes.value(value))
            case s.Check():
                self._check(stmt)
            case s.If():
                self._branch(stmt)
            case s.For(schedule=s.Schedule(transposes=True)):
                copy_transposed(stmt, lanes)
            case s.For(_, start, stop, body, schedule=s.Schedule(vector=True)):
                loop = VectorLoop(stmt, lanes, lambda *state: Emitter(routine, *state).run(body))
                loop.emit(lanes.value(start), lanes.value(stop))
            case s.For(var, start, stop, body):
                with b.block() as end, b.range(lanes.value(start), lanes.value(stop)) as counter:
                    is_far_out = VEIL in lanes.names and _height(body) >= _DEEP
                    lanes.names[var] = counter ^ lanes.named(VEIL) if is_far_out else counter
                    if lanes.count == 1 and (known := settled(stmt)):
                        end.leave_if(lanes.value(known))
                    if stmt.schedule.descends and lanes.count > 1:
                        lanes.look_ahead(stmt)
                    self._iterate(body, end)
            case s.Loop(body):
                with b.loop() as end:
                    self._iterate(body, end)
            case s.Block(label, body):
                with b.block() as self._ends[label]:
                    if lanes.count > 1:
                        self._left[label] = b.variable(b.value(False, BOOL).broadcast(lanes.count))
                    self.run(body)
            case s.Exit(label) if lanes.count > 1:
                self._left[label].set(self._left[label].get() | self._running())
            case s.Exit(label):
                self._ends[label].leave()
            case s.Parallel(body=body):
                routine.in_parallel(
                    stmt, lanes, lambda own, inner: Emitter(own, inner, {}).run(body)
                )
            case s.Allocate():
                routine.allocate(stmt, lanes)
            case s.Suffice():
                routine.leave(Status.SUFFICED)
            case s.Poll():
                routine.poll()
            case s.Unlock():
                routine.unlock()
            case s.Ready(writes_at_once):
                queue = routine.frame.queue
                with b.when(queue != 0 if writes_at_once else queue == REHEARSAL, likely=False):
                    routine.leave(Status.READY)
            case s.Return():
                routine.finish(stmt, lanes)

    def _home(self, var: Var) -> Variable:
        home = self._lanes.names[var]
        assert isinstance(home, Variable)
        return home

    def _check(self, check: s.Check) -> None:
        lanes = self._lanes
        lanes.release_stores()
        failing = ~lanes.value(check.condition)
        failing = failing if lanes.mask is None else failing & lanes.mask
        with self._b.when(failing.any(), likely=False):
            lane = trailing_zeros(failing.bitmask()).view(I64)
            self._routine.fail(check.failure, [lanes.value(x).lane(lane) for x in check.values])

    def _branch(self, branch: s.If) -> None:
        condition = self._lanes.value(branch.condition)
        if condition.lanes == 1:
            with self._b.branch(condition) as arms:
                for arm, body in zip(arms, walk.bodies(branch), strict=True):
                    with arm:
                        self.run(body)
            return
        for holds, body in ((condition, branch.then), (~condition, branch.otherwise)):
            if body:
                self._masked(body, holds & self._running())

    def _iterate(self, body: s.Body, end: builder.Label) -> None:
        if self._lanes.count == 1 or not (labels := walk.exits(body)):
            self.run(body)
            return
        end.leave_if(~(remaining := self._remaining(labels)).any())
        with self._under(remaining):
            self.run(body)

    def _masked(self, body: s.Body, mask: Value) -> None:
        guarded = self._b.when(mask.any()) if self._needs_a_lane(body) else nullcontext()
        with self._under(mask), guarded:
            self.run(body)

    def _needs_a_lane(self, body: s.Body) -> bool:
        """Whether running with no lanes would be unsafe, as a scalar load is, or slow."""
        return walk.contains(body, s.For, s.Loop) or any(
            (isinstance(node, Op) and node.name in MATHS)
            or (isinstance(node, Load) and self._is_uniform(node))
            for node in walk.nodes(*walk.all_exprs(body))
        )

    def _is_uniform(self, cell: Load) -> bool:
        return not self._lanes.varying & walk.variables(self._lanes.layouts.offset(cell))

    @contextmanager
    def _under(self, mask: Value) -> Iterator[None]:
        self._lanes.release_stores()
        outer, self._lanes.mask = self._lanes.mask, mask
        yield
        self._lanes.mask = outer

    def _running(self) -> Value:
        mask = self._lanes.mask
        return self._b.value(True, BOOL).broadcast(self._lanes.count) if mask is None else mask

    def _remaining(self, labels: set[s.Label]) -> Value:
        mask = self._running()
        for label in (label for label in self._left if label in labels):
            mask &= ~self._left[label].get()
        return mask


def _height(body: s.Body) -> int:
    """How many loops deep a body is."""
    heights = (isinstance(x, s.For) + _height(inner) for x in body for inner in walk.bodies(x))
    return max(heights, default=0)


def _stretches(body: s.Body) -> list[s.Body]:
    """The body, cut after each statement at which lanes may leave it."""
    cuts = [n + 1 for n, stmt in enumerate(body[:-1]) if walk.exits([stmt])]
    return [body[start:stop] for start, stop in pairwise([0, *cuts, len(body)])]
