"""Casts, as `ir.evaluate.convert` defines them. Half-precision values are held as their bits."""

from __future__ import annotations

import numpy as np

from opsmith.backends.llvm.values import Value, maximum, minimum, select
from opsmith.ir.dtypes import BF16, F16, F32, F64, I32, U16, U32, DType


def held_as(dtype: DType) -> DType:
    return U16 if dtype.is_half else dtype


def half_bits(value: float, dtype: DType) -> int:
    if dtype is F16:
        return int(np.float16(value).view(np.uint16))
    return int(np.float32(value).view(np.uint32)) >> 16


def convert(x: Value, source: DType, dtype: DType) -> Value:
    if source.is_half:
        return convert(_from_bfloat16(x) if source is BF16 else _from_float16(x), F32, dtype)
    if dtype.is_half:
        single = x.to(F32) if source is F32 or source.bits <= 16 else _round_to_odd(x.to(F64))
        return _to_bfloat16(single) if dtype is BF16 else _to_float16(single)
    return _saturate(x, dtype) if source.is_float and dtype.is_integer else x.to(dtype)


def _saturate(x: Value, dtype: DType) -> Value:
    low, high = dtype.limits
    ordinary = select(x == x, x, 0)
    if dtype.bits < 32:
        return minimum(maximum(ordinary, low), high).to(I32).to(dtype)
    # The greatest integer may not be a float, but the one after it is.
    return select(x >= float(high + 1), high, maximum(ordinary, low).to(dtype))


def _round_to_odd(x: Value) -> Value:
    """To float32, in a way that a second, coarser rounding cannot tell from the exact value."""
    near = x.to(F32)
    inexact = (near.to(F64) < x) | (near.to(F64) > x)
    truncated = near.view(U32) - (abs(near.to(F64)) > abs(x)).to(U32)
    return select(inexact, (truncated | 1).view(F32), near)


def _from_bfloat16(x: Value) -> Value:
    return (x.to(U32) << 16).view(F32)


def _to_bfloat16(x: Value) -> Value:
    bits = x.view(U32)
    rounded = bits + 0x7FFF + (bits >> 16 & 1)
    return (select(x == x, rounded, bits | 0x40_0000) >> 16).to(U16)


def _from_float16(x: Value) -> Value:
    if x.b.module.target.converts_float16:
        return x.view(F16).to(F32)
    bits = x.to(U32)
    size = (bits & 0x7FFF) << 13
    # Scaling moves the exponent to its place, and normalises a subnormal.
    finite = (size.view(F32) * 2.0**112).view(U32)
    return (select(size < 0x7C00 << 13, finite, size | 0x7F80_0000) | (bits & 0x8000) << 16).view(
        F32
    )


def _to_float16(x: Value) -> Value:
    if x.b.module.target.converts_float16:
        return x.to(F16).view(U16)
    size = abs(x)
    bits = size.view(U32)
    # Beside 0.5, a float32's last place is that of a float16 subnormal.
    small = (size + 0.5).view(U32) - 0x3F00_0000
    normal = (bits - (112 << 23) + 0xFFF + (bits >> 13 & 1)) >> 13
    special = select(x == x, 0x7C00, x.b.value(0x7E00, U32))
    result = select(size < 2.0**-14, small, select(size < 65520, normal, special))
    return (result | x.view(U32) >> 16 & 0x8000).to(U16)
