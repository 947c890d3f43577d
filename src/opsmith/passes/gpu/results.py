"""Return numbers as tensors with no axes, so that the host need not wait for them."""

from __future__ import annotations

from opsmith.analysis.call import Call
from opsmith.ir import walk
from opsmith.ir.expressions import Tensor, cast
from opsmith.ir.gpu import NOWHERE
from opsmith.ir.statements import (
    Body,
    Function,
    Result,
    Return,
    ScalarResult,
    Stmt,
    Store,
    TupleResult,
)
from opsmith.passes.strips import scratch


def return_tensors(function: Function, call: Call) -> Body:
    return walk.transform(function.body, _boxed)


def _boxed(stmt: Stmt) -> Body:
    if not isinstance(stmt, Return):
        return (stmt,)
    values, stores = iter(stmt.values), list[Store]()

    def boxed(result: Result) -> Result:
        if isinstance(result, TupleResult):
            return TupleResult(tuple(map(boxed, result.items)))
        if not isinstance(result, ScalarResult):
            return result
        stores.append(Store(Tensor("result", result.dtype), (), cast(next(values), result.dtype)))
        return stores[-1].tensor

    returning = Return(boxed(stmt.result))
    return *(scratch(store.tensor, (), NOWHERE) for store in stores), *stores, returning
