"""Visiting and rewriting the IR."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from operator import is_not
from typing import TypeVar

from opsmith.ir.expressions import FALSE, Const, Expr, Hit, Load, Op, Tensor, Var, cast, op
from opsmith.ir.statements import (
    Allocate,
    Assign,
    Block,
    Body,
    Check,
    Exit,
    For,
    If,
    Label,
    Let,
    Loop,
    Parallel,
    Reduce,
    Result,
    Return,
    Stmt,
    Store,
    StoreBits,
    TupleResult,
)

S = TypeVar("S", bound=Stmt)

_LEAVES = Const, Var
_WITH_A_BODY = For, Loop, Block, Parallel

# Expressions


def operands(expr: Expr) -> tuple[Expr, ...]:
    return expr.args if isinstance(expr, Op) else expr.indices if isinstance(expr, Load) else ()


def nodes(*exprs: Expr) -> Iterator[Expr]:
    """The expressions and all their parts."""
    stack = list(reversed(exprs))
    while stack:
        yield (expr := stack.pop())
        if not isinstance(expr, _LEAVES):
            stack += operands(expr)[::-1]


def size(expr: Expr) -> int:
    return sum(1 for _ in nodes(expr))


def variables(*exprs: Expr) -> set[Var]:
    return set().union(*[expr.variables for expr in exprs])


def loads(*exprs: Expr) -> list[Load]:
    unstable = [expr for expr in exprs if not expr.is_stable]
    return [node for node in nodes(*unstable) if isinstance(node, Load)]


def is_stable(*exprs: Expr) -> bool:
    return all(expr.is_stable for expr in exprs)


def rewrite(expr: Expr, rule: Callable[[Expr], Expr]) -> Expr:
    """Apply `rule` to every part, from the leaves up."""
    if not (old := operands(expr)):
        return rule(expr)
    new = tuple([rewrite(operand, rule) for operand in old])
    if any(map(is_not, old, new)):
        match expr:
            case Load(tensor):
                expr = Load(tensor, new)
            case Hit():
                expr = replace(expr, args=new)
            case Op("cast"):
                expr = cast(new[0], expr.dtype)
            case Op(name):
                expr = op(name, *new)
    return rule(expr)


def substitute(expr: Expr, values: Mapping[Var, Expr]) -> Expr:
    return rewrite(expr, lambda x: values.get(x, x) if isinstance(x, Var) else x)


# Statements


def bodies(stmt: Stmt) -> tuple[Body, ...]:
    if isinstance(stmt, If):
        return stmt.then, stmt.otherwise
    return (stmt.body,) if isinstance(stmt, _WITH_A_BODY) else ()


def map_bodies(stmt: S, change: Callable[[Body], Body]) -> S:
    match stmt:
        case If():
            return replace(stmt, then=change(stmt.then), otherwise=change(stmt.otherwise))
        case For() | Loop() | Block() | Parallel():
            return replace(stmt, body=change(stmt.body))
    return stmt


def map_exprs(stmt: S, change: Callable[[Expr], Expr]) -> S:
    """Change the statement's own expressions, not those in its bodies."""

    def each(exprs: Iterable[Expr]) -> tuple[Expr, ...]:
        return tuple(map(change, exprs))

    match stmt:
        case Let() | Assign() | Reduce():
            return replace(stmt, value=change(stmt.value))
        case StoreBits():
            value, bits = each((stmt.value, stmt.bits))
            return replace(stmt, indices=each(stmt.indices), value=value, bits=bits)
        case Store():
            return replace(stmt, indices=each(stmt.indices), value=change(stmt.value))
        case Check():
            return replace(stmt, condition=change(stmt.condition), values=each(stmt.values))
        case Allocate():
            box = stmt.written and tuple((change(lo), change(hi)) for lo, hi in stmt.written)
            return replace(stmt, shape=each(stmt.shape), written=box)
        case If():
            return replace(stmt, condition=change(stmt.condition))
        case For():
            cost = stmt.cost and change(stmt.cost)
            return replace(stmt, start=change(stmt.start), stop=change(stmt.stop), cost=cost)
        case Parallel():
            cost = stmt.deferrable and change(stmt.deferrable)
            return replace(stmt, count=change(stmt.count), deferrable=cost)
        case Return():
            return replace(stmt, values=each(stmt.values))
    return stmt


def own_exprs(stmt: Stmt) -> tuple[Expr, ...]:
    match stmt:
        case Let() | Assign() | Reduce():
            return (stmt.value,)
        case StoreBits():
            return *stmt.indices, stmt.value, stmt.bits
        case Store():
            return *stmt.indices, stmt.value
        case Check():
            return stmt.condition, *stmt.values
        case Allocate():
            return *stmt.shape, *(bound for pair in stmt.written or () for bound in pair)
        case If():
            return (stmt.condition,)
        case For():
            return (stmt.start, stmt.stop, stmt.cost) if stmt.cost else (stmt.start, stmt.stop)
        case Parallel():
            return (stmt.count, stmt.deferrable) if stmt.deferrable else (stmt.count,)
        case Return():
            return stmt.values
    return ()


def statements(body: Iterable[Stmt]) -> Iterator[Stmt]:
    """The statements and all those inside them, in source order."""
    stack = list(body)[::-1]
    while stack:
        yield (stmt := stack.pop())
        if isinstance(stmt, _WITH_A_BODY):
            stack += stmt.body[::-1]
        elif isinstance(stmt, If):
            stack += (*stmt.then, *stmt.otherwise)[::-1]


