"""Hyperbolic functions and their inverses."""

from __future__ import annotations

import math

from opsmith.backends.llvm.values import Value, maximum, minimum, select
from opsmith.backends.maths.coefficients import TANH
from opsmith.backends.maths.exponential import exp2_near_zero, exp_parts
from opsmith.backends.maths.floats import Whole, bias, constant, copysign, fraction_bits
from opsmith.backends.maths.fused import fma
from opsmith.backends.maths.logarithm import log_of_pair
from opsmith.backends.maths.pairs import Pair
from opsmith.backends.maths.polynomial import odd_function

_LN2 = math.log(2)


def sinh(x: Value) -> Value:
    return _odd(x, _mean_of_exponentials(abs(x), -1.0))


def cosh(x: Value) -> Value:
    return _mean_of_exponentials(abs(x), 1.0)


def tanh(x: Value) -> Value:
    size = minimum(abs(x), (fraction_bits(x) + 5) * _LN2 / 2)
    n = Whole.nearest(size, 2 / _LN2)
    growth = exp2_near_zero(fma(size, 2 / _LN2, -n.value))
    far = 1 - 2 / fma(growth, n.power_of_two(), 1.0)
    return copysign(select(size < 0.75, odd_function(size, TANH), far), x)


def asinh(x: Value) -> Value:
    return _odd(x, _area(abs(x), 1.0))


def acosh(x: Value) -> Value:
    return select(x < 1, math.nan, _area(x, -1.0))


def atanh(x: Value) -> Value:
    size = abs(x)
    ratio = Pair.ordered_sum(1.0, size) / Pair.ordered_sum(1.0, -size)
    return _odd(x, select(size == 1, math.inf, log_of_pair(ratio.normalised()) * 0.5))


def _negligible(x: Value) -> float:
    """The size whose square is lost beside 1."""
    return 2.0 ** -(fraction_bits(x) // 2 + 1)


def _odd(x: Value, magnitude: Value) -> Value:
    """An odd function with slope 1 at zero, from its value at abs(x) where that is not tiny."""
    return select(abs(x) < _negligible(x), x, copysign(magnitude, x))


def _mean_of_exponentials(x: Value, sign: float) -> Value:
    """(e**x + sign * e**-x) / 2, for x that is not negative."""
    n, m = exp_parts(Pair.of(minimum(x, (bias(x) + 3) * _LN2)))
    m = m.normalised()
    # The limit keeps e**-x clear of underflow, where it no longer counts.
    weight = Whole.nearest(maximum(n.value * -2, -fraction_bits(x) - 8)).power_of_two()
    return Whole(n.shifted - 1).scale((m + Pair.of(weight * sign) / m).rounded())


def _area(x: Value, offset: float) -> Value:
    """log(x + sqrt(x**2 + offset)), for x that is not negative."""
    huge = x > 1 / _negligible(x)
    total = (Pair.product(x, x) + offset).normalised().sqrt() + x
    argument = Pair.select(huge, Pair.of(x), total.normalised())
    return log_of_pair(argument, select(huge, constant(1.0, x), 0.0))
