"""Functions whose usual case runs in machine code.

Python decides everything once. `native/shortcuts.py` repeats a decision when the arguments describe
the same thing again, even through new handles, and passes every other call to Python.
"""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from opsmith.acl import backlog, memo, ordering
from opsmith.acl.guard import lock
from opsmith.acl.handles import Handles
from opsmith.runtime import library
from opsmith.runtime.dispatch import NativeCallable

Tables = tuple[Handles[Any], ...]
"""Where an argument is looked up: nowhere if it is a value, and in a second table for a list."""


class Making(NamedTuple):
    """For a function that adds to a table something that depends on its arguments alone."""

    table: Handles[Any]
    handles: Iterator[int]
    arguments: tuple[Tables, ...]
    known: object = memo.known


class Made(NamedTuple):
    """What the memo has under the key of such a call."""

    thing: Any
    workspace_size: int | None
    """None unless the thing is an executor."""
    owner: Shortcut
    """Its id starts the key."""


class Destroying(NamedTuple):
    table: Handles[Any]
    acquire: object = lock.acquire
    release: object = lock.release


class Launch(NamedTuple):
    """What the memo has under a `Call` that can run at once."""

    work: ordering.Work
    finish: Callable[..., None] | None
    """Takes the stream, the arguments of the first phase and the kernel's result."""
    kernel: Callable[..., Any]
    values: tuple[Any, ...]
    keywords: tuple[str, ...]
    """The names of the last values."""


class Queueing(NamedTuple):
    """For the second phase of an operator, and for waiting."""

    streams: Handles[ordering.Stream]
    thread: object
    """Its `null_stream` is the calling thread's, if that has a device."""
    executors: Handles[Any] | None = None
    name: str = ""
    attribute: str = "null_stream"
    known: object = memo.known
    recent: object = ordering.recent
    busy: object = ordering.busy
    jobs: object = backlog.jobs
    failed: object = ordering.failed
    acquire: object = lock.acquire
    release: object = lock.release


class Shortcut(NativeCallable):
    __slots__ = ("__dict__", "_parts")  # Machine code reads the parts, after the call slot.

    def __init__(self, entry: str, parts: Any, python: Callable[..., Any]) -> None:
        functools.update_wrapper(self, python)
        self._entry, self._parts, self._python = entry, parts, python

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if entry := self._entry:
            self._enter_at(symbols()[f"opsmith_acl_{entry}"])
            self._entry = ""
        return self._python(*args, **kwargs)

    def __repr__(self) -> str:
        return f"<function {self.__name__}>"

    def __reduce__(self) -> str:
        """A copy of it is itself, as with any function."""
        return str(self.__name__)


class _Maker(Shortcut):
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        with lock:
            era, key = memo.era, None if kwargs else _key_of()(self, args)
            result = Shortcut.__call__(self, *args, **kwargs)
            if key and era == memo.era:
                size, handle = result if type(result) is tuple else (None, result)
                made = Made(thing := self._parts.table[handle], size, self)
                memo.remember(key, made, 0 if size is None else len(thing[0].views))
            return result


Wrapper = Callable[[Callable[..., Any]], Shortcut]


def creating(table: Handles[Any]) -> Wrapper:
    return functools.partial(_Maker, "make", Making(table, table.handles, ()))


def planning(executors: Handles[Any], arguments: tuple[Tables, ...]) -> Wrapper:
    return functools.partial(_Maker, "make", Making(executors, executors.handles, arguments))


def destroying(table: Handles[Any]) -> Wrapper:
    return functools.partial(Shortcut, "destroy", Destroying(table))


def launching(parts: Queueing) -> Wrapper:
    return functools.partial(Shortcut, "launch", parts)


def waiting(parts: Queueing) -> Wrapper:
    return functools.partial(Shortcut, "wait", parts)


def symbols() -> dict[str, int]:
    return library.extension("opsmith.acl.native")


@functools.cache
def _key_of() -> Callable[[Shortcut, tuple[Any, ...]], bytes | None]:
    return ctypes.PYFUNCTYPE(*[ctypes.py_object] * 3)(symbols()["opsmith_acl_key"])
