"""Finding the syntax tree of a Python function."""

from __future__ import annotations

import ast
import functools
import linecache
import os
import time
from collections.abc import Iterator
from types import CodeType, FunctionType

from opsmith.language.errors import KernelError

Definition = ast.FunctionDef | ast.Lambda

_IMPORTED_AT = time.time()
_remembered: dict[str, list[str]] = {}


def remember(function: FunctionType) -> None:
    """Keep the text of the function's file, which may be edited before the function compiles."""
    _remembered[function.__code__.co_filename] = _current_lines(function)


def definition(function: FunctionType) -> Definition:
    code = function.__code__
    current = _current_lines(function)
    for lines in (_remembered.get(code.co_filename), current):
        text = "".join(lines or ())
        if text and _compiles_to(text, code) and (found := _find(_parse(text), code)):
            return found
    if current:
        raise KernelError(
            f"{code.co_filename} has changed since {code.co_name} was imported: "
            "reload the module or restart Python"
        )
    raise KernelError(
        f"the source of {code.co_name} is not available, as happens with exec, python -c and "
        "the plain prompt: define it in a .py file or a notebook cell"
    )


def _current_lines(function: FunctionType) -> list[str]:
    file = function.__code__.co_filename
    linecache.checkcache(file)
    # With module globals, linecache would answer for "<string>" with the calling module's text.
    return linecache.getlines(file, None if file.startswith("<") else function.__globals__)


@functools.lru_cache(maxsize=16)
def _parse(text: str) -> ast.Module:
    return ast.parse(text)


def _compiles_to(text: str, code: CodeType) -> bool:
    """Whether the text is what the code came from. Only a file edited meanwhile is in doubt."""
    file = code.co_filename
    if not os.path.isfile(file) or os.path.getmtime(file) < _IMPORTED_AT:
        return True
    try:
        return code in _code_objects(compile(text, file, "exec", dont_inherit=True))
    except SyntaxError:
        return False


def _code_objects(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _code_objects(constant)


def _find(module: ast.Module, code: CodeType) -> Definition | None:
    # Several lambdas can share a line; the instructions' positions tell them apart.
    places = {(line, column) for line, _, column, end in code.co_positions() if end}
    for node in ast.walk(module):
        if isinstance(node, ast.FunctionDef) and node.name == code.co_name:
            if min(part.lineno for part in (node, *node.decorator_list)) == code.co_firstlineno:
                return node
        elif isinstance(node, ast.Lambda) and node.lineno == code.co_firstlineno:
            parts = (part for part in ast.walk(node.body) if isinstance(part, ast.expr))
            if code.co_name == "<lambda>" and places & {(p.lineno, p.col_offset) for p in parts}:
                return node
    return None
