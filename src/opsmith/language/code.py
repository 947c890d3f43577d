"""The statements that the front end has produced so far."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from opsmith.ir.dtypes import BOOL, I64
from opsmith.ir.expressions import FALSE, TRUE, ZERO, Const, Expr, Load, Tensor, Var, cast
from opsmith.ir.source import Failure, Path, Span
from opsmith.ir.statements import Allocate, Check, Let, Stmt, Store
from opsmith.ir.walk import is_stable, nodes
from opsmith.language.errors import KernelError
from opsmith.language.loops import Space
from opsmith.language.messages import Text
from opsmith.language.operations import map_numbers
from opsmith.language.scalars import Requirement, Scalar, scalar
from opsmith.language.views import NewTensor, View

MAX_STATEMENTS = 50_000
_MAX_REPEATED = 24


class Unreachable(Exception):
    """Control does not get past the statement just emitted."""


def is_repeatable(value: Expr) -> bool:
    """Whether to write a value out wherever it is used, which keeps subscripts easy to analyse."""
    parts = list(itertools.islice(nodes(value), _MAX_REPEATED + 1))
    small = len(parts) <= _MAX_REPEATED and all(part.dtype in (I64, BOOL) for part in parts)
    return (small or isinstance(value, Const | Var)) and is_stable(value)


class Code:
    def __init__(self, span: Span) -> None:
        self.body: list[Stmt] = []
        self.span = span
        self._count = 0

    def emit(self, *statements: Stmt) -> None:
        self.body += statements
        self.count()

    def count(self) -> None:
        """Count a statement, or an item of a comprehension, against the size of a kernel."""
        self._count += 1
        if self._count > MAX_STATEMENTS:
            raise KernelError(
                f"the kernel has more than {MAX_STATEMENTS} statements once its helpers are "
                "inlined and its comprehensions and loops over tuples are unrolled"
            )

    @contextmanager
    def nested(self) -> Iterator[list[Stmt]]:
        """Collect statements apart, up to the point where control can go no further."""
        outer, self.body = self.body, []
        try:
            with suppress(Unreachable):
                yield self.body
        finally:
            self.body = outer

    def stable(self, value: Expr, name: str = "t") -> Expr:
        if is_repeatable(value):
            return value
        var = Var(name, value.dtype)
        self.emit(Let(var, value))
        return var

    def kept(self, value: Any, name: str = "t") -> Any:
        """A value that is safe to use later and more than once."""

        def keep(x: Any) -> Any:
            return Scalar(self.stable(x.expr, name), x.weak) if isinstance(x, Scalar) else x

        return map_numbers(value, keep)

    def settled(self, value: Any) -> Any:
        """The result of an operation, once what the operation requires has been checked."""
        if isinstance(value, Space):
            self._require(value.requirements)
            bounds = tuple((self.stable(start), self.stable(stop)) for start, stop in value.bounds)
            terms = tuple(map(self.stable, value.terms))
            return replace(value, bounds=bounds, terms=terms, requirements=())
        return map_numbers(value, self._settled_number)

    def _settled_number(self, x: Any) -> Any:
        if not isinstance(x, Scalar) or not x.requirements:
            return x
        self._require(x.requirements)
        return Scalar(x.expr, x.weak)

    def _require(self, requirements: tuple[Requirement, ...]) -> None:
        for condition, exception, message in dict.fromkeys(requirements):
            self.check(condition, exception, Text(message))

    def check(self, condition: Expr, exception: type[BaseException] | Path, text: Text) -> None:
        if condition != TRUE:
            self.emit(Check(condition, Failure(exception, text.message, self.span), text.values))
        if condition == FALSE:
            raise Unreachable

    def load(self, cell: Load) -> Expr:
        return self.stable(cell, cell.tensor.name)

    def store(self, cell: Load, value: Expr) -> None:
        self.emit(Store(cell.tensor, cell.indices, cast(value, cell.dtype)))

    def allocate(self, tensor: Tensor, wanted: NewTensor) -> None:
        written = None if wanted.zeroed else tuple((ZERO, extent) for extent in wanted.shape)
        self.emit(Allocate(tensor, wanted.shape, self.span, written=written, like=wanted.like))

    def show(self, view: View) -> str:
        return f"the tensor {view.tensor.name}"


def as_local(value: Any) -> Any:
    """A literal that is given a name becomes an int64 or a float64, still weak."""
    return scalar(value) if isinstance(value, int | float) else value
