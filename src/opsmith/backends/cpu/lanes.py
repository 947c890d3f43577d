"""Expressions and stores, for one iteration of a loop or for a vector of them.

A value that is the same in every lane stays a scalar.
"""

from __future__ import annotations

from collections.abc import Callable, Set
from dataclasses import dataclass, field

from opsmith.analysis.layouts import Layouts
from opsmith.analysis.linear import constant, is_invariant, slope
from opsmith.backends.arithmetic import floor_divide_by, operate
from opsmith.backends.conversions import convert, half_bits, held_as
from opsmith.backends.cpu import access
from opsmith.backends.cpu.access import SHUFFLED_STEPS, Place
from opsmith.backends.cpu.frame import BEYOND_CACHE
from opsmith.backends.llvm.builder import Builder, Variable
from opsmith.backends.llvm.values import Value
from opsmith.ir import walk
from opsmith.ir.dtypes import BOOL, I64
from opsmith.ir.expressions import ZERO, Const, Expr, Load, Op, Tensor, Var
from opsmith.ir.statements import For
from opsmith.language.scalars import Scalar, power

LONG_LAUNCH = Var("long launch", BOOL)
"""Whether a chunk is one of a queue's, whose results together are beyond the cache."""
SPARED = Var("spared", BOOL)
"""Whether a chunk makes the part of a large result for which the cache has room."""
VEIL = Var("veil")
"""In a chunk, a zero that LLVM cannot see is one.

LLVM works out afresh, in every inner loop, each address that it can trace to a division.
"""
_ROWS_AHEAD = 16


@dataclass
class Channels:
    """Stores to neighbouring cells, held back so that together they fill whole vectors."""

    offset: Expr
    place: Place
    values: list[Value]


