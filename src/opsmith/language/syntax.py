"""Questions about Python's syntax trees."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from opsmith.ir.source import Span

Position = tuple[int, ...]
Place = tuple[tuple[Any, ...], ...]
"""The calls and unrolled iterations that lead to a construct, and then the construct."""

_OWN_SCOPE = ast.FunctionDef, ast.Lambda, ast.ListComp, ast.GeneratorExp


def position(node: ast.expr | ast.stmt) -> Position:
    return node.lineno, node.col_offset, node.end_lineno or 0, node.end_col_offset or 0


def span(file: str, node: ast.expr | ast.stmt) -> Span:
    one_line = node.end_lineno == node.lineno and node.end_col_offset
    return Span(file, node.lineno, node.col_offset, one_line or 1 << 20)


def _own_nodes(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    stack = list(nodes)[::-1]
    while stack:
        yield (node := stack.pop())
        if not isinstance(node, _OWN_SCOPE):
            stack += list(ast.iter_child_nodes(node))[::-1]


def bound_names(*nodes: ast.AST) -> list[str]:
    """The names that the nodes assign in their own scope."""
    names = (
        node.id if isinstance(node, ast.Name) else node.name
        for node in _own_nodes(nodes)
        if isinstance(node, ast.FunctionDef)
        or (isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
    )
    return list(dict.fromkeys(names))


def body_of(node: ast.FunctionDef | ast.Lambda) -> list[ast.stmt]:
    if isinstance(node, ast.Lambda):
        return [ast.copy_location(ast.Return(node.body), node.body)]
    return node.body


def signature(arguments: ast.arguments, defaults: Mapping[str, Any]) -> inspect.Signature:
    p = inspect.Parameter
    groups: list[tuple[Sequence[ast.arg | None], Any]] = [
        (arguments.posonlyargs, p.POSITIONAL_ONLY),
        (arguments.args, p.POSITIONAL_OR_KEYWORD),
        ([arguments.vararg], p.VAR_POSITIONAL),
        (arguments.kwonlyargs, p.KEYWORD_ONLY),
        ([arguments.kwarg], p.VAR_KEYWORD),
    ]
    return inspect.Signature(
        [
            p(argument.arg, kind, default=defaults.get(argument.arg, p.empty))
            for group, kind in groups
            for argument in group
            if argument
        ]
    )


def default_nodes(arguments: ast.arguments) -> dict[str, ast.expr]:
    positional = [*arguments.posonlyargs, *arguments.args][::-1]
    pairs = [
        *zip(positional, arguments.defaults[::-1], strict=False),
        *zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True),
    ]
    return {argument.arg: default for argument, default in pairs if default}
