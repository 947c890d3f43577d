"""Split a loop whose counter is divided, as for groups of channels or a flattened index.

The quotient and the remainder become counters, so subscripts take even steps again.
"""

from __future__ import annotations

from dataclasses import replace

from opsmith.analysis.call import Call
from opsmith.analysis.ranges import Ranges
from opsmith.ir import walk
from opsmith.ir.expressions import ZERO, Const, Expr, Op, Var, equal
from opsmith.ir.statements import Body, For, Function, Stmt

_LEAST_CONSTANT = 16
"""A shorter inner loop would leave lanes idle, and dividing by a constant is cheap."""


def split_quotients(function: Function, call: Call) -> Body:
    definitions = Ranges(function.body, call).definitions

    def expanded(expr: Expr) -> Expr:
        names = walk.variables(expr) & definitions.keys()
        return walk.substitute(expr, {var: expanded(definitions[var]) for var in names})

    def rule(loop: Stmt) -> Body:
        if not isinstance(loop, For) or not loop.independent or loop.start != ZERO:
            return (loop,)
        if (divisor := _divisor(loop)) is None:
            return (loop,)
        size = expanded(divisor)
        exact = (size > 0) & equal(expanded(loop.stop) % size, 0)
        if not (call.knows(exact) and call.assume(exact)):
            return (loop,)
        return rule(_split(loop, divisor, size if _is_local(divisor, loop) else divisor))

    return walk.transform(function.body, rule)


def _divisor(loop: For) -> Expr | None:
    for node in walk.nodes(*walk.all_exprs(loop.body)):
        match node:
            case Op("floordiv", (x, y)) if x is loop.var:
                if not isinstance(y, Const) or y.value >= _LEAST_CONSTANT:
                    return y
    return None


def _is_local(expr: Expr, loop: For) -> bool:
    return bool(walk.variables(expr) & walk.defined([loop]))


def _split(loop: For, divisor: Expr, size: Expr) -> For:
    """`size` is the divisor, as it can be computed before the loop."""
    whole, rest = Var(loop.var.name), Var(loop.var.name)
    parts: dict[Expr, Expr] = {loop.var // divisor: whole, loop.var % divisor: rest}
    body = walk.rewrite_all(loop.body, lambda x: parts.get(x, x) if isinstance(x, Op) else x)
    body = walk.substitute_all(body, {loop.var: whole * size + rest})
    inner = replace(loop, var=rest, stop=size, body=body)
    outer = replace(loop, var=whole, stop=loop.stop // size, body=(inner,))
    return outer.noting("split at its quotient")