def length(body: Iterable[Stmt]) -> int:
    return sum(1 for _ in statements(body))


def all_exprs(body: Iterable[Stmt]) -> list[Expr]:
    return [expr for stmt in statements(body) for expr in own_exprs(stmt)]


def contains(body: Iterable[Stmt], *kinds: type[Stmt]) -> bool:
    return any(isinstance(stmt, kinds) for stmt in statements(body))


def transform(body: Iterable[Stmt], rule: Callable[[Stmt], Iterable[Stmt]]) -> Body:
    """Replace each statement with what `rule` gives for it, innermost first."""
    return tuple(
        new for stmt in body for new in rule(map_bodies(stmt, lambda b: transform(b, rule)))
    )


def descend(body: Iterable[Stmt], rule: Callable[[Stmt], Body | None]) -> Body:
    """Replace each statement with what `rule` gives for it, or if that is None, look inside it."""
    done: list[Stmt] = []
    for stmt in body:
        new = rule(stmt)
        done += [map_bodies(stmt, lambda inner: descend(inner, rule))] if new is None else new
    return tuple(done)


def rewrite_all(body: Iterable[Stmt], rule: Callable[[Expr], Expr]) -> Body:
    """Apply `rule` to every part of every expression, and to the targets of stores and assigns."""

    def visit(stmt: Stmt) -> Body:
        stmt = map_exprs(stmt, lambda expr: rewrite(expr, rule))
        if isinstance(stmt, Store) and isinstance(cell := rule(cell_of(stmt)), Load):
            return (replace(stmt, tensor=cell.tensor, indices=cell.indices),)
        if isinstance(stmt, Assign | Reduce) and isinstance(var := rule(stmt.var), Var):
            return (replace(stmt, var=var),)
        return (stmt,)

    return transform(body, visit)


def substitute_all(body: Iterable[Stmt], values: Mapping[Var, Expr]) -> Body:
    return rewrite_all(body, lambda x: values.get(x, x) if isinstance(x, Var) else x)


def cell_of(store: Store) -> Load:
    return Load(store.tensor, store.indices)


def cells(body: Iterable[Stmt]) -> list[Load]:
    """Every cell that is loaded or stored."""
    stored = [cell_of(stmt) for stmt in statements(body) if isinstance(stmt, Store)]
    return stored + loads(*all_exprs(body))


def defined(body: Iterable[Stmt]) -> set[Var]:
    return {s.var for s in statements(body) if isinstance(s, Let | For | Parallel)}


def assigned(body: Iterable[Stmt]) -> set[Var]:
    return {stmt.var for stmt in statements(body) if isinstance(stmt, Assign | Reduce)}


def allocated(body: Iterable[Stmt]) -> set[Tensor]:
    return {stmt.tensor for stmt in statements(body) if isinstance(stmt, Allocate)}


def stored(body: Iterable[Stmt]) -> set[Tensor]:
    return {stmt.tensor for stmt in statements(body) if isinstance(stmt, Store)}


def may_change(body: Body, exprs: Sequence[Expr]) -> bool:
    """Whether the expressions may have other values after the body than before it."""
    written = stored(body)
    aliased = any(cell.tensor.may_alias(tensor) for cell in loads(*exprs) for tensor in written)
    return aliased or not variables(*exprs).isdisjoint(assigned(body))


def returned(body: Iterable[Stmt]) -> set[Tensor]:
    def tensors(result: Result) -> set[Tensor]:
        if isinstance(result, TupleResult):
            return set().union(*map(tensors, result.items))
        return {result} if isinstance(result, Tensor) else set()

    return set().union(*(tensors(s.result) for s in statements(body) if isinstance(s, Return)))


def exits(body: Iterable[Stmt]) -> set[Label]:
    """The labels outside the body that it may go to."""
    found = list(statements(body))
    inside = {stmt.label for stmt in found if isinstance(stmt, Block)}
    return {stmt.label for stmt in found if isinstance(stmt, Exit)} - inside


def escapes(body: Iterable[Stmt]) -> bool:
    """Whether the body may be left, other than by failing, before its end."""
    return bool(exits(body)) or contains(body, Return)


def terminates(body: Body) -> bool:
    """Whether the end of the body is certainly not reached."""
    match body[-1:]:
        case (Exit() | Return() | Loop(),):
            return True
        case (Check(condition),):
            return condition == FALSE
        case (If(_, then, otherwise),):
            return terminates(then) and terminates(otherwise)
    return False


def clone(body: Body, values: Mapping[Var, Expr] | None = None) -> Body:
    """A copy with variables, labels and tensors of its own, and `values` substituted."""
    renamed = {var: replace(var) for var in defined(body)}
    tensors = {tensor: replace(tensor) for tensor in allocated(body)}
    labels = {stmt.label: Label() for stmt in statements(body) if isinstance(stmt, Block)}

    def rename_use(expr: Expr) -> Expr:
        if isinstance(expr, Load) and expr.tensor in tensors:
            return Load(tensors[expr.tensor], expr.indices)
        if isinstance(expr, Var):
            return renamed.get(expr) or (values or {}).get(expr, expr)
        return expr

    def rename_definition(stmt: Stmt) -> Body:
        match stmt:
            case Let() | For() | Parallel():
                return (replace(stmt, var=renamed[stmt.var]),)
            case Allocate():
                return (replace(stmt, tensor=tensors[stmt.tensor]),)
            case Block() | Exit():
                return (replace(stmt, label=labels.get(stmt.label, stmt.label)),)
        return (stmt,)

    return transform(rewrite_all(body, rename_use), rename_definition)
