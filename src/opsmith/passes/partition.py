"""Split off the ends of an innermost loop, so that its middle has no edge cases.

There subscripts neither wrap nor need checks, clamps do nothing and border tests are decided.
"""

from __future__ import annotations

from collections.abc import Set
from dataclasses import replace

from opsmith.analysis.call import Call
from opsmith.analysis.linear import constant, is_invariant, slope, terms, tidied
from opsmith.analysis.ranges import Ranges
from opsmith.ir import walk
from opsmith.ir.dtypes import BOOL, I64
from opsmith.ir.expressions import (
    ONE,
    TRUE,
    ZERO,
    Const,
    Expr,
    Op,
    Var,
    every,
    maximum,
    minimum,
    select,
)
from opsmith.ir.statements import Body, For, Function, Let, Loop, Schedule, Stmt
from opsmith.passes.simplify import simplify

EDGES = Schedule("it runs only the edge cases", brief=True)
_EDGE = 32


def partition(function: Function, call: Call) -> Body:
    ranges = Ranges(function.body, call)

    def rule(stmt: Stmt) -> Body:
        if not isinstance(stmt, For) or walk.contains(stmt.body, For, Loop):
            return (stmt,)
        return _Middle(stmt, ranges, call).loops()

    body = walk.transform(function.body, rule)
    return body if body == function.body else simplify(replace(function, body=body), call)


class _Middle:
    def __init__(self, loop: For, ranges: Ranges, call: Call) -> None:
        self._loop = loop
        self._ranges = ranges
        self._call = call
        self._local: Set[Var] = walk.defined([loop])
        self._lows: dict[Expr, None] = {}
        self._highs: dict[Expr, None] = {}
        self._unproved: dict[Expr, None] = {}
        """Conditions on values that might wrap, which are tested at both ends of the middle."""

    def loops(self) -> Body:
        loop = self._loop
        body = walk.rewrite_all(loop.body, self._decided)
        if not self._lows and not self._highs:
            return (loop,)
        low, high, end = Var("low"), Var("high"), Var("end")
        first, last = loop.start, loop.stop
        for bound in self._lows:
            first = maximum(first, bound)
        for bound in self._highs:
            last = minimum(last, bound)
        ends = ({loop.var: low}, {loop.var: high - 1})
        valid = every(walk.substitute(c, at) for c in self._unproved for at in ends)
        lets = (
            Let(low, minimum(first, maximum(loop.start, loop.stop))),
            Let(high, maximum(last, low)),
            Let(end, select(valid, high, low)),
        )
        middle = replace(loop, start=low, stop=end, body=body).noting("edges split off")
        edge = replace(loop, schedule=EDGES)
        before = walk.clone((replace(edge, stop=low),)) if self._lows else ()
        after = walk.clone((replace(edge, start=end),)) if self._highs else ()
        return (*lets, *before, middle, *after)

    def _decided(self, expr: Expr) -> Expr:
        if not isinstance(expr, Op) or len(expr.args) != 2 or expr.args[0].dtype is not I64:
            return expr
        x, y = expr.args
        match expr.name:
            case "within" | "wrap" if self._confine(x, y):
                return TRUE if expr.name == "within" else x
            case "mod" if self._is_near(y, self._loop.stop) and self._step(x) == 1:
                return x if self._is_near(x, self._loop.var) and self._confine(x, y) else expr
            case "lt" | "le" | "eq" | "ne" | "min" | "max" if sign := self._sign(x, y):
                if expr.name in ("min", "max"):
                    return x if (sign > 0) == (expr.name == "min") else y
                return Const(expr.name == "ne" or (expr.name != "eq" and sign > 0), BOOL)
        return expr

    def _step(self, expr: Expr) -> int | None:
        change = slope(expr, self._loop.var, self._local)
        return None if change is None else constant(change)

    def _root(self, expr: Expr, step: int) -> Expr:
        """The count at which the expression is zero."""
        return tidied(walk.substitute(expr, {self._loop.var: ZERO}) * -step)

    def _confine(self, index: Expr, extent: Expr) -> bool:
        """Keep the middle to where 0 <= index < extent."""
        step = self._step(index)
        if not step or abs(step) > _EDGE or not is_invariant(extent, self._local):
            return False
        sign, size = step // abs(step), abs(step)
        first, last = (self._root(index, sign), self._root(index - extent + 1, sign))[::sign]
        self._lows[(first + (size - 1)) // size] = self._highs[last // size + 1] = None
        if not (self._ranges.is_small(index) and self._ranges.is_small(extent)):
            self._unproved[(index >= 0) & (index < extent)] = None
        return True

    def _sign(self, x: Expr, y: Expr) -> int:
        """The sign of y - x in the middle, if it changes only near an end; else 0."""
        loop, step = self._loop, self._step(y - x)
        if step not in (1, -1):
            return 0
        root = self._root(y - x, step)
        near_start, near_stop = self._is_near(root, loop.start), self._is_near(root, loop.stop)
        if near_start == near_stop or not all(map(self._ranges.is_small, (x, y, loop.var))):
            return 0
        if near_start:
            self._lows[root + 1] = None
        else:
            self._highs[root] = None
        return step if near_start else -step

    def _is_near(self, x: Expr, y: Expr) -> bool:
        parts = terms(x - y)
        return abs(parts.pop(ONE, 0)) <= _EDGE and not parts
