"""The functions that a kernel may call without importing them: all that are public here."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import replace
from types import FunctionType
from typing import TYPE_CHECKING, Any

from opsmith.ir.dtypes import BOOL
from opsmith.language import loops
from opsmith.language.elements import require_dtype
from opsmith.language.errors import KernelTypeError
from opsmith.language.promotion import Kind
from opsmith.language.scalars import (
    apply,
    arithmetic,
    convert,
    describe,
    integer,
    kind_of,
    real,
    scalar,
)
from opsmith.language.scalars import power as raised_to
from opsmith.language.scalars import where as chosen
from opsmith.language.views import MAX_RANK, NewTensor, Unboxed, View

# Tensors


def output_tensor(shape: Any, dtype: Any) -> Any:
    """A new tensor of zeros."""
    if isinstance(shape, View) and shape.axes:
        raise KernelTypeError(f"a shape is a tuple of integers, not {describe(shape)}")
    extents = shape if isinstance(shape, tuple) else (shape,)
    if len(extents) > MAX_RANK:
        raise KernelTypeError(f"a tensor has at most {MAX_RANK} axes")
    return NewTensor(tuple(integer(x, "an extent") for x in extents), require_dtype(dtype))


def allocate(shape: Any, dtype: Any, scope: str = "global", *, zeroed: bool = True) -> Any:
    """A new tensor of zeros. Inside a loop, each iteration has its own. `scope` is ignored.

    Unless it is `zeroed`, a cell holds anything until it is written.
    """
    return replace(output_tensor(shape, dtype), zeroed=bool(zeroed))


def as_scalar(tensor: Any) -> Any:
    """To return a tensor that has no axes as a NumPy scalar of its dtype, half precision too."""
    if not isinstance(tensor, View) or not tensor.whole or tensor.axes:
        raise KernelTypeError("as_scalar() needs a whole tensor that has no axes")
    return Unboxed(tensor)


def dtypes_of(function: Any, *arguments: Any) -> Any:
    """The dtypes of a call's results, as a tuple. A dtype stands for any number of that type.

    The call is not made, unless it would raise whatever those numbers are.
    """
    raise KernelTypeError("dtypes_of() takes a Python function and its arguments, in a kernel")


class Hint:
    """What a `with` statement takes. It changes no value."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        pass


def attr(*arguments: Any, **keywords: Any) -> Hint:
    """A scheduling hint of the Hybrid DSL, accepted and ignored."""
    return Hint()


def block_realize(tensor: Any) -> Hint:
    """A scheduling hint of the Hybrid DSL, accepted and ignored."""
    return Hint()


# Functions of floats, for which integers become float64


def _named(function: Callable[..., Any], name: str, summary: str) -> Callable[..., Any]:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = summary
    return function


def _unary(name: str, summary: str) -> Callable[[Any], Any]:
    return _named(lambda x: real(name, x), name, summary)


def _binary(name: str, summary: str) -> Callable[[Any, Any], Any]:
    return _named(lambda x, y: real(name, x, y), name, summary)


def _rounding(name: str, summary: str) -> Callable[[Any], Any]:
    return _named(lambda x: real(name, x) if _is_float(x) else scalar(x), name, summary)


def _is_float(*operands: Any) -> bool:
    return kind_of(*operands).dtype.is_float


sqrt = _unary("sqrt", "The square root.")
rsqrt = _unary("rsqrt", "1 / sqrt(x).")
cbrt = _unary("cbrt", "The cube root.")
exp = _unary("exp", "e ** x.")
exp2 = _unary("exp2", "2 ** x.")
expm1 = _unary("expm1", "exp(x) - 1, accurate near zero.")
log2 = _unary("log2", "The logarithm to base 2.")
log10 = _unary("log10", "The logarithm to base 10.")
log1p = _unary("log1p", "log(1 + x), accurate near zero.")
sigmoid = _unary("sigmoid", "1 / (1 + exp(-x)).")
sin = _unary("sin", "The sine.")
cos = _unary("cos", "The cosine.")
tan = _unary("tan", "The tangent.")
asin = _unary("asin", "The inverse sine.")
acos = _unary("acos", "The inverse cosine.")
atan = _unary("atan", "The inverse tangent.")
sinh = _unary("sinh", "The hyperbolic sine.")
cosh = _unary("cosh", "The hyperbolic cosine.")
tanh = _unary("tanh", "The hyperbolic tangent.")
asinh = _unary("asinh", "The inverse hyperbolic sine.")
acosh = _unary("acosh", "The inverse hyperbolic cosine.")
atanh = _unary("atanh", "The inverse hyperbolic tangent.")
erf = _unary("erf", "The error function.")
erfc = _unary("erfc", "1 - erf(x), accurate for large x.")
gamma = _unary("gamma", "The gamma function.")
lgamma = _unary("lgamma", "log(abs(gamma(x))).")
atan2 = _binary("atan2", "The angle of the point whose ordinate is x and whose abscissa is y.")
hypot = _binary("hypot", "sqrt(x * x + y * y), without overflow.")
copysign = _binary("copysign", "The size of x with the sign of y.")
floor = _rounding("floor", "Round down, keeping the type.")
ceil = _rounding("ceil", "Round up, keeping the type.")
trunc = _rounding("trunc", "Round towards zero, keeping the type.")
rint = _rounding("rint", "Round to the nearest, ties to even, keeping the type.")


