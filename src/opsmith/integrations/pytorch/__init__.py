"""PyTorch: tensors, autograd, `torch.func`, `torch.compile` and `torch.export`."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch.autograd import forward_ad

from opsmith.integrations.plans import Plan, plan
from opsmith.integrations.pytorch import autograd, cuda, operator, tensors
from opsmith.jit.frameworks import Call, Framework
from opsmith.jit.kernel import Kernel
from opsmith.runtime.cuda.tensors import DeviceLibrary

__all__ = ["as_operator"]

_SYMBOLS: dict[type, type] = {torch.SymInt: int, torch.SymFloat: float, torch.SymBool: bool}


class _PyTorch(Framework):
    traces_gpus = True

    def device(self, tensor: Any) -> str:
        return "cpu" if tensor.is_cpu or tensor.is_meta else str(tensor.device)

    def on_gpu(self, tensor: Any) -> DeviceLibrary | None:
        # ROCm's builds call their devices "cuda" too.
        return cuda.LIBRARY if tensor.is_cuda and torch.version.hip is None else None

    def view(self, name: str, tensor: Any) -> np.ndarray[Any, Any]:
        return tensors.view(name, tensor)

    def stand_in(self, name: str, tensor: Any) -> np.ndarray[Any, Any]:
        return np.empty((0,) * tensor.ndim, tensors.element_type(name, tensor))

    def wrap(self, array: np.ndarray[Any, Any], like: Any) -> Any:
        return tensors.LIBRARY.wrap(array)

    def intercepts(self, call: Call, given: list[Any]) -> bool:
        return (
            # The interpreter's writes would not reach the version counter.
            call.interpreted
            or (torch.is_grad_enabled() and any(tensor.requires_grad for tensor in given))
            or forward_ad._current_level >= 0
            or torch._C._are_functorch_transforms_active()
            or tensors.is_traced(given)
            or any(tensor.is_neg() for tensor in given)
        )

    def call(self, call: Call) -> Any:
        found, leaves = plan(call, _SYMBOLS)
        inputs = _inputs(found, leaves)
        outputs = autograd.apply(found, inputs)
        for old, new in found.updates(leaves, outputs):
            old[...] = new
        return found.finish(leaves, outputs)


FRAMEWORK = _PyTorch()
tensors.LIBRARY.register()


def as_operator(kernel: Kernel, /, *args: Any, **kwargs: Any) -> tuple[Any, tuple[Any, ...]]:
    """The operator that stands for this call in a graph, and its arguments.

    They are what `torch.library.opcheck` takes.
    """
    found, leaves = plan(Call(kernel, kernel._values(args, kwargs), False), _SYMBOLS)
    return operator.OPERATOR, operator.arguments(found, leaves)


def _inputs(found: Plan, leaves: list[Any]) -> list[Any]:
    """The backward pass needs the values that written tensors had."""
    if not found.written:
        return leaves
    found.require_apart(leaves, _overlap)
    saved = torch.is_grad_enabled() and any(getattr(x, "requires_grad", False) for x in leaves)
    copied = {n for n in found.written if saved and isinstance(leaves[n], torch.Tensor)}
    return [leaf.clone() if n in copied else leaf for n, leaf in enumerate(leaves)]


def _overlap(first: Any, second: Any) -> bool:
    both = isinstance(first, torch.Tensor) and isinstance(second, torch.Tensor)
    return both and bool(torch._C._is_alias_of(first, second))
