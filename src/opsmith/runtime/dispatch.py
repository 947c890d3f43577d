"""Python's side of the native call path: objects that CPython calls without running bytecode."""

from __future__ import annotations

import ctypes
import enum
import functools
import importlib
from array import array
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from opsmith.ir.dtypes import BF16, DType
from opsmith.language.captures import MISSING, Watch
from opsmith.language.signature import Parameter
from opsmith.runtime import library

MAX_KEY_WORDS = 1024
MAX_WORDS = 4096
MAX_PARAMETERS = 256
LONG_LIST = 9

BYTES_CONTENTS = bytes.__basicsize__ - 1
TUPLE_ITEMS = tuple.__basicsize__  # Python 3.14 keeps a tuple's hash before its items.

_VECTORCALL_SLOT = 16
TYPE_FLAGS = 168
_HAVE_VECTORCALL, _BASETYPE = 1 << 11, 1 << 10
_MEMBERS_SLOT, _SSIZE_MEMBER, _READ_ONLY = 72, 19, 1


class Tag(enum.IntEnum):
    """The low byte of a word of a call's key, which holds all that code is compiled for."""

    ARRAY = 0  # Higher bytes: dtype, rank, and whether the bytes are swapped.
    WEAK = 1  # Higher byte: dtype.
    STRONG = 2
    TUPLE = 3  # Higher bytes: the length. The items follow.
    OBJECT = 4  # Its address follows.
    INTEGER = 5  # The value of a `Constant` follows.
    FLOAT = 6


class Mode(enum.IntFlag):
    RUN = 0
    WATCH = 1  # Pass over variants whose captures may have changed.
    REHEARSE = 2
    LISTS = 4


class Outcome(enum.IntEnum):
    """What native code returns in place of an object."""

    MISSED = 1  # No variant suits.
    READY = 2  # The checks passed, and nothing was done.


NO_DEFAULT = object()


class DeviceArray(np.ndarray[Any, Any]):
    """Describes memory on a GPU. NumPy would crash on the cells, so users never get one."""

    __slots__ = ()
    __array_ufunc__ = None  # type: ignore[assignment]

    def __repr__(self) -> str:
        """For debuggers and tracebacks, which show a frame's variables."""
        return f"<{self.dtype} tensor of shape {self.shape} on a GPU>"

    __str__ = __repr__


def address(record: bytes) -> int:
    return id(record) + BYTES_CONTENTS


def items_address(items: tuple[Any, ...]) -> int:
    """A tuple's items are a record of their addresses."""
    return id(items) + TUPLE_ITEMS


def words(values: Iterable[int]) -> bytes:
    return array("q", values).tobytes()


def parameter_table(
    parameters: Sequence[Parameter], unnamed: int, positional: int, lists: bool
) -> bytes:
    """A `Parameters` record. The caller keeps the names and defaults alive."""
    rows = [
        (id(p.name), 0 if p.default is NO_DEFAULT else id(p.default), p.constant, p.output)
        for p in parameters
    ]
    return words(
        [len(parameters), unnamed, positional, lists, *(word for row in rows for word in row)]
    )


class _Member(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("type", ctypes.c_int),
        ("offset", ctypes.c_ssize_t),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


class _Slot(ctypes.Structure):
    _fields_ = (("slot", ctypes.c_int), ("value", ctypes.c_void_p))


class _Spec(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("size", ctypes.c_int),
        ("itemsize", ctypes.c_int),
        ("flags", ctypes.c_uint),
        ("slots", ctypes.c_void_p),
    )


_MEMBERS = (_Member * 2)(
    _Member(b"__vectorcalloffset__", _SSIZE_MEMBER, _VECTORCALL_SLOT, _READ_ONLY)
)
_SLOTS = (_Slot * 2)(_Slot(_MEMBERS_SLOT, ctypes.addressof(_MEMBERS)))
_SPEC = _Spec(b"opsmith.Native", _VECTORCALL_SLOT + 8, 0, _BASETYPE, ctypes.addressof(_SLOTS))
_from_spec = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p)(
    ("PyType_FromSpec", ctypes.pythonapi)
)
_Native: Any = _from_spec(ctypes.addressof(_SPEC))


