"""The gamma function and the logarithm of its magnitude, both computed in pairs of float64.

Twice the precision keeps the logarithm accurate near its zeros, where gamma is close to 1 or -1.
"""

from __future__ import annotations

import math

from opsmith.backends.llvm.values import Value, minimum, select
from opsmith.backends.maths.coefficients import RECIPROCAL_GAMMA, SIN, STIRLING
from opsmith.backends.maths.floats import (
    Whole,
    constant,
    copysign,
    is_finite,
    is_odd,
    is_whole,
    nearest_whole,
)
from opsmith.backends.maths.fused import fma
from opsmith.backends.maths.logarithm import log, log_as_pair, log_of_pair
from opsmith.backends.maths.pairs import Pair
from opsmith.backends.maths.polynomial import odd_function, polynomial
from opsmith.ir.dtypes import F64

# How many of the coefficients in RECIPROCAL_GAMMA are pairs.
_DOUBLED = 18
# After this many factors, gamma has overflowed or underflowed.
_MOST_FACTORS = 200
# The power of two that keeps their product, or one subnormal factor, within range.
_HEADROOM = 256
_STIRLING_FROM = 32


def gamma(x: Value) -> Value:
    wide = x.to(F64)
    magnitude, exponent = _by_recurrence(wide, constant(_MOST_FACTORS, wide))
    result = magnitude.high * Whole.nearest(exponent).power_of_two()
    n = nearest_whole(x)
    result = select((x < 0) & (is_odd(n) ^ (x < n)), -result, result).to(x.dtype)
    result = select((x < 0) & is_whole(x), math.nan, result)
    return select(x == 0, copysign(math.inf, x), select(x == math.inf, x, result))


def lgamma(x: Value) -> Value:
    b, wide = x.b, x.to(F64)
    large = abs(wide) > _STIRLING_FROM
    result = b.variable(wide)
    with b.when((~large).any()):
        most_factors = select(large, 0.0, constant(_MOST_FACTORS, wide))
        result.set(log_of_pair(*_by_recurrence(wide, most_factors)))
    with b.when(large.any()):
        result.set(select(large, _by_stirling(wide), result.get()))
    infinite = ((x <= 0) & is_whole(x)) | (x == math.inf)
    return select(infinite, math.inf, result.get().to(x.dtype))


def _by_recurrence(x: Value, most_factors: Value) -> tuple[Pair, Value]:
    """m and e such that abs(gamma(x)) = m * 2**e, in steps of one from gamma(1 + t)."""
    b, n = x.b, nearest_whole(x)
    t, rising = x - n, n > 0
    # Rising, the factors are t + 1, ..., x - 1. Falling, the divisors are -t, 1 - t, ..., -x.
    first = select(rising, t + 1, -t)
    count = minimum(select(rising, n - 1, 1 - n), most_factors)
    exponent = select(n == 0, -_HEADROOM, constant(_HEADROOM, x))
    high, low = b.variable(Whole.nearest(-exponent).power_of_two()), b.variable(constant(0.0, x))
    done = b.variable(constant(0.0, x))
    with b.loop() as loop:
        active = done.get() < count
        loop.leave_if(~active.any())
        product = Pair(high.get(), low.get()) * abs(first + done.get())
        high.set(select(active, product.high, high.get()))
        low.set(select(active, product.low, low.get()))
        done.set(done.get() + 1)
    product, reciprocal = Pair(high.get(), low.get()).normalised(), _reciprocal_gamma(t)
    numerator = Pair.select(rising, product, Pair.of(constant(1.0, x)))
    denominator = Pair.select(rising, reciprocal, product * reciprocal)
    return (numerator / denominator).normalised(), select(rising, exponent, -exponent)


def _reciprocal_gamma(t: Value) -> Pair:
    """1 / gamma(1 + t), for t up to 1/2 in magnitude."""
    floats = RECIPROCAL_GAMMA[F64]
    total = Pair.of(polynomial(t, {F64: floats[2 * _DOUBLED :]}))
    for k in reversed(range(_DOUBLED)):
        total = (total * t + floats[2 * k]).plus_small(floats[2 * k + 1])
    return (total * t + 1.0).normalised()


def _by_stirling(x: Value) -> Value:
    """lgamma for large magnitudes, by Stirling's series and Euler's reflection."""
    size = abs(x)
    logarithm, inverse = log_as_pair(size), 1 / size
    leading = (logarithm - 1.0) * size
    series = fma(inverse, polynomial(inverse * inverse, STIRLING), math.log(2 * math.pi) / 2)
    total = leading + fma(logarithm.high, -0.5, series)
    sine = odd_function(abs(x - nearest_whole(x)) * math.pi, SIN)
    reflected = -total - log(size * sine * (1 / math.pi))
    result = Pair.select(x < 0, reflected, total).rounded()
    return select(is_finite(leading.high), result, math.inf)
