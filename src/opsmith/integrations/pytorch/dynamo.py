"""The part of a call that `torch.compile` reads as bytecode.

It leaves one node in the graph, which later stages run on fake tensors, and so find the operator.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from opsmith.integrations.pytorch import FRAMEWORK
from opsmith.jit.frameworks import Call
from opsmith.jit.kernel import Kernel
from opsmith.jit.nesting import flat, mapped

# Only tensors and plain values can be in a graph, so other objects go by their places here.
_objects: dict[int, Any] = {}
_OBJECT = "\0opsmith object "


def call(kernel: Kernel, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    keywords = {name: _packed(value) for name, value in kwargs.items()}
    result = _opaque(_token(kernel), _packed(args), keywords)
    if any(isinstance(x, torch.Tensor) for x in flat((*args, *kwargs.values()))):
        return result
    # The compiler traces NumPy's arrays as tensors.
    return mapped(lambda x: x.numpy() if isinstance(x, torch.Tensor) else x, result)


def _packed(value: Any) -> Any:
    if isinstance(value, (tuple, list)):
        items = [_packed(item) for item in value]
        return items if isinstance(value, list) else tuple(items)
    if isinstance(value, np.ndarray):
        return torch.from_numpy(value)
    if value is None or isinstance(value, (torch.Tensor, int, float, str)):
        return value
    return _token(value)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _token(value: Any) -> str:
    _objects[id(value)] = value
    return f"{_OBJECT}{id(value)}"


def _unpacked(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return (list if isinstance(value, list) else tuple)(map(_unpacked, value))
    is_token = isinstance(value, str) and value.startswith(_OBJECT)
    return _objects[int(value.removeprefix(_OBJECT))] if is_token else value


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
@torch.compiler.disable  # type: ignore[untyped-decorator]
def _opaque(kernel: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    called, keywords = _unpacked(kernel), {name: _unpacked(x) for name, x in kwargs.items()}
    # Not by the kernel's own call, which would not know of PyTorch if it were given only numbers.
    return called._traced(FRAMEWORK, Call(called, called._values(_unpacked(args), keywords), False))
