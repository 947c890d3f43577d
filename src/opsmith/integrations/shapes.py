"""The shapes of a kernel's results, from those of its arguments.

The IR is run without its tensors. Whatever depends on a cell is unknown, and a loop runs only if a
shape depends on it. Numbers may be symbolic, like PyTorch's: they then need Python's operators.
"""

from __future__ import annotations

import contextlib
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from opsmith.ir import statements as s
from opsmith.ir import walk
from opsmith.ir.dtypes import BOOL
from opsmith.ir.evaluate import evaluate
from opsmith.ir.expressions import RESULTS, Const, Expr, Op, Tensor, Var
from opsmith.language.captures import Captures

Shape = tuple[Any, ...]
"""An extent is None if it depends on the data."""

_SYMBOLIC: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "floordiv", "mod")},
    **{name: getattr(operator, name) for name in ("lt", "le", "eq", "ne")},
    "min": min,
    "max": max,
}


class _Unknown(Exception):
    pass


class _Leaving(Exception):
    """Its argument is a label, or None for a return."""


def outcomes(
    function: s.Function, words: Sequence[Any], captures: Captures
) -> list[tuple[s.Result, dict[Tensor, Shape]]]:
    """Each result that the call may give, with its tensors' shapes. A word of None is unknown.

    A check that is sure to fail raises its exception here.
    """
    run = _Run(function, words, captures)
    with contextlib.suppress(_Leaving):
        run.body(function.body)
    return run.outcomes


class _Run:
    def __init__(self, function: s.Function, words: Sequence[Any], captures: Captures) -> None:
        self._captures = captures
        self._values = dict(zip(function.words, words, strict=True))
        self._returned = walk.returned(function.body)
        self._needed = _needed(function.body, self._returned)
        self._shapes: dict[Tensor, Shape] = {}
        self.outcomes: list[tuple[s.Result, dict[Tensor, Shape]]] = []

    def body(self, body: s.Body) -> None:
        for stmt in body:
            try:
                self._run(stmt)
            except _Unknown:
                if walk.exits([stmt]):  # Then the rest of the block may or may not run.
                    raise
                self._skim(stmt)
                if walk.terminates((stmt,)) and not isinstance(stmt, s.Loop):
                    raise _Leaving(None) from None

    def _run(self, stmt: s.Stmt) -> None:
        match stmt:
            case s.Let(var, value) | s.Assign(var, value):
                self._values[var] = self._known(value, var in self._needed)
            case s.Allocate(tensor, shape) if tensor in self._returned:
                self._shapes[tensor] = tuple(self._known(extent, True) for extent in shape)
            case s.Check():
                self._check(stmt)
            case s.Return(result):
                self.outcomes.append((result, dict(self._shapes)))
                raise _Leaving(None)
            case s.Exit(label):
                raise _Leaving(label)
            case s.If(condition, then, otherwise):
                insist = _matters(stmt, self._needed, self._returned) or walk.escapes([stmt])
                self.body(then if self._value(condition, insist) else otherwise)
            case s.Block(label, body):
                try:
                    self.body(body)
                except _Leaving as leaving:
                    if leaving.args[0] is not label:
                        raise
            case s.For() | s.Loop():
                self._loop(stmt)

    def _loop(self, loop: s.For | s.Loop) -> None:
        carried = (walk.assigned(loop.body) - walk.defined(loop.body)) & self._needed
        for trip in itertools.count():
            if all(self._values.get(var) is None for var in carried):
                raise _Unknown
            if isinstance(loop, s.For):
                if not trip:
                    start, stop = (self._value(x, True) for x in (loop.start, loop.stop))
                if not _decided(bool, start + trip < stop):
                    return
                self._values[loop.var] = start + trip
            self.body(loop.body)

    def _skim(self, stmt: s.Stmt) -> None:
        """Allow for any part of a statement running, any number of times."""
        assigned = walk.assigned([stmt])
        self._values |= dict.fromkeys(assigned | walk.defined([stmt]))
        for part in walk.statements([stmt]):
            if isinstance(part, s.Allocate) or (
                isinstance(part, s.Let) and part.var not in assigned
            ):
                self._run(part)
            elif isinstance(part, s.Return):
                self.outcomes.append((part.result, dict(self._shapes)))

    def _check(self, check: s.Check) -> None:
        exception, message, span = check.failure
        if self.outcomes or self._known(check.condition, False) is not False:
            return
        numbers = (self._known(value, True) for value in check.values)
        text = "".join(x if isinstance(x, str) else _shown(next(numbers)) for x in message)
        error = (exception if isinstance(exception, type) else self._captures[exception])(text)
        error.add_note(str(span))
        raise error

    def _known(self, expr: Expr, insist: bool) -> Any:
        try:
            return self._value(expr, insist)
        except _Unknown:
            return None

    def _value(self, expr: Expr, insist: bool) -> Any:
        """Testing a symbol ties a trace to the answer, so symbols count only if one insists."""
        match expr:
            case Const(number):
                return number
            case Var() if (value := self._values.get(expr)) is not None:
                if insist or _is_plain(value):
                    return value
            case Op("select", (test, then, otherwise)):
                return self._value(then if self._value(test, insist) else otherwise, insist)
            case Op(_, args):
                return _decided(_applied, expr, [self._value(arg, insist) for arg in args])
        raise _Unknown


def _applied(expr: Op, operands: list[Any]) -> Any:
    name = expr.name
    if not all(map(_is_plain, operands)) and name in _SYMBOLIC and expr.args[0].dtype.is_integer:
        result = _SYMBOLIC[name](*operands)
        return bool(result) if RESULTS.get(name) is BOOL else result
    pairs = zip(operands, expr.args, strict=True)
    numbers = [x if _is_plain(x) else float(x) if a.dtype.is_float else int(x) for x, a in pairs]
    return evaluate(name, numbers, expr.dtype)


def _decided(function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except RuntimeError:  # What PyTorch raises when asked about a size that comes from data.
        raise _Unknown from None


def _shown(number: Any) -> str:
    return "?" if number is None else str(number)


def _is_plain(number: object) -> bool:
    return isinstance(number, int | float)


def _matters(stmt: s.Stmt, needed: set[Var], returned: set[Tensor]) -> bool:
    """Whether a shape may depend on how the statement runs."""
    outer = walk.assigned([stmt]) - walk.defined([stmt])
    allocates = walk.allocated([stmt]) & returned
    return bool(outer & needed or allocates or walk.contains([stmt], s.Return))


def _needed(body: s.Body, returned: set[Tensor]) -> set[Var]:
    """The variables on which the shapes of some tensors depend."""
    needed: set[Var] = set()

    def inputs(stmts: Iterable[s.Stmt], steering: bool) -> Iterator[Expr]:
        for stmt in stmts:
            matters = _matters(stmt, needed, returned)
            defines = isinstance(stmt, s.Let) and stmt.var in needed
            if matters or defines or (steering and walk.exits([stmt])):
                yield from () if isinstance(stmt, s.Return) else walk.own_exprs(stmt)
                for inner in walk.bodies(stmt):
                    yield from inputs(inner, True)

    while more := walk.variables(*inputs(body, False)) - needed:
        needed |= more
    return needed
