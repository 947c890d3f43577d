"""Let threads combine integers into shared cells, as a histogram's do. Order cannot matter."""

from __future__ import annotations

from collections.abc import Set
from dataclasses import replace

from opsmith.analysis.call import Call
from opsmith.analysis.dependence import Dependences
from opsmith.analysis.reductions import accumulated, as_update
from opsmith.ir import walk
from opsmith.ir.expressions import Tensor
from opsmith.ir.gpu import Atomic
from opsmith.ir.statements import Body, For, Function, Stmt, Store
from opsmith.passes.strips import INDEPENDENT


def use_atomics(function: Function, call: Call) -> Body:
    dependences = Dependences(function.body, call)

    def shared(loop: Stmt) -> Body | None:
        if isinstance(loop, For):
            totals = {
                tensor
                for tensor, name in accumulated(loop).items()
                if tensor.dtype.is_integer and tensor.dtype.bits >= 32 and name != "mul"
                if dependences.carries(loop, tensor)
            }
            if totals and not dependences.obstacle(loop, ignoring=totals):
                return walk.transform([loop], lambda stmt: (changed(stmt, totals),))
        return None

    def changed(stmt: Stmt, totals: Set[Tensor]) -> Stmt:
        if isinstance(stmt, Store) and stmt.tensor in totals:
            update = as_update(walk.cell_of(stmt), stmt.value)
            assert update
            return Atomic(stmt.tensor, stmt.indices, update.term, update.op)
        if isinstance(stmt, For) and not dependences.obstacle(stmt, ignoring=totals):
            return replace(stmt, schedule=INDEPENDENT)
        return stmt

    return walk.descend(function.body, shared)
