"""Products of pairs of bfloat16s."""

from __future__ import annotations

from llvmlite import ir

from opsmith.backends.llvm.values import Value, concatenate, intrinsic, unify
from opsmith.ir.dtypes import F32

_LANES = 16


class _Bfloat16(ir.Type):  # type: ignore[misc]
    def _to_string(self) -> str:
        return "bfloat"


_PAIRS = ir.VectorType(_Bfloat16(), 2 * _LANES)


def add_products(total: Value, x: Value, y: Value, *, flushing: bool) -> Value:
    """Two fused steps, the high halves first. One instruction does that, but for subnormals."""
    b, (x, y) = total.b, unify(x, y)
    if not (flushing and b.module.target.multiplies_pairs and total.lanes >= _LANES):
        high = intrinsic("fmuladd", (x >> 16 << 16).view(F32), (y >> 16 << 16).view(F32), total)
        return intrinsic("fmuladd", (x << 16).view(F32), (y << 16).view(F32), high)
    parts = []
    for start in range(0, total.lanes, _LANES):
        old, *factors = (each.shuffle(range(start, start + _LANES)) for each in (total, x, y))
        pairs = (b.raw.bitcast(factor.raw, _PAIRS) for factor in factors)
        name = "llvm.x86.avx512bf16.dpbf16ps.512"
        parts.append(old.like(b.call_raw(name, old.raw.type, old.raw, *pairs)))
    return concatenate(parts)
