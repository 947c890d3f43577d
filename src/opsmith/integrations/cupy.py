"""CuPy's arrays."""

from __future__ import annotations

from typing import Any

import cupy
import numpy as np

from opsmith.ir.dtypes import DType
from opsmith.jit.frameworks import Framework
from opsmith.language.signature import array_type
from opsmith.runtime.cuda.tensors import DeviceLibrary


class _Arrays(DeviceLibrary):
    follows_stream = is_writable = True

    def device(self, tensor: Any) -> int:
        return int(tensor.device.id)

    def stream(self, device: int) -> int:
        return int(cupy.cuda.get_current_stream(device).ptr)

    def view(self, name: str, tensor: Any, stream: int) -> np.ndarray[Any, Any]:
        """DLPack can express neither byte order nor strides that are not whole cells."""
        if array_type(tensor, name).swapped:
            raise TypeError(f"{name} has its bytes swapped, which a GPU's kernels do not take")
        if any(stride % tensor.itemsize for stride in tensor.strides):
            raise ValueError(f"{name} is not aligned for {tensor.dtype}, as a GPU needs: copy it")
        return super().view(name, tensor, stream)

    def _transposed(
        self, like: Any, shape: tuple[int, ...], axes: tuple[int, ...], dtype: DType
    ) -> Any:
        made = cupy.empty(shape, dtype.numpy)  # On the current context's GPU, which is `like`'s.
        return made.transpose(axes) if axes else made


class _CuPy(Framework):
    def device(self, tensor: Any) -> str:
        return f"cuda:{tensor.device.id}"

    def on_gpu(self, tensor: Any) -> DeviceLibrary:
        return _ARRAYS


_ARRAYS = _Arrays()
FRAMEWORK = _CuPy()
