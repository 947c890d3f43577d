"""The least and greatest value that an integer expression can have."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable

from opsmith.analysis.call import Call
from opsmith.ir.dtypes import BOOL, I64
from opsmith.ir.expressions import Const, Expr, Hit, Op, Var
from opsmith.ir.statements import MAX_EXTENT, Body, For, Let
from opsmith.ir.walk import statements

Interval = tuple[int, int]

_MONOTONIC: dict[str, Callable[..., int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "neg": operator.neg,
    "min": min,
    "max": max,
    "lesser": min,
    "greater": max,
    "cast": int,
}


class Ranges:
    """With `assuming`, integers that the caller passes are assumed to be no larger than extents."""

    def __init__(self, body: Body, call: Call, *, assuming: bool = True) -> None:
        self._call = call
        self._assuming = assuming
        self._known: dict[Expr, Interval] = {}
        self.definitions: dict[Var, Expr] = {}
        self._loops: dict[Var, For] = {}
        for stmt in statements(body):
            if isinstance(stmt, Let) and not stmt.var.mutable:
                self.definitions[stmt.var] = stmt.value
            elif isinstance(stmt, For):
                self._loops[stmt.var] = stmt

    def __getitem__(self, expr: Expr) -> Interval:
        if expr not in self._known:
            low, high = self._unwrapped(expr) if self.is_exact(expr) else expr.dtype.limits
            if max(-low, high) > MAX_EXTENT << 8 and self._is_assumed_small(expr):
                low, high = max(low, -MAX_EXTENT), min(high, MAX_EXTENT)
            self._known[expr] = low, high
        return self._known[expr]

    def is_exact(self, expr: Expr) -> bool:
        """Whether the outermost operation certainly does not wrap."""
        (low, high), (least, most) = self._unwrapped(expr), expr.dtype.limits
        return least <= low and high <= most

    def is_small(self, expr: Expr) -> bool:
        """Whether a few such values can be added without wrapping."""
        return max(map(abs, self[expr])) <= MAX_EXTENT << 8

    def _is_assumed_small(self, expr: Expr) -> bool:
        askable = self._assuming and expr.dtype is I64 and self._call.knows(expr)
        return askable and self._call.assume((expr >= -MAX_EXTENT) & (expr <= MAX_EXTENT))

    def _unwrapped(self, expr: Expr) -> Interval:
        match expr:
            case Const(value):
                return int(value), int(value)
            case Var() if expr in self._call.extents:
                return 0, MAX_EXTENT
            case Var() if expr in self.definitions:
                return self[self.definitions[expr]]
            case Var() if loop := self._loops.get(expr):
                first = self[loop.start][0]
                return first, max(first, self[loop.stop][1] - 1)
            case Hit(_, (_, Const(depth), *lengths)):
                return 0, max(self[lengths[int(depth)]][1] - 1, 0)
            case Op(name, args) if expr.dtype is not BOOL and not args[-1].dtype.is_float:
                operands = args[1:] if name == "select" else args
                return _apply(name, [self[arg] for arg in operands]) or expr.dtype.limits
        return expr.dtype.limits


def _apply(name: str, operands: list[Interval]) -> Interval | None:
    def corners(function: Callable[..., int]) -> Interval:
        values = [function(*corner) for corner in itertools.product(*operands)]
        return min(values), max(values)

    if name in _MONOTONIC:
        return corners(_MONOTONIC[name])
    (low, high), (other_low, other_high) = operands[0], operands[-1]
    match name:
        case "select":
            return min(low, other_low), max(high, other_high)
        case "bit_count":
            return 0, 64
        case "abs":
            return 0, max(-low, high)
        case "wrap":
            return min(low, low + other_low), max(high, other_high - 1)
        case "floordiv" | "quotient" if other_low > 0 and (name == "floordiv" or low >= 0):
            return corners(operator.floordiv)
        case "floordiv" if other_low == 0:
            return min(low, 0), max(high, 0)
        case "mod" if other_low >= 0:
            return 0, max(other_high - 1, 0)
        case "shr" | "shl" if other_low >= 0 and other_high < 64:
            shifted = corners(operator.rshift if name == "shr" else operator.lshift)
            return min(shifted[0], 0), max(shifted[1], 0)
        case "and" if low >= 0 or other_low >= 0:
            return 0, min(most for least, most in operands if least >= 0)
        case "or" | "xor" if low >= 0 and other_low >= 0:
            return 0, (1 << max(high, other_high).bit_length()) - 1
    return None
