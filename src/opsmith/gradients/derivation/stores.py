"""Write the gradients and the adjoints of scratch tensors with as little traffic as possible."""

from __future__ import annotations

from collections.abc import Mapping, Set
from functools import partial

from opsmith.analysis.call import Call
from opsmith.gradients.derivation.effects import Accumulate, pruned
from opsmith.gradients.derivation.order import Order, accesses
from opsmith.gradients.derivation.rows import by_rows
from opsmith.ir import walk
from opsmith.ir.expressions import Expr, Tensor, cast
from opsmith.ir.statements import Allocate, Body, Stmt, Store


def with_fewer_stores(body: Body, results: Set[Tensor], call: Call) -> Body:
    """Drop the stores that nothing loads, and make the first addition to a cell a plain store."""
    order = Order(body, call)

    def visit(statements: Body) -> Body:
        done = tuple(walk.map_bodies(stmt, visit) for stmt in statements)
        own = {stmt.tensor for stmt in done if isinstance(stmt, Allocate)}
        if not own:
            return done
        found = [each for each in accesses(done) if each.cell.tensor in own]
        loads = [each for each in found if not each.writes]
        writes = [each for each in found if each.writes]
        writes = [x for x in writes if x.cell.tensor in results or order.any_follows(x, loads)]
        kept = {id(each.stmt) for each in writes}
        adding = (each for each in writes if isinstance(each.stmt, Accumulate))
        first = {id(x.stmt) for x in adding if not any(order.may_follow(y, x) for y in writes)}

        def rule(stmt: Stmt) -> Body:
            if not isinstance(stmt, Store) or stmt.tensor not in own:
                return (stmt,)
            if id(stmt) in first and stmt.value.dtype is stmt.tensor.dtype:
                return (Store(stmt.tensor, stmt.indices, stmt.value),)
            return (stmt,) if id(stmt) in kept else ()

        return walk.transform(done, rule)

    return pruned(visit(body), {*results})


def rounded(body: Body, results: Mapping[Tensor, Tensor]) -> Body:
    """Round each float32 total into its half-precision result, a row at a time where that works."""

    def ending(result: Tensor, value: Expr, at: tuple[Expr, ...]) -> Body:
        return (Store(result, at, cast(value, result.dtype)),)

    adding = {stmt.tensor for stmt in walk.statements(body) if isinstance(stmt, Accumulate)}

    def rule(stmt: Stmt) -> Body:
        if isinstance(stmt, Allocate | Store) and stmt.tensor in results.keys() - adding:
            return (
                ending(results[stmt.tensor], stmt.value, stmt.indices)
                if isinstance(stmt, Store)
                else ()
            )
        return (stmt,)

    endings = {total: partial(ending, results[total]) for total in results.keys() & adding}
    return by_rows(walk.transform(body, rule), endings)