def log(x: Any, base: Any = None) -> Any:
    """The logarithm, natural by default."""
    return real("log", x) if base is None else real("log", x) / real("log", base)


def reciprocal(x: Any) -> Any:
    """1 / x."""
    return real("div", 1, x)


def frac(x: Any) -> Any:
    """x - trunc(x)."""
    return x - trunc(x)


def lerp(start: Any, end: Any, weight: Any) -> Any:
    """The point `weight` of the way from start to end, exact at both."""
    span = scalar(end) - start
    return chosen(abs(scalar(weight)) < 0.5, start + weight * span, end - span * (1 - weight))


def isnan(x: Any) -> Any:
    """Whether x is not a number."""
    return scalar(x) != x


def isinf(x: Any) -> Any:
    """Whether x is infinite."""
    return abs(scalar(x)) == math.inf


def isfinite(x: Any) -> Any:
    """Whether x is neither infinite nor NaN."""
    return abs(scalar(x)) < math.inf


# Functions of any numbers


def absolute(x: Any) -> Any:
    """The size of x."""
    return abs(scalar(x))


def neg(x: Any) -> Any:
    """-x."""
    return arithmetic("neg", x)


def sign(x: Any) -> Any:
    """1, 0 or -1 in the type of x. NaN gives NaN."""
    x = scalar(x)
    if x.expr.dtype is BOOL:
        return x
    one, minus_one = (convert(unit, x.kind) for unit in (1, -1))
    return chosen(x > 0, one, chosen(x < 0, minus_one, abs(x)))


def bit_count(x: Any) -> Any:
    """The number of bits that are set in an integer, in its type."""
    if not (kind := kind_of(x)).dtype.is_integer:
        raise KernelTypeError(f"bit_count() needs an integer, not {kind}")
    return apply("bit_count", kind, x)


def power(x: Any, y: Any) -> Any:
    """x ** y."""
    return raised_to(x, y)


def fmod(x: Any, y: Any) -> Any:
    """The remainder that has the sign of x."""
    if _is_float(x, y):
        return real("fmod", x, y)
    floored = scalar(x) % y
    return chosen((floored != 0) & ((scalar(x) < 0) != (scalar(y) < 0)), floored - y, floored)


def ceil_div(x: Any, y: Any) -> Any:
    """x / y, rounded up."""
    x = convert(x, kind_of(x, y))
    return x // y + (x % y != 0)


def minimum(x: Any, *others: Any) -> Any:
    """The least of some numbers or of a tuple. NaN if any is NaN."""
    return _extreme("min", x, others)


def maximum(x: Any, *others: Any) -> Any:
    """The greatest of some numbers or of a tuple. NaN if any is NaN."""
    return _extreme("max", x, others)


def _extreme(name: str, first: Any, others: tuple[Any, ...]) -> Any:
    operands = (first, *others) if others else loops.unrolled(first)
    if not operands:
        raise ValueError(f"{name}() of nothing")
    kind = kind_of(*operands)
    if kind.dtype is BOOL:
        name = "and" if name == "min" else "or"
    return functools.reduce(lambda x, y: apply(name, kind, x, y), operands)


def clamp(x: Any, min: Any = None, max: Any = None) -> Any:
    """x, brought within bounds."""
    x = x if min is None else maximum(x, min)
    return x if max is None else minimum(x, max)


def where(condition: Any, x: Any, y: Any) -> Any:
    """x if the condition holds, else y. Both are evaluated."""
    return chosen(condition, x, y)


def cast(x: Any, dtype: Any) -> Any:
    """x in another dtype."""
    return convert(x, Kind(require_dtype(dtype)))


if not TYPE_CHECKING:
    __all__ = [
        name
        for name, x in globals().items()
        if isinstance(x, FunctionType) and x.__module__ == __name__ and not name.startswith("_")
    ]
