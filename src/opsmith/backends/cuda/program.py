"""How a compiled program and the runtime talk.

The host's part is called like a CPU's kernel, and reaches the device through `runtime.native.cuda`.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple, TypeVar

if TYPE_CHECKING:
    from opsmith.backends.llvm.values import Value

_Count = TypeVar("_Count", int, "Value")

ARCHITECTURES = (70, 75, 80, 86, 89, 90)
"""Code for one also runs on any later GPU."""
TARGETS = {f"sm_{number}": number for number in ARCHITECTURES}
PARAMETER_WORDS = 512
"""What the driver can pass to a launch."""
PIECE_BITS = 16
"""A failure's report has each of its numbers in pieces, in the low bits of as many words."""
PIECES = 64 // PIECE_BITS


class Program(NamedTuple):
    ptx: str
    launches: tuple[str, ...]
    """The names of its kernels, which the host's code knows by their positions."""


def report_words(values: _Count) -> _Count:
    """A word for the failure's number, then the pieces."""
    return 1 + PIECES * values
