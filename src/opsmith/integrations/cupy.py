"""CuPy's arrays."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import cupy

from opsmith.ir.dtypes import DType
from opsmith.jit.frameworks import Framework
from opsmith.language.signature import array_type
from opsmith.runtime.cuda.tensors import DeviceLibrary, DeviceTensor, axes_from


class _Arrays(DeviceLibrary):
    follows_stream = True

    def device(self, tensor: Any) -> int:
        return int(tensor.device.id)

    def stream(self, device: int) -> int:
        return int(cupy.cuda.get_current_stream(device).ptr)

    def describe(self, name: str, tensor: Any, stream: int) -> DeviceTensor:
        kind = array_type(tensor, name)
        if kind.swapped:
            raise TypeError(f"{name} has its bytes swapped, which a GPU's kernels do not take")
        return DeviceTensor(tensor, kind.dtype, tensor.data.ptr, True, tensor.shape, tensor.strides)

    def empty(
        self, like: Any, shape: Sequence[int], dtype: DType, order: Sequence[int], stream: int
    ) -> tuple[Any, int]:
        with like.device:
            made = cupy.empty([shape[axis] for axis in order], dtype.numpy)
        axes = axes_from(order)
        return made.transpose(axes) if axes else made, made.data.ptr


class _CuPy(Framework):
    def device(self, tensor: Any) -> str:
        return f"cuda:{tensor.device.id}"

    def on_gpu(self, tensor: Any) -> DeviceLibrary:
        return _ARRAYS


_ARRAYS = _Arrays()
FRAMEWORK = _CuPy()
