"""Powers, as exponentials of logarithms that have bits to spare."""

from __future__ import annotations

import math

from opsmith.backends.llvm.values import Value, select
from opsmith.backends.maths.coefficients import THIRD
from opsmith.backends.maths.exponential import exp_parts
from opsmith.backends.maths.floats import (
    bias,
    constant,
    copysign,
    fraction_bits,
    is_finite,
    is_odd,
    is_whole,
)
from opsmith.backends.maths.logarithm import log_as_pair
from opsmith.backends.maths.pairs import Pair
from opsmith.backends.maths.rare import amended


def power(x: Value, y: Value) -> Value:
    size = abs(x)
    exponent = log_as_pair(size) * y
    magnitude = _exp(exponent)
    # This fails for a zero x too, and for any infinity or NaN.
    in_range = abs(exponent.high) < (bias(x) + fraction_bits(x) + 1) * math.log(2)

    def signed_or_special() -> Value:
        limit = select((size > 1) == (y > 0), constant(math.inf, x), 0.0)
        result = select(in_range, magnitude, select(size == 1, 1.0, limit))
        result = select(is_odd(y), copysign(result, x), result)
        undefined = (x != x) | (y != y) | ((x < 0) & is_finite(x) & ~is_whole(y))
        return select((x == 1) | (y == 0), 1.0, select(undefined, math.nan, result))

    return amended(magnitude, ~(in_range & (x > 0)), signed_or_special)


def cbrt(x: Value) -> Value:
    root = _exp(log_as_pair(abs(x)) * Pair.constant(THIRD, x))
    return select(is_finite(x) & (x != 0), copysign(root, x), x)


def _exp(x: Pair) -> Value:
    n, m = exp_parts(x)
    return n.scale(m.rounded())
