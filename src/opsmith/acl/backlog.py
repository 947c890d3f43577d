"""Work that is left to a thread in the background, in the order in which it was queued.

One queue serves all streams, since a kernel that is worth deferring already uses every core.
"""

from __future__ import annotations

import functools
import os
import threading
import time
from collections import deque
from collections.abc import Callable

_GRACE, _MAX_GRACE = 0.0005, 0.016
"""Seconds in which a host that waits at once gets to the work first."""

jobs: deque[Callable[[], None]] = deque()
"""The first stays here while it runs. None of them raises."""
_running = threading.Lock()


def defer(job: Callable[[], None]) -> None:
    jobs.append(job)
    if not (alarm := _alarm(os.getpid())).is_set():
        alarm.set()


def drain() -> None:
    """A caller that would have to wait does the work itself, which saves two hand-offs."""
    if jobs:
        with _running:
            while jobs:
                try:
                    jobs[0]()
                finally:  # An interrupt must not make it run twice.
                    jobs.popleft()


@functools.cache
def _alarm(process: int) -> threading.Event:
    alarm = threading.Event()
    threading.Thread(target=_watch, args=[alarm], name="opsmith-acl", daemon=True).start()
    return alarm


def _watch(alarm: threading.Event) -> None:
    """Each look takes a core from the kernel, so they get rarer while the host does the work."""
    grace = _GRACE
    while alarm.wait():
        time.sleep(grace)
        if jobs and not _running.locked():
            drain()
            grace = _GRACE
        else:
            grace = min(2 * grace, _MAX_GRACE)
        if not jobs:
            alarm.clear()
            if jobs:  # One came just before that.
                alarm.set()


os.register_at_fork(before=drain)
