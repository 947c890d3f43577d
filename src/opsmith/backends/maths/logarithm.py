"""Logarithms: log(x) = e * log(2) + log1p(f), where e is whole and f is in [-1/4, 1/2)."""

from __future__ import annotations

from opsmith.backends.llvm.values import Operand, Value, fma, select
from opsmith.backends.maths.coefficients import (
    LN2,
    LOG,
    LOG2_E,
    LOG10_2,
    LOG10_E,
    LOG_FINE,
    LOG_PAIR,
    THIRD,
)
from opsmith.backends.maths.floats import copysign, decompose, is_finite
from opsmith.backends.maths.pairs import Pair
from opsmith.backends.maths.polynomial import Table, polynomial


def log(x: Value) -> Value:
    m, e = decompose(x)
    f = m - 1
    return fma(e, LN2[x.dtype][0], fma(f * f, polynomial(f, LOG), f))


def log2(x: Value) -> Value:
    m, e = decompose(x)
    return e + _rebased(m - 1, LOG2_E, -0.0)


def log10(x: Value) -> Value:
    m, e = decompose(x)
    high, low = LOG10_2[x.dtype]
    return select(is_finite(e), fma(e, high, _rebased(m - 1, LOG10_E, e * low)), e)


def log1p(x: Value) -> Value:
    # Where the order is wrong the sum is still exact, until x is so large that the 1 is moot.
    return copysign(log_of_pair(Pair.ordered_sum(1.0, x)), x)


def log_of_pair(x: Pair, exponent: Operand = -0.0) -> Value:
    """log(x * 2**exponent), for a normalised x."""
    m, e = decompose(x.high)
    f, e = m - 1, e + exponent
    high, low = LN2[f.dtype]
    tail = fma(f * f, polynomial(f, LOG_FINE), fma(e, low, x.low / x.high))
    return select(is_finite(e), fma(e, high, f + tail), e)


def log_as_pair(x: Value) -> Pair:
    """log(x) with ten more bits than a float holds, for a positive and finite x.

    log(m) = 2 * atanh(s), where s = (m - 1) / (m + 1).
    """
    m, e = decompose(x)
    f, reciprocal = m - 1, 1 / (m + 1)
    s = f * reciprocal
    s_low = fma(-s, f, fma(s, -2.0, f)) * reciprocal
    square = Pair.product(s, s)
    z = square.high
    third, third_low = THIRD[x.dtype]
    series = Pair.ordered_sum(third, fma(z, polynomial(z, LOG_PAIR), third_low))
    tail = square * s * series
    # The slope of atanh, 1 / (1 - z), carries the low part of s.
    low = fma(s_low, fma(z, z, z), s_low) + tail.low
    atanh = Pair.ordered_sum(s, tail.high).plus_small(low)
    octaves = Pair.constant(LN2, x) * e
    total = Pair.ordered_sum(octaves.high, atanh.high * 2)
    return total.plus_small(fma(atanh.low, 2.0, octaves.low))


def _rebased(f: Value, factor: Table, small: Operand) -> Value:
    """log1p(f) * factor + small."""
    high, low = factor[f.dtype]
    return fma(f, high, fma(f, fma(f * high, polynomial(f, LOG_FINE), low), small))
