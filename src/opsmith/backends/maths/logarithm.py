"""Logarithms: log(x) = e * log(2) + log1p(f), where e is whole and f is in [-1/4, 1/2)."""

from __future__ import annotations

from opsmith.backends.llvm.values import Operand, Value, select
from opsmith.backends.maths.coefficients import (
    LN2,
    LN2_SHORT,
    LOG,
    LOG2_E,
    LOG10_2,
    LOG10_E,
    LOG_FINE,
    LOG_PAIR,
    LOG_STEPS,
)
from opsmith.backends.maths.floats import copysign, decompose, fraction_bits, is_finite
from opsmith.backends.maths.fused import fma
from opsmith.backends.maths.lookup import lookup
from opsmith.backends.maths.pairs import Pair
from opsmith.backends.maths.polynomial import Table, polynomial, quick_polynomial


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
    """log(x) with ten more bits than a float holds. Its low part is NaN unless that is finite.

    log(m) = log1p(r) - log(c), where r = m * c - 1, and c is the multiple of 1/32 nearest to
    1 / m. So few bits in c make r exact.
    """
    m, e = decompose(x)
    shift = 1.5 * 2.0 ** fraction_bits(x) / 32
    key = 1 / m + shift
    r = fma(m, key - shift, -1.0)
    # The high parts of both tables are short enough for an exact product and sum.
    head, low = (
        fma(e, octave, lookup(LOG_STEPS[x.dtype][part::2], key))
        for part, octave in enumerate(LN2_SHORT[x.dtype])
    )
    half = r * -0.5
    quadratic = fma(half, r, r)
    leading = Pair.ordered_sum(head, quadratic)
    total = Pair.ordered_sum(leading.high, fma(r * r * r, quick_polynomial(r, LOG_PAIR), low))
    return total.plus_small(leading.low + fma(half, r, r - quadratic))


def _rebased(f: Value, factor: Table, small: Operand) -> Value:
    """log1p(f) * factor + small."""
    high, low = factor[f.dtype]
    return fma(f, high, fma(f, fma(f * high, polynomial(f, LOG_FINE), low), small))
