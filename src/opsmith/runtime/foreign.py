"""Other libraries' tensors as NumPy arrays, and the telling of native code how to read them."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from opsmith.ir.dtypes import BF16, BOOL, DType
from opsmith.runtime import dispatch, library

_READ_ONLY, _COPIED = 1, 2
_FLAGS, _TENSOR = 24, 32  # Offsets in a DLManagedTensorVersioned.

_capsule_is = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_IsValid", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)

_records: dict[type, bytes] = {}
_libraries: list[Library] = []  # A record holds only the addresses of a library's functions.


class Allocator(NamedTuple):
    """As `cuda.records.Allocator` describes."""

    empty: Callable[[tuple[int, ...], tuple[int, ...], Any], Any]
    dtypes: tuple[Any, ...]
    exhausted: type[Exception]
    device: Callable[[], int] | None = None
    stream: Callable[[int], int] | None = None


@dataclass(frozen=True)
class Library:
    """Tensors that native code borrows. The functions are called there, so they should be C's."""

    types: tuple[type, ...]
    """Exact types. Unless there is `describe`, the first has DLPack's C exchange interface, or one
    slot, holding an array."""
    modes: tuple[tuple[Callable[[], object], object], ...] = ()
    """Questions, each with the very object that answers it when a call needs no Python."""
    is_lazy: Callable[[Any], bool] | None = None
    """Whether a tensor's values are not simply what its memory holds."""
    is_tracked: Callable[[Any], bool] | None = None
    is_tracking: Callable[[], bool] | None = None
    """When both hold, the call must be recorded for its gradient."""
    on_write: Callable[[tuple[Any]], object] | None = None
    describe: Callable[[Any], tuple[int, int, Any, tuple[int, ...], tuple[int, ...]]] | None = None
    """A CUDA tensor's device, address, NumPy dtype, shape and strides in bytes."""
    on_gpu: Allocator | None = None

    def register(self) -> None:
        """From now on, calls on these tensors skip Python."""
        if self not in _libraries:
            _libraries.append(self)
            _records.update(dict.fromkeys(self.types, self._record))
            ctypes.c_int64.from_address(library.symbols()["opsmith_libraries"]).value = id(_records)

    def view(self, tensor: Any) -> np.ndarray[Any, Any] | None:
        return _with_bfloat16(lambda: dispatch.function("opsmith_view", 2)(tensor, self._record))

    def wrap(self, array: np.ndarray[Any, Any]) -> Any:
        return dispatch.function("opsmith_restore", 2)(array, self._record)

    @cached_property
    def _record(self) -> bytes:
        first, exchange = self.types[0], 0
        if not self.describe and (capsule := getattr(first, "__dlpack_c_exchange_api__", None)):
            exchange = _capsule_pointer(capsule, b"dlpack_exchange_api")
            _require_version_1(exchange)
        slot = 0 if exchange or self.describe else _slot_offset(first)
        functions = self.is_lazy, self.is_tracked, self.is_tracking, self.on_write, self.describe
        addresses = (0 if function is None else id(function) for function in functions)
        allocator = dispatch.items_address(self.on_gpu) if self.on_gpu else 0
        return dispatch.words([exchange, id(first), slot, id(self.modes), *addresses, allocator])


def touch(array: np.ndarray[Any, Any]) -> None:
    """Tell the library that lent an array, if one did, that Python has written it."""
    dispatch.function("opsmith_touch", 1)(array)


def from_dlpack(name: str, tensor: Any, **options: Any) -> np.ndarray[Any, Any]:
    """A view, writable only if the producer says so. NumPy's own function lacks bfloat16."""
    capsule, address, writable = _export(tensor, **options)
    view = dispatch.function("opsmith_view_described", 3)
    if (array := _with_bfloat16(lambda: view(address, capsule, writable))) is None:
        raise unreadable(name, getattr(tensor, "dtype", "an unknown dtype"))
    return array


def _export(tensor: Any, **options: Any) -> tuple[object, int, bool]:
    """A capsule, the address of its DLTensor, and whether that may be written.

    The capsule is left unconsumed, so it frees the tensor when it is dropped.
    """
    try:
        capsule = tensor.__dlpack__(max_version=(1, 3), **options)
    except TypeError:  # The protocol's way to meet a producer from before version 1.
        capsule = tensor.__dlpack__(**options)
    if _capsule_is(capsule, b"dltensor_versioned"):
        _require_version_1(managed := _capsule_pointer(capsule, b"dltensor_versioned"))
        flags = ctypes.c_uint64.from_address(managed + _FLAGS).value
        return capsule, managed + _TENSOR, not flags & (_READ_ONLY | _COPIED)
    return capsule, _capsule_pointer(capsule, b"dltensor"), False


def type_code(dtype: DType) -> int:
    """A DLDataType."""
    family = 6 if dtype is BOOL else 4 if dtype is BF16 else 2 if dtype.is_float else None
    return (int(not dtype.is_signed) if family is None else family) | dtype.bits << 8 | 1 << 16


def unreadable(name: str, dtype: object) -> TypeError:
    return TypeError(f"{name} has dtype {dtype}, which kernels do not take")


def _slot_offset(kind: type) -> int:
    """Slots come first in an object, after its head."""
    assert len(set(vars(kind)["__slots__"]) - {"__weakref__"}) == 1 and kind.__base__ is object
    return object.__basicsize__


def _with_bfloat16(view: Callable[[], np.ndarray[Any, Any] | None]) -> np.ndarray[Any, Any] | None:
    if (array := view()) is None:
        dispatch.register(BF16)
        return view()
    return array


def _require_version_1(address: int) -> None:
    if (major := ctypes.c_uint32.from_address(address).value) != 1:
        raise BufferError(f"the tensor speaks version {major} of DLPack, and Opsmith version 1")
