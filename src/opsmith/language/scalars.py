"""Scalars and Python's operators on them.

The compiler's scalars hold expressions. The interpreter's hold constants, which fold at once, so
one definition gives both their types and their results. Literals stay Python numbers.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias, TypeGuard

from opsmith.ir.dtypes import BOOL, F32, F64, I8, I64, U64, DType
from opsmith.ir.evaluate import Number
from opsmith.ir.expressions import FALSE, TRUE, Const, Expr, cast, const, op, select
from opsmith.language.elements import ElementType, require_dtype
from opsmith.language.errors import KernelTypeError
from opsmith.language.promotion import WEAK_BOOL, WEAK_FLOAT, WEAK_INT, Kind, promote

Real: TypeAlias = "Scalar | Number"


class Requirement(NamedTuple):
    """A condition that an operation needs and that is not known until the kernel runs."""

    condition: Expr
    exception: type[Exception]
    message: str


def _operator(apply: Callable[[Real, Real], Scalar], *, reflected: bool = False) -> Any:
    def method(self: Scalar, other: object) -> Any:
        if isinstance(other, Readable):
            other = other.read()
        if not is_number(other):
            return NotImplemented
        return apply(other, self) if reflected else apply(self, other)

    return method


def _both_ways(apply: Callable[[Real, Real], Scalar]) -> tuple[Any, Any]:
    return _operator(apply), _operator(apply, reflected=True)


class Scalar:
    __slots__ = ("expr", "requirements", "weak")
    __array_ufunc__ = None

    description = "a number"

    def __init__(
        self, expr: Expr, weak: bool = False, requirements: tuple[Requirement, ...] = ()
    ) -> None:
        self.expr = cast(expr, expr.dtype.computed)
        self.weak = weak
        self.requirements = requirements

    @property
    def kind(self) -> Kind:
        return Kind(self.expr.dtype, self.weak)

    @property
    def value(self) -> Number:
        if not isinstance(self.expr, Const):
            raise KernelTypeError("this must be a constant: its value is needed to compile")
        return self.expr.value

    __add__, __radd__ = _both_ways(lambda x, y: arithmetic("add", x, y))
    __sub__, __rsub__ = _both_ways(lambda x, y: arithmetic("sub", x, y))
    __mul__, __rmul__ = _both_ways(lambda x, y: arithmetic("mul", x, y))
    __truediv__, __rtruediv__ = _both_ways(lambda x, y: real("div", x, y))
    __floordiv__, __rfloordiv__ = _both_ways(lambda x, y: _floored("floordiv", x, y))
    __mod__, __rmod__ = _both_ways(lambda x, y: _floored("mod", x, y))
    __pow__, __rpow__ = _both_ways(lambda x, y: power(x, y))
    __lshift__, __rlshift__ = _both_ways(lambda x, y: _bitwise("shl", x, y))
    __rshift__, __rrshift__ = _both_ways(lambda x, y: _bitwise("shr", x, y))
    __and__ = __rand__ = _operator(lambda x, y: _bitwise("and", x, y))
    __or__ = __ror__ = _operator(lambda x, y: _bitwise("or", x, y))
    __xor__ = __rxor__ = _operator(lambda x, y: _bitwise("xor", x, y))
    __lt__, __gt__ = _both_ways(lambda x, y: _compare("lt", x, y))
    __le__, __ge__ = _both_ways(lambda x, y: _compare("le", x, y))
    __eq__ = _operator(lambda x, y: _compare("eq", x, y))
    __ne__ = _operator(lambda x, y: _compare("ne", x, y))

    @property
    def dtype(self) -> ElementType:
        return ElementType(self.expr.dtype)

    def astype(self, dtype: object) -> Scalar:
        return convert(self, Kind(require_dtype(dtype)))

    def item(self) -> Scalar:
        dtype = self.expr.dtype
        return convert(
            self, WEAK_FLOAT if dtype.is_float else WEAK_BOOL if dtype is BOOL else WEAK_INT
        )

    def __neg__(self) -> Scalar:
        return arithmetic("neg", self)

    def __pos__(self) -> Scalar:
        return self

    def __abs__(self) -> Scalar:
        return self if self.expr.dtype is BOOL else apply("abs", self.kind, self)

    def __invert__(self) -> Scalar:
        return _bitwise("not", self)

    def __bool__(self) -> bool:
        return bool(self.value)

    def __index__(self) -> int:
        if self.expr.dtype.is_float:
            raise KernelTypeError(f"an integer is needed, not {self.kind}: convert it with int()")
        return int(self.value)

    def __float__(self) -> float:
        return float(self.value)

    def __hash__(self) -> int:
        return hash(self.value)

    def __format__(self, spec: str) -> str:
        return format(self.value, spec) if spec else str(self.plain())

    def __repr__(self) -> str:
        return str(self.plain()) if isinstance(self.expr, Const) else f"<{self.kind}>"

    def plain(self) -> Any:
        """The constant as a Python number if weak, else as a NumPy scalar."""
        return self.value if self.weak else self.expr.dtype.numpy.type(self.value)


class Readable:
    """Something that may stand for a number, as a tensor with no axes does."""

    def read(self) -> Scalar:
        raise NotImplementedError


def is_number(x: object) -> TypeGuard[Real]:
    return isinstance(x, Scalar | int | float)


def number(x: object) -> Real:
    if is_number(x):
        return x
    if isinstance(x, Readable):
        return x.read()
    raise KernelTypeError(f"a number is needed, not {describe(x)}")


def kind_of(*operands: Real) -> Kind:
    return promote([x.kind if isinstance(x, Scalar) else x for x in map(number, operands)])


def describe(value: object) -> str:
    """What kind of thing a value is, for messages."""
    if isinstance(value, Scalar):
        return str(value.kind)
    kind = type(value)
    article = "an" if kind.__name__[0] in "aeiou" else "a"
    return "None" if value is None else getattr(kind, "description", f"{article} {kind.__name__}")


def convert(x: Real, kind: Kind) -> Scalar:
    if isinstance(x := number(x), Scalar):
        return Scalar(cast(x.expr, kind.dtype), kind.weak, x.requirements)
    return Scalar(const(x, kind.dtype), kind.weak)


def scalar(x: Real) -> Scalar:
    """A literal loses its exemption from widening: an integer becomes a weak int64."""
    return convert(x, kind_of(x))


def weak(expr: Expr) -> Scalar:
    return Scalar(expr, weak=True)


def truth(x: Real) -> Expr:
    return convert(x, WEAK_BOOL).expr


def apply(name: str, kind: Kind, *operands: Real) -> Scalar:
    """An IR operation on the operands, converted to `kind`."""
    args = [convert(x, kind) for x in operands]
    requirements = tuple(needed for arg in args for needed in arg.requirements)
    return Scalar(op(name, *(arg.expr for arg in args)), kind.weak, requirements)


def where(condition: Real, then: Real, otherwise: Real) -> Scalar:
    kind = kind_of(then, otherwise)
    test, yes, no = convert(condition, WEAK_BOOL), convert(then, kind), convert(otherwise, kind)
    requirements = test.requirements + yes.requirements + no.requirements
    return Scalar(select(test.expr, yes.expr, no.expr), kind.weak, requirements)


def arithmetic(name: str, *operands: Real) -> Scalar:
    kind = kind_of(*operands)
    if kind != Kind(BOOL):
        return apply(name, _numeric(kind), *operands)
    if name in ("sub", "neg"):
        raise KernelTypeError("booleans cannot be subtracted or negated: convert them with int()")
    return apply("or" if name == "add" else "and", kind, *operands)


def real(name: str, *operands: Real) -> Scalar:
    """An operation that only floats have. Integers give float64."""
    return apply(name, kind_of(*operands, 0.0), *operands)


def power(base: Real, exponent: Real) -> Scalar:
    kind = _numeric(kind_of(base, exponent))
    known = isinstance(constant := scalar(exponent).expr, Const)
    value = constant.value if isinstance(constant, Const) else math.nan
    if kind == WEAK_INT and not isinstance(exponent, Scalar) and exponent < 0:
        kind = WEAK_FLOAT
    x = convert(base, kind)
    if kind.dtype.is_float:
        cheaper = _constant_power(x, value) if known else None
        return apply("pow", kind, x, exponent) if cheaper is None else cheaper
    if value in (1, 2, 3, 4):
        return _repeated(x, int(value))
    return _requiring(
        apply("pow", kind, x, exponent),
        truth(scalar(exponent) >= 0),
        ValueError,
        "integers to negative integer powers are not allowed",
    )


def _constant_power(x: Scalar, exponent: Number) -> Scalar | None:
    """Cheaper forms that stay within 2 ULP."""
    if exponent in (1, 2, 3):
        return _repeated(x, int(exponent))
    if exponent == -1:
        return real("div", 1, x)
    if exponent == 0.5:
        return where(x == -math.inf, math.inf, abs(real("sqrt", x)))
    if x.expr.dtype is F32 and exponent in (*range(-7, -1), *range(4, 8)):
        wide = _repeated(convert(x, Kind(F64)), int(abs(exponent)))
        return convert(wide if exponent > 0 else 1 / wide, x.kind)
    return None


def _repeated(x: Scalar, times: int) -> Scalar:
    if times == 1:
        return x
    return arithmetic("mul", _repeated(x, times // 2), _repeated(x, times - times // 2))


def _numeric(kind: Kind) -> Kind:
    return kind if kind.dtype is not BOOL else WEAK_INT if kind.weak else Kind(I8)


def _floored(name: str, x: Real, y: Real) -> Scalar:
    kind = _numeric(kind_of(x, y))
    result = apply(name, kind, x, y)
    if kind.dtype.is_float:
        return result
    return _requiring(result, truth(y), ZeroDivisionError, "integer division or modulo by zero")


def _requiring(result: Scalar, condition: Expr, exception: type[Exception], text: str) -> Scalar:
    if condition == FALSE:
        raise exception(text)
    needed = () if condition == TRUE else (Requirement(condition, exception, text),)
    return Scalar(result.expr, result.weak, result.requirements + needed)


def _bitwise(name: str, *operands: Real) -> Scalar:
    kind = kind_of(*operands)
    if kind.dtype.is_float:
        kinds = " and ".join(str(kind_of(x)) for x in operands)
        raise KernelTypeError(f"bit operations need integers that share a type, not {kinds}")
    keeps_bool = name in ("and", "or", "xor") or (name == "not" and not kind.weak)
    return apply(name, kind if keeps_bool else _numeric(kind), *operands)


def _compare(name: str, x: Real, y: Real) -> Scalar:
    left, right = (
        operand.expr.dtype if isinstance(operand, Scalar) else None for operand in (x, y)
    )
    if left is U64 and _may_be_negative(y, right):
        return where(scalar(y) < 0, name == "ne", apply(name, Kind(U64), x, y))
    if right is U64 and _may_be_negative(x, left):
        return where(scalar(x) < 0, name != "eq", apply(name, Kind(U64), x, y))
    return apply(name, kind_of(x, y), x, y)


def _may_be_negative(x: Real, dtype: DType | None) -> bool:
    """No type holds both uint64 and a signed integer, yet they compare exactly."""
    return dtype.is_signed if dtype else type(x) is int and x < 0


def subscript(x: object) -> Any:
    """An operand of arithmetic in a subscript: an integer becomes int64, if that can hold it."""
    fits = isinstance(x, Scalar) and x.expr.dtype.is_integer and x.expr.dtype is not U64
    return convert(number(x), WEAK_INT) if fits else x


def integer(x: object, role: str) -> Expr:
    """An int64 expression for something used as an index, an extent or a loop bound."""
    x = x.read() if isinstance(x, Readable) else x
    if type(x) is int and I64.limits[0] <= x <= I64.limits[1]:
        return Const(x)
    if isinstance(x, Scalar) and x.expr.dtype.is_integer:
        if x.expr.dtype is U64:
            x = apply("min", x.kind, x, I64.limits[1])  # Out of range, rather than negative.
        return cast(x.expr, I64)
    if type(x) is int:
        raise KernelTypeError(f"{role} must fit in 64 bits")
    fix = ": convert it with int()" if isinstance(x, Scalar | float | bool) else ""
    raise KernelTypeError(f"{role} must be an integer, not {describe(x)}{fix}")
