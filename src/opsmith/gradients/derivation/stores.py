"""Write the gradients and the adjoints of scratch tensors with as little traffic as possible."""

from __future__ import annotations

from collections.abc import Callable, Set
from dataclasses import replace

from opsmith.analysis.call import Call
from opsmith.gradients.derivation.effects import Accumulate, Name, reads
from opsmith.gradients.derivation.order import Order, accesses
from opsmith.gradients.derivation.rows import by_rows
from opsmith.ir import walk
from opsmith.ir.expressions import Expr, Tensor, cast, const
from opsmith.ir.statements import Allocate, Body, Stmt, Store


def without_dead_stores(body: Body, results: Set[Name], call: Call) -> Body:
    order = Order(body, call)
    return _in_each_scope(body, lambda scope, own: without_unread(scope, own - results, order))


def without_unread(body: Body, tensors: Set[Name], order: Order) -> Body:
    """Drop the stores to these tensors that nothing later in the body loads."""
    found = [each for each in accesses(body) if each.cell.tensor in tensors]
    loads = [each for each in found if not each.writes]
    dead = {id(x.stmt) for x in found if x.writes and not order.any_follows(x, loads)}
    return walk.transform(body, lambda stmt: () if id(stmt) in dead else (stmt,))


def with_first_stores(body: Body, call: Call) -> Body:
    """Make the first addition to a cell a plain store, so that the cell need not be cleared."""
    order = Order(body, call)

    def change(scope: Body, own: Set[Tensor]) -> Body:
        writes = [each for each in accesses(scope) if each.writes and each.cell.tensor in own]
        adding = (each for each in writes if isinstance(each.stmt, Accumulate))
        first = {id(x.stmt) for x in adding if not any(order.may_follow(y, x) for y in writes)}

        def rule(stmt: Stmt) -> Body:
            if isinstance(stmt, Store) and id(stmt) in first:
                return (Store(stmt.tensor, stmt.indices, cast(stmt.value, stmt.tensor.dtype)),)
            return (stmt,)

        return walk.transform(scope, rule)

    return _in_each_scope(_without_clearing(body), change)


def _without_clearing(body: Body) -> Body:
    """Undoing an update clears a cell's adjoint and then adds to it, which is one store."""
    done = [walk.map_bodies(stmt, _without_clearing) for stmt in body]
    latest: dict[Tensor, int] = {}
    dropped = set()
    for position, stmt in enumerate(done):
        if isinstance(stmt, Accumulate) and stmt.tensor in latest.keys() - reads([stmt]):
            clearing = Store(stmt.tensor, stmt.indices, const(0, stmt.tensor.dtype))
            if done[latest[stmt.tensor]] == clearing:
                dropped.add(latest[stmt.tensor])
                done[position] = replace(clearing, value=cast(stmt.value, stmt.tensor.dtype))
        latest |= {cell.tensor: position for cell in walk.cells([stmt])}
    return tuple(stmt for position, stmt in enumerate(done) if position not in dropped)


def _in_each_scope(body: Body, change: Callable[[Body, Set[Tensor]], Body]) -> Body:
    """Apply a change to each body that makes tensors, with those tensors."""
    done = tuple(walk.map_bodies(s, lambda inner: _in_each_scope(inner, change)) for s in body)
    own = {stmt.tensor for stmt in done if isinstance(stmt, Allocate)}
    return change(done, own) if own else done


def delivered(body: Body, total: Tensor, result: Tensor) -> Body:
    """Put an adjoint in its result. Half precision rounds once, a row at a time if it can."""

    def ending(value: Expr, at: tuple[Expr, ...]) -> Body:
        return (Store(result, at, cast(value, result.dtype)),)

    adding = {stmt.tensor for stmt in walk.statements(body) if isinstance(stmt, Accumulate)}
    if result.dtype.is_half and total in adding:
        return by_rows(body, {total: ending})

    def rule(stmt: Stmt) -> Body:
        if isinstance(stmt, Store) and stmt.tensor is total:
            return (replace(stmt, tensor=result, value=cast(stmt.value, result.dtype)),)
        return () if isinstance(stmt, Allocate) and stmt.tensor is total else (stmt,)

    return walk.transform(body, rule)
