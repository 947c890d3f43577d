"""Do a vector loop's integer arithmetic in the narrowest type that holds it, for more lanes."""

from __future__ import annotations

from dataclasses import replace

from opsmith.analysis.call import Call
from opsmith.analysis.layouts import varying_in
from opsmith.analysis.ranges import Ranges
from opsmith.ir import walk
from opsmith.ir.dtypes import BOOL, I16, I32, U8, U16, U32, DType
from opsmith.ir.expressions import Const, Expr, Op, Var, cast, op
from opsmith.ir.statements import Body, For, Function, Let, Stmt, Store

_CANDIDATES = U8, U16, I16, I32, U32
_SAME_IN_ANY_WIDTH = (
    *("add", "sub", "mul", "neg", "abs", "min", "max", "floordiv", "mod", "and", "or", "xor"),
    *("select", "lt", "le", "eq", "ne"),
)


def narrow(function: Function, call: Call) -> Body:
    ranges = Ranges(function.body, call, assuming=False)

    def rule(stmt: Stmt) -> Body:
        is_vector = isinstance(stmt, For) and stmt.schedule.vector
        return (_Narrower(stmt, ranges).loop(),) if isinstance(stmt, For) and is_vector else (stmt,)

    return walk.transform(function.body, rule)


class _Narrower:
    def __init__(self, loop: For, ranges: Ranges) -> None:
        self._loop, self._ranges = loop, ranges
        self._varying = varying_in(loop)
        self._subscripts = walk.variables(*walk.cells(loop.body))
        self._renamed: dict[Var, Expr] = {}

    def loop(self) -> For:
        return replace(self._loop, body=self._body(self._loop.body))

    def _body(self, body: Body) -> Body:
        return tuple(map(self._statement, body))

    def _statement(self, stmt: Stmt) -> Stmt:
        match stmt:
            case Store():
                return replace(stmt, value=self._expr(stmt.value))
            case Let(var, value) if not var.mutable and var in self._varying - self._subscripts:
                new = replace(var, dtype=self._holding(value) or var.dtype)
                self._renamed[var] = cast(new, var.dtype)
                return Let(new, cast(self._expr(value), new.dtype))
        return walk.map_bodies(walk.map_exprs(stmt, self._expr), self._body)

    def _expr(self, expr: Expr) -> Expr:
        if not isinstance(expr, Op) or not self._varying & walk.variables(expr):
            return self._renamed.get(expr, expr) if isinstance(expr, Var) else expr
        args = [self._expr(arg) for arg in expr.args]
        if expr.name == "cast":
            # Floats are made from int32 far more cheaply than from int64.
            fits = expr.dtype.is_float and self._holding(expr.args[0]) not in (None, U32)
            return cast(cast(args[0], I32) if fits else args[0], expr.dtype)
        dtype = self._holding(*(x for x in (expr, *expr.args) if x.dtype is not BOOL))
        if dtype is None or not self._narrows(expr, dtype):
            return op(expr.name, *args)
        narrowed = (x if x.dtype is BOOL else cast(x, dtype) for x in args)
        return cast(op(expr.name, *narrowed), expr.dtype)

    def _narrows(self, expr: Op, dtype: DType) -> bool:
        match expr:
            case Op("shl" | "shr", (_, Const(count))):
                return 0 <= count < dtype.bits
        return expr.name in _SAME_IN_ANY_WIDTH

    def _holding(self, *exprs: Expr) -> DType | None:
        """The narrowest type that holds every value, if it is narrower than theirs."""
        if not exprs or not all(x.dtype.is_integer and self._ranges.is_exact(x) for x in exprs):
            return None
        low, high = min(self._ranges[x][0] for x in exprs), max(self._ranges[x][1] for x in exprs)
        narrower = (dtype for dtype in _CANDIDATES if dtype.bits < exprs[0].dtype.bits)
        return next((t for t in narrower if t.limits[0] <= low and high <= t.limits[1]), None)
