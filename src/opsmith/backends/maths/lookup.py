"""Small tables, read at a different place in each lane."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from opsmith.backends.llvm.values import Value, as_bits, mangled
from opsmith.backends.maths import avx512
from opsmith.ir.dtypes import BOOL


def lookup(entries: Sequence[float], key: Value) -> Value:
    """The one of 32 entries that the lowest five bits of a float pick, in that float's dtype."""
    if avx512.handles(key):
        return avx512.lookup(entries, key)
    b, dtype, lanes = key.b, key.dtype, key.lanes
    table = b.symbol(b.module.constant(np.array(entries, dtype.numpy).tobytes()))
    offset = (as_bits(key) & len(entries) - 1) * dtype.size
    if lanes == 1:
        return b.load(table, offset, dtype)
    every_lane = b.value(1, BOOL).broadcast(lanes)
    arguments = b.pointer(table, offset), every_lane.raw, key.raw
    name = f"llvm.masked.gather.{mangled(dtype, lanes)}.v{lanes}p0"
    return key.like(b.call_raw(name, key.raw.type, *arguments))
