"""How a compiled program and the runtime talk.

The host's part is `entry(words, session, answer)`, and returns a `Status`. For all that concerns
the device it calls `answer(session, number, record)`, with the number of a request and its words.
The first word of the record is for the reply.
"""

from __future__ import annotations

from typing import NamedTuple

from opsmith.ir.dtypes import DType
from opsmith.ir.source import Span

ARCHITECTURES = (70, 75, 80, 86, 89, 90)
"""Code for one also runs on any later GPU."""
TARGETS = {f"sm_{number}": number for number in ARCHITECTURES}
BATCH = "batch"
PIECE_BITS = 16
"""A failure's report has each of its numbers in pieces, in the low bits of as many words."""
PIECES = 64 // PIECE_BITS


class Allocation(NamedTuple):
    """Words: the shape. The address goes in the second word."""

    name: str
    dtype: DType
    order: tuple[int, ...]
    """The axes from the longest stride to the shortest."""
    is_output: bool
    cleared: bool
    span: Span


class Launching(NamedTuple):
    """Words: the blocks, then the kernel's parameters, of which the first is for the report."""

    name: str
    parameters: int
    report_words: int
    """None are needed if it cannot fail."""


class Reading(NamedTuple):
    """Words: the address of a cell, which is replaced by its value."""

    size: int


class Failing(NamedTuple):
    """Words: the numbers in the message."""

    failure: int
    values: int


class Made(NamedTuple):
    """In a result, what the request with this number allocated."""

    request: int


class Passed(NamedTuple):
    position: int


class Returning(NamedTuple):
    result: object
    """None, `Made`, `Passed`, or a plain tuple of results."""


Request = Allocation | Launching | Reading | Failing | Returning


class Program(NamedTuple):
    ptx: str
    requests: tuple[Request, ...]
    routines: bytes
    """Each launch's `DeviceRoutine` by name, pickled, to be compiled again as part of a batch."""
