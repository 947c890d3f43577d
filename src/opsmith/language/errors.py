"""Mistakes in a kernel, reported against the user's source."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from opsmith.ir.source import Span


class KernelError(Exception):
    """A kernel that cannot be compiled. The text gives the cause, the fix and the line."""

    def __init__(self, message: str, *spans: Span) -> None:
        super().__init__(message, *spans)

    def __str__(self) -> str:
        return "\n".join(map(str, self.args))

    @property
    def spans(self) -> tuple[Span, ...]:
        return self.args[1:]

    def at(self, span: Span) -> KernelError:
        """The same error with one more position: its own, or that of a call leading to it."""
        return type(self)(*self.args, span)


class KernelTypeError(KernelError, TypeError):
    """A wrong argument or operand."""


class KernelIndexError(KernelError, IndexError):
    """A subscript that is wrong whatever the arguments hold."""


class KernelNameError(KernelError, NameError):
    """A name with no value."""


@contextmanager
def within_python_depth() -> Iterator[None]:
    """Trees are walked by recursion, so Python's limit on that is the limit on their depth."""
    try:
        yield
    except RecursionError:
        raise KernelError(
            "the kernel is nested too deeply: split long expressions and chains of `elif`"
        ) from None
