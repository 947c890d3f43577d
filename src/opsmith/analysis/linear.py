"""Int64 expressions as sums. All of this holds for arithmetic that wraps."""

from __future__ import annotations

from collections import Counter
from collections.abc import Set

from opsmith.ir.dtypes import I64
from opsmith.ir.expressions import ONE, ZERO, Const, Expr, Op, Var, const

_POLYNOMIAL = "add", "sub", "neg", "mul"


def terms(expr: Expr) -> dict[Expr, int]:
    """The nonzero multiples that add up to the expression. Its constant is a multiple of ONE."""
    found: Counter[Expr] = Counter()

    def add(part: Expr, times: int) -> None:
        match part:
            case Const(value):
                found[ONE] += int(value) * times
            case Op("add" | "sub" as name, (x, y)):
                add(x, times)
                add(y, times if name == "add" else -times)
            case Op("neg", (x,)):
                add(x, -times)
            case Op("mul", (x, Const(factor))):
                add(x, times * int(factor))
            case _:
                found[part] += times

    add(expr, 1)
    return {part: int(const(times).value) for part, times in found.items() if const(times).value}


def tidied(expr: Expr) -> Expr:
    """The expression with like terms gathered and its constant last."""
    parts = terms(expr)
    constant = parts.pop(ONE, 0)
    return sum((part * times for part, times in parts.items()), ZERO) + constant


def constant(expr: Expr) -> int | None:
    parts = terms(expr)
    return parts.get(ONE, 0) if parts.keys() <= {ONE} else None


def is_invariant(expr: Expr, varying: Set[Var]) -> bool:
    """Whether the expression is stable and mentions none of the variables."""
    return expr.is_stable and varying.isdisjoint(expr.variables)


def slope(expr: Expr, var: Var, varying: Set[Var]) -> Expr | None:
    """What adding 1 to `var` adds to the expression, if that depends on nothing in `varying`."""
    if expr is var:
        return ONE
    if _is_fixed(expr, var, varying):
        return ZERO
    if not isinstance(expr, Op) or expr.dtype is not I64 or expr.name not in _POLYNOMIAL:
        return None
    match expr.name, expr.args, [slope(arg, var, varying) for arg in expr.args]:
        case _, _, [Const(0)] | [Const(0), Const(0)]:
            return ZERO
        case "add", _, [Expr() as dx, Expr() as dy]:
            return dx + dy
        case "sub", _, [Expr() as dx, Expr() as dy]:
            return dx - dy
        case "neg", _, [Expr() as dx]:
            return -dx
        case "mul", (_, y), [Expr() as dx, _] if _is_fixed(y, var, varying):
            return dx * y
        case "mul", (x, _), [_, Expr() as dy] if _is_fixed(x, var, varying):
            return x * dy
    return None


def _is_fixed(expr: Expr, var: Var, varying: Set[Var]) -> bool:
    return is_invariant(expr, varying) and var not in expr.variables
