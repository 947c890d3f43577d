"""The running totals of a vector loop's reductions."""

from __future__ import annotations

from collections.abc import Sequence

from opsmith.analysis.layouts import varying_in
from opsmith.analysis.linear import slope
from opsmith.analysis.reductions import identity
from opsmith.backends.arithmetic import operate
from opsmith.backends.cpu.dots import add_products
from opsmith.backends.cpu.lanes import Lanes
from opsmith.backends.llvm.builder import Builder, Variable
from opsmith.backends.llvm.values import Value, intrinsic, select
from opsmith.ir import walk
from opsmith.ir.dtypes import F32, F64, I64, U64, DType, integer
from opsmith.ir.expressions import ONE, Const, Expr, Op, Var, cast
from opsmith.ir.statements import GROUP, For, Loop, Reduce

_FOLDS = 4
"""Additions that a subtotal may go through after its group: folding vectors, and the tail."""
_INTEGER_GROUP = 48


def reduce_into(total: Variable, name: str, term: Expr, lanes: Lanes) -> None:
    old = total.get()
    match term:
        case Op("neg", (Op("mul", (x, y)),)):
            term = -x * y
    match term:
        case Op("mul", (x, y)) if name == "add" and term.dtype is total.dtype and x.dtype.is_float:
            new = intrinsic("fmuladd", lanes.value(x), lanes.value(y), old)
        case Op("dot" | "flushing_dot" as kind, (x, y)):
            new = add_products(old, lanes.value(x), lanes.value(y), flushing=kind != "dot")
        case _:
            new = operate(name, [old, lanes.value(cast(term, total.dtype))])
    total.set(new if lanes.mask is None else select(lanes.mask, new, old))


class Total:
    """A vector of subtotals. Narrow ones, being cheaper, are widened only every `group` steps."""

    def __init__(self, b: Builder, var: Var, loop: For, lanes: int) -> None:
        found = [s for s in walk.statements(loop.body) if isinstance(s, Reduce) and s.var is var]
        inner = [s for s in walk.statements(loop.body) if isinstance(s, For | Loop)]
        self._b, self.op, self._dtype = b, found[0].op, var.dtype
        self._narrow, self.group = var.dtype, 0
        if self.op == "add" and var not in walk.assigned(inner):
            self._narrow, self.group = _narrow_sum(var.dtype, [stmt.value for stmt in found])
        self._loop = loop
        self._packs = self.op == "or" and all(as_bit(stmt.value, loop) for stmt in found)
        self.subtotals = self._started(self._narrow, 1 if self._packs else lanes)
        self._widened: Variable | None = None

    def add(self, term: Expr, lanes: Lanes) -> None:
        if self._packs and (bit := as_bit(term, self._loop)):
            self._set_bits(*bit, lanes)
        else:
            narrow = cast(_unwidened(term), self._narrow) if self.group else term
            reduce_into(self.subtotals, self.op, narrow, lanes)

    def _set_bits(self, condition: Expr, position: Expr, lanes: Lanes) -> None:
        flags = lanes.value(condition).broadcast(lanes.count)
        bits = (flags if lanes.mask is None else flags & lanes.mask).bitmask()
        shift = lanes.value(position, first_lane=True).view(U64)
        moved = operate("shl", [bits, shift]) | operate("shr", [bits, -shift])
        self.subtotals.set(self.subtotals.get() | moved.view(self._dtype))

    def prepare(self, lanes: int) -> None:
        """Make room to widen into, and for the tail. Call this before the loop."""
        self._widened = self._started(self._dtype, lanes) if self.group else None
        self._tail = self._started(self._narrow, min(lanes, self.subtotals.lanes))

    def widen(self) -> None:
        if wide := self._widened:
            wide.set(wide.get() + self._folded(self.subtotals.get(), wide.lanes).to(wide.dtype))
            self.subtotals.set(identity(self.op, self._narrow).value)

    def is_settled(self) -> Value:
        """Whether an `any` or an `all` has its answer."""
        return (self.subtotals.get() if self.op == "or" else ~self.subtotals.get()).any()

    def shrink(self) -> None:
        self._tail.set(self._folded(self.subtotals.get(), self._tail.lanes))

    def begin_tail(self) -> None:
        self.subtotals = self._tail

    def result(self, *, widened: bool) -> Value:
        if not (widened and self._widened):
            return self._folded(self.subtotals.get(), 1).to(self._dtype)
        self.widen()
        return self._folded(self._widened.get(), 1)

    def _started(self, dtype: DType, lanes: int) -> Variable:
        return self._b.variable(
            self._b.value(identity(self.op, dtype).value, dtype).broadcast(lanes)
        )

    def _folded(self, vector: Value, lanes: int) -> Value:
        while vector.lanes > lanes:
            half = vector.lanes // 2
            vector = operate(self.op, [vector.shuffle(range(n, n + half)) for n in (0, half)])
        return vector


def as_bit(term: Expr, loop: For) -> tuple[Expr, Expr] | None:
    """For `1 << position if condition else 0`, where lanes have consecutive positions, those two.

    A vector of such terms is just its comparison's mask.
    """
    match term:
        case Op("select", (condition, Op("shl", (Const(1), shift)), Const(0))):
            position = cast(_unwidened(shift), I64)
            if term.dtype.bits == 64 and slope(position, loop.var, varying_in(loop)) == ONE:
                return condition, position
    return None


def _unwidened(term: Expr) -> Expr:
    match term:
        case Op("cast", (x,)) if term.dtype.is_integer and not x.dtype.is_float:
            return x if x.dtype.bits <= term.dtype.bits else term
    return term


def _narrow_sum(dtype: DType, terms: Sequence[Expr]) -> tuple[DType, int]:
    """A type for subtotals, and how many steps they can take before they must be widened."""
    if dtype is F64 and all(term.dtype is F32 for term in terms) and len(terms) <= 2:
        return F32, (GROUP - _FOLDS) // len(terms)
    source = _unwidened(terms[0]).dtype
    if len(terms) == 1 and not source.is_float and source.bits * 2 < dtype.bits:
        return integer(source.bits * 2, signed=source.is_signed), _INTEGER_GROUP
    return dtype, 0
