"""AVX-512's instructions on exponents and tables, which LLVM reaches only by x86 intrinsics."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from opsmith.backends.llvm.values import Value, as_bits, select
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


def lookup(entries: Sequence[float], key: Value) -> Value:
    b, full = key.b, 512 // key.dtype.bits
    if key.lanes > full:
        return _by_halves(lambda half: lookup(entries, half), key)
    if key.lanes < full:
        repeated = key.shuffle([i % key.lanes for i in range(full)])
        return lookup(entries, repeated).shuffle(range(key.lanes))
    if len(entries) > 2 * full:
        middle = len(entries) // 2
        early = as_bits(key) & middle == 0
        return select(early, lookup(entries[:middle], key), lookup(entries[middle:], key))
    first, second = b.vector(entries[:full], key.dtype), b.vector(entries[full:], key.dtype)
    name = f"llvm.x86.avx512.vpermi2var.{_suffix(key)}"
    return key.like(b.call_raw(name, key.raw.type, first.raw, as_bits(key).raw, second.raw))


def _by_halves(function: Callable[..., Value], *operands: Value) -> Value:
    lanes = operands[0].lanes
    low, high = (
        function(*(operand.shuffle(half) for operand in operands))
        for half in (range(lanes // 2), range(lanes // 2, lanes))
    )
    return low.shuffle(range(lanes), high)


def _suffix(x: Value) -> str:
    return f"{'ps' if x.dtype is F32 else 'pd'}.{x.lanes * x.dtype.bits}"


def _instruction(name: str, operands: Sequence[Value], *immediates: int) -> Value:
    x = operands[0]
    b, bits = x.b, x.lanes * x.dtype.bits
    if bits > 512:
        return _by_halves(lambda *halves: _instruction(name, halves, *immediates), *operands)
    every_lane = b.value(-1, integer(max(x.lanes, 8)))
    arguments = [*operands, *(b.value(i, I32) for i in immediates), x, every_lane]
    if bits == 512:
        arguments.append(b.value(_CURRENT_ROUNDING, I32))
    full_name = f"llvm.x86.avx512.mask.{name}.{_suffix(x)}"
    return x.like(b.call_raw(full_name, x.raw.type, *(a.raw for a in arguments)))
