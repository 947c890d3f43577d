"""The statements of a function that is scheduled for a GPU.

What is outside every `Launch` runs on the host, where a load waits for the device.
"""

from __future__ import annotations

from dataclasses import dataclass

from opsmith.ir.expressions import Expr, Var
from opsmith.ir.source import Span
from opsmith.ir.statements import Allocate, Assign, Parallel, Stmt, Store

BLOCK = 256
WARP = 32
"""The threads in each. A team is a whole block, or a power of two that divides a warp."""
PACKET_BYTES = 16
"""The widest access. Every allocation is aligned to it."""
NOWHERE = Span("<opsmith>", 0, 0, 0)
"""For what the compiler allocates with no line in mind."""


@dataclass(frozen=True, kw_only=True)
class Launch(Parallel):
    """Run the body on each thread of `count` blocks. `var` numbers the threads of all of them."""

    width: Expr
    """The threads in a team."""
    item: Var
    """Of the threads that fail, the one in which this is least is reported."""


@dataclass(frozen=True)
class Barrier(Stmt):
    """Wait for the whole team, and see what it has stored."""


@dataclass(frozen=True)
class Combine(Assign):
    """Give every thread of the team the same total of their values, in a fixed order."""

    op: str


@dataclass(frozen=True)
class Shared(Allocate):
    """A tensor of constant shape that a block shares. In a launch, others are a thread's own."""


@dataclass(frozen=True)
class Move(Store):
    """Copy adjacent cells, starting at the one that `value` loads, and aligned to `move_width`."""

    cells: int


@dataclass(frozen=True)
class Atomic(Store):
    """Combine an integer into a cell, as other threads may be doing."""

    op: str


def move_width(size: int) -> int:
    """The bytes in each of the accesses that copy `size` bytes."""
    return min(size & -size, PACKET_BYTES)
