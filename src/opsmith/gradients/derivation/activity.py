"""Which values a gradient passes through."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator

from opsmith.gradients.derivation.effects import Name, target
from opsmith.gradients.derivation.rules import STEPS
from opsmith.ir import walk
from opsmith.ir.expressions import Expr, Load, Op, Var
from opsmith.ir.statements import Assign, Body, Let, Reduce, Store


def varied(body: Body, inputs: Iterable[Name]) -> set[Name]:
    """The names whose values may change smoothly with the inputs."""
    return _reached(inputs, _flows(body))


def useful(body: Body, result: Name) -> set[Name]:
    """The names with whose values the result may change smoothly."""
    return _reached([result], ((sink, source) for source, sink in _flows(body)))


def _flows(body: Body) -> Iterator[tuple[Name, Name]]:
    for stmt in walk.statements(body):
        if isinstance(stmt, Let | Assign | Reduce | Store) and (sink := target(stmt)):
            yield from ((source, sink) for source in _sources(stmt.value))


def _sources(expr: Expr) -> Iterator[Name]:
    match expr:
        case _ if not expr.dtype.is_float:
            return
        case Var():
            yield expr
        case Load(tensor):
            yield tensor
        case Op(name, args) if name not in STEPS:
            for arg in args:
                yield from _sources(arg)


def _reached(start: Iterable[Name], edges: Iterable[tuple[Name, Name]]) -> set[Name]:
    onward: dict[Name, list[Name]] = defaultdict(list)
    for here, there in edges:
        onward[here].append(there)
    found, pending = set[Name](), list(start)
    while pending:
        if (name := pending.pop()) not in found:
            found.add(name)
            pending += onward[name]
    return found
