"""Recognising `total = total + term` and its kin."""

from __future__ import annotations

import math
from collections import Counter
from typing import NamedTuple

from opsmith.ir import walk
from opsmith.ir.dtypes import BOOL, DType
from opsmith.ir.expressions import Const, Expr, Op, Tensor, Var, cast, const, op, select
from opsmith.ir.statements import Assign, Check, For, Reduce, Store

_RING = "add", "mul", "and", "or", "xor"
_ASSOCIATIVE = *_RING, "min", "max"


class Update(NamedTuple):
    """Combine a term into a total. A float term may be wider than the total."""

    op: str
    term: Expr


def outer_totals(loop: For) -> dict[Var, str]:
    """The variables from outside a loop that it reduces into, each with its operation."""
    local = walk.defined([loop])
    reduces = (stmt for stmt in walk.statements([loop]) if isinstance(stmt, Reduce))
    return {stmt.var: stmt.op for stmt in reduces if stmt.var not in local}


def identity(name: str, dtype: DType) -> Const:
    low, high = (-math.inf, math.inf) if dtype.is_float else dtype.limits
    neutral = {"add": -0.0, "mul": 1, "and": -1, "or": 0, "xor": 0}
    return const(neutral.get(name, high if name in ("min", "lesser") else low), dtype)


def settled(loop: For) -> Expr | None:
    """For a loop that only computes `any` or `all`, the condition that its answer is known."""
    local = walk.defined(loop.body)
    changes = [s for s in walk.statements(loop.body) if isinstance(s, Assign | Reduce)]
    effects = {(s.var, getattr(s, "op", None)) for s in changes if s.var not in local}
    if len(effects) != 1 or walk.contains(loop.body, Store, Check) or not loop.independent:
        return None
    var, name = effects.pop()
    return None if var.dtype is not BOOL else {"or": var, "and": ~var}.get(name or "")


def accumulated(loop: For) -> dict[Tensor, str]:
    """The outer tensors that a loop only combines terms into, each by one operation."""
    stores = [stmt for stmt in walk.statements(loop.body) if isinstance(stmt, Store)]
    loaded = Counter(cell.tensor for cell in walk.loads(*walk.all_exprs(loop.body)))
    found: dict[Tensor, list[str]] = {}
    for store in stores:
        update = as_update(walk.cell_of(store), store.value)
        found.setdefault(store.tensor, []).append(update.op if update else "")
    return {
        tensor: names[0]
        for tensor, names in found.items()
        if names[0] in _ASSOCIATIVE and len(set(names)) == 1 and loaded[tensor] == len(names)
        if not tensor.tangled and tensor not in walk.allocated(loop.body)
    }


def as_update(total: Expr, value: Expr) -> Update | None:
    """How `value`, the next value of a variable or cell, updates it, if by a reduction."""
    match value:
        case Op("cast", (wide,)) if wide.dtype.bits > total.dtype.bits and total.dtype is not BOOL:
            if wide.dtype.is_float != total.dtype.is_float:
                return None
            update = _update(cast(total, wide.dtype), wide)
            if update is None or total in walk.nodes(update.term):
                return None
            if total.dtype.is_float:
                return update
            return Update(update.op, cast(update.term, total.dtype)) if update.op in _RING else None
    return _update(total, value)


def _update(total: Expr, value: Expr) -> Update | None:
    def is_free(expr: Expr) -> bool:
        return total not in walk.nodes(expr)

    match value:
        case Op("sub", (x, y)) if is_free(y):
            return _extended(total, x, "add", -y)
        case Op(name, (x, y)) if name in _ASSOCIATIVE and is_free(x) != is_free(y):
            return _extended(total, y, name, x) if is_free(x) else _extended(total, x, name, y)
        case Op("select", (condition, x, y)) if is_free(condition):
            return _conditional(total, condition, x, y)
        case Op("select", (Op("lt" | "le", (low, high)), x, y)) if {low, high} == {x, y}:
            term = x if y == total else y
            # With floats, only `term if term < total else total` passes over NaN consistently.
            if total in (x, y) and is_free(term) and (y == total or not term.dtype.is_float):
                return Update("lesser" if x == low else "greater", term)
    return None


def _extended(total: Expr, rest: Expr, name: str, term: Expr) -> Update | None:
    if rest == total:
        return Update(name, term)
    inner = _update(total, rest)
    return Update(name, op(name, inner.term, term)) if inner and inner.op == name else None


def _conditional(total: Expr, condition: Expr, *arms: Expr) -> Update | None:
    updates = [_update(total, arm) for arm in arms if arm != total]
    names = {update and update.op for update in updates}
    if len(names) != 1 or (name := names.pop()) is None:
        return None
    terms = iter(update.term for update in updates if update)
    then, otherwise = (identity(name, x.dtype) if x == total else next(terms) for x in arms)
    return Update(name, select(condition, then, otherwise))
