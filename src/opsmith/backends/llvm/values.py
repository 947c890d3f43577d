"""Typed LLVM values with Python's operators, so that generated code reads like C.

A value is a scalar or a vector of `lanes` elements. Operands must have one dtype; Python numbers
take it, and scalars are broadcast. Addresses are int64.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from llvmlite import ir

from opsmith.ir.dtypes import BOOL, F32, F64, I32, U64, DType, integer

if TYPE_CHECKING:
    from opsmith.backends.llvm.builder import Builder

Operand: TypeAlias = "Value | int | float"


def llvm_type(dtype: DType, lanes: int = 1) -> Any:
    if dtype.is_float:
        element = {16: ir.HalfType, 32: ir.FloatType, 64: ir.DoubleType}[dtype.bits]()
    else:
        element = ir.IntType(1 if dtype is BOOL else dtype.bits)
    return element if lanes == 1 else ir.VectorType(element, lanes)


def mangled(dtype: DType, lanes: int = 1) -> str:
    """The type as it is spelled in the name of an intrinsic."""
    element = "i1" if dtype is BOOL else f"{'f' if dtype.is_float else 'i'}{dtype.bits}"
    return element if lanes == 1 else f"v{lanes}{element}"


def literal(number: int | float, dtype: DType) -> Any:
    if not dtype.is_float:
        return ir.Constant(llvm_type(dtype), int(number))
    with np.errstate(over="ignore"):
        rounded = float(np.float32(number)) if dtype is F32 else float(number)
    return ir.FormattedConstant(llvm_type(dtype), f"0x{struct.pack('>d', rounded).hex()}")


def _arithmetic(
    real: str, signed: str, unsigned: str = "", *, reflected: bool = False
) -> Callable[[Value, Operand], Value]:
    def method(self: Value, other: Operand) -> Value:
        left, right = unify(other, self) if reflected else unify(self, other)
        dtype = left.dtype
        name = real if dtype.is_float else signed if dtype.is_signed else unsigned or signed
        return left.like(getattr(self.b.raw, name)(left.raw, right.raw))

    return method


def _comparison(symbol: str) -> Callable[[Value, Operand], Value]:
    def method(self: Value, other: Operand) -> Value:
        left, right = unify(self, other)
        raw = self.b.raw
        if left.dtype.is_float:
            compare = raw.fcmp_unordered if symbol == "!=" else raw.fcmp_ordered
        else:
            compare = raw.icmp_signed if left.dtype.is_signed else raw.icmp_unsigned
        return left.like(compare(symbol, left.raw, right.raw), BOOL)

    return method


class Value:
    __slots__ = ("b", "dtype", "lanes", "raw")

    def __init__(self, b: Builder, raw: Any, dtype: DType, lanes: int = 1) -> None:
        self.b = b
        self.raw = raw
        self.dtype = dtype
        self.lanes = lanes

    __add__ = _arithmetic("fadd", "add")
    __radd__ = _arithmetic("fadd", "add", reflected=True)
    __sub__ = _arithmetic("fsub", "sub")
    __rsub__ = _arithmetic("fsub", "sub", reflected=True)
    __mul__ = _arithmetic("fmul", "mul")
    __rmul__ = _arithmetic("fmul", "mul", reflected=True)
    # Integer division and remainder truncate, as in C.
    __truediv__ = _arithmetic("fdiv", "sdiv", "udiv")
    __rtruediv__ = _arithmetic("fdiv", "sdiv", "udiv", reflected=True)
    __mod__ = _arithmetic("frem", "srem", "urem")
    __and__ = __rand__ = _arithmetic("", "and_")
    __or__ = __ror__ = _arithmetic("", "or_")
    __xor__ = __rxor__ = _arithmetic("", "xor")
    __lshift__ = _arithmetic("", "shl")
    __rlshift__ = _arithmetic("", "shl", reflected=True)
    __rshift__ = _arithmetic("", "ashr", "lshr")
    __lt__ = _comparison("<")
    __le__ = _comparison("<=")
    __gt__ = _comparison(">")
    __ge__ = _comparison(">=")
    __eq__ = _comparison("==")  # type: ignore[assignment]
    __ne__ = _comparison("!=")  # type: ignore[assignment]

    def __bool__(self) -> bool:
        raise TypeError("a generated value has no truth value until the code runs")

    def __neg__(self) -> Value:
        return self.like(self.b.raw.fneg(self.raw)) if self.dtype.is_float else 0 - self

    def __invert__(self) -> Value:
        return self ^ (1 if self.dtype is BOOL else -1)

    def __abs__(self) -> Value:
        return intrinsic("fabs", self) if self.dtype.is_float else select(self < 0, -self, self)

    def like(self, raw: Any, dtype: DType | None = None) -> Value:
        """Wrap an LLVM value that has as many lanes as this one."""
        return Value(self.b, raw, dtype or self.dtype, self.lanes)

    def to(self, dtype: DType) -> Value:
        """Convert as C does. A float outside the integer type's range gives an arbitrary value."""
        source, raw = self.dtype, self.b.raw
        if dtype is source:
            return self
        if dtype is BOOL:
            return self != 0
        if source.is_float and dtype.is_float:
            convert = raw.fpext if dtype.bits > source.bits else raw.fptrunc
        elif source.is_float:
            convert = raw.fptosi if dtype.is_signed else raw.fptoui
            return self.like(convert(self.raw, llvm_type(dtype, self.lanes)), dtype).frozen()
        elif dtype.is_float:
            convert = raw.sitofp if source.is_signed else raw.uitofp
        elif source is BOOL or dtype.bits > source.bits:
            convert = raw.sext if source.is_signed else raw.zext
        else:
            convert = raw.trunc if dtype.bits < source.bits else raw.bitcast
        return self.like(convert(self.raw, llvm_type(dtype, self.lanes)), dtype)

    def frozen(self) -> Value:
        """This value, with LLVM's poison replaced by arbitrary but fixed bits."""
        instruction = _Freeze(self.b.raw.block, self.raw.type, "freeze", [self.raw])
        self.b.raw._insert(instruction)
        return self.like(instruction)

    def view(self, dtype: DType) -> Value:
        """The same bits as another type of the same size."""
        return self.like(self.b.raw.bitcast(self.raw, llvm_type(dtype, self.lanes)), dtype)

    def broadcast(self, lanes: int) -> Value:
        if self.lanes == lanes:
            return self
        assert self.lanes == 1, "vectors of different lengths"
        vector = llvm_type(self.dtype, lanes)
        if isinstance(self.raw, ir.Constant):
            return Value(self.b, _Splat(vector, self.raw), self.dtype, lanes)
        first = self.b.raw.insert_element(vector(ir.Undefined), self.raw, literal(0, I32))
        return Value(self.b, first, self.dtype, lanes).shuffle([0] * lanes)

    def shuffle(self, picks: Sequence[int], other: Value | None = None) -> Value:
        """The lanes `picks` of this vector followed by `other`."""
        if len(picks) == 1 and other is None:
            return self.lane(picks[0])
        mask = ir.Constant(llvm_type(I32, len(picks)), list(picks))
        second = self.raw.type(ir.Undefined) if other is None else other.raw
        raw = self.b.raw.shuffle_vector(self.raw, second, mask)
        return Value(self.b, raw, self.dtype, len(picks))

    def lane(self, index: Value | int) -> Value:
        if self.lanes == 1:
            return self
        raw = self.b.raw.extract_element(self.raw, self.b.value(index).raw)
        return Value(self.b, raw, self.dtype)

    def with_lane(self, index: Value | int, element: Value) -> Value:
        if self.lanes == 1:
            return element
        return self.like(self.b.raw.insert_element(self.raw, element.raw, self.b.value(index).raw))

    def bitmask(self) -> Value:
        """A boolean vector of up to 64 lanes as the bits of a uint64, the first lane lowest."""
        bits = self.b.raw.bitcast(self.raw, ir.IntType(self.lanes))
        return Value(self.b, self.b.raw.zext(bits, ir.IntType(64)), DType.uint64)

    def any(self) -> Value:
        """Whether any lane is true."""
        if self.lanes == 1:
            return self
        name = f"llvm.vector.reduce.or.{mangled(BOOL, self.lanes)}"
        return Value(self.b, self.b.call_raw(name, llvm_type(BOOL), self.raw), BOOL)


