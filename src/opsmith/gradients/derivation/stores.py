"""Write the gradients and the adjoints of scratch tensors with as little traffic as possible."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Set
from functools import partial

from opsmith.analysis.call import Call
from opsmith.gradients.derivation.effects import Accumulate, Name
from opsmith.gradients.derivation.order import Order, accesses
from opsmith.gradients.derivation.rows import by_rows
from opsmith.ir import walk
from opsmith.ir.expressions import Expr, Tensor, cast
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

    return _in_each_scope(body, change)


def _in_each_scope(body: Body, change: Callable[[Body, Set[Tensor]], Body]) -> Body:
    """Apply a change to each body that makes tensors, with those tensors."""
    done = tuple(walk.map_bodies(s, lambda inner: _in_each_scope(inner, change)) for s in body)
    own = {stmt.tensor for stmt in done if isinstance(stmt, Allocate)}
    return change(done, own) if own else done


def rounded(body: Body, results: Mapping[Tensor, Tensor]) -> Body:
    """Round each float32 total into its half-precision result, a row at a time where that works."""

    def ending(result: Tensor, value: Expr, at: tuple[Expr, ...]) -> Body:
        return (Store(result, at, cast(value, result.dtype)),)

    adding = {stmt.tensor for stmt in walk.statements(body) if isinstance(stmt, Accumulate)}
    direct = results.keys() - adding

    def rule(stmt: Stmt) -> Body:
        if isinstance(stmt, Store) and stmt.tensor in direct:
            return ending(results[stmt.tensor], stmt.value, stmt.indices)
        return () if isinstance(stmt, Allocate) and stmt.tensor in direct else (stmt,)

    endings = {total: partial(ending, results[total]) for total in results.keys() & adding}
    return by_rows(walk.transform(body, rule), endings)
