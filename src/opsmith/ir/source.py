"""Positions in the user's source, and the failures that a compiled kernel can report."""

from __future__ import annotations

import linecache
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

from opsmith.ir.dtypes import DType
from opsmith.ir.evaluate import Number


class Span(NamedTuple):
    """A stretch of one line. Columns count UTF-8 bytes, as `ast` does."""

    file: str
    line: int
    start: int
    end: int

    @property
    def text(self) -> str:
        return linecache.getline(self.file, self.line).strip()

    def __str__(self) -> str:
        """The position, the line and carets under the span, laid out like a traceback."""
        heading = f'  File "{self.file}", line {self.line}'
        line = linecache.getline(self.file, self.line).rstrip().encode()
        before = line[: self.start].decode(errors="replace").lstrip()
        marked = line[self.start : self.end].decode(errors="replace")
        carets = " " * _width(before) + "^" * _width(marked)
        shown = self.text.replace("\t", " ")
        return f"{heading}\n    {shown}\n    {carets}" if line else heading


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)


class Placeholder(NamedTuple):
    """The place of a run-time value in a message."""

    dtype: DType
    spec: str = ""


Message = tuple[str | Placeholder, ...]


def render(message: Message, values: Iterable[Number]) -> str:
    remaining = iter(values)

    def text(part: str | Placeholder) -> str:
        if isinstance(part, str):
            return part
        value = next(remaining)
        # NumPy prints a float32 with no more digits than it has.
        return format(value, part.spec) if part.spec else str(part.dtype.numpy.type(value))

    return "".join(map(text, message))


Path = tuple[tuple[str, str | int], ...]
"""The way to an object outside a kernel: a "root" step, then "name", "attr" and "item" steps."""


class Failure(NamedTuple):
    """An exception to raise: a built-in class, or the path to one of the user's."""

    exception: type[BaseException] | Path
    message: Message
    span: Span
