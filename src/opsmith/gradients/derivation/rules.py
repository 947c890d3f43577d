"""The derivative of each operation on floats."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from opsmith.ir.dtypes import F64
from opsmith.ir.expressions import TRUE, Const, Expr, Op, cast, const, equal, op, select

STEPS = frozenset(["floor", "ceil", "trunc", "rint", "floordiv"])
"""The operations whose derivative is zero wherever they have one."""

Keep = Callable[[Expr], Expr]
"""Gives a value a name, so that it is computed once."""


class Slope(NamedTuple):
    """Where `applies` is false the operand plays no part, so not even a NaN passes through it."""

    value: Expr
    applies: Expr = TRUE


def slopes(operation: Op, result: Expr, keep: Keep) -> tuple[Slope | None, ...]:
    """The partial derivative for each operand."""
    one = const(1, operation.dtype.computed)
    match operation.name, operation.args:
        case "cast", _:
            return (Slope(one),)
        case "select", (test, _, _):
            return None, Slope(one, test), Slope(one, ~test)
        case "min" | "max" | "lesser" | "greater" as name, (x, y):
            share = keep(select(equal(x, y), one * 0.5, one))
            loses = (y < x, x < y) if name in ("min", "lesser") else (x < y, y < x)
            return Slope(share, ~loses[0]), Slope(share, ~loses[1])
        case "abs", (x,):
            return (Slope(_sign(x), op("ne", x, 0)),)
        case "copysign", (x, y):
            return Slope(_sign(x) * _sign(y), op("ne", x, 0)), None
        case "pow", (x, y):
            base = Slope(y * op("pow", x, y - 1), op("ne", y, 0))
            return base, Slope(result * op("log", x), op("ne", x, 0) | (y < 0))
        case "hypot", args:
            return tuple(Slope(op("div", x, result), op("ne", result, 0)) for x in args)
        case name, (x, y):
            return tuple(map(Slope, _binary(name, x, y, result, keep)))
    return (Slope(_unary(operation.name, operation.args[0], result, keep)),)


def times(x: Expr, y: Expr) -> Expr:
    for factor, other in ((x, y), (y, x)):
        if isinstance(factor, Const) and abs(factor.value) == 1:
            return other if factor.value == 1 else -other
    return x * y


def _binary(name: str, x: Expr, y: Expr, result: Expr, keep: Keep) -> tuple[Expr, Expr]:
    one = const(1, x.dtype)
    match name:
        case "add":
            return one, one
        case "sub":
            return one, -one
        case "mul":
            return y, x
        case "div":
            # In a loop, the divisor is often the same throughout, and then nothing is divided.
            inverse = keep(_inverse(y))
            return inverse, -times(x, inverse) * inverse
        case "mod" | "fmod":
            return one, op("rint", op("div", result - x, y))
        case "atan2":
            inverse = keep(_inverse(op("hypot", x, y)))
            return y * inverse * inverse, -x * inverse * inverse
    raise AssertionError(name)


def _unary(name: str, x: Expr, result: Expr, keep: Keep) -> Expr:
    one = const(1, x.dtype)
    if name in ("gamma", "lgamma"):
        digamma = cast(_digamma(keep(cast(x, F64)), keep), x.dtype)
        return result * digamma if name == "gamma" else digamma
    return {
        "neg": -one,
        "sqrt": op("div", 0.5, result),
        "rsqrt": result * -0.5 * result * result,
        "cbrt": _inverse(result * result * 3),
        "exp": result,
        "exp2": result * math.log(2),
        "expm1": op("exp", x),
        "sigmoid": result * (one - result),
        "log": _inverse(x),
        "log2": op("div", 1 / math.log(2), x),
        "log10": op("div", 1 / math.log(10), x),
        "log1p": _inverse(x + 1),
        "sin": op("cos", x),
        "cos": -op("sin", x),
        "tan": result * result + 1,
        "asin": op("rsqrt", (one - x) * (x + 1)),
        "acos": -op("rsqrt", (one - x) * (x + 1)),
        "atan": _inverse(x * x + 1),
        "sinh": op("cosh", x),
        "cosh": op("sinh", x),
        "tanh": one - result * result,
        "asinh": _inverse(op("hypot", x, 1)),
        "acosh": op("rsqrt", x - 1) * op("rsqrt", x + 1),
        "atanh": _inverse((one - x) * (x + 1)),
        "erf": op("exp", -x * x) * (2 / math.sqrt(math.pi)),
        "erfc": op("exp", -x * x) * (-2 / math.sqrt(math.pi)),
    }[name]


_SHIFT = 10
_SERIES = 1 / 12, -1 / 120, 1 / 252, -1 / 240, 1 / 132, -691 / 32760, 1 / 12
"""B(2n) / 2n for the Bernoulli numbers. From `_SHIFT` on, the next term is below 1e-16."""


def _digamma(x: Expr, keep: Keep) -> Expr:
    """Reflect to the right, step up to where the asymptotic series is exact, and sum that."""
    start = keep(select(x < 0, -x + 1, x))
    far = keep(start + _SHIFT)
    square = keep(_inverse(far * far))
    series: Expr = const(0, F64)
    for coefficient in reversed(_SERIES):
        series = (series + coefficient) * square
    total = op("log", far) - op("div", 0.5, far) - series
    for step in reversed(range(_SHIFT)):
        total -= _inverse(start + step)
    cotangent = op("div", math.pi, op("tan", (x - op("rint", x)) * math.pi))
    return total - select(x < 0, cotangent, const(0, F64))


def _inverse(x: Expr) -> Expr:
    return op("div", 1, x)


def _sign(x: Expr) -> Expr:
    return op("copysign", 1, x)
