"""The parts of a float: sign, exponent and mantissa."""

from __future__ import annotations

import math
from typing import NamedTuple

from opsmith.backends.llvm.values import Operand, Value, intrinsic, select, unify
from opsmith.backends.maths import avx512
from opsmith.backends.maths.fused import fma
from opsmith.ir.dtypes import F32, integer


def fraction_bits(x: Value) -> int:
    return 23 if x.dtype is F32 else 52


def bias(x: Value) -> int:
    return 127 if x.dtype is F32 else 1023


def constant(number: float, like: Value) -> Value:
    return unify(number, like)[0]


def bits(x: Value) -> Value:
    return x.view(integer(x.dtype.bits, signed=False))


def sign_bit(x: Value) -> Value:
    return bits(x) & (1 << x.dtype.bits - 1)


def flipped(x: Value, sign: Value) -> Value:
    """x, negated where `sign` holds the sign bit."""
    return (bits(x) ^ sign).view(x.dtype)


def copysign(magnitude: Operand, sign: Value) -> Value:
    return intrinsic("copysign", magnitude, sign)


def sqrt(x: Value) -> Value:
    return intrinsic("sqrt", x)


def is_finite(x: Value) -> Value:
    return abs(x) < math.inf


def nearest_whole(x: Value) -> Value:
    """x rounded to even. LLVM's own rounding calls libm on the oldest x86-64."""
    size, large = abs(x), 2.0 ** fraction_bits(x)
    return select(size < large, copysign(size + large - large, x), x)


def is_whole(x: Value) -> Value:
    """Whether x has no fraction, as holds for infinities."""
    return nearest_whole(x) == x


def is_odd(x: Value) -> Value:
    return is_whole(x) & ~is_whole(x * 0.5)


class Whole(NamedTuple):
    """A small integer, added to a float so large that it lands in the lowest bits.

    That one addition rounds, and serves as the conversion to an integer. The offset includes
    twice the exponent bias, so that the bits split into the exponents of two floats.
    """

    shifted: Value

    @staticmethod
    def nearest(x: Value, factor: float = 1.0) -> Whole:
        """x * factor, rounded. Arbitrary beyond a quarter of the range of exact integers."""
        return Whole(x + _offset(x) if factor == 1 else fma(x, factor, _offset(x)))

    @property
    def value(self) -> Value:
        return self.shifted - _offset(self.shifted)

    @property
    def parity(self) -> Value:
        """The sign bit of (-1)**n."""
        return bits(self.shifted) << self.shifted.dtype.bits - 1

    def power_of_two(self) -> Value:
        """2**n, which must be a normal number."""
        x = self.shifted
        return ((bits(x) - bias(x)) << fraction_bits(x)).view(x.dtype)

    def scale(self, x: Value) -> Value:
        """x * 2**n, rounded once, for x near 1 and n within twice the range of exponents."""
        if avx512.handles(x):
            return avx512.scale(x, self.value)
        both = bits(self.shifted)
        first = both >> 1 << fraction_bits(x)
        second = (both << fraction_bits(x)) - first
        return x * first.view(x.dtype) * second.view(x.dtype)


def _offset(x: Value) -> int:
    return (3 << fraction_bits(x) - 1) + 2 * bias(x)


def decompose(x: Value) -> tuple[Value, Value]:
    """m in [0.75, 1.5) and a whole e, such that x = m * 2**e.

    Where x is not positive and finite, e is log(x), and m is finite unless that is NaN.
    """
    if avx512.handles(x):
        m = avx512.mantissa(x)
        return m, avx512.exponent(x) - avx512.exponent(m)
    b = x.b
    mantissa, exponent = map(b.variable, _decompose_normal(x))
    least, infinity = bits(constant(2.0 ** (1 - bias(x)), x)), bits(constant(math.inf, x))
    with b.when((bits(x) - least >= infinity - least).any(), likely=False):
        small = bits(x) < least
        m, e = _decompose_normal(x * select(small, constant(2.0**64, x), 1.0))
        e = select(small, e - 64, e)
        special = select(x == 0, -math.inf, select(x < 0, math.nan, x))
        mantissa.set(m)
        exponent.set(select((x > 0) & is_finite(x), e, special))
    return mantissa.get(), exponent.get()


def _decompose_normal(x: Value) -> tuple[Value, Value]:
    width = fraction_bits(x)
    # Mantissas from 1.5 up carry into the exponent.
    carried = bits(x) + (1 << width - 1)
    m = (carried & (1 << width) - 1) + bits(constant(0.75, x))
    e = carried >> width | bits(constant(2.0**width, x))
    return m.view(x.dtype), e.view(x.dtype) - (2.0**width + bias(x))
