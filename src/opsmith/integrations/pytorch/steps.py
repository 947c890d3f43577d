"""Running a step on tensors that have memory, on the CPU or a GPU."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from opsmith.integrations.pytorch.tensors import LIBRARY
from opsmith.integrations.steps import Arrays, Step, on_views
from opsmith.jit.kernel import Kernel


def run(step: Step, leaves: Sequence[Any], *, contiguous: bool = False) -> list[torch.Tensor]:
    for first in (leaf for leaf in leaves if isinstance(leaf, torch.Tensor) and leaf.is_cuda):
        plain = [x.detach().resolve_neg() if isinstance(x, torch.Tensor) else x for x in leaves]
        made = step.run(plain, _OnDevice(first.device))
        return [tensor.contiguous() for tensor in made] if contiguous else made
    arrays = on_views(step, leaves)
    if contiguous:
        arrays = [np.asarray(array, order="C") for array in arrays]
    return [LIBRARY.wrap(array) for array in arrays]


class _OnDevice(Arrays):
    def __init__(self, device: torch.device) -> None:
        self._device = device

    def call(self, kernel: Kernel, arguments: tuple[Any, ...], interpreted: bool) -> Any:
        if not interpreted and (result := kernel._borrowing(arguments)) is not NotImplemented:
            return result
        if interpreted or not (call := kernel._on_gpu(arguments)):
            raise TypeError("this call can run only on the CPU: move its tensors there first")
        return call.run()

    def cast(self, value: Any, dtype: np.dtype[Any], *, copy: bool) -> Any:
        return value.to(getattr(torch, dtype.name), copy=copy)

    def zeros(self, shape: Sequence[int], dtype: np.dtype[Any]) -> Any:
        return torch.zeros(shape, dtype=getattr(torch, dtype.name), device=self._device)