class NativeCallable(_Native):  # type: ignore[misc]
    """Once `_enter_at` has run, calls go to machine code, which may pass them on to `__call__`."""

    __slots__ = ()

    def __init_subclass__(cls) -> None:
        # Python withholds this flag from a class that defines `__call__`.
        flags = ctypes.c_ulong.from_address(id(cls) + TYPE_FLAGS)
        if flags.value != cls.__flags__:
            raise ImportError("Opsmith needs a standard 64-bit build of CPython")
        flags.value |= _HAVE_VECTORCALL

    def _enter_at(self, vectorcall: int) -> None:
        ctypes.c_int64.from_address(id(self) + _VECTORCALL_SLOT).value = vectorcall


class Dispatcher(NativeCallable):
    """Once `go_native` has run, calls try each variant, and come to `__call__` only if none suits.

    `_variants` has pairs of a `Variant` record and the object that owns it, whose `exception`
    method makes what a failure raises. `_on_long_list`, if it is set, takes the calls on the CPU
    whose first argument has `LONG_LIST` arrays or more. It may give NotImplemented.
    """

    # Native code reads these, after the call slot. Python lays them out in alphabetical order.
    __slots__ = ("_on_long_list", "_parameters", "_variants")

    def _borrowing(self, arguments: tuple[Any, ...]) -> Any:
        """A call on a library's tensors, one for each parameter, or NotImplemented if unusual."""
        return function("opsmith_borrowing", 2)(self, arguments)

    def go_native(self) -> None:
        self._enter_at(_symbols()["opsmith_vectorcall"])


def invoke(
    table: bytes,
    arguments: tuple[Any, ...],
    variants: tuple[Any, ...],
    mode: Mode,
    stream: bytes | None,
) -> Any:
    """The result of the first variant that suits, NotImplemented if none does, or READY.

    For lists, ~n instead of NotImplemented names the position that no variant suits.
    """
    return function("opsmith_invoke", 5)(table, arguments, variants, mode, stream)


def describe(
    table: bytes, arguments: tuple[Any, ...], arrays: tuple[Any, ...]
) -> tuple[array[int], array[int]] | None:
    """The key and the words of a call, with some captured arrays. None if they pass a limit."""
    found = function("opsmith_describe", 3)(table, arguments, arrays)
    return found and (array("q", found[0]), array("q", found[1]))


def end_to_end(arrays: tuple[Any, ...], axis: int, out: Any) -> Any:
    """None unless all are arrays that kernels take, and agree in their extents but along an axis.

    Otherwise a list of where each starts and the last ends, a list with an array of each dtype, and
    whether any may overlap `out`.
    """
    return function("opsmith_end_to_end", 3)(arrays, axis, out)


def watch_table(watches: Iterable[Watch]) -> bytes:
    """`Watch` records. The caller keeps the objects alive."""
    return words(
        word
        for access, holder, key, found in watches
        for word in (access, id(holder), id(key), 0 if found is MISSING else id(found))
    )


def holds(table: bytes) -> bool:
    """Whether each watch of a table still finds what it did."""
    return bool(function("opsmith_holds", 1)(table))


@functools.cache
def register(dtype: DType) -> None:
    """Make sure that native code knows a dtype. Only bfloat16 waits until it is met."""
    if dtype is BF16:
        _teach(dtype, dtype.numpy)


def _teach(dtype: DType, descriptor: np.dtype[Any]) -> None:
    teach = ctypes.PYFUNCTYPE(None, ctypes.c_int64, ctypes.py_object, ctypes.py_object)
    teach(library.symbols()["opsmith_register"])(dtype, descriptor, descriptor.type)


@functools.cache
def _symbols() -> dict[str, int]:
    symbols = library.symbols()
    connect = ctypes.PYFUNCTYPE(None, *[ctypes.py_object] * 2)(symbols["opsmith_connect_numpy"])
    connect(importlib.import_module("numpy._core._multiarray_umath")._ARRAY_API, DeviceArray)
    # C's long long and long are different types to NumPy, even where both have 64 bits.
    _teach(DType.int64, np.dtype(np.longlong))
    _teach(DType.uint64, np.dtype(np.ulonglong))
    for dtype in DType:
        if dtype is not BF16:
            _teach(dtype, dtype.numpy)
    return symbols


@functools.cache
def function(name: str, parameters: int) -> Any:
    """One of the library's, which takes and gives Python objects."""
    return ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.py_object] * parameters)(_symbols()[name])
