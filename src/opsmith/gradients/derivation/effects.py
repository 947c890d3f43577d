"""What statements read and write, and the part of some code that a purpose needs."""

from __future__ import annotations

from collections.abc import Iterable, Set
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

from opsmith.analysis.reductions import as_update
from opsmith.ir import walk
from opsmith.ir.expressions import FALSE, Expr, Load, Tensor, Var, cast, op
from opsmith.ir.source import Span
from opsmith.ir.statements import (
    Allocate,
    Assign,
    Body,
    Check,
    Exit,
    For,
    If,
    Let,
    Loop,
    Reduce,
    Return,
    Stmt,
    Store,
)
from opsmith.language.errors import KernelError

Name: TypeAlias = Var | Tensor


@dataclass(frozen=True)
class Accumulate(Store):
    """Add `value` to a cell. Unlike the store that it stands for, it does not count as a read."""


def underivable(reason: str, span: Span) -> KernelError:
    return KernelError(
        f"the gradient cannot be derived, because {reason}: attach a backward kernel with "
        "@opsmith.backward_of",
        span,
    )


def names(*exprs: Expr) -> set[Name]:
    return {*walk.variables(*exprs), *(cell.tensor for cell in walk.loads(*exprs))}


def reads(body: Iterable[Stmt]) -> set[Name]:
    return names(*walk.all_exprs(body))


def target(stmt: Stmt) -> Name | None:
    """What a statement itself defines or changes."""
    if isinstance(stmt, Let | Assign | Reduce):
        return stmt.var
    return stmt.tensor if isinstance(stmt, Store | Allocate) else None


def local(body: Body) -> set[Name]:
    return {*walk.defined(body), *walk.allocated(body)}


def changes(body: Body) -> set[Name]:
    """The names from outside the body that it writes."""
    written: set[Name] = {*walk.assigned(body), *walk.stored(body)}
    return written - local(body)


def without_writes(body: Body, dropped: Set[Name]) -> Body:
    return walk.transform(body, lambda stmt: () if target(stmt) in dropped else (stmt,))


def pruned(body: Body, live: set[Name]) -> Body:
    """The statements that bear on `live`, to which what they read is added.

    A check may guard what follows it, so it stays unless the whole loop or branch around it goes.
    """
    kept: list[Stmt] = []
    for stmt in reversed(body):
        if isinstance(stmt, For | Loop | If) and not _matters(stmt, live):
            continue
        if isinstance(stmt, For | Loop):
            stmt = _pruned_loop(stmt, live)
        elif walk.bodies(stmt):
            stmt = walk.map_bodies(stmt, partial(pruned, live=live))
        elif not isinstance(stmt, Check | Exit | Return) and target(stmt) not in live:
            continue
        live |= names(*walk.own_exprs(stmt))
        kept.append(stmt)
    return tuple(reversed(kept))


def _matters(stmt: Stmt, live: Set[Name]) -> bool:
    checks = (each for each in walk.statements([stmt]) if isinstance(each, Check))
    raises = isinstance(stmt, If) and any(each.condition == FALSE for each in checks)
    return raises or bool(changes((stmt,)) & live) or walk.escapes([stmt])


def _pruned_loop(loop: For | Loop, live: set[Name]) -> Stmt:
    carried, inside = changes((loop,)), local((loop,))
    while True:
        known = carried & live
        body = pruned(loop.body, live)
        live -= inside
        if known == carried & live:
            return replace(loop, body=body)


def dry_run(stmt: Stmt, result: Var) -> Body | None:
    """Code that changes only `result`, as the statement would. None if that needs its stores."""
    changed = changes((stmt,)) - {result}
    tensors = {name for name in changed if isinstance(name, Tensor)}
    copies = {
        each.var: replace(each.var)
        for each in walk.statements([stmt])
        if isinstance(each, Assign | Reduce) and each.var in changed
    }
    body = walk.clone(without_writes((stmt,), tensors), copies)
    body = pruned((*(Let(copy, var) for var, copy in copies.items()), *body), {result})
    return None if reads(body) & tensors else body


def with_sums(body: Body) -> Body:
    """Write each addition to a float variable or cell as a `Reduce` or an `Accumulate`."""

    def rule(stmt: Stmt) -> Body:
        if isinstance(stmt, Assign | Store) and stmt.value.dtype.is_float:
            total = stmt.var if isinstance(stmt, Assign) else walk.cell_of(stmt)
            if (update := as_update(total, stmt.value)) and update.op == "add":
                return (added(total, update.term),)
        return (stmt,)

    return walk.transform(body, rule)


def added(total: Var | Load, term: Expr) -> Stmt:
    if isinstance(total, Var):
        return Reduce(total, "add", term)
    return Accumulate(total.tensor, total.indices, term)


def without_sums(body: Body) -> Body:
    """Go back to the statements that the front end would write."""

    def combined(total: Expr, name: str, term: Expr) -> Expr:
        wide = max(total.dtype.computed, term.dtype, key=lambda dtype: dtype.bits)
        return cast(op(name, cast(total, wide), cast(term, wide)), total.dtype)

    def rule(stmt: Stmt) -> Body:
        match stmt:
            case Reduce(var, name, term):
                return (Assign(var, combined(var, name, term)),)
            case Accumulate(tensor, indices, term):
                return (Store(tensor, indices, combined(walk.cell_of(stmt), "add", term)),)
        return (stmt,)

    return walk.transform(body, rule)
