"""Streams, and which of their work the host and other streams have waited for.

Work always runs in the order in which the host queued it, so results are right. Waiting is tracked
by counting, never by looking at what has run, so findings do not depend on timing.
"""

from __future__ import annotations

import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from opsmith.acl import backlog
from opsmith.acl.constants import Status
from opsmith.acl.findings import AclError, report
from opsmith.acl.memory import FREED, Block, Region

LARGE = 32 << 20
"""Work on this many bytes is left to the background."""
_DEPTH = 4096
"""How many uses of one block a stream keeps in mind, and how long the backlog may grow."""
_MAX_OVERLAP_WORK = 10_000

Use = tuple[Block, tuple[int, int, bool], str, np.ndarray]
"""A block; the span in it, and whether that is written; the argument's name; its cells."""
Clock = dict["Stream", int]


def use(name: str, region: Region, written: bool) -> Use:
    return region[0], (region[1], region[2], written), name, region[3]


class Work(NamedTuple):
    call: str
    run: Callable[[], object]
    uses: Sequence[Use]
    size: int | None
    """The bytes that it touches, or None if it cannot be deferred."""


class Stream:
    __slots__ = ("done", "fault", "queued", "seen", "unread", "uses")

    def __init__(self) -> None:
        self.queued = self.done = 0
        """How much work has been queued, and how much of it the host has waited for."""
        self.unread = 0
        """The position of the last copy to the host."""
        self.seen: Clock = {}
        self.uses: dict[Block, dict[tuple[int, int, bool], tuple[int, str, Use]]] = defaultdict(
            dict
        )
        self.fault: str | None = None

    def enqueue(self, work: Work) -> None:
        call, run, uses, size = work
        for each in uses:
            if each[0].freed:
                raise AclError(f"{each[2]} {FREED}")
        busy[self] = None
        if len(busy) > 1:
            report_race(call, uses, self)
        self.queued = position = self.queued + 1
        pending = self.uses
        for each in uses:
            pending[each[0]][each[1]] = position, call, each
        if not position % _DEPTH:
            self._forget()
        if backlog.jobs or size is None or size >= LARGE:
            if size is not None and len(backlog.jobs) < _DEPTH:
                return backlog.defer(functools.partial(self._perform, call, run))
            backlog.drain()
        return self._perform(call, run)

    def clock(self) -> Clock:
        return self.seen | {self: self.queued}

    def follow(self, clock: Clock) -> None:
        merged = {s: max(clock.get(s, 0), self.seen.get(s, 0)) for s in clock | self.seen}
        self.seen = {stream: count for stream, count in merged.items() if count > stream.done}

    def _perform(self, call: str, run: Callable[[], object]) -> None:
        try:
            run()
        except Exception as error:
            cause = " ".join([f"{type(error).__name__}: {error}", *getattr(error, "__notes__", ())])
            report(call, f"the kernel raised {cause}")
            self.fault = self.fault or f"{call} raised {cause}"

    def _forget(self) -> None:
        for uses in self.uses.values():
            for span in list(itertools.islice(uses, max(len(uses) - _DEPTH, 0))):
                del uses[span]


busy: dict[Stream, None] = {}
"""The streams with work that the host has not waited for."""


def wait_for(clock: Clock) -> None:
    backlog.drain()
    fault = None
    for stream, count in clock.items():
        if count > stream.done:
            stream.done, fault, stream.fault = count, fault or stream.fault, None
            if count == stream.queued:
                stream.uses.clear()
                del busy[stream]
    if fault:
        raise AclError(fault, Status.ACL_ERROR_RT_AICORE_EXCEPTION, quiet=True)


def report_race(call: str, uses: Sequence[Use], own: Stream | None = None) -> None:
    """Report the first clash with work that `own`, or else the host, has not waited for."""
    for stream in busy.keys() - {own}:
        assert stream is not None
        waited = max(stream.done, own.seen.get(stream, 0) if own else 0)
        for block, (low, high, writes), name, cells in uses:
            for (start, end, wrote), (position, by, other) in stream.uses.get(block, {}).items():
                if not (start < high and low < end and (wrote or writes) and position > waited):
                    continue
                if np.may_share_memory(cells, other[3], _MAX_OVERLAP_WORK):  # type: ignore[arg-type]
                    clash = (
                        f"{name} is memory that {by} {'writes' if wrote else 'reads'} as {other[2]}"
                    )
                    if own:
                        return report(call, f"{clash} on another stream: wait for an event first")
                    return report(call, f"{clash}, and that work is queued: synchronise first")
    return None


def forget(block: Block) -> None:
    for stream in busy:
        stream.uses.pop(block, None)
