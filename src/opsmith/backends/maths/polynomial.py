"""Polynomial evaluation."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from opsmith.backends.llvm.values import Value
from opsmith.backends.maths.floats import constant
from opsmith.backends.maths.fused import fma
from opsmith.ir.dtypes import DType

Table = Mapping[DType, Sequence[float]]

# The longest chain of dependent steps that a processor hides behind other loop iterations.
_LONGEST_CHAIN = 10
# The terms whose rounding errors show in the result.
_LEADING = 2


def polynomial(x: Value, table: Table) -> Value:
    """The polynomial whose coefficients for x's dtype are in the table, the constant first."""
    coefficients = table[x.dtype]
    if len(coefficients) <= _LONGEST_CHAIN:
        return _horner(x, coefficients)
    return _horner(x, [*coefficients[:_LEADING], _estrin(x, coefficients[_LEADING:])])


def quick_polynomial(x: Value, table: Table) -> Value:
    """The same with less latency and more rounding error, for a small share of a result."""
    return _estrin(x, table[x.dtype])


def odd_tail(x: Value, table: Table) -> Value:
    """What an odd function adds to x: x**3 * P(x**2)."""
    square = x * x
    return x * square * polynomial(square, table)


def odd_function(x: Value, table: Table) -> Value:
    """x + x**3 * P(x**2)."""
    square = x * x
    return fma(x * square, polynomial(square, table), x)


def _estrin(x: Value, coefficients: Sequence[Value | float]) -> Value:
    if len(coefficients) <= 3:
        return _horner(x, coefficients)
    pairs = [_horner(x, coefficients[i : i + 2]) for i in range(0, len(coefficients), 2)]
    return _estrin(x * x, pairs)


def _horner(x: Value, coefficients: Sequence[Value | float]) -> Value:
    *rest, last = coefficients
    total = last if isinstance(last, Value) else constant(last, x)
    for coefficient in reversed(rest):
        total = fma(total, x, coefficient)
    return total
