"""Let a loop or a branch be run again later, when what it read has changed."""

from __future__ import annotations

from collections.abc import Iterator, Set
from dataclasses import replace
from typing import NamedTuple

from opsmith.gradients.derivation.effects import (
    Accumulate,
    Name,
    changes,
    dry_run,
    underivable,
    without_writes,
)
from opsmith.gradients.derivation.order import Access, Order, accesses
from opsmith.gradients.derivation.stores import without_unread
from opsmith.ir import walk
from opsmith.ir.expressions import ONE, ZERO, Expr, Load, Tensor, Var, maximum, minimum
from opsmith.ir.source import Span
from opsmith.ir.statements import Allocate, Assign, Body, Check, For, Let, Loop, Stmt, Store


class _Tape(NamedTuple):
    cell: Load
    axes: tuple[tuple[For | Loop, Var], ...]
    """Each loop that has an axis, and the variable for the length of that."""


class Replay:
    """`again` gives the statement's values without help from its writes to what is outside it.

    Reads that would no longer give the same value come from tapes, with a cell for each iteration.
    """

    def __init__(
        self, stmt: Stmt, owned: Set[Name], later: Body, live: Set[Name], order: Order
    ) -> None:
        """`owned` may change here or in the `later` statements, after which `live` is read."""
        first = without_writes((stmt,), changes((stmt,)) - owned)
        (self._first,) = without_unread(first, owned - live, order)
        self._tapes: dict[Var, _Tape] = {}
        local = walk.defined([stmt])
        found = [each for each in accesses((self._first, *later)) if each.cell.tensor in owned]
        stores = [each for each in found if each.writes]
        here = [each for each in found if each.path and each.path[0][0] is self._first]
        lost = {id(x.stmt) for x in here if not x.writes and order.any_follows(x, stores)}
        for let, loops in _definitions((self._first,), ()):
            if id(let) in lost or (isinstance(let.value, Var) and let.value in owned):
                self._tapes[let.var] = _tape(let, loops, local)
        lasting = (x for x in here if x.writes and x.cell.tensor in live)
        sources = {var: tape.cell for var, tape in self._tapes.items()}
        for store in lasting:
            if (var := _stored_result(store)) and not order.any_follows(store, stores):
                sources[var] = store.cell

        def rule(each: Stmt) -> Body:
            if isinstance(each, Let) and each.var in sources:
                return (Let(each.var, sources[each.var]),)
            return (each,)

        (self.again,) = walk.transform([stmt], rule)

    def first(self, needed: Set[Name], span: Span) -> Body:
        """The statement as it first runs, filling those tapes that are needed."""
        tapes = {var: tape for var, tape in self._tapes.items() if tape.cell.tensor in needed}
        setup: list[Stmt] = []
        for cell, axes in tapes.values():
            setup += (stmt for axis in axes for stmt in self._measuring(*axis))
            setup.append(Allocate(cell.tensor, tuple(length for _, length in axes), span))

        def rule(stmt: Stmt) -> Body:
            if isinstance(stmt, Let) and (tape := tapes.get(stmt.var)):
                return stmt, Store(tape.cell.tensor, tape.cell.indices, stmt.var)
            return (stmt,)

        return *setup, *walk.transform([self._first], rule)

    def _measuring(self, loop: For | Loop, length: Var) -> Body:
        if isinstance(loop, Loop):
            raise underivable("this loop reads values that are overwritten later", loop.span)
        local = walk.defined([self._first])
        if not walk.variables(loop.trips) & local:
            return (Let(length, loop.trips),)
        most = Var("most", mutable=True)

        def rule(stmt: Stmt) -> Body:
            is_it = isinstance(stmt, For) and stmt.var is loop.var
            return (Assign(most, maximum(most, loop.trips)), stmt) if is_it else (stmt,)

        (marked,) = walk.transform([self._first], rule)
        outline = _outline(marked, most)
        is_enough = not walk.variables(*walk.all_exprs(outline)) & (local - walk.defined(outline))
        if (measuring := walk.clone(outline) if is_enough else dry_run(marked, most)) is None:
            reason = "the length of this loop depends on cells that a loop around it writes"
            raise underivable(reason, loop.spans[0])
        return Let(most, ONE), *measuring, Let(length, most)


def _outline(stmt: Stmt, var: Var) -> Body:
    """The assignments to a variable in their counted loops, as if every branch were taken."""
    inner = tuple(x for body in walk.bodies(stmt) for each in body for x in _outline(each, var))
    if isinstance(stmt, For) and inner:
        return (replace(stmt, body=inner),)
    return (stmt,) if isinstance(stmt, Assign) and stmt.var is var else inner


def _definitions(
    body: Body, loops: tuple[For | Loop, ...]
) -> Iterator[tuple[Let, tuple[For | Loop, ...]]]:
    for stmt in body:
        if isinstance(stmt, Let):
            yield stmt, loops
        for inner in walk.bodies(stmt):
            yield from _definitions(
                inner, (*loops, stmt) if isinstance(stmt, For | Loop) else loops
            )


def _tape(let: Let, loops: tuple[For | Loop, ...], local: Set[Var]) -> _Tape:
    """It has no axis for a loop whose iterations all read the same values."""
    source = let.value.tensor if isinstance(let.value, Load) else let.value
    mentioned = walk.variables(*walk.operands(let.value))
    kept: list[For | Loop] = []
    for loop in reversed(loops):
        counters = {each.var for each in kept if isinstance(each, For)}
        moves = (mentioned - counters) & walk.defined([loop])
        if moves or source in changes((loop,)):
            kept.insert(0, loop)
            mentioned |= walk.variables(*walk.own_exprs(loop))
    axes = tuple((loop, Var("length")) for loop in kept)
    computed = local - {each.var for each in loops if isinstance(each, For)}
    indices = tuple(_position(*axis, computed) for axis in axes)
    return _Tape(Load(Tensor(f"{let.var.name}.tape", let.var.dtype), indices), axes)


def _position(loop: For | Loop, length: Var, computed: Set[Var]) -> Expr:
    if isinstance(loop, Loop):
        return ZERO
    # A bound that follows from a float sum may differ between runs, if they group it differently.
    may_differ = walk.variables(loop.trips) & computed
    return minimum(loop.var - loop.start, length - 1) if may_differ else loop.var - loop.start


def _stored_result(access: Access) -> Var | None:
    """A value that can be loaded from the cell that it is stored in, instead of being computed."""
    store, (around, arm) = access.stmt, access.path[-1]
    if not isinstance(store, Store) or isinstance(store, Accumulate):
        return None
    body = walk.bodies(around)[arm]
    for stmt in reversed(body[: [id(each) for each in body].index(id(store))]):
        if walk.bodies(stmt) or isinstance(stmt, Check):
            break
        if isinstance(stmt, Let) and stmt.var in walk.variables(*store.indices):
            break
        if isinstance(stmt, Let) and stmt.var is store.value:
            return stmt.var
    return None
