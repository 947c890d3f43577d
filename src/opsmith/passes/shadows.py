"""Accumulate in a wider copy of a float tensor, where its cells could not be kept in variables.

Half-precision totals always need this. Float32 totals get it when the copy is small and cheap.
"""

from __future__ import annotations

from opsmith.analysis.call import Call
from opsmith.analysis.dependence import Dependences
from opsmith.analysis.layouts import Layouts
from opsmith.analysis.linear import is_invariant
from opsmith.analysis.nests import looped
from opsmith.analysis.reductions import Update, as_update
from opsmith.analysis.work import work
from opsmith.ir import walk
from opsmith.ir.dtypes import F32, F64
from opsmith.ir.expressions import TRUE, ZERO, Expr, Load, Tensor, Var, cast, op, product
from opsmith.ir.statements import Allocate, Body, For, Function, If, Stmt, Store
from opsmith.passes.cells import in_range

_MAX_CELLS = (1 << 20) // F64.size
_WORK_PER_CELL = 1024


def add_shadows(function: Function, call: Call) -> Body:
    layouts, dependences = Layouts(function), Dependences(function.body, call)

    def visit(body: Body) -> Body:
        return tuple(new for stmt in body for new in shadowed(stmt))

    def shadowed(stmt: Stmt) -> Body:
        if isinstance(stmt, For) and not walk.escapes([stmt]):
            totals = [t for t in _stored_in_order(stmt) if _is_total(t, stmt, dependences)]
            if totals:
                return _with_shadows(stmt, totals, layouts)
        return (walk.map_bodies(stmt, visit),)

    return visit(function.body)


def _stored_in_order(loop: For) -> list[Tensor]:
    stores = (stmt for stmt in walk.statements(loop.body) if isinstance(stmt, Store))
    return list(dict.fromkeys(store.tensor for store in stores))


def _update(store: Store) -> Update | None:
    return as_update(walk.cell_of(store), store.value)


def _is_total(tensor: Tensor, loop: For, dependences: Dependences) -> bool:
    """Whether different iterations add to one cell, and nothing else looks at the tensor."""
    if tensor.dtype.computed is not F32 or tensor.tangled or tensor in walk.allocated(loop.body):
        return False
    stores = [s for s in walk.statements(loop.body) if isinstance(s, Store) and s.tensor is tensor]
    loads = [cell for cell in walk.loads(*walk.all_exprs(loop.body)) if cell.tensor is tensor]
    updates = [update and update.op for update in map(_update, stores)]
    if len(loads) != len(stores) or not set(updates) <= {
        "add",
        "mul" if tensor.dtype.is_half else "add",
    }:
        return False
    return dependences.carries(loop, tensor)


def _with_shadows(loop: For, totals: list[Tensor], layouts: Layouts) -> Body:
    before: list[Stmt] = []
    after: list[Stmt] = []
    body, wanted = walk.clone((loop,)), TRUE
    for tensor in totals:
        shadow = _Shadow(tensor, loop, layouts.shapes[tensor])
        before += shadow.filling()
        after += shadow.emptying()
        body = walk.transform(body, shadow.redirected)
        wanted &= shadow.exists
        if all(total.dtype is F32 for total in totals):
            size = product(shadow.shape)
            wanted &= (size <= _MAX_CELLS // len(totals)) & (size * _WORK_PER_CELL <= work((loop,)))
    return (If(wanted, (*before, *body, *after), (loop,)),)


class _Shadow:
    """A copy of the part of a tensor that a loop can reach."""

    def __init__(self, tensor: Tensor, loop: For, shape: tuple[Expr, ...]) -> None:
        self._tensor, self._span = tensor, loop.spans[0]
        self._copy = Tensor(tensor.name, F32 if tensor.dtype.is_half else F64)
        local = walk.defined([loop])
        columns = zip(*(c.indices for c in walk.cells([loop]) if c.tensor is tensor), strict=True)
        self._fixed = {
            axis: indices[0]
            for axis, indices in enumerate(columns)
            if len(set(indices)) == 1 and is_invariant(indices[0], local)
        }
        self._axes = [axis for axis in range(len(shape)) if axis not in self._fixed]
        self.shape = tuple(shape[axis] for axis in self._axes)
        self.exists = in_range(self._fixed.values(), (shape[axis] for axis in self._fixed))

    def filling(self) -> Body:
        whole = tuple((ZERO, extent) for extent in self.shape)
        return Allocate(self._copy, self.shape, self._span, whole), self._copying(into_copy=True)

    def emptying(self) -> Body:
        return (self._copying(into_copy=False),)

    def redirected(self, stmt: Stmt) -> Body:
        if not isinstance(stmt, Store) or stmt.tensor is not self._tensor:
            return (stmt,)
        update, cell = _update(stmt), Load(self._copy, tuple(stmt.indices[a] for a in self._axes))
        assert update
        return (
            Store(cell.tensor, cell.indices, op(update.op, cell, cast(update.term, cell.dtype))),
        )

    def _copying(self, *, into_copy: bool) -> Stmt:
        counters = {axis: Var("cell") for axis in self._axes}
        indices: dict[int, Expr] = {**counters, **self._fixed}
        original = Load(self._tensor, tuple(indices[axis] for axis in sorted(indices)))
        copy = Load(self._copy, tuple(counters.values()))
        target, source = (copy, original) if into_copy else (original, copy)
        store = Store(target.tensor, target.indices, cast(source, target.dtype))
        return looped(list(counters.values()), self.shape, store)
