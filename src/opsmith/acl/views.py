"""How a tensor's elements lie in memory, and the array through which a kernel sees them."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from opsmith.acl.constants import DTYPE_NAMES, aclFormat
from opsmith.acl.findings import AclError
from opsmith.acl.memory import Region, heap
from opsmith.ir.dtypes import DType
from opsmith.operators.aclnn import INT4

_MAX_BYTES = 1 << 62
_MAX_RANK = 64 if np.lib.NumpyVersion(np.__version__) >= "2.0.0" else 32


def dtype_name(code: int) -> str:
    if code not in DTYPE_NAMES:
        raise AclError(f"dataType is {code}, which is not a supported aclDataType")
    return DTYPE_NAMES[code]


@functools.cache
def numpy_dtype(name: str) -> np.dtype[Any]:
    return DType[name].numpy if name in DType.__members__ else np.dtype(name)


class Layout:
    """All about a tensor but its address. Get one from `layout_of`, so that equal ones are shared.

    An int4 tensor is seen as bytes, with its axis of stride 1 halved.
    """

    def __init__(
        self, code: int, shape: tuple[int, ...], strides: tuple[int, ...], offset: int, format: int
    ) -> None:
        if min(shape, default=0) < 0 or len(shape) > _MAX_RANK:
            raise AclError(f"viewDims is {shape}, but must be up to {_MAX_RANK} extents from 0 up")
        dense = tuple(math.prod(shape[d + 1 :]) for d in range(len(shape)))
        if len(strides := strides or dense) != len(shape):
            raise AclError(f"stride is {strides}, but viewDims is {shape}")
        if format not in tuple(aclFormat):
            raise AclError(f"format is {format}, which is not an aclFormat")
        self.code, self.shape, self.offset, self.size = code, shape, offset, math.prod(shape)
        self.dtype, self.format = dtype_name(code), aclFormat(format)
        axes = list(zip(shape, strides, dense, strict=True))
        self.is_contiguous = not self.size or all(n == 1 or s == d for n, s, d in axes)
        self.paired: tuple[bool, ...] = ()
        if self.dtype == INT4:
            shape, strides, offset = self._in_pairs(strides)
        self.element = numpy_dtype("uint8" if self.dtype == INT4 else self.dtype)
        size = self.element.itemsize
        steps = [s * size * (n > 1 and self.size > 0) for n, s in zip(shape, strides, strict=True)]
        reaches = [(n - 1) * step for n, step in zip(shape, steps, strict=True)]
        self.extents, self.steps, self.first = shape, tuple(steps), offset * size
        self.low = self.first + sum(reach for reach in reaches if reach < 0)
        self.high = self.first + sum(reach for reach in reaches if reach > 0) + size
        if math.prod(filter(None, shape)) * size > _MAX_BYTES:
            raise AclError(f"viewDims is {self.shape}, which is too many elements")

    def _in_pairs(self, strides: tuple[int, ...]) -> tuple[tuple[int, ...], tuple[int, ...], int]:
        axes = list(zip(self.shape, strides, strict=True))
        along = [d for d, (n, stride) in enumerate(axes) if stride == 1 and n % 2 == 0][-1:]
        others = [stride for d, (n, stride) in enumerate(axes) if n > 1 and d not in along]
        if not along or any(step % 2 for step in (self.offset, *others)):
            raise AclError("an int4 tensor must be whole bytes along an axis of stride 1")
        self.paired = tuple(d in along for d in range(len(axes)))
        halved = [(n // 2, 1) if d in along else (n, s // 2) for d, (n, s) in enumerate(axes)]
        return tuple(n for n, _ in halved), tuple(s for _, s in halved), self.offset // 2


layout_of = functools.lru_cache(maxsize=4096)(Layout)


class View:
    """A layout at an address. One that is unusable has a `fault`, and cells that stand in."""

    __slots__ = ("address", "cells", "fault", "layout", "losses", "region")

    def __init__(self, layout: Layout, address: int) -> None:
        self.layout, self.address, self.fault = layout, address, ""
        self.region: Region | None = None
        try:
            if layout.size:
                block, at = heap.locate(address, layout.low, layout.high)
                if not block.on_device:
                    raise ValueError("is in host memory, which a kernel cannot reach")
                self.cells: np.ndarray[Any, Any] = np.ndarray(
                    layout.extents, layout.element, block.bytes, at + layout.first, layout.steps
                )
                self.region = Region(block, at + layout.low, at + layout.high, self.cells)
                self.losses = block.losses
                return
        except ValueError as error:
            self.fault = str(error) if address else "has no memory: its address is null"
        self.cells = stand_in(layout.extents, layout.element)


def stand_in(shape: tuple[int, ...], dtype: np.dtype[Any]) -> np.ndarray[Any, Any]:
    """An array of any size, for checks that look only at shapes and dtypes."""
    return np.ndarray(shape, dtype, bytearray(dtype.itemsize), 0, (0,) * len(shape))
