"""PyTorch's CUDA tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from opsmith.integrations.pytorch import tensors
from opsmith.ir.dtypes import DType
from opsmith.runtime.cuda.tensors import DeviceLibrary, DeviceTensor


class _Tensors(DeviceLibrary):
    follows_stream = True

    def device(self, tensor: Any) -> int:
        return int(tensor.get_device())

    def stream(self, device: int) -> int:
        return int(torch._C._cuda_getCurrentRawStream(device))  # Which makes no `Stream` object.

    def describe(self, name: str, tensor: Any, stream: int) -> DeviceTensor:
        tensors.element_type(name, tensor)
        dtype, address = tensors.DTYPES[tensor.dtype], tensor.data_ptr()
        if not address and tensor.numel():
            raise ValueError(f"{name} has no memory that a kernel could read")
        strides = [stride * dtype.size for stride in tensor.stride()]
        return DeviceTensor(tensor, dtype, address, True, tensor.shape, strides)

    def empty(
        self, like: Any, shape: Sequence[int], dtype: DType, order: Sequence[int], stream: int
    ) -> tuple[Any, int]:
        kind = getattr(torch, dtype.name)
        try:
            made = torch.empty_permuted(tuple(shape), tuple(order), dtype=kind, device=like.device)
        except torch.OutOfMemoryError as error:
            raise MemoryError from error
        return made, made.data_ptr()

    def touch(self, tensor: Any) -> None:
        torch._C._increment_version((tensor,))


LIBRARY = _Tensors()