class _Splat(ir.Value):  # type: ignore[misc]
    """A constant vector of equal lanes, which llvmlite would spell out one by one."""

    def __init__(self, vector: Any, element: Any) -> None:
        self.type = vector
        self._element = element

    def get_reference(self) -> str:
        return f"splat ({self._element.type} {self._element.get_reference()})"

    def __str__(self) -> str:
        return f"{self.type} {self.get_reference()}"


class _Freeze(ir.Instruction):  # type: ignore[misc]
    """llvmlite has no builder for this instruction; the base class prints it correctly."""


def unify(*operands: Operand) -> list[Value]:
    """The operands as values of one dtype and one lane count."""
    values = [operand for operand in operands if isinstance(operand, Value)]
    first = values[0]
    assert all(value.dtype is first.dtype for value in values), [v.dtype for v in values]
    lanes = max(value.lanes for value in values)
    return [first.b.value(operand, first.dtype).broadcast(lanes) for operand in operands]


def concatenate(parts: Sequence[Value]) -> Value:
    """One vector from several of the same length."""
    if len(parts) == 1:
        return parts[0]
    padded = [*parts, *[parts[-1]] * (len(parts) % 2)]
    pairs = zip(padded[::2], padded[1::2], strict=True)
    joined = concatenate([x.shuffle(range(2 * x.lanes), y) for x, y in pairs])
    lanes = parts[0].lanes * len(parts)
    return joined if joined.lanes == lanes else joined.shuffle(range(lanes))


