"""What surrounds each call that runs in Python."""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from opsmith.acl.findings import AclError

_P = ParamSpec("_P")
_T = TypeVar("_T")

lock = threading.RLock()
os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)


def guarded(name: str, body: Callable[_P, _T]) -> Callable[_P, _T]:
    """It runs alone, and its error is recorded under `name`."""

    @functools.wraps(body)
    def call(*args: _P.args, **kwargs: _P.kwargs) -> _T:
        with lock:
            try:
                return body(*args, **kwargs)
            except AclError as error:
                error.record(name)
                raise

    call.__name__ = call.__qualname__ = name
    return call
