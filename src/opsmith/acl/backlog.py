"""Work that is left to a thread in the background, in the order in which it was queued.

One queue serves all streams, since a kernel that is worth deferring already uses every core.
"""

from __future__ import annotations

import functools
import os
import queue
import threading
import time
from collections import deque
from collections.abc import Callable

_GRACE = 0.0005
"""Seconds in which a host that waits at once gets to the work first."""

jobs: deque[Callable[[], object]] = deque()
"""The first stays here while it runs. None of them raises."""
_running = threading.Lock()


def defer(job: Callable[[], object]) -> None:
    jobs.append(job)
    if len(jobs) == 1:
        _worker(os.getpid()).put(None)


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
def _worker(process: int) -> queue.SimpleQueue[None]:
    def work() -> None:
        while True:
            alarms.get()
            time.sleep(_GRACE)
            drain()

    alarms: queue.SimpleQueue[None] = queue.SimpleQueue()
    threading.Thread(target=work, name="opsmith-acl", daemon=True).start()
    return alarms


os.register_at_fork(before=drain)
