"""Expressions. They have no effects and cannot fail, and every conversion is explicit.

Build them with `op` or with Python's operators, which fold constants. `==` compares structure.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable
from dataclasses import dataclass

from opsmith.ir.dtypes import BOOL, F32, I64, U32, DType
from opsmith.ir.evaluate import Number, convert, evaluate


class Expr:
    dtype: DType
    variables: frozenset[Var] = frozenset()
    is_stable = True
    """Whether the value is the same wherever it is computed."""

    def __add__(self, other: Expr | Number) -> Expr:
        return op("add", self, other)

    def __sub__(self, other: Expr | Number) -> Expr:
        return op("sub", self, other)

    def __mul__(self, other: Expr | Number) -> Expr:
        return op("mul", self, other)

    def __floordiv__(self, other: Expr | Number) -> Expr:
        return op("floordiv", self, other)

    def __mod__(self, other: Expr | Number) -> Expr:
        return op("mod", self, other)

    def __neg__(self) -> Expr:
        return op("neg", self)

    def __and__(self, other: Expr | Number) -> Expr:
        return op("and", self, other)

    def __or__(self, other: Expr | Number) -> Expr:
        return op("or", self, other)

    def __invert__(self) -> Expr:
        return op("not", self)

    def __lt__(self, other: Expr | Number) -> Expr:
        return op("lt", self, other)

    def __le__(self, other: Expr | Number) -> Expr:
        return op("le", self, other)

    def __gt__(self, other: Expr | Number) -> Expr:
        return op("lt", other, self)

    def __ge__(self, other: Expr | Number) -> Expr:
        return op("le", other, self)


@dataclass(frozen=True, eq=False)
class Const(Expr):
    value: Number
    dtype: DType = I64

    # By text, which tells -0.0 from 0.0 and lets NaN equal itself.
    def __eq__(self, other: object) -> bool:
        return type(other) is Const and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def _key(self) -> tuple[str, DType]:
        return repr(self.value), self.dtype


@dataclass(frozen=True, eq=False)
class Var(Expr):
    """A variable, told from others by identity. Only a mutable one changes after its `Let`."""

    name: str
    dtype: DType = I64
    mutable: bool = False

    def __post_init__(self) -> None:
        vars(self).update(variables=frozenset([self]), is_stable=not self.mutable)


@dataclass(frozen=True)
class Op(Expr):
    """One of the operations that `evaluate` defines."""

    name: str
    args: tuple[Expr, ...]
    dtype: DType

    def __post_init__(self) -> None:
        # Parts are shared, so asking them afresh each time would cost far more than their number.
        is_stable = all(arg.is_stable for arg in self.args)
        vars(self).update(variables=_mentioned(self.args), is_stable=is_stable)


@dataclass(frozen=True, eq=False)
class Tensor:
    """An array, told from others by identity. Its `Argument` or `Allocate` gives its layout."""

    name: str
    dtype: DType
    swapped: bool = False
    tangled: bool = False
    """Whether it may share bytes with other tangled tensors."""
    folded: bool = False
    """Whether its own cells may share bytes, which also makes it tangled."""

    def may_alias(self, other: Tensor) -> bool:
        return self is other or (self.tangled and other.tangled)


@dataclass(frozen=True)
class Load(Expr):
    """A cell. Subscripts are in range; after `flatten` there is one, a byte offset."""

    tensor: Tensor
    indices: tuple[Expr, ...]

    def __post_init__(self) -> None:
        vars(self).update(variables=_mentioned(self.indices), is_stable=False)

    @property
    def dtype(self) -> DType:  # type: ignore[override]
        return self.tensor.dtype


@dataclass(frozen=True)
class Hit(Op):
    """A counter of the nth iteration of a nest in which some condition held.

    The arguments are n, the counter's depth and the nest's lengths. `bits` has a bit for each
    iteration, and `starts` the number of hits before each block of them.
    """

    bits: Tensor
    starts: Tensor


def _mentioned(exprs: Iterable[Expr]) -> frozenset[Var]:
    return frozenset[Var]().union(*[expr.variables for expr in exprs])


TRUE: Expr = Const(True, BOOL)
FALSE: Expr = Const(False, BOOL)
ZERO: Expr = Const(0)
ONE: Expr = Const(1)

RESULTS = {
    **dict.fromkeys(["lt", "le", "eq", "ne", "within"], BOOL),
    "pair": U32,
    "dot": F32,
    "flushing_dot": F32,
}
"""Other operations give the type of their operands."""


def const(value: Number, dtype: DType = I64) -> Const:
    return Const(convert(value, dtype), dtype)


def op(name: str, *operands: Expr | Number) -> Expr:
    """An operation on operands of one type. Python numbers take that type."""
    dtype = next(x.dtype for x in reversed(operands) if isinstance(x, Expr))
    args = tuple(x if isinstance(x, Expr) else const(x, dtype) for x in operands)
    result = RESULTS.get(name, dtype)
    values = [arg.value for arg in args if isinstance(arg, Const)]
    if len(values) == len(args):
        return Const(evaluate(name, values, result), result)
    return _simpler(name, args) or Op(name, args, result)


def cast(value: Expr, dtype: DType) -> Expr:
    match value:
        case _ if value.dtype is dtype:
            return value
        case Const(number):
            return const(number, dtype)
        case Op("cast", (inner,)) if _holds(value.dtype, inner.dtype):
            if inner.dtype is dtype or not inner.dtype.is_half:
                return cast(inner, dtype)
        case _ if value.dtype.is_half and dtype is not F32:
            return cast(cast(value, F32), dtype)
    return Op("cast", (value,), dtype)


def _holds(wide: DType, narrow: DType) -> bool:
    """Whether `wide` has every value of `narrow`, and casts them on in the same way."""
    if wide.is_float or narrow.is_float:
        return wide.is_float and narrow.is_float and wide.bits > narrow.bits
    return wide.limits[0] <= narrow.limits[0] and narrow.limits[1] <= wide.limits[1]


def select(condition: Expr, then: Expr, otherwise: Expr) -> Expr:
    return op("select", condition, then, otherwise)


def minimum(x: Expr | Number, y: Expr | Number) -> Expr:
    return op("min", x, y)


def maximum(x: Expr | Number, y: Expr | Number) -> Expr:
    return op("max", x, y)


def equal(x: Expr | Number, y: Expr | Number) -> Expr:
    return op("eq", x, y)


def every(conditions: Iterable[Expr]) -> Expr:
    return functools.reduce(Expr.__and__, conditions, TRUE)


def some(conditions: Iterable[Expr]) -> Expr:
    return functools.reduce(Expr.__or__, conditions, FALSE)


def product(factors: Iterable[Expr]) -> Expr:
    return functools.reduce(Expr.__mul__, factors, ONE)


def ceil_div(x: Expr, y: Expr | int) -> Expr:
    """For compiler-made counts, where y is positive and nothing overflows."""
    return quotient(x + y - 1, y)


def quotient(x: Expr, y: Expr | int) -> Expr:
    """`x // y` where neither is negative, which takes far less code."""
    return x // y if isinstance(y, Const | int) else op("quotient", x, y)


def _simpler(name: str, args: tuple[Expr, ...]) -> Expr | None:
    match name, args:
        case "select", (Const(holds), then, otherwise):
            return then if holds else otherwise
        case "select", (_, then, otherwise) if then == otherwise:
            return then
        case "select", (condition, then, Const(False, DType.bool)):
            return condition & then
        case "select", (condition, Const(True, DType.bool), otherwise):
            return condition | otherwise
        case "select", (condition, then, otherwise) if condition in (then, otherwise):
            return condition | otherwise if condition == then else condition & then
        case "select", (Op("not", (condition,)), then, otherwise):
            return select(condition, otherwise, then)
        case "min" | "max", (x, y) if x == y:
            return x
    return None if args[-1].dtype.is_float else _simpler_integer(name, args)


def _simpler_integer(name: str, args: tuple[Expr, ...]) -> Expr | None:
    match name, args:
        case "add" | "mul" | "and" | "or", (Const() as x, y):
            return op(name, y, x)
        case "sub", (x, Const(y)):
            return x + -y
        case "add", (Op("add", (x, Const(y))), Const(z)):
            return x + (y + z)
        case ("add" | "or", (x, Const(0))) | ("mul" | "floordiv", (x, Const(1))):
            return x
        case "and", (x, Const(True, DType.bool)):
            return x
        case ("mul" | "and", (_, Const(0) as x)) | ("or", (_, Const(True, DType.bool) as x)):
            return x
        case "mod", (x, Const(1)):
            return const(0, x.dtype)
        case "not", (Op("not", (x,)),):
            return x
        case "not", (Op("lt" | "le" as order, (x, y)),) if not x.dtype.is_float:
            return y <= x if order == "lt" else y < x
        case "not", (Op("eq" | "ne" as test, (x, y)),):
            return op("ne" if test == "eq" else "eq", x, y)
        case "wrap", (Const(index) as x, extent):
            return extent + x if index < 0 else x
        case "and" | "or", (x, y) if x == y:
            return x
        case "sub", (x, y) if x == y:
            return const(0, x.dtype)
        case "eq" | "le" | "ne" | "lt", (x, y) if x == y:
            return TRUE if name in ("eq", "le") else FALSE
    return None
