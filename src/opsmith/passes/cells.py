"""Keep cells in variables: one that a loop updates, and all those of a tiny scratch tensor."""

from __future__ import annotations

from collections.abc import Iterable

from opsmith.analysis.call import Call
from opsmith.analysis.dependence import Dependences, accesses
from opsmith.analysis.layouts import Layouts
from opsmith.analysis.linear import is_invariant
from opsmith.ir import walk
from opsmith.ir.expressions import ZERO, Const, Expr, Hit, Load, Tensor, Var, const, every
from opsmith.ir.statements import (
    Allocate,
    Assign,
    Block,
    Body,
    For,
    Function,
    If,
    Let,
    Loop,
    Stmt,
    Store,
)

_MAX_CELLS = 64


def promote_cells(function: Function, call: Call) -> Body:
    layouts, dependences = Layouts(function), Dependences(function.body, call)
    ranges = {
        (x.var, x.start, x.stop) for x in walk.statements(function.body) if isinstance(x, For)
    }

    def visit(body: Body) -> Body:
        return tuple(new for stmt in body for new in promoted(stmt))

    def promoted(stmt: Stmt) -> Body:
        cells = _private_cells(stmt, dependences) if _repeats(stmt) else []
        homes = _homes(cells)
        before: list[Stmt] = []
        after: list[Stmt] = []
        for cell, var in homes.items():
            # The loop may never have touched the cell, so it may not exist.
            axes = zip(cell.indices, layouts.shapes[cell.tensor], strict=True)
            exists = every(in_range([i], [n]) for i, n in axes if (i, ZERO, n) not in ranges)
            before += [Let(var, const(0, var.dtype)), If(exists, (Assign(var, cell),))]
            after.append(If(exists, (Store(cell.tensor, cell.indices, var),)))
        return (*before, walk.map_bodies(_in_variables((stmt,), homes)[0], visit), *after)

    return visit(dissolve_scratch(function.body))


def in_range(indices: Iterable[Expr], shape: Iterable[Expr]) -> Expr:
    return every((i >= 0) & (i < n) for i, n in zip(indices, shape, strict=True))


def _repeats(stmt: Stmt) -> bool:
    looping = isinstance(stmt, For | Loop | Block) and walk.contains([stmt], For, Loop)
    return looping and not walk.escapes([stmt])


def _private_cells(stmt: Stmt, dependences: Dependences) -> list[Load]:
    """The cells that a statement stores, and reaches only by one unchanging spelling."""
    local, inner = walk.defined([stmt]), walk.allocated([stmt])
    found = list(dict.fromkeys(accesses((stmt,))))
    candidates = dict.fromkeys(
        cell
        for cell, writes, _ in found
        if writes and not cell.tensor.tangled and cell.tensor not in inner
        if all(is_invariant(index, local) for index in cell.indices)
    )
    return [
        cell
        for cell in list(candidates)[:_MAX_CELLS]
        if not any(
            dependences.may_coincide(cell, other)
            for other in found
            if other.cell.tensor is cell.tensor and other.cell != cell
        )
    ]


def pinned(body: Body) -> set[Tensor]:
    """The tensors that are used as a whole, not only through their cells."""
    hits = (node for node in walk.nodes(*walk.all_exprs(body)) if isinstance(node, Hit))
    return walk.returned(body).union(*((hit.bits, hit.starts) for hit in hits))


def dissolve_scratch(body: Body) -> Body:
    needed, cells = pinned(body), list(dict.fromkeys(walk.cells(body)))
    homes: dict[Load, Var] = {}

    def rule(stmt: Stmt) -> Body:
        if not isinstance(stmt, Allocate) or stmt.tensor in needed:
            return (stmt,)
        own = [cell for cell in cells if cell.tensor is stmt.tensor]
        if len(own) > _MAX_CELLS or not all(isinstance(i, Const) for c in own for i in c.indices):
            return (stmt,)
        homes.update(_homes(own))
        return tuple(Let(homes[cell], const(0, cell.dtype)) for cell in own)

    return _in_variables(walk.transform(body, rule), homes)


def _homes(cells: Iterable[Load]) -> dict[Load, Var]:
    return {cell: Var(cell.tensor.name, cell.dtype, mutable=True) for cell in cells}


def _in_variables(body: Body, homes: dict[Load, Var]) -> Body:
    def rule(stmt: Stmt) -> Body:
        if isinstance(stmt, Store) and walk.cell_of(stmt) in homes:
            return (Assign(homes[walk.cell_of(stmt)], stmt.value),)
        return (stmt,)

    if not homes:
        return body
    stores = walk.transform(body, rule)
    return walk.rewrite_all(stores, lambda x: homes.get(x, x) if isinstance(x, Load) else x)
