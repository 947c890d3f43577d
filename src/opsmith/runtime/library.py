"""The native runtime library: generated once, cached on disk, and linked once per process."""

from __future__ import annotations

import ctypes
import importlib
import os
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from opsmith.runtime import cache, limits, threads

if TYPE_CHECKING:
    from opsmith.backends.llvm.builder import Module
    from opsmith.backends.llvm.machine import Library
    from opsmith.backends.llvm.target import Target

# The modules of `runtime.native` whose `define` adds to the library.
_PARTS = (
    "interrupts", "threads", "memory", "clear", "frames", "arguments", "queue", "dlpack", "foreign",
    "streams", "watches", "variants", "call", "lists", "joins",
)  # fmt: skip
_GENERATORS = tuple(f"opsmith.runtime.native.{name}" for name in _PARTS)
# Exported functions with this prefix are called once after linking, in order and with the GIL.
_INITIALISER = "opsmith_initialise_"


class _Linked(NamedTuple):
    library: Library
    symbols: dict[str, int]


_linked: _Linked | None = None
_extensions: dict[str, dict[str, int]] = {}
_lock = threading.RLock()
# A child must not inherit the lock from a thread that it does not have.
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)


def library() -> Library:
    return _load().library


def symbols() -> dict[str, int]:
    """The address of each function and piece of storage that the library exports."""
    return dict(_load().symbols)


def extension(name: str) -> dict[str, int]:
    """The symbols that a module defines, linked on their own because few programs need them."""
    with _lock:
        if name not in _extensions:
            _extensions[name] = _linked_for_good(_image((name,)), symbols()).symbols
        return _extensions[name]


def generate(target: Target, generators: Sequence[str] = _GENERATORS) -> Module:
    from opsmith.backends.llvm.builder import Module

    module = Module(target)
    for name in generators:
        importlib.import_module(name).define(module)
    return module


def _load() -> _Linked:
    global _linked
    with _lock:
        if _linked is None:
            _linked = _link(_image(_GENERATORS))
        return _linked


def _image(generators: tuple[str, ...]) -> bytes:
    """A line of exported names, followed by the object code."""
    for image in cache.load(key := f"the runtime library of {generators}"):
        return image
    from opsmith.backends.llvm import machine, target

    module = generate(target.host(), generators)
    image = " ".join(module.exports()).encode() + b"\n" + machine.object_code(module)
    cache.store(key, image)
    return image


def _linked_for_good(image: bytes, imports: dict[str, int]) -> _Linked:
    from opsmith.backends.llvm.machine import Library

    header, _, code = image.partition(b"\n")
    names = header.decode().split()
    linked = Library(code, names, imports)
    # Workers, fork handlers and arrays' deallocators run this code even as the interpreter exits.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(linked))
    return _Linked(linked, {name: linked[name] for name in names})


def _link(image: bytes) -> _Linked:
    threads.get_num_threads()  # A bad setting is reported before anything is linked for good.
    linked, addresses = _linked_for_good(image, {})
    threads.attach(addresses)
    ctypes.c_uint64.from_address(addresses["opsmith_clock"]).value = (
        threading.main_thread().ident or 0
    )
    # Dask's workers set this limit on malloc, because memory that is kept counts against theirs.
    allowed = limits.setting("MALLOC_TRIM_THRESHOLD_")
    retained = min(1 << 30, limits.memory() // 16, 1 << 30 if allowed is None else allowed)
    ctypes.c_int64.from_address(addresses["opsmith_memory_limit"]).value = retained
    for name in addresses:
        if name.startswith(_INITIALISER):
            ctypes.PYFUNCTYPE(None)(addresses[name])()
    return _Linked(linked, addresses)
