"""Tensors on a GPU, and the libraries that own them."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from opsmith.ir.dtypes import DType
from opsmith.runtime import foreign

_LEGACY_STREAM = 1
"""The default stream, to DLPack and to the driver alike."""
_DTYPES = {foreign.type_code(dtype): dtype for dtype in DType}


class _DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_uint64),
        ("device", ctypes.c_int32 * 2),
        ("rank", ctypes.c_int32),
        ("dtype", ctypes.c_uint32),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("offset", ctypes.c_uint64),
    )


class DeviceTensor(NamedTuple):
    owner: Any
    """What keeps the memory alive."""
    dtype: DType
    address: int
    writable: bool
    shape: Sequence[int]
    strides: Sequence[int]
    """In bytes."""

    @property
    def span(self) -> tuple[int, int]:
        """The first byte, and the one after the last."""
        reaches = [(n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True)]
        low = self.address + sum(reach for reach in reaches if reach < 0)
        return low, low + sum(map(abs, reaches)) + self.dtype.size if all(self.shape) else low


class DeviceLibrary:
    """As it stands, this serves any DLPack producer that has an array namespace."""

    follows_stream = False
    """Whether it works, and frees memory, in the order of `stream`. If not, a call has to wait."""

    def device(self, tensor: Any) -> int:
        return int(tensor.__dlpack_device__()[1])

    def stream(self, device: int) -> int:
        return _LEGACY_STREAM

    def describe(self, name: str, tensor: Any, stream: int) -> DeviceTensor:
        """The tensor, made ready for work on a stream."""
        capsule, address, writable = foreign.export(tensor, stream=stream or _LEGACY_STREAM)
        found = _DLTensor.from_address(address)
        if (dtype := _DTYPES.get(found.dtype)) is None:
            raise foreign.unreadable(name, getattr(tensor, "dtype", "an unknown dtype"))
        shape = found.shape[: found.rank]
        steps = found.strides[: found.rank] if found.strides else row_major(shape)
        strides = [step * dtype.size for step in steps]
        return DeviceTensor(capsule, dtype, found.data + found.offset, writable, shape, strides)

    def empty(
        self, like: Any, shape: Sequence[int], dtype: DType, order: Sequence[int], stream: int
    ) -> tuple[Any, int]:
        """A new tensor and its address. `order` has the axes from the longest stride down."""
        if not hasattr(like, "__array_namespace__"):
            raise TypeError(
                f"{type(like).__name__} has no __array_namespace__, from which to get GPU memory"
            )
        space, stored = like.__array_namespace__(), tuple(shape[axis] for axis in order)
        made = space.empty(stored, dtype=getattr(space, dtype.name), device=like.device)
        found = self.describe("a new tensor", made, stream)
        if not found.writable or found.dtype is not dtype:
            raise TypeError(f"{type(like).__name__} gives no writable {dtype} tensor for a result")
        axes = axes_from(order)
        return space.permute_dims(made, axes) if axes else made, found.address

    def touch(self, tensor: Any) -> None:
        """Hear that a kernel has written the tensor."""


def row_major(shape: Sequence[int]) -> list[int]:
    """The strides, in cells."""
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def axes_from(order: Sequence[int]) -> tuple[int, ...]:
    """The transposition, if any, for a tensor that was allocated with its axes in that order."""
    axes = tuple(sorted(range(len(order)), key=order.__getitem__))
    return () if list(axes) == sorted(axes) else axes
