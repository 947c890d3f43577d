"""Streams, and which of their work the host and other streams have waited for.

Work always runs in the order in which the host queued it, so results are right. Waiting is tracked
by counting, never by looking at what has run, so findings do not depend on timing.
"""

from __future__ import annotations

import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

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

Use = tuple[str, Region, bool]
"""The argument's name, its memory, and whether that is written."""
Work = tuple[str, Callable[[], object], Sequence[Use], int | None]
"""The call's name, what it does, its uses, and their bytes, or None if it cannot be deferred."""
Clock = dict["Stream", int]
_Spans = dict[tuple[int, int, bool], tuple[int, str, Use]]
"""For some bytes of a block, read or written: the position, the call and the use of the latest."""


class Stream:
    __slots__ = ("_log", "_spans", "done", "fault", "queued", "resized", "seen", "unread")

    def __init__(self) -> None:
        self.queued = self.done = 0
        """How much work has been queued, and how much of it the host has waited for."""
        self.unread = 0
        """The position of the last copy to the host."""
        self.resized: dict[int, tuple[str, int]] = {}
        """For the handle of a tensor, the call that gave it its shape, and that call's position."""
        self.seen: Clock = {}
        self.fault: str | None = None
        # Uses are sorted by block only when someone asks, which after a wait no one does.
        self._log: list[tuple[int, str, Sequence[Use]]] = []
        self._spans: dict[Block, _Spans] = defaultdict(dict)

    def enqueue(self, work: Work) -> None:
        call, run, uses, size = work
        for name, region, _ in uses:
            if region.block.freed:
                raise AclError(f"{name} {FREED}")
        _catch_up()
        self.note(work)
        if len(busy) > 1:
            report_race(call, uses, self)
        if backlog.jobs or size is None or size >= LARGE:
            if size is not None and len(backlog.jobs) < _DEPTH:
                return backlog.defer(functools.partial(self._perform, call, run))
            backlog.drain()
        return self._perform(call, run)

    def note(self, work: Work) -> None:
        busy[self] = None
        self.queued = position = self.queued + 1
        self._log.append((position, work[0], work[2]))
        if not position % _DEPTH:
            self._forget_the_oldest()

    def fail(self, call: str, error: Exception) -> None:
        cause = " ".join([f"{type(error).__name__}: {error}", *getattr(error, "__notes__", ())])
        report(call, f"the kernel raised {cause}")
        self.fault = self.fault or f"{call} raised {cause}"

    def spans(self) -> dict[Block, _Spans]:
        for position, call, uses in self._log:
            for use in uses:
                _, (block, low, high, _), written = use
                self._spans[block][low, high, written] = position, call, use
        self._log.clear()
        return self._spans

    def settle(self) -> None:
        """The host has waited for all of its work."""
        self._log.clear()
        self._spans.clear()
        self.resized.clear()
        del busy[self]

    def clock(self) -> Clock:
        _catch_up()
        return self.seen | {self: self.queued}

    def follow(self, clock: Clock) -> None:
        merged = {s: max(clock.get(s, 0), self.seen.get(s, 0)) for s in clock | self.seen}
        self.seen = {stream: count for stream, count in merged.items() if count > stream.done}

    def _perform(self, call: str, run: Callable[[], object]) -> None:
        try:
            run()
        except Exception as error:
            self.fail(call, error)

    def _forget_the_oldest(self) -> None:
        tables: list[dict[Any, Any]] = [self.resized, *self.spans().values()]
        for table in tables:
            for key in list(itertools.islice(table, max(len(table) - _DEPTH, 0))):
                del table[key]


busy: dict[Stream, None] = {}
"""The streams with work that the host has not waited for."""
recent: list[Any] = []
"""A stream, and then work that machine code has run on it, which the stream has yet to note.

After work that gave a tensor its shape comes a pair: the tensor's handle, and the call.
"""


def unsettled() -> list[Stream]:
    _catch_up()
    return list(busy)


def _catch_up() -> None:
    taken: list[Any] = []
    taken += recent  # Nothing here collects garbage, whose finalisers might catch up first.
    recent.clear()
    if not taken:
        return
    stream, *entries = taken
    latest = {id(each): each for each in reversed(entries)}  # Only the last repeat matters.
    for entry in reversed(latest.values()):
        if isinstance(entry[0], int):
            stream.resized[entry[0]] = entry[1], stream.queued
        else:
            stream.note(entry)


def note_resize(stream: Stream, tensor: int, call: str) -> None:
    entries = [stream, (tensor, call)]
    if recent:
        del entries[0]
    recent.extend(entries)


def failed(stream: Stream, call: str, error: BaseException) -> None:
    """The last of the recent work raised this."""
    if not isinstance(error, Exception):
        raise error
    _catch_up()
    stream.fail(call, error)


def wait_for(clock: Clock) -> None:
    backlog.drain()
    fault = None
    for stream, count in clock.items():
        if count > stream.done:
            stream.done, fault, stream.fault = count, fault or stream.fault, None
            if count == stream.queued:
                stream.settle()
    if fault:
        raise AclError(fault, Status.ACL_ERROR_RT_AICORE_EXCEPTION, quiet=True)


def report_race(call: str, uses: Sequence[Use], own: Stream | None = None) -> None:
    """Report the first clash with work that `own`, or else the host, has not waited for."""
    for stream in (each for each in unsettled() if each is not own):
        waited, spans = max(stream.done, own.seen.get(stream, 0) if own else 0), stream.spans()
        for name, (block, low, high, cells), writes in uses:
            for position, by, (other, earlier, wrote) in spans.get(block, {}).values():
                meets = earlier.low < high and low < earlier.high
                if not (meets and (wrote or writes) and position > waited):
                    continue
                if np.may_share_memory(cells, earlier.cells, _MAX_OVERLAP_WORK):  # type: ignore[arg-type]
                    clash = (
                        f"{name} is memory that {by} {'writes' if wrote else 'reads'} as {other}"
                    )
                    if own:
                        return report(call, f"{clash} on another stream: wait for an event first")
                    return report(call, f"{clash}, and that work is queued: synchronise first")
    return None


def forget(block: Block) -> None:
    for stream in unsettled():
        stream.spans().pop(block, None)
