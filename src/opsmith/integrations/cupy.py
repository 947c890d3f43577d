"""CuPy's arrays."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import cupy
import numpy as np

from opsmith.ir.dtypes import DType
from opsmith.jit.frameworks import Framework
from opsmith.language.signature import array_type
from opsmith.runtime.cuda.tensors import DeviceLibrary, as_transposed
from opsmith.runtime.foreign import Allocator, Library


def _stream(device: int) -> int:
    return int(cupy.cuda.get_current_stream(device).ptr)


def _empty(shape: Sequence[int], strides: Sequence[int], dtype: DType) -> Any:
    """On the GPU of the current context."""
    stored, axes = as_transposed(shape, strides)
    made = cupy.empty(stored, dtype.numpy)
    return made.transpose(axes) if axes else made


LIBRARY = Library(
    (cupy.ndarray,),
    describe=operator.attrgetter("data.device_id", "data.ptr", "dtype", "shape", "strides"),
    on_gpu=Allocator(_empty, (None, *DType), MemoryError, cupy.cuda.runtime.getDevice, _stream),
)


class _Arrays(DeviceLibrary):
    follows_stream = True

    def device(self, tensor: Any) -> int:
        return int(tensor.data.device_id)

    def stream(self, device: int) -> int:
        return _stream(device)

    def view(self, name: str, tensor: Any, stream: int) -> np.ndarray[Any, Any]:
        if array_type(tensor, name).swapped:
            raise TypeError(f"{name} has its bytes swapped, which a GPU's kernels do not take")
        if (array := LIBRARY.view(tensor)) is None:
            raise ValueError(f"{name} has no memory that a kernel could read")
        return array

    def empty(self, like: Any, shape: Sequence[int], strides: Sequence[int], dtype: DType) -> Any:
        return _empty(shape, strides, dtype)


class _CuPy(Framework):
    def device(self, tensor: Any) -> str:
        return f"cuda:{tensor.data.device_id}"

    def on_gpu(self, tensor: Any) -> DeviceLibrary:
        return _ARRAYS


_ARRAYS = _Arrays()
FRAMEWORK = _CuPy()
LIBRARY.register()
