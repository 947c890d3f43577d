"""How a compiled kernel and its caller talk.

A kernel is `entry(words, frame)`, and returns a `Status`. It gets outputs from the caller, and
reports failures, through the runtime library's functions on the frame.
"""

from __future__ import annotations

import enum

from opsmith.backends.llvm.records import Field, Record

ENTRY = "entry"
MAX_VALUES = 512
MAX_OUTPUTS = 128
REHEARSAL = 1
INTERRUPTED = 1 << 32
"""The failure of a kernel during which Python raised, as a signal handler may."""
BEYOND_CACHE = 24 << 20
"""Bytes of a result that would not be in the cache by the time they are read."""


class Status(enum.IntEnum):
    DONE = 0
    FAILED = 1
    DECLINED = 2
    SUFFICED = 3
    READY = 4


class Item(enum.IntEnum):
    """A result is written in prefix order, as pairs of words: one of these and a payload.

    The kinds that hold a number have its dtype in their second byte.
    """

    NONE = 0
    TUPLE = 1
    ARGUMENT = 2
    OUTPUT = 3
    WEAK = 4
    STRONG = 5


class Environment(Record):
    """What the function for a `Parallel`'s chunks is given. The values that it uses follow."""

    frame = Field()
    first_chunk = Field()
    is_long_launch = Field()


class Frame(Record):
    thread_state = Field()  # Nonzero while Python's lock is released.
    queue = Field()  # Where to put deferrable work; 0 to do it now; or REHEARSAL.
    stream = Field()  # Where a GPU's work goes.
    launches = Field()  # The driver's handle for each of the variant's.
    output_count = Field()
    mutex = Field()
    failed_chunk = Field()
    failure = Field()
    raised = Field(3)  # As `PyErr_Fetch` gives it.
    values = Field(MAX_VALUES)  # The result, or the numbers in the failure's message.
    outputs = Field(MAX_OUTPUTS)
