"""Finding the syntax tree of a Python function, in text that is known to be what Python ran."""

from __future__ import annotations

import ast
import dis
import functools
import linecache
import os
import sys
import time
import warnings
from collections.abc import Container, Iterator
from importlib.machinery import SourceFileLoader
from types import CodeType, FunctionType

from opsmith.language.errors import KernelError

Definition = ast.FunctionDef | ast.Lambda

_IMPORTED_AT = time.time()
_MAX_VERSIONS = 16
_versions: dict[str, list[list[str]]] = {}


def remember(function: FunctionType) -> None:
    """Keep the text of the function's file, which may be edited before the function compiles."""
    lines, file = _current_lines(function), function.__code__.co_filename
    known = _versions.setdefault(file, [])
    if lines not in known:
        known.insert(0, lines)
        del known[_MAX_VERSIONS:]


def definition(function: FunctionType) -> Definition:
    code, current = function.__code__, _current_lines(function)
    file = code.co_filename
    texts = ["".join(lines) for lines in (*_versions.get(file, ()), current)]
    if file == "<string>":
        texts += sys.orig_argv[1:]  # The program of `python -c` is among them.
    for text in texts:
        if code in _compiled(text, file) and (found := _find(_parse(text), code)):
            return found
    if file != "<string>" and type(function.__globals__.get("__loader__")) is not SourceFileLoader:
        # Notebooks and import hooks, such as pytest's, do not compile the text as it stands.
        for text in texts:
            found = _find(_parse(text), code)
            if found and (_is_unedited(file) or _agrees(found, _compiled(text, file), code)):
                return found
    if current and file != "<string>":
        raise KernelError(
            f"{file} has changed since {code.co_name} was imported: "
            "reload the module or restart Python"
        )
    raise KernelError(
        f"the source of {code.co_name} is not available, as happens with exec and the plain "
        "prompt: define it in a .py file or a notebook cell"
    )


def _current_lines(function: FunctionType) -> list[str]:
    file = function.__code__.co_filename
    linecache.checkcache(file)
    # With module globals, linecache would answer for "<string>" with the calling module's text.
    return linecache.getlines(file, None if file.startswith("<") else function.__globals__)


@functools.lru_cache(maxsize=32)
def _parse(text: str) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text)
    except (SyntaxError, ValueError):
        return ast.Module([], [])


@functools.lru_cache(maxsize=32)
def _compiled(text: str, file: str) -> tuple[CodeType, ...]:
    try:
        with warnings.catch_warnings(action="ignore"):
            return tuple(_code_objects(compile(text, file, "exec", dont_inherit=True)))
    except (SyntaxError, ValueError):
        return ()


def _code_objects(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _code_objects(constant)


def _is_unedited(file: str) -> bool:
    return not os.path.isfile(file) or os.path.getmtime(file) < _IMPORTED_AT


def _agrees(tree: Definition, candidates: tuple[CodeType, ...], code: CodeType) -> bool:
    """Whether the code is one of the candidates, but for assertions, which pytest rewrites."""
    asserts = [node for node in ast.walk(tree) if isinstance(node, ast.Assert)]
    lines = {line for x in asserts for line in range(x.lineno, (x.end_lineno or x.lineno) + 1)}
    same_place = (c for c in candidates if c.co_firstlineno == code.co_firstlineno)
    return any(_steps(candidate, lines) == _steps(code, lines) for candidate in same_place)


def _steps(code: CodeType, skipped: Container[int]) -> set[tuple[object, ...]]:
    """What the instructions do and where, leaving out what depends on their offsets."""
    return {
        (step.positions, "" if isinstance(step.argval, CodeType) else step.argrepr)
        for inner in _code_objects(code)
        for step in dis.get_instructions(inner)
        if step.argrepr and step.opcode not in dis.hasjrel
        if step.positions and step.positions.lineno not in skipped
    }


def _find(module: ast.Module, code: CodeType) -> Definition | None:
    found: list[Definition] = []
    # Several lambdas can share a line; the instructions' positions tell them apart.
    places = {(line, column) for line, _, column, end in code.co_positions() if end}
    for node in ast.walk(module):
        if isinstance(node, ast.FunctionDef) and node.name == code.co_name:
            if min([node.lineno, *(x.lineno for x in node.decorator_list)]) == code.co_firstlineno:
                return node
        elif isinstance(node, ast.Lambda) and node.lineno == code.co_firstlineno:
            parts = (part for part in ast.walk(node.body) if isinstance(part, ast.expr))
            starts = {(part.lineno, part.col_offset) for part in parts}
            if code.co_name == "<lambda>" and places and places <= starts:
                found.append(node)
    return found[-1] if found else None  # Of nested lambdas, the innermost.
