"""Functions that need no approximation, only care with range and rounding."""

from __future__ import annotations

import math
import operator

from opsmith.backends.llvm.values import Value, maximum, select
from opsmith.backends.maths.floats import Whole, bias, constant, copysign, fraction_bits, sqrt
from opsmith.backends.maths.fused import fma
from opsmith.backends.maths.rare import amended_by_call


def rsqrt(x: Value) -> Value:
    return 1 / sqrt(x)


def hypot(x: Value, y: Value) -> Value:
    x, y = abs(x), abs(y)
    larger, limit = maximum(x, y), 2.0 ** (bias(x) // 3)

    def by_size(huge: float, tiny: float) -> Value:
        return select(larger > limit, huge, select(larger < 1 / limit, tiny, constant(1.0, x)))

    scale = by_size(limit**-2, limit**2)
    u, v = x * scale, y * scale
    length = sqrt(fma(u, u, v * v)) * by_size(limit**2, limit**-2)
    return select((x == math.inf) | (y == math.inf), math.inf, length)


def fmod(x: Value, y: Value) -> Value:
    dividend, divisor = abs(x), abs(y)
    quotient = dividend / divisor
    remainder = fma(-Whole.nearest(quotient).value, divisor, dividend)
    result = copysign(select(remainder < 0, remainder + divisor, remainder), x)
    # Near the top of the range, the nearest multiple of the divisor can overflow.
    huge = maximum(dividend, divisor) >= 2.0 ** bias(x)
    rare = (quotient > 2.0 ** (fraction_bits(x) - 2)) | huge
    return amended_by_call(result, rare, "fmod", operator.mod, x, y)
