"""PyTorch's tensors as arrays."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.autograd import forward_ad

from opsmith.ir.dtypes import DType
from opsmith.runtime.foreign import Allocator, Library, unreadable

if not hasattr(torch.Tensor, "__dlpack_c_exchange_api__"):
    raise ImportError(
        f"PyTorch {torch.__version__} lacks DLPack's C exchange interface, which Opsmith needs: "
        "upgrade it, or pass tensor.numpy()"
    )

_TRACING = (
    (torch._C._len_torch_dispatch_stack, 0),
    (torch._C._is_torch_function_mode_enabled, False),
    (torch._C._is_tracing, False),
)
DTYPES = {getattr(torch, dtype.name): dtype for dtype in DType}
_ON_GPU = torch.version.cuda and Allocator(
    # What `torch.compile`'s own code allocates with, at half the cost of `torch.empty`.
    torch._C._dynamo.guards._empty_strided_cuda,
    (None, *DTYPES),
    torch.OutOfMemoryError,
    torch._C._cuda_getDevice,
    torch._C._cuda_getCurrentRawStream,
)
LIBRARY = Library(
    (torch.Tensor, torch.nn.Parameter),
    (
        *_TRACING,
        (torch._C._are_functorch_transforms_active, False),
        (functools.partial(vars(forward_ad).get, "_current_level"), -1),
    ),
    # The conjugate bit is for complex dtypes, which are refused anyway.
    is_lazy=torch.Tensor.is_neg,
    is_tracked=operator.attrgetter("requires_grad"),
    is_tracking=torch.is_grad_enabled,
    on_write=torch._C._increment_version,
    on_gpu=_ON_GPU,
)


def is_traced(leaves: Sequence[Any]) -> bool:
    """Whether something wants to see the call go through PyTorch's dispatcher."""
    for question, usual in _TRACING:
        if question() != usual:
            return True
    for x in leaves:
        if x.is_meta if type(x) in LIBRARY.types else isinstance(x, torch.Tensor):
            return True
    return False


def element_type(name: str, tensor: torch.Tensor) -> np.dtype[Any]:
    if tensor.layout is not torch.strided or tensor.is_nested:
        raise TypeError(f"{name} is sparse, nested or opaque, but kernels take dense tensors")
    if tensor.dtype not in DTYPES:
        raise unreadable(name, tensor.dtype)
    return _numpy_dtype(tensor.dtype)


@functools.cache
def _numpy_dtype(dtype: torch.dtype) -> np.dtype[Any]:
    return DTYPES[dtype].numpy


def view(name: str, tensor: torch.Tensor) -> np.ndarray[Any, Any]:
    if tensor._is_zerotensor():
        return np.broadcast_to(np.zeros((), element_type(name, tensor)), tensor.shape)
    return borrowed(name, tensor.resolve_neg())


def borrowed(name: str, tensor: torch.Tensor) -> np.ndarray[Any, Any]:
    if (array := LIBRARY.view(tensor)) is not None:
        return array
    element_type(name, tensor)
    raise ValueError(f"{name} has no memory that a kernel could read")
