"""What each operation computes. Constant folding and the interpreter both run on this."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from opsmith.ir.dtypes import BF16, BOOL, F64, DType

Number = bool | int | float


def convert(value: Number, dtype: DType) -> Number:
    """Cast: floats round to nearest, integers wrap, and floats to integers saturate."""
    if dtype is BOOL:
        return bool(value)
    if dtype.is_float:
        return _rounded(value, dtype)
    low, high = dtype.limits
    if isinstance(value, float):
        return 0 if math.isnan(value) else int(min(max(value, low), high))
    return (value - low) % (high - low + 1) + low


def _rounded(value: Number, dtype: DType) -> float:
    if dtype is F64:
        return float(value)
    if dtype is BF16:
        value = float(value)
        if not math.isfinite(value):
            return value
        unit = 2.0 ** (max(math.frexp(value)[1], -125) - 8)
        value = math.copysign(round(value / unit) * unit, value)
    elif isinstance(value, int) and (dropped := value.bit_length() - 53) > 0:
        # Keep a sticky bit, so that passing through float64 does not round twice.
        value = (value >> dropped | bool(value % (1 << dropped))) << dropped
    with np.errstate(over="ignore"):
        return float(np.float16(float(value)) if dtype is DType.float16 else np.float32(value))


def evaluate(name: str, operands: Sequence[Any], dtype: DType) -> Number:
    """Apply an operation whose result has type `dtype`."""
    if name in _ANY_TYPE:
        return convert(_ANY_TYPE[name](*operands), dtype)
    if not dtype.is_float:
        return convert(_INTEGER[name](*operands, dtype), dtype)
    with np.errstate(all="ignore"):
        if name in MATHS:
            return convert(float(MATHS[name](*map(np.float64, operands))), dtype)
        return float(_EXACT[name](*map(dtype.numpy.type, operands)))


def _pair(high: float, low: float) -> int:
    return int(np.float32(high).view(np.uint32) | np.float32(low).view(np.uint32) >> 16)


def _dot(x: int, y: int) -> float:
    halves = np.array([[z & 0xFFFF_0000, (z & 0xFFFF) << 16] for z in (x, y)], np.uint32)
    return sum(float(a) * float(b) for a, b in halves.view(np.float32).T)


_ANY_TYPE: dict[str, Callable[..., Any]] = {
    "cast": lambda x: x,
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "neg": operator.neg,
    "abs": abs,
    "lt": operator.lt,
    "le": operator.le,
    "eq": operator.eq,
    "ne": operator.ne,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "select": lambda condition, then, otherwise: then if condition else otherwise,
    "min": lambda x, y: y if y < x or y != y else x,
    "max": lambda x, y: y if y > x or y != y else x,
    # Like min and max, but a NaN on the right is passed over: `if y < x: x = y`.
    "lesser": lambda x, y: y if y < x else x,
    "greater": lambda x, y: y if y > x else x,
    # A subscript and an extent.
    "within": lambda index, extent: -extent <= index < extent,
    "wrap": lambda index, extent: index + extent if index < 0 else index,
    # Two bfloat16s in a uint32, and the products of two such, which a sum takes one by one.
    "pair": _pair,
    "dot": _dot,
    "flushing_dot": _dot,  # For operands that lead to no subnormal.
}

# These never fail: a `Check` before them raises for a zero divisor or a negative exponent.
_INTEGER: dict[str, Callable[..., int]] = {
    "not": lambda x, dtype: not x if dtype is BOOL else ~x,
    "bit_count": lambda x, dtype: (x % (1 << dtype.bits)).bit_count(),
    "floordiv": lambda x, y, dtype: x // y if y else x,
    "quotient": lambda x, y, dtype: x % (1 << dtype.bits) // max(y, 1),
    "mod": lambda x, y, dtype: x % y if y else 0,
    "pow": lambda x, y, dtype: pow(x, max(y, 0), 1 << dtype.bits),
    "shl": lambda x, y, dtype: x << y if 0 <= y < dtype.bits else 0,
    "shr": lambda x, y, dtype: x >> (y if 0 <= y < dtype.bits else dtype.bits),
}

_EXACT: dict[str, Callable[..., Any]] = {
    "div": np.divide,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "sqrt": np.sqrt,
    "floor": np.floor,
    "ceil": np.ceil,
    "trunc": np.trunc,
    "rint": np.rint,
    "copysign": np.copysign,
}


def _gamma(x: float) -> float:
    try:
        return math.gamma(x)
    except (OverflowError, ValueError):
        return math.nan if x < 0 and (math.isinf(x) or x.is_integer()) else math.copysign(_INF, x)


def _lgamma(x: float) -> float:
    try:
        return math.lgamma(x)
    except (OverflowError, ValueError):
        return _INF


_INF = math.inf

MATHS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in ("exp", "exp2", "expm1", "cbrt", "hypot", "fmod")},
    **{name: getattr(np, name) for name in ("log", "log2", "log10", "log1p")},
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "tan2")},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sinh", "cosh", "tanh")},
    "pow": np.power,
    "erf": math.erf,
    "erfc": math.erfc,
    "gamma": _gamma,
    "lgamma": _lgamma,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sigmoid": lambda x: np.exp(np.minimum(x, 0)) / (1 + np.exp(-abs(x))),
}
"""The functions that a back end approximates."""

OPERATIONS = frozenset([*_ANY_TYPE, *_INTEGER, *_EXACT, *MATHS])
