"""Text that mentions values which are known only when the kernel runs."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from opsmith.ir.expressions import Const, Expr
from opsmith.ir.source import Message, Placeholder
from opsmith.language.scalars import Scalar


class Formatted(NamedTuple):
    value: Scalar
    spec: str


class Text:
    """Strings, numbers and tuples of them, written one after another as `str` would."""

    description = "a string"

    def __init__(self, *parts: object) -> None:
        self._pieces = [piece for part in parts for piece in _pieces(part)]

    @property
    def message(self) -> Message:
        return tuple(
            piece if isinstance(piece, str) else Placeholder(piece.value.expr.dtype, piece.spec)
            for piece in self._pieces
        )

    @property
    def values(self) -> tuple[Expr, ...]:
        return tuple(piece.value.expr for piece in self._pieces if not isinstance(piece, str))

    def simplest(self) -> Text | str:
        return self if self.values else "".join(map(str, self.message))

    def __repr__(self) -> str:
        return "a string made at run time"

    def __add__(self, other: object) -> Text:
        return Text(self, other)

    def __radd__(self, other: object) -> Text:
        return Text(other, self)


def _pieces(part: object) -> Iterator[str | Formatted]:
    match part:
        case Text():
            yield from part._pieces
        case Scalar():
            yield from _pieces(Formatted(part, ""))
        case Formatted(value, spec):
            yield format(value, spec) if isinstance(value.expr, Const) else part
        case tuple():
            yield "("
            for position, item in enumerate(part):
                yield ", " if position else ""
                yield from _pieces(repr(item) if isinstance(item, str) else item)
            yield ",)" if len(part) == 1 else ")"
        case _:
            yield str(part)
