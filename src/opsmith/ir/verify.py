"""Checks that the IR is well scoped and well typed. A failure here is a bug in the compiler."""

from __future__ import annotations

from opsmith.ir import statements as s
from opsmith.ir.dtypes import BOOL, F32, F64, I64
from opsmith.ir.evaluate import OPERATIONS
from opsmith.ir.expressions import RESULTS, Expr, Hit, Load, Op, Var
from opsmith.ir.printer import show
from opsmith.ir.walk import assigned, bodies, cell_of, defined, escapes, nodes, own_exprs


class InvalidIR(AssertionError):
    pass


def verify(function: s.Function) -> None:
    scope: set[object] = {s.GRAIN, *function.words, *(a.tensor for a in function.arguments)}
    for guard in function.guards:
        _expression(guard, scope)
    _body(function.body, scope, set(scope))


def _require(holds: bool, problem: str, where: s.Body | Expr) -> None:
    if not holds:
        raise InvalidIR(f"{problem}:\n{show(where)}")


def _body(body: s.Body, outer: set[object], seen: set[object]) -> None:
    scope = set(outer)
    for stmt in body:
        for expr in own_exprs(stmt):
            _expression(expr, scope)
        _statement(stmt, scope)
        names = _names(stmt)
        _require(seen.isdisjoint(names), "defined twice", (stmt,))
        seen |= names
        for inner in bodies(stmt):
            _body(inner, scope | names, seen)
        if not bodies(stmt):
            scope |= names


def _names(stmt: s.Stmt) -> set[object]:
    match stmt:
        case s.Let(name) | s.For(name) | s.Parallel(name) | s.Block(name) | s.Allocate(name):
            return {name}
    return set()


def _statement(stmt: s.Stmt, scope: set[object]) -> None:
    match stmt:
        case s.Let(var, value):
            valid = var.dtype is value.dtype
        case s.Assign(var, value):
            valid = var in scope and var.mutable and var.dtype is value.dtype
        case s.Reduce(var, name, value):
            widened = (name, var.dtype, value.dtype) == ("add", F64, F32)
            valid = var in scope and var.mutable and (widened or var.dtype is value.dtype)
        case s.Store(tensor, _, value):
            _expression(cell_of(stmt), scope)
            valid = tensor.dtype is value.dtype
        case s.If(condition) | s.Check(condition):
            valid = condition.dtype is BOOL
        case s.For() | s.Allocate():
            valid = all(expr.dtype is I64 for expr in own_exprs(stmt))
        case s.Parallel(body=body):
            valid = assigned(body) <= defined(body) and not escapes(body)
        case s.Exit(label):
            valid = label in scope
        case _:
            valid = True
    _require(valid, "ill-formed statement", (stmt,))


def _expression(expr: Expr, scope: set[object]) -> None:
    for node in nodes(expr):
        match node:
            case s.Knob():
                pass
            case Var():
                _require(node in scope, "variable out of scope", node)
            case Load(tensor, indices):
                _require(tensor in scope, "tensor out of scope", node)
                _require(all(i.dtype is I64 for i in indices), "subscript is not int64", node)
            case Hit():
                _require({node.bits, node.starts} <= scope, "tensor out of scope", node)
            case Op(name, args) if name != "cast":
                dtype = args[-1].dtype
                expected = [BOOL, dtype, dtype] if name == "select" else [dtype] * len(args)
                _require(name in OPERATIONS, "unknown operation", node)
                _require([arg.dtype for arg in args] == expected, "mixed operand types", node)
                _require(node.dtype is RESULTS.get(name, dtype), "bad type", node)
                _require(name == "select" or not dtype.is_half, "half-precision arithmetic", node)
