"""Where paths of control meet, and so do the values that names have on each."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NoReturn

from opsmith.ir.expressions import Expr, Var, const
from opsmith.ir.statements import Assign, Block, Body, Exit, Label, Let, Stmt
from opsmith.ir.walk import allocated, defined, exits, transform, variables
from opsmith.language.code import Code, Unreachable
from opsmith.language.elements import ElementType
from opsmith.language.loops import Space
from opsmith.language.messages import Text
from opsmith.language.operations import Kinds
from opsmith.language.promotion import Kind, promote
from opsmith.language.scalars import Scalar, convert, is_number, kind_of
from opsmith.language.views import Unboxed, View

Values = dict[str, Any]


class Unset:
    """The value of a name that some path leaves without one."""


class Unusable:
    """The value of a name whose type or identity depends on the path."""

    problem = (
        "depends on a branch or loop that is decided at run time, which only numbers may do: "
        "use it inside the branch, or copy cells instead of rebinding tensors"
    )


def common_kinds(values: Sequence[Any]) -> Kinds:
    if all(map(is_number, values)):
        return kind_of(*values)
    if all(type(x) is tuple and len(x) == len(values[0]) for x in values):
        kinds = tuple(map(common_kinds, zip(*values, strict=True)))
        return None if None in kinds else kinds
    return None


def joined(first: Kinds, second: Kinds) -> Kinds:
    if isinstance(first, Kind) and isinstance(second, Kind):
        return promote([first, second])
    if isinstance(first, Kind | None) or isinstance(second, Kind | None):
        return None
    kinds = tuple(map(joined, first, second))
    return None if None in kinds or len(first) != len(second) else kinds


def declare(code: Code, name: str, kinds: Kinds) -> Any:
    """New mutable variables for a number or a tuple of them."""
    if isinstance(kinds, Kind):
        var = Var(name, kinds.dtype, mutable=True)
        code.emit(Let(var, const(0, kinds.dtype)))
        return Scalar(var, kinds.weak)
    return tuple(declare(code, name, kind) for kind in kinds or ())


def assignments(target: Any, value: Any) -> Iterator[Stmt]:
    if isinstance(target, tuple):
        for pair in zip(target, value, strict=True):
            yield from assignments(*pair)
    elif (expr := convert(value, target.kind).expr) is not target.expr:
        yield Assign(target.expr, expr)


class Junction:
    def __init__(self, code: Code) -> None:
        self._code = code
        self.edges: dict[Label, Values] = {}

    def arrive(self, values: Values) -> NoReturn:
        label = Label()
        self.edges[label] = dict(values)
        self._code.emit(Exit(label))
        raise Unreachable

    def close(self, body: Sequence[Stmt], homes: Mapping[str, Any]) -> tuple[Values, Values]:
        """Emit the body that leads here. Returns the values after it, and the types it settled.

        `homes` has variables to merge into, where their types suit.
        """
        first = next((n for n, stmt in enumerate(body) if self.is_reached_from([stmt])), None)
        self._code.emit(*body[:first])
        if first is None:
            raise Unreachable
        rest = tuple(body[first:])
        if isinstance(only := rest[0], Exit):
            return self.edges[only.label], {}
        self._inside = defined(rest) | allocated(rest)
        self._moves: dict[Label, list[Stmt]] = {label: [] for label in self.edges}
        values, kinds = {}, {}
        for name in dict.fromkeys(name for edge in self.edges.values() for name in edge):
            incoming = [edge.get(name, Unset()) for edge in self.edges.values()]
            values[name], kinds[name] = self._merge(name, incoming, homes.get(name))
        self._code.emit(self._block(rest, self._moves))
        return values, {name: kind for name, kind in kinds.items() if kind is not None}

    def is_reached_from(self, body: Sequence[Stmt]) -> bool:
        return not exits(body).isdisjoint(self.edges)

    def leading_to(self, body: Sequence[Stmt], homes: Mapping[str, Any]) -> Block:
        """The body of a loop, which leaves its values in `homes` for the next iteration."""
        moves = {
            label: [move for name in homes for move in assignments(homes[name], edge[name])]
            for label, edge in self.edges.items()
        }
        return self._block(tuple(body), moves)

    def _merge(self, name: str, incoming: list[Any], home: Any) -> tuple[Any, Kinds]:
        first = incoming[0]
        if all(_same(first, x) for x in incoming) and self._inside.isdisjoint(_mentions(first)):
            return first, None
        if (kinds := common_kinds(incoming)) is not None:
            target = home if common_kinds([home]) == kinds else declare(self._code, name, kinds)
            for moves, value in zip(self._moves.values(), incoming, strict=True):
                moves += assignments(target, value)
            return target, kinds
        if all(type(x) is tuple and len(x) == len(first) for x in incoming):
            parts = [self._merge(name, list(each), None) for each in zip(*incoming, strict=True)]
            if not any(isinstance(value, Unusable) for value, _ in parts):
                return tuple(value for value, _ in parts), tuple(kind for _, kind in parts)
        if all(is_number(x) or isinstance(x, Unset) for x in incoming):
            return Unset(), None
        return Unusable(), None

    def _block(self, body: Body, moves: Mapping[Label, list[Stmt]]) -> Block:
        end = Label()

        def expand(stmt: Stmt) -> Body:
            if isinstance(stmt, Exit) and stmt.label in moves:
                return (*moves[stmt.label], Exit(end))
            return (stmt,)

        return Block(end, transform(body, expand))


def _same(x: Any, y: Any) -> bool:
    if isinstance(x, Scalar) and isinstance(y, Scalar):
        return x.weak == y.weak and x.expr == y.expr
    return x is y or (type(x) is type(y) and isinstance(x, str | ElementType) and x == y)


def _mentions(value: Any) -> set[object]:
    exprs: list[Expr] = []
    match value:
        case Scalar():
            exprs = [value.expr]
        case View():
            return {value.tensor, *variables(*value.origin, *(a.extent for a in value.axes))}
        case Unboxed():
            return _mentions(value.view)
        case Space():
            exprs = [*value.terms, *(bound for pair in value.bounds for bound in pair)]
            return {*variables(*exprs), *_mentions(value.sources)}
        case Text():
            exprs = list(value.values)
        case slice():
            return _mentions((value.start, value.stop, value.step))
        case tuple():
            return set().union(*map(_mentions, value))
    return set(variables(*exprs))
