"""Arithmetic at twice the precision, on unevaluated sums of two floats."""

from __future__ import annotations

from dataclasses import dataclass

from opsmith.backends.llvm.values import Operand, Value, select, unify
from opsmith.backends.maths import floats
from opsmith.backends.maths.fused import fma, sum_and_error
from opsmith.backends.maths.polynomial import Table


@dataclass(frozen=True, eq=False)
class Pair:
    """high + low. Operations leave `high` as plain arithmetic has it, and its error in `low`.

    An infinite `high` makes `low` NaN, so callers deal with overflow themselves.
    """

    high: Value
    low: Value

    @staticmethod
    def of(x: Value) -> Pair:
        # Adding -0.0 changes nothing, so LLVM drops the addition.
        return Pair(x, floats.constant(-0.0, x))

    @staticmethod
    def constant(table: Table, like: Value) -> Pair:
        return Pair(*(floats.constant(part, like) for part in table[like.dtype][:2]))

    @staticmethod
    def sum(x: Operand, y: Operand) -> Pair:
        return Pair(*sum_and_error(*unify(x, y)))

    @staticmethod
    def ordered_sum(large: Operand, small: Operand) -> Pair:
        """A cheaper sum, for when `large` is zero or has the greater exponent."""
        large, small = unify(large, small)
        high = large + small
        return Pair(high, small - (high - large))

    @staticmethod
    def product(x: Value, y: Operand) -> Pair:
        high = x * y
        return Pair(high, fma(x, y, -high))

    @staticmethod
    def select(condition: Value, then: Pair, otherwise: Pair) -> Pair:
        return Pair(
            select(condition, then.high, otherwise.high), select(condition, then.low, otherwise.low)
        )

    def __neg__(self) -> Pair:
        return Pair(-self.high, -self.low)

    def __add__(self, other: Pair | Operand) -> Pair:
        if isinstance(other, Pair):
            return (self + other.high).plus_small(other.low)
        return Pair.sum(self.high, other).plus_small(self.low)

    def __sub__(self, other: Pair | Operand) -> Pair:
        return self + -other

    def __mul__(self, other: Pair | Operand) -> Pair:
        if isinstance(other, Pair):
            partial = self * other.high
            return Pair(partial.high, fma(self.high, other.low, partial.low))
        head = Pair.product(self.high, other)
        return Pair(head.high, fma(self.low, other, head.low))

    def __truediv__(self, other: Pair) -> Pair:
        """The quotient. The divisor's low part must be no more than a few rounding errors."""
        high = self.high / other.high
        remainder = fma(-high, other.low, fma(-high, other.high, self.high) + self.low)
        return Pair(high, remainder / other.high)

    def plus_small(self, small: Operand) -> Pair:
        """The sum with a number whose rounding error does not matter."""
        return Pair(self.high, self.low + small)

    def times_exactly(self, factor: Operand) -> Pair:
        """The product with a power of two."""
        return Pair(self.high * factor, self.low * factor)

    def sqrt(self) -> Pair:
        root = floats.sqrt(self.high)
        low = (fma(-root, root, self.high) + self.low) / (root + root)
        return Pair(root, select(root == 0, 0.0, low))

    def normalised(self) -> Pair:
        """The same number, with the nearest float as `high`."""
        return Pair.ordered_sum(self.high, self.low)

    def rounded(self) -> Value:
        return self.high + self.low
