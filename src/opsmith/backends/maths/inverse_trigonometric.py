"""Inverse trigonometric functions: a multiple of pi / 2, plus or minus a small angle."""

from __future__ import annotations

from opsmith.backends.llvm.values import Value, select
from opsmith.backends.maths.coefficients import ASIN, ATAN, PI
from opsmith.backends.maths.floats import constant, copysign, sqrt
from opsmith.backends.maths.fused import fma
from opsmith.backends.maths.pairs import Pair
from opsmith.backends.maths.polynomial import odd_tail, polynomial


def asin(x: Value) -> Value:
    steep, angle = _arcsine(abs(x))
    one = constant(1.0, x)
    return copysign(_turned(select(steep, one, 0.0), select(steep, -2.0, one), angle), x)


def acos(x: Value) -> Value:
    steep, angle = _arcsine(abs(x))
    sign = copysign(1.0, x)
    return _turned(select(steep, 1 - sign, 1.0), select(steep, sign + sign, -sign), angle)


def atan(x: Value) -> Value:
    size, one = abs(x), constant(1.0, x)
    steep = size > 1
    angle = _arctangent(select(steep, 1 / size, size))
    return copysign(_turned(select(steep, one, 0.0), select(steep, -1.0, one), angle), x)


def atan2(y: Value, x: Value) -> Value:
    rise, run, sign = abs(y), abs(x), copysign(1.0, x)
    steep = rise > run
    slope = select(steep, run, rise) / select(steep, rise, run)
    # Two zeros and two infinities have an angle, though they have no quotient.
    slope = select(rise == run, select(run == 0, run, 1.0), slope)
    angle = _turned(select(steep, 1.0, 1 - sign), select(steep, -sign, sign), _arctangent(slope))
    return copysign(angle, y)


def _arcsine(x: Value) -> tuple[Value, Pair]:
    """Whether x is above 1/2; and asin(x) if not, else acos(x) / 2."""
    steep = x > 0.5
    square = select(steep, fma(x, -0.5, 0.5), x * x)
    sine = select(steep, sqrt(square), x)
    return steep, Pair(sine, sine * square * polynomial(square, ASIN))


def _arctangent(x: Value) -> Pair:
    # Annex F fixes the diagonals, where the polynomial can be a rounding error off.
    high, low, _ = PI[x.dtype]
    return Pair(x, select(x == 1, high / 4 - 1 + low / 4, odd_tail(x, ATAN)))


def _turned(quarters: Value, factor: Value, angle: Pair) -> Value:
    """quarters * pi / 2 + factor * angle, where both multipliers are powers of two or zero."""
    start = Pair.constant(PI, quarters).times_exactly(0.5).times_exactly(quarters)
    head = Pair.ordered_sum(start.high, factor * angle.high)
    return head.plus_small(fma(factor, angle.low, start.low)).rounded()
