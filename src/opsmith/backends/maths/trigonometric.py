"""Sine, cosine and tangent, of what is left once whole periods are taken away."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from opsmith.backends.llvm.values import Value, as_bits, select
from opsmith.backends.maths.coefficients import INVERSE_PI, PI, SIN, TAN
from opsmith.backends.maths.floats import Whole, constant, flipped, is_finite, sign_bit
from opsmith.backends.maths.fused import fma
from opsmith.backends.maths.pairs import Pair
from opsmith.backends.maths.polynomial import odd_tail, polynomial
from opsmith.backends.maths.rare import amended_by_call
from opsmith.ir.dtypes import F32, F64, U64

# Up to here, three floats hold enough of pi, and one finds the nearest multiple well enough.
_MODERATE = {F32: 2.0**17, F64: 2.0**40}
# The digits of the exact reduction: two hold a mantissa, and two products fit in an int64.
_DIGIT_BITS = 28
# A float64 can be within 2**-62 of a multiple of pi / 2, and its mantissa spoils 53 bits more.
_DIGITS = 7


class _Grid(NamedTuple):
    """The points (n - phase) * pi / 2**halvings, for every whole n."""

    halvings: int
    phase: float


def sin(x: Value) -> Value:
    return flipped(_periodic("sin", abs(x), _Grid(0, 0.0), _sine), sign_bit(x))


def cos(x: Value) -> Value:
    return _periodic("cos", abs(x), _Grid(0, 0.5), _sine)


def tan(x: Value) -> Value:
    return flipped(_periodic("tan", abs(x), _Grid(1, 0.0), _tangent), sign_bit(x))


def _sine(r: Pair, parity: Value) -> Value:
    # Near pi / 2 the cubic term is most of the result, so the cube is rounded only once.
    square = Pair.product(r.high, r.high)
    cube = fma(square.high, r.high, square.low * r.high)
    return flipped(fma(cube, polynomial(square.high, SIN), r.high), parity)


def _tangent(r: Pair, parity: Value) -> Value:
    tail = odd_tail(r.high, TAN)
    rough = r.high + tail
    tangent = Pair.ordered_sum(r.high, tail + fma(rough * rough, r.low, r.low))
    cotangent = Pair.of(constant(1.0, tail)) / tangent
    return select(parity == 0, tangent.high, -cotangent.rounded())


def _periodic(name: str, x: Value, grid: _Grid, finish: Callable[[Pair, Value], Value]) -> Value:
    """`finish` of the distance from x to the nearest point of the grid, and that point's parity."""

    def of_huge(huge: Value) -> Value:
        return select(is_finite(huge), finish(*_reduce_huge(huge, grid)), math.nan)

    return amended_by_call(finish(*_reduce(x, grid)), x > _MODERATE[x.dtype], name, of_huge, x)


def _reduce(x: Value, grid: _Grid) -> tuple[Pair, Value]:
    """Cody and Waite's reduction: subtract the multiple of pi in three parts."""
    first, second, third = (-part / 2**grid.halvings for part in PI[x.dtype])
    density = 2**grid.halvings / math.pi
    n = Whole.nearest(fma(x, density, grid.phase)) if grid.phase else Whole.nearest(x, density)
    steps = n.value - grid.phase
    rough = fma(steps, first, x)
    r = fma(steps, third, fma(steps, second, rough))
    taken, error = Pair.sum(rough, -r), Pair.product(steps, second)
    low = (taken.high + error.high) + fma(steps, third, taken.low + error.low)
    return Pair(r, low), n.parity


def _reduce_huge(x: Value, grid: _Grid) -> tuple[Pair, Value]:
    """Payne and Hanek's reduction, of a large, positive float64 scalar.

    It multiplies the mantissa by just those digits of 1 / pi that reach the fraction or the
    parity. The product's digits are signed, so that adding them up cancels nothing.
    """
    b, mask, half = x.b, (1 << _DIGIT_BITS) - 1, 1 << _DIGIT_BITS - 1
    # The zeros are the whole part of 1 / pi.
    table = b.symbol(b.module.constant(INVERSE_PI + bytes(16)))
    mantissa = as_bits(x) & (1 << 52) - 1 | 1 << 52
    exponent = (as_bits(x) >> 52) - 1075 + grid.halvings
    lowest_bit = 8 * len(INVERSE_PI) - exponent - _DIGITS * _DIGIT_BITS

    def multiplier(index: Value | int) -> Value:
        position = lowest_bit + index * _DIGIT_BITS
        return b.load(table, position >> 3) >> (position & 7) & mask

    carry, high, low = b.variable(0), b.variable(constant(0.0, x)), b.variable(constant(0.0, x))
    with b.range(0, _DIGITS) as i:
        phase = select(i == _DIGITS - 1, int(grid.phase * 2**_DIGIT_BITS), 0)
        factor = multiplier(i)
        column = (mantissa & mask) * factor + carry.get() + phase
        overflow = column + half >> _DIGIT_BITS
        digit = column - (overflow << _DIGIT_BITS)
        carry.set(overflow + (mantissa >> _DIGIT_BITS) * factor)
        fraction = (Pair(high.get(), low.get()) + digit.to(F64)).times_exactly(2.0**-_DIGIT_BITS)
        high.set(fraction.high)
        low.set(fraction.low)
    whole = mantissa * multiplier(_DIGITS) + carry.get()
    step = Pair.constant(PI, x).times_exactly(2.0**-grid.halvings)
    return (Pair(high.get(), low.get()) * step).normalised(), whole.view(U64) << 63
