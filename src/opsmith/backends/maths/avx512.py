"""AVX-512's instructions on exponents, which LLVM reaches only through x86 intrinsics."""

from __future__ import annotations

from opsmith.backends.llvm.values import Value
from opsmith.ir.dtypes import F32, I32, integer

_CURRENT_ROUNDING = 4
_AROUND_ONE_AND_NAN_IF_NEGATIVE = 0b1111


def handles(x: Value) -> bool:
    """Whether the target has the instructions, and x fills whole registers."""
    bits = x.lanes * x.dtype.bits
    return x.b.module.target.has("avx512vl") and bits >= 128 and bits.bit_count() == 1


def scale(x: Value, exponent: Value) -> Value:
    return _instruction("scalef", [x, exponent])


def exponent(x: Value) -> Value:
    return _instruction("getexp", [x])


def mantissa(x: Value) -> Value:
    return _instruction("getmant", [x], _AROUND_ONE_AND_NAN_IF_NEGATIVE)


def _instruction(name: str, operands: list[Value], *immediates: int) -> Value:
    x = operands[0]
    b, bits = x.b, x.lanes * x.dtype.bits
    if bits > 512:
        low, high = (
            _instruction(name, [operand.shuffle(half) for operand in operands], *immediates)
            for half in (range(x.lanes // 2), range(x.lanes // 2, x.lanes))
        )
        return low.shuffle(range(x.lanes), high)
    every_lane = b.value(-1, integer(max(x.lanes, 8)))
    arguments = [*operands, *(b.value(i, I32) for i in immediates), x, every_lane]
    if bits == 512:
        arguments.append(b.value(_CURRENT_ROUNDING, I32))
    full_name = f"llvm.x86.avx512.mask.{name}.{'ps' if x.dtype is F32 else 'pd'}.{bits}"
    return x.like(b.call_raw(full_name, x.raw.type, *(a.raw for a in arguments)))
