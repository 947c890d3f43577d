"""Exponentials: e**x = 2**n * e**r, where n is whole and r is at most log(2) / 2."""

from __future__ import annotations

import math

from opsmith.backends.llvm.values import Value, maximum, minimum, select
from opsmith.backends.maths.coefficients import EXP, EXP2, EXPM1, LN2
from opsmith.backends.maths.floats import Whole, bias, constant, fraction_bits
from opsmith.backends.maths.fused import fma
from opsmith.backends.maths.pairs import Pair
from opsmith.backends.maths.polynomial import polynomial, quick_polynomial

_LN2 = math.log(2)


def exp(x: Value) -> Value:
    x, vanishes = _confined(x, _LN2, bias(x) + 2)
    n = Whole.nearest(x, 1 / _LN2)
    high, low = LN2[x.dtype]
    r = fma(n.value, -low, fma(n.value, -high, x))
    return select(vanishes, 0.0, n.scale(fma(polynomial(r, EXP), r, 1.0)))


def exp2(x: Value) -> Value:
    x, vanishes = _confined(x, 1.0, bias(x) + 2)
    n = Whole.nearest(x)
    return select(vanishes, 0.0, n.scale(exp2_near_zero(x - n.value)))


def expm1(x: Value) -> Value:
    clamped = minimum(maximum(x, -(fraction_bits(x) + 4) * _LN2), (bias(x) + 1.25) * _LN2)
    n = Whole.nearest(clamped, 1 / _LN2)
    r, tail = _expm1_of_remainder(Pair.of(clamped), n.value)
    # The last finite results have an infinite 2**n, so this works on halves.
    half = Whole(n.shifted - 1).power_of_two()
    result = fma(half, tail, fma(half, r, half - 0.5)) * 2
    return select(abs(x) < 2.0 ** -(fraction_bits(x) + 2), x, result)


def sigmoid(x: Value) -> Value:
    """2**n / (2**n + e**-r): the numerator is exact, and the denominator is rounded once."""
    x, vanishes = _confined(x, _LN2, fraction_bits(x) + 4)
    n = Whole.nearest(x, 1 / _LN2)
    power = n.scale(constant(1.0, x))
    r, tail = _expm1_of_remainder(Pair.of(-x), -n.value)
    head = Pair.ordered_sum(1.0, power)
    return select(vanishes, 0.0, power / (head.high + (r + (tail + head.low))))


def exp2_near_zero(r: Value) -> Value:
    """2**r, for r up to 1/2 in magnitude."""
    return fma(polynomial(r, EXP2), r, 1.0)


def exp_parts(x: Pair) -> tuple[Whole, Pair]:
    """n and m such that e**x = 2**n * m, with a few more bits than a float holds.

    x must be finite, and small enough for `Whole.scale`. m is not normalised.
    """
    n = Whole.nearest(x.high, 1 / _LN2)
    r, tail = _expm1_of_remainder(x, n.value)
    return n, Pair.ordered_sum(1.0, r).plus_small(tail)


def _confined(x: Value, doubling: float, most_doublings: int) -> tuple[Value, Value]:
    """x with an upper limit, and the lanes whose exponential rounds to zero.

    Those lanes compute on zero, since many processors are very slow to underflow.
    """
    vanishes = x < -(bias(x) + fraction_bits(x)) * doubling
    return select(vanishes, 0.0, minimum(x, most_doublings * doubling)), vanishes


def _expm1_of_remainder(x: Pair, n: Value) -> tuple[Value, Value]:
    """expm1(x - n * log(2)), as an exact leading term and the rest."""
    high, low = LN2[x.high.dtype]
    head, rest = fma(n, -high, x.high), fma(n, -low, x.low)
    r = head + rest
    return head, fma(r * r, quick_polynomial(r, EXPM1), rest)
