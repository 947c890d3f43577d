"""PyTorch: tensors, autograd, `torch.func`, `torch.compile` and `torch.export`."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
import torch
from torch.autograd import forward_ad

from opsmith.integrations.plans import Leaf, Plan, plan
from opsmith.integrations.pytorch import autograd, cuda, operator, tensors
from opsmith.jit.frameworks import Call, Framework
from opsmith.jit.kernel import Kernel
from opsmith.runtime.cuda.tensors import DeviceLibrary

__all__ = ["as_operator"]

_SYMBOLS: dict[type, type] = {torch.SymInt: int, torch.SymFloat: float, torch.SymBool: bool}
_LITERALS = {type(None), bool, int, float, str}
_MAX_RECENT = 1024

_recent: dict[tuple[Any, ...], tuple[Plan, list[bool]]] = {}


class _PyTorch(Framework):
    traces_gpus = True

    def device(self, tensor: Any) -> str:
        return "cpu" if tensor.is_cpu or tensor.is_meta else str(tensor.device)

    def on_gpu(self, tensor: Any) -> DeviceLibrary | None:
        # ROCm's builds call their devices "cuda" too.
        return cuda.LIBRARY if tensor.is_cuda and torch.version.hip is None else None

    view = staticmethod(tensors.view)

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
        found, leaves = _planned(call)
        outputs = autograd.apply(found, _inputs(found, leaves))
        for old, new in found.updates(leaves, outputs) if found.written else ():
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


def _planned(call: Call) -> tuple[Plan, list[Any]]:
    """A call of plain tensors and literals finds its plan again without converting them."""
    key: list[Any] = [call.kernel, call.interpreted]
    for x in call.values:
        if type(x) in tensors.LIBRARY.types and not x.is_nested:
            key += x.dtype, x.ndim, x.layout, x.device
        elif type(x) in _LITERALS:
            key.append(repr(x))
        else:
            return plan(call, _SYMBOLS)
    if (known := _recent.get(tuple(key))) and known[0].is_current():
        return known[0], list(itertools.compress(call.values, known[1]))
    found, leaves = plan(call, _SYMBOLS)
    is_leaf = [type(x) is Leaf for x in found.arguments]
    if list(map(id, leaves)) == list(map(id, itertools.compress(call.values, is_leaf))):
        if len(_recent) >= _MAX_RECENT:
            _recent.clear()
        _recent[tuple(key)] = found, is_leaf
    return found, leaves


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
