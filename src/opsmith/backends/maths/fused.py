"""Fused multiply-add on every target. LLVM would call libm where there is no instruction."""

from __future__ import annotations

from opsmith.backends.llvm import values
from opsmith.backends.llvm.values import Operand, Value, as_bits, select, unify
from opsmith.ir.dtypes import F32, F64


def fma(x: Operand, y: Operand, z: Operand) -> Value:
    """x * y + z, with the product unrounded.

    Without the instruction, a result all but halfway between two floats may round either way,
    and a float64 product can overflow by itself.
    """
    x, y, z = unify(x, y, z)
    target = x.b.module.target
    if target.has("fma") or not target.is_x86:
        return values.fma(x, y, z)
    if x.dtype is F32:
        return (x.to(F64) * y.to(F64) + z.to(F64)).to(F32)
    product = x * y
    (x_high, x_low), (y_high, y_low) = _halves(x), _halves(y)
    product_error = x_high * y_high - product + x_high * y_low + x_low * y_high + x_low * y_low
    total, sum_error = sum_and_error(product, z)
    error = sum_error + product_error
    # Adding a zero would lose the sign of a zero, and the error of an infinity is NaN.
    return select(abs(error) > 0, total + error, total)


def sum_and_error(x: Value, y: Value) -> tuple[Value, Value]:
    """The rounded sum, and exactly what the rounding left out."""
    total = x + y
    taken = total - x
    return total, (x - (total - taken)) + (y - taken)


def _halves(x: Value) -> tuple[Value, Value]:
    high = (as_bits(x) & -(1 << 27)).view(F64)
    return high, x - high
