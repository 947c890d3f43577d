"""The IR's operations on scalars and vectors, as `ir.evaluate` defines them."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence

from opsmith.backends.llvm.values import Value, as_bits, intrinsic, maximum, minimum, select, unify
from opsmith.ir.dtypes import U32, U64, DType, integer


def operate(name: str, operands: Sequence[Value]) -> Value:
    if name == "select":
        return select(*operands)
    table = _FLOAT if operands[0].dtype.is_float else _INTEGER
    if function := _ANY.get(name) or table.get(name):
        return function(*operands)
    return _maths(name, *operands)


def _maths(name: str, *operands: Value) -> Value:
    from opsmith.backends.maths import FUNCTIONS  # Slow to import, and often not needed.

    return FUNCTIONS[name](*unify(*operands))


def floor_divide_by(x: Value, divisor: int) -> Value:
    """For a positive constant, by which LLVM multiplies instead."""
    if not x.dtype.is_signed:
        return x / divisor
    if divisor.bit_count() == 1:
        return x >> divisor.bit_length() - 1
    sign = x >> x.dtype.bits - 1
    return ((x ^ sign).view(_unsigned(x.dtype)) / divisor).view(x.dtype) ^ sign


def _unsigned(dtype: DType) -> DType:
    return integer(dtype.bits, signed=False)


def _floor_divide(x: Value, y: Value) -> Value:
    if not x.dtype.is_signed:
        return x / maximum(y, 1)
    # The processor traps on a zero divisor, and on the least integer divided by -1.
    divisor = select((y == 0) | (y == -1), 1, y)
    quotient, remainder = x / divisor, x % divisor
    floored = quotient - ((remainder != 0) & ((remainder ^ y) < 0)).to(x.dtype)
    return select(y == -1, -x, floored)


def _modulo(x: Value, y: Value) -> Value:
    return select(y == 0, 0, x - _floor_divide(x, y) * y)


def _integer_power(x: Value, y: Value) -> Value:
    x, y = unify(x, y)
    b = x.b
    result, square, rest = b.variable(unify(x, 1)[1]), b.variable(x), b.variable(maximum(y, 0))
    with b.loop() as loop:
        loop.leave_if(~(rest.get() != 0).any())
        result.set(select(rest.get() & 1 != 0, result.get() * square.get(), result.get()))
        square.set(square.get() * square.get())
        rest.set(rest.get() >> 1)
    return result.get()


def _shift_left(x: Value, y: Value) -> Value:
    return select(y.view(_unsigned(y.dtype)) < x.dtype.bits, x << (y & x.dtype.bits - 1), 0)


def _shift_right(x: Value, y: Value) -> Value:
    count, most = y.view(_unsigned(y.dtype)), x.dtype.bits - 1
    shifted = x >> minimum(count, most).view(x.dtype)
    return shifted if x.dtype.is_signed else select(count <= most, shifted, 0)


def _float_divmod(x: Value, y: Value) -> tuple[Value, Value]:
    """Python's and NumPy's: the remainder is exact, and has the sign of y."""
    rest = _maths("fmod", x, y)
    borrows = (rest != 0) & ((y < 0) != (rest < 0))
    remainder = select(rest == 0, intrinsic("copysign", 0, y), select(borrows, rest + y, rest))
    quotient = (x - rest) / y - borrows.to(x.dtype)
    whole = intrinsic("floor", quotient)
    whole += (quotient - whole > 0.5).to(x.dtype)
    whole = select(quotient == 0, intrinsic("copysign", 0, x / y), whole)
    return select(y == 0, x / y, whole), remainder


def _or_nan(x: Value, y: Value) -> Value:
    """x, unless y is NaN. As a selection, this would cost a vector its min or max instruction."""
    if x.lanes == 1:
        return select(y != y, y, x)
    bits = as_bits(x)
    return (bits | select(y != y, x.b.value(bits.dtype.limits[1], bits.dtype), 0)).view(x.dtype)


def _llvm(name: str) -> Callable[..., Value]:
    return lambda *operands: intrinsic(name, *operands)


_ANY: dict[str, Callable[..., Value]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "abs")},
    **{name: getattr(operator, name) for name in ("lt", "le", "eq", "ne")},
    "lesser": minimum,
    "greater": maximum,
}
_INTEGER: dict[str, Callable[..., Value]] = {
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "not": operator.invert,
    "bit_count": _llvm("ctpop"),
    "min": minimum,
    "max": maximum,
    "within": lambda index, extent: (index + extent).view(U64) < (extent * 2).view(U64),
    "wrap": lambda index, extent: select(index < 0, index + extent, index),
    "floordiv": _floor_divide,
    "quotient": lambda x, y: (x.view(U64) / maximum(y, 1).view(U64)).view(x.dtype),
    "mod": _modulo,
    "pow": _integer_power,
    "shl": _shift_left,
    "shr": _shift_right,
}
_FLOAT: dict[str, Callable[..., Value]] = {
    **{name: _llvm(name) for name in ("sqrt", "floor", "ceil", "trunc", "rint", "copysign")},
    "div": operator.truediv,
    "pair": lambda high, low: high.view(U32) | low.view(U32) >> 16,
    "min": lambda x, y: _or_nan(minimum(x, y), y),
    "max": lambda x, y: _or_nan(maximum(x, y), y),
    "floordiv": lambda x, y: _float_divmod(x, y)[0],
    "mod": lambda x, y: _float_divmod(x, y)[1],
}
