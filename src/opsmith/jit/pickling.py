"""Pickling a kernel: by name if another process can import it, and otherwise with its source."""

from __future__ import annotations

import functools
import io
import linecache
import pickle
import sys
import weakref
from types import FunctionType
from typing import Any

import cloudpickle

from opsmith.jit.kernel import Kernel
from opsmith.jit.specialiser import lock
from opsmith.language import source

_MAX_KEPT_BYTES = 1 << 20
_received = weakref.WeakKeyDictionary[FunctionType, list[str]]()


def reduce(kernel: Kernel) -> str | tuple[Any, ...]:
    if _is_importable(kernel):
        return str(kernel.__qualname__)
    pickler = _Pickler(data := io.BytesIO())
    pickler.dump(kernel)
    # A second pickle shares the first's memo, so these are the very functions that it rebuilds.
    pickler.dump([(function, *_origin(function)) for function in pickler.functions])
    return _rebuilt, (data.getvalue(),)


def _is_importable(thing: Any) -> bool:
    module = None if thing.__module__ == "__main__" else sys.modules.get(thing.__module__)
    steps = thing.__qualname__.split(".")
    return (
        functools.reduce(lambda holder, name: getattr(holder, name, None), steps, module) is thing
    )


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Notes the functions that go by value. A kernel is compiled from their text."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.functions: list[FunctionType] = []

    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, Kernel) and not _is_importable(thing):
            return _blank, (type(thing), thing.function, thing._target), _attributes(thing)
        reduced = super().reducer_override(thing)
        if isinstance(thing, FunctionType) and reduced is not NotImplemented:
            self.functions.append(thing)
        return reduced


def _blank(kind: type[Kernel], function: FunctionType, target: str) -> Kernel:
    kernel: Kernel = kind.__new__(kind)
    Kernel.__init__(kernel, function, target=target)
    return kernel


def _attributes(kernel: Kernel) -> dict[str, Any]:
    """What was attached after the kernel was made, such as its backward kernel."""
    return {k: x for k, x in vars(kernel).items() if k == "_attached" or not k.startswith("_")}


def _origin(function: FunctionType) -> tuple[str, list[str]]:
    """The name and the lines of a function's file."""
    file = function.__code__.co_filename
    if function in _received:
        return file, _received[function]
    if file == "<string>" and sys.argv[:1] == ["-c"]:
        return file, sys.orig_argv[-len(sys.argv)].splitlines(keepends=True)
    return file, linecache.getlines(file, function.__globals__)


def _rebuilt(data: bytes) -> Kernel:
    """Each task on a worker may bring its own copy, which should not have to load the code anew."""
    return _kept(data) if len(data) <= _MAX_KEPT_BYTES else _loaded(data)


def _loaded(data: bytes) -> Kernel:
    unpickler = pickle.Unpickler(io.BytesIO(data))
    kernel: Kernel = unpickler.load()
    with lock:
        for origin in unpickler.load():
            _provide(*origin)
    return kernel


_kept = functools.lru_cache(maxsize=64)(_loaded)


def _provide(function: FunctionType, file: str, lines: list[str]) -> None:
    """Have the text remembered, and shown in messages if this process has no other."""
    function.__code__ = function.__code__.replace(co_filename=file)  # cloudpickle drops it.
    _received[function] = lines
    is_missing = file != "<string>" and not linecache.getlines(file)
    before = linecache.cache.pop(file, None)
    linecache.cache[file] = 0, None, lines, file
    source.remember(function)
    if before:
        linecache.cache[file] = before
    elif not is_missing:
        del linecache.cache[file]