def select(condition: Value, then: Operand, otherwise: Operand) -> Value:
    """`then` where the condition holds. Two Python numbers give int64, or float64 if floats."""
    if not isinstance(then, Value) and not isinstance(otherwise, Value):
        then = condition.b.value(then, F64 if isinstance(then, float) else None)
    lanes = max(v.lanes for v in (condition, then, otherwise) if isinstance(v, Value))
    yes, no = (value.broadcast(lanes) for value in unify(then, otherwise))
    return yes.like(condition.b.raw.select(condition.raw, yes.raw, no.raw))


def intrinsic(name: str, *operands: Operand) -> Value:
    """Call `llvm.<name>`, whose operands and result have one type: sqrt, floor, copysign, ..."""
    values = unify(*operands)
    first = values[0]
    full_name = f"llvm.{name}.{mangled(first.dtype, first.lanes)}"
    return first.like(first.b.call_raw(full_name, first.raw.type, *(v.raw for v in values)))


def fma(x: Operand, y: Operand, z: Operand) -> Value:
    """x * y + z, rounded once."""
    return intrinsic("fma", x, y, z)


def minimum(x: Operand, y: Operand) -> Value:
    """`y if y < x else x`: a NaN in x is kept and one in y is not."""
    first, second = unify(x, y)
    return select(second < first, second, first)


def maximum(x: Operand, y: Operand) -> Value:
    """`y if y > x else x`: a NaN in x is kept and one in y is not."""
    first, second = unify(x, y)
    return select(second > first, second, first)


def first_lanes(count: Value, lanes: int) -> Value:
    """A mask of the first `count` lanes, from one to all of them."""
    b, target = count.b, count.b.module.target
    if target.has("avx512bw"):  # Its masks are integers, which spares the vector units.
        bits = b.value(-1, U64) >> (64 - count).view(U64)
        word = bits.raw if lanes == 64 else b.raw.trunc(bits.raw, ir.IntType(lanes))
        return Value(b, b.raw.bitcast(word, llvm_type(BOOL, lanes)), BOOL, lanes)
    narrow = integer(max(min(target.vector_bits // lanes, 32), 8))
    return b.vector(range(lanes), narrow) < count.to(narrow)


def trailing_zeros(x: Value) -> Value:
    name = f"llvm.cttz.{mangled(x.dtype, x.lanes)}"
    return x.like(x.b.call_raw(name, x.raw.type, x.raw, literal(0, BOOL)))


def as_bits(x: Value) -> Value:
    """A float's representation as a signed integer of its size."""
    return x.view(integer(x.dtype.bits))