@dataclass
class Lanes:
    b: Builder
    layouts: Layouts
    written: Set[Tensor]
    names: dict[Var | Tensor, Value | Variable]
    """A tensor's value is its address. The vector counter's is that of the first lane."""
    unread: Set[Tensor] = frozenset()
    """What the code of this function stores and never loads."""
    count: int = 1
    counter: Var | None = None
    varying: Set[Var] = frozenset()
    mask: Value | None = None
    """The lanes that are running, or None for all."""
    _held: dict[Tensor, Channels] = field(default_factory=dict)

    def value(self, expr: Expr, *, first_lane: bool = False) -> Value:
        known: dict[int, Value] = {}

        def value(part: Expr) -> Value:
            if isinstance(part, Load) and id(part) not in known:
                known[id(part)] = self._loaded(part, expr)
            elif id(part) not in known:
                known[id(part)] = self._computed(part, value, first_lane)
            return known[id(part)]

        return value(expr)

    def _computed(self, expr: Expr, part: Callable[[Expr], Value], first_lane: bool) -> Value:
        match expr:
            case Const(number):
                bits = half_bits(number, expr.dtype) if expr.dtype.is_half else number
                return self.b.value(bits, held_as(expr.dtype))
            case Var():
                value = self.named(expr)
                return value if expr is not self.counter or first_lane else value + self._steps()
            case Op():
                return self.operation(expr, part)
        raise AssertionError(expr)

    def _loaded(self, cell: Load, whole: Expr) -> Value:
        self._release_if_read(cell)
        place = self.place(cell)
        unchanging = not any(map(cell.tensor.may_alias, self.written))
        gaps = self._neighbours(cell, whole, place.step) if place.step and place.step > 1 else [0]
        mask = self.mask if place.lanes > 1 else None
        return access.load(place, mask, gaps, unchanging=unchanging)

    def _neighbours(self, cell: Load, whole: Expr, step: int) -> list[int]:
        """How far away the cells are that an expression loads within one step of the first."""
        offset, size = self.layouts.offset(cell), cell.dtype.size
        others = (self.layouts.offset(x) for x in walk.loads(whole) if x.tensor is cell.tensor)
        gaps = {constant(other - offset) for other in others}
        near = sorted(x // size for x in gaps if x is not None and x % size == 0)
        first = next(x for x in near if x > -step)
        return [x for x in near if first <= x < first + step]

    def operation(self, expr: Op, part: Callable[[Expr], Value]) -> Value:
        """`part` is asked for the value of each operand in turn."""
        match expr:
            case Op("cast", (x,)):
                return convert(part(x), x.dtype, expr.dtype)
            case Op("floordiv" | "mod" as name, (x, Const(int(divisor)))) if divisor > 0:
                quotient = floor_divide_by(dividend := part(x), divisor)
                return quotient if name == "floordiv" else dividend - quotient * divisor
        operands = [part(arg) for arg in expr.args]
        is_power = expr.name == "pow" and expr.dtype.is_float
        if is_power and operands[1].lanes == 1 and self._is_setting(expr.args[1]):
            return self._power(*operands)
        result = operate(expr.name, operands)
        is_division = expr.name in ("quotient", "floordiv", "mod") and expr.dtype is I64
        return result ^ self.named(VEIL) if is_division and VEIL in self.names else result

    def _is_setting(self, expr: Expr) -> bool:
        return not isinstance(expr, Const) and is_invariant(expr, self.varying)

    def _power(self, x: Value, y: Value) -> Value:
        """The common exponents take the short ways that they take as literals."""
        base, result = Var("base", x.dtype), self.b.variable(x)
        with self.b.block() as done:
            for exponent in (2, 0.5, 3, -1):
                with self.b.when(y == exponent):
                    self.names[base] = x
                    result.set(self.value(power(Scalar(base), exponent).expr))
                    done.leave()
            result.set(operate("pow", [x, y]))
        return result.get()

    def named(self, name: Var | Tensor) -> Value:
        found = self.names[name]
        return found.get() if isinstance(found, Variable) else found

    def place(self, cell: Load) -> Place:
        tensor, offset = cell.tensor, self.layouts.offset(cell)
        base = self.named(tensor)
        if self.counter is None or not self.varying & walk.variables(offset):
            return Place(tensor, base, self.value(offset))
        if (stride := slope(offset, self.counter, self.varying)) is None:
            return Place(tensor, base, self.value(offset), self.count)
        first = self.value(offset, first_lane=True)
        if (step := self.layouts.step(cell, self.counter, self.varying)) in SHUFFLED_STEPS:
            return Place(tensor, base, first, self.count, step)
        return Place(tensor, base + first, self._steps() * self.value(stride), self.count)

    def look_ahead(self, rows: For) -> None:
        """The processor fetches ahead along a page, but not when it is read a column at a time."""
        local = walk.defined(rows.body)
        for cell in dict.fromkeys(walk.loads(*walk.all_exprs(rows.body))):
            offset = self.layouts.offset(cell)
            stride = slope(offset, rows.var, local)
            if stride and stride != ZERO and is_invariant(offset, local):
                access.prefetch(self.place(cell), self.value(stride * _ROWS_AHEAD))

    def target(self, cell: Load) -> Place:
        place = self.place(cell)._replace(lanes=self.count)
        if cell.tensor in self.unread and self.count > 1 and self.mask is None:
            size = self.layouts.size(cell.tensor)
            place = place._replace(
                streams=self.value((size >= BEYOND_CACHE) & ~SPARED | LONG_LAUNCH)
            )
        return place

    def store(self, cell: Load, value: Value) -> None:
        place, offset = self.target(cell), self.layouts.offset(cell)
        held = self._held.get(cell.tensor)
        if held and constant(offset - held.offset) == len(held.values) * cell.dtype.size:
            held.values.append(value)
        else:
            self._release(cell.tensor)
            held = self._held[cell.tensor] = Channels(offset, place, [value])
        if len(held.values) >= (place.step or 1):
            self._release(cell.tensor)

    def release_stores(self) -> None:
        """Call this before the mask changes, or control branches."""
        for tensor in list(self._held):
            self._release(tensor)

    def _release(self, tensor: Tensor) -> None:
        if held := self._held.pop(tensor, None):
            access.store(held.place, held.values, self.mask)

    def _release_if_read(self, cell: Load) -> None:
        if held := self._held.get(cell.tensor):
            gap = constant(self.layouts.offset(cell) - held.offset)
            if gap is None or 0 <= gap < len(held.values) * cell.dtype.size:
                self._release(cell.tensor)

    def _steps(self) -> Value:
        return self.b.vector(range(self.count), I64)
