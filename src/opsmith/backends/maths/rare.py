"""Inputs that are too rare to slow down the common ones."""

from __future__ import annotations

from collections.abc import Callable

from opsmith.backends.llvm.values import Value, select
from opsmith.ir.dtypes import F64


def amended(result: Value, rare: Value, amend: Callable[[], Value]) -> Value:
    """`result`, with the rare lanes taken from `amend()`, which runs only if there are any."""
    b = result.b
    blend = b.variable(result)
    with b.when(rare.any(), likely=False):
        blend.set(select(rare, amend(), result))
    return blend.get()


def amended_by_call(
    result: Value, rare: Value, name: str, define: Callable[..., Value], *arguments: Value
) -> Value:
    """`result`, with each rare lane recomputed by a function of float64 scalars.

    The function is emitted once per module, by `define`, and sees no other lane.
    """
    b, symbol = result.b, f"opsmith_rare_{name}"
    if symbol not in b.module.raw.globals:
        parameters = [F64] * len(arguments)
        with b.module.function(symbol, parameters, F64, exported=False, inline=False) as callee:
            callee.ret(define(*callee.args))
    blend = b.variable(result)
    with b.when(rare.any(), likely=False):
        flags = rare.bitmask()
        with b.range(0, result.lanes) as i, b.when(flags >> i.view(flags.dtype) & 1 != 0):
            found = b.call(symbol, *(x.lane(i).to(F64) for x in arguments), returns=F64)
            blend.set(blend.get().with_lane(i, found.to(result.dtype)))
    return blend.get()
