"""PyTorch's CUDA tensors, in the calls that native code leaves to Python."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from opsmith.integrations.pytorch import tensors
from opsmith.ir.dtypes import DType
from opsmith.runtime.cuda.tensors import DeviceLibrary


class _Tensors(DeviceLibrary):
    follows_stream = True

    def device(self, tensor: Any) -> int:
        return int(tensor.get_device())

    def stream(self, device: int) -> int:
        return int(torch._C._cuda_getCurrentRawStream(device))  # Which makes no `Stream` object.

    def view(self, name: str, tensor: Any, stream: int) -> np.ndarray[Any, Any]:
        return tensors.borrowed(name, tensor)

    def empty(self, like: Any, shape: Sequence[int], strides: Sequence[int], dtype: DType) -> Any:
        kind = getattr(torch, dtype.name)
        try:
            return torch.empty_strided(shape, strides, dtype=kind, device=like.device)
        except torch.OutOfMemoryError as error:
            raise MemoryError from error


LIBRARY = _Tensors()
