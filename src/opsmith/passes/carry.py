"""Keep in a variable the cell that one iteration stores and the next loads, as in a running sum."""

from __future__ import annotations

from dataclasses import replace

from opsmith.analysis.call import Call
from opsmith.analysis.linear import constant, is_invariant
from opsmith.ir import walk
from opsmith.ir.expressions import Load, Var, const
from opsmith.ir.statements import Assign, Body, Check, For, Function, If, Let, Loop, Stmt, Store


def carry(function: Function, call: Call) -> Body:
    def rule(loop: Stmt) -> Body:
        if isinstance(loop, For) and not walk.contains(loop.body, For, Loop, Check):
            for position, stmt in enumerate(loop.body):
                if isinstance(stmt, Store) and (cell := _previous(loop, position, stmt)):
                    *before, rest = _carried(loop, position, stmt, cell)
                    return (*before, *rule(rest))
        return (loop,)

    return walk.transform(function.body, rule)


def _previous(loop: For, position: int, store: Store) -> Load | None:
    """The only other cell of the tensor in use, if it is the one stored last time."""
    tensor, local = store.tensor, walk.defined(loop.body)
    first = walk.loads(*(x for stmt in loop.body[: position + 1] for x in walk.own_exprs(stmt)))
    own, cells = walk.cell_of(store), walk.cells(loop.body)
    found = [cell for cell in first if cell.tensor is tensor and cell != own]
    count = sum(cell.tensor is tensor and cell != own for cell in cells)
    rest = [stmt for stmt in loop.body if stmt is not store]
    if len(set(found)) != 1 or count != len(found) or tensor in walk.stored(rest):
        return None
    if tensor.tangled or walk.escapes(loop.body):
        return None
    if tensor in walk.allocated(loop.body) or loop.var not in walk.variables(*store.indices):
        return None
    earlier = (walk.substitute(index, {loop.var: loop.var - 1}) for index in store.indices)
    pairs = zip(earlier, found[0].indices, strict=True)
    return (
        found[0] if all(constant(x - y) == 0 and is_invariant(y, local) for x, y in pairs) else None
    )


def _carried(loop: For, position: int, store: Store, cell: Load) -> Body:
    last = Var(cell.tensor.name, cell.dtype, mutable=True)
    storing = Assign(last, store.value), replace(store, value=last)
    body = (*loop.body[:position], *storing, *loop.body[position + 1 :])
    first = walk.substitute(cell, {loop.var: loop.start})
    return (
        Let(last, const(0, last.dtype)),
        If(loop.start < loop.stop, (Assign(last, first),)),
        replace(loop, body=walk.rewrite_all(body, lambda x: last if x == cell else x)),
    )
