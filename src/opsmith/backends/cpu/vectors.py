"""Running a loop's iterations as the lanes of vectors."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace

from opsmith.analysis.layouts import varying_in
from opsmith.analysis.reductions import settled
from opsmith.analysis.work import own_cost
from opsmith.backends.arithmetic import operate
from opsmith.backends.cpu.access import SHUFFLED_STEPS
from opsmith.backends.cpu.lanes import Lanes
from opsmith.backends.cpu.totals import Total, as_bit
from opsmith.backends.llvm.builder import Variable
from opsmith.backends.llvm.values import Value, first_lanes, minimum, select
from opsmith.ir import walk
from opsmith.ir.dtypes import BOOL
from opsmith.ir.expressions import Expr, Load, Op, Var
from opsmith.ir.statements import For, Let, Loop, Reduce, Store

RunBody = Callable[[Lanes, Mapping[Var, Total]], None]

_MAX_LANES = 64
_CHEAP, _LIGHT, _HEAVY = 16, 48, 128
_GATHERED_BITS = 32
_WORTH_ALIGNING = 8
_STEPS_PER_LOOK = 16


class VectorLoop:
    """Several registers of lanes at a time, then one under a mask, or scalars where none can be."""

    def __init__(self, loop: For, outer: Lanes, run: RunBody) -> None:
        self._loop, self._outer, self._run, self._b = loop, outer, run, outer.b
        self._varying = varying_in(loop)
        target = self._b.module.target
        cells = [cell for cell in walk.cells(loop.body) if self._varying & walk.variables(cell)]
        self._masks = all(cell.dtype.bits >= target.masked_bits for cell in cells)
        if self._is_cheap(2) and any(map(self._is_picked, cells)):
            self._masks = False
        bits = max([cell.dtype.computed.bits for cell in cells] + [_widest(loop) // 2, 8])
        self._lanes = target.vector_bits // bits
        local = walk.defined(loop.body)
        reduces = (stmt for stmt in walk.statements(loop.body) if isinstance(stmt, Reduce))
        outer_totals = dict.fromkeys(stmt.var for stmt in reduces if stmt.var not in local)
        self._stride = min(self._lanes * self._registers(len(outer_totals)), _MAX_LANES)
        self._totals = {var: Total(self._b, var, loop, self._stride) for var in outer_totals}

    def emit(self, start: Value, stop: Value) -> None:
        if not (few := self._too_few()):
            self._in_lanes(start, stop)
            return
        with self._b.branch(stop - start <= few) as (short, long):
            with short:
                self._one_by_one(start, stop)
            with long:
                self._in_lanes(start, stop)

    def _is_cheap(self, times: int) -> bool:
        body = self._loop.body
        cost = sum(map(own_cost, walk.statements(body)))
        return not walk.contains(body, For, Loop) and cost <= _CHEAP * times

    def _is_picked(self, cell: Load) -> bool:
        """Whether its lanes are reached one at a time, each with a branch if there is a mask."""
        step = self._outer.layouts.step(cell, self._loop.var, self._varying)
        return cell.dtype.computed.bits < _GATHERED_BITS and step not in SHUFFLED_STEPS

    def _too_few(self) -> int:
        """Up to how many iterations cost less one by one.

        Lanes of totals must be folded, a gather pays for its idle lanes, and a load cannot take its
        value from a masked store that is still under way.
        """
        body, layouts = self._loop.body, self._outer.layouts
        if self._loop.schedule.brief or not self._is_cheap(len(self._totals) or 2):
            return 0
        steps = {layouts.step(cell, self._loop.var, self._varying) for cell in walk.cells(body)}
        if not self._totals:
            loaded = {cell.tensor for cell in walk.loads(*walk.all_exprs(body))}
            return 7 if None in steps or loaded & walk.stored(body) else 0
        return 10 if steps <= {0, 1} else 16

    def _one_by_one(self, start: Value, stop: Value) -> None:
        with self._b.range(start, stop) as index:
            names = self._outer.names | {self._loop.var: index}
            self._run(replace(self._outer, names=names, varying=self._varying), {})

    def _in_lanes(self, start: Value, stop: Value) -> None:
        b = self._b
        self._index, self._stop = b.variable(start), select(stop < start, start, stop)
        for total in self._totals.values():
            total.prepare(self._lanes)
        if self._masks and not self._totals:
            self._map(start)
            return
        length = self._left()
        with b.when(length >= self._stride):
            self._main()
            for total in self._totals.values():
                total.shrink()
        for total in self._totals.values():
            total.begin_tail()
        if self._masks:
            with b.loop() as tail:
                tail.leave_if(self._left() <= 0)
                self._masked(minimum(self._left(), self._lanes))
        elif self._stride > self._lanes:
            self._whole(self._lanes)
        self._finish(length)
        if not self._masks:
            self._one_by_one(self._index.get(), self._stop)

    def _finish(self, length: Value) -> None:
        """A loop of half a group has so few terms that floats can be folded without widening."""
        groups = [x.group for var, x in self._totals.items() if x.group and var.dtype.is_float]
        if not groups:
            self._merge(is_short=False)
            return
        with self._b.branch(length > min(groups) // 2 * self._stride) as (long, short):
            with long:
                self._merge(is_short=False)
            with short:
                self._merge(is_short=True)

    def _merge(self, *, is_short: bool) -> None:
        for var, total in self._totals.items():
            home = self._outer.names[var]
            assert isinstance(home, Variable)
            result = total.result(widened=not (is_short and var.dtype.is_float))
            home.set(operate(total.op, [home.get(), result]))

    def _registers(self, totals: int) -> int:
        """Independent chains of operations hide each other's latency."""
        if self._loop.schedule.blocked:
            return self._b.module.target.vector_registers // 8
        cost = sum(map(own_cost, walk.statements(self._loop.body)))
        chained = totals or walk.contains(self._loop.body, For, Loop)
        return 1 if cost > _HEAVY else 4 if chained and cost <= _LIGHT and totals <= 3 else 2

    def _map(self, start: Value) -> None:
        """The masked step also serves before the main loop, to align a store."""
        b = self._b
        nested = walk.contains(self._loop.body, For, Loop)
        head = b.variable(0 if nested else self._misalignment(start))
        with b.loop() as rounds:
            with b.when(head.get() == 0):
                self._whole(self._stride)
            rounds.leave_if(self._left() <= 0)
            self._masked(select(head.get() == 0, minimum(self._left(), self._lanes), head.get()))
            head.set(0)

    def _misalignment(self, start: Value) -> Value:
        lanes = self._at(start, self._lanes, None)
        local = walk.defined(self._loop.body)
        for stmt in self._loop.body:
            if isinstance(stmt, Store) and not local & walk.variables(*stmt.indices):
                place = lanes.place(walk.cell_of(stmt))
                if (step := place.step or 0) > 0:
                    size = place.dtype.size
                    cells = (-(place.base + place.offset) & self._lanes * size - 1) / size
                    odd = step % 2
                    gap = (
                        cells * pow(step, -1, self._lanes) & self._lanes - 1
                        if odd
                        else cells / step
                    )
                    return select(self._left() >= _WORTH_ALIGNING * self._stride, gap, 0)
        return self._b.value(0)

    def _main(self) -> None:
        groups = [total.group for total in self._totals.values() if total.group]
        may_stop = settled(self._loop) is not None
        if not groups and not may_stop:
            self._whole(self._stride)
            return
        with self._b.loop() as rounds:
            stop, length = self._stop, min(groups, default=_STEPS_PER_LOOK) * self._stride
            self._stop = self._index.get() + minimum(self._left(), length)
            self._whole(self._stride)
            self._stop = stop
            rounds.leave_if(self._left() < self._stride)
            for total in self._totals.values():
                total.widen()
                if may_stop:
                    with self._b.when(total.is_settled()):
                        self._index.set(stop)

    def _whole(self, lanes: int) -> None:
        with self._b.loop() as loop:
            loop.leave_if(self._left() < lanes)
            self._run(self._at(index := self._index.get(), lanes, None), self._totals)
            self._index.set(index + lanes)

    def _masked(self, count: Value) -> None:
        mask = first_lanes(count, self._lanes)
        self._run(self._at(index := self._index.get(), self._lanes, mask), self._totals)
        self._index.set(index + count)

    def _left(self) -> Value:
        return self._stop - self._index.get()

    def _at(self, index: Value, lanes: int, mask: Value | None) -> Lanes:
        outer, var = self._outer, self._loop.var
        shared = outer.b, outer.layouts, outer.written, outer.names | {var: index}, outer.unread
        return Lanes(*shared, lanes, var, self._varying, mask)


def _widest(loop: For) -> int:
    """The bits of the widest value that differs between lanes, apart from subscripts."""
    varying = varying_in(loop)

    def bits(expr: Expr) -> int:
        if bit := as_bit(expr, loop):
            return bits(bit[0])
        own = expr.dtype.bits if expr.dtype is not BOOL and varying & walk.variables(expr) else 0
        return max([own, *map(bits, expr.args)]) if isinstance(expr, Op) else own

    values = (s.value for s in walk.statements(loop.body) if isinstance(s, Let | Store | Reduce))
    return max(map(bits, values), default=32)
