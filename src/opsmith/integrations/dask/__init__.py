"""Dask: operators on its arrays stay lazy, and run block by block."""

from __future__ import annotations

import math
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import dask.array as da
import numpy as np

from opsmith.integrations.dask import blocks, reductions, searching
from opsmith.integrations.dask.requests import Request
from opsmith.integrations.plans import plan
from opsmith.jit.frameworks import Call, Framework, framework_of
from opsmith.jit.kernel import Kernel
from opsmith.operators.lifting import Lifted

_RULES = blocks.RULES | reductions.RULES | searching.RULES


class _Dask(Framework):
    def device(self, tensor: Any) -> str:
        of_blocks = framework_of(tensor._meta.__class__)
        return of_blocks.device(tensor._meta) if of_blocks else "cpu"

    def view(self, name: str, tensor: Any) -> np.ndarray[Any, Any]:
        raise TypeError(f"{name} is a Dask array: pass one of its blocks, or compute it first")

    def stand_in(self, name: str, tensor: Any) -> np.ndarray[Any, Any]:
        return np.empty((0,) * tensor.ndim, tensor.dtype)

    def intercepts(self, call: Call, tensors: list[Any]) -> bool:
        return True

    def call(self, call: Call) -> Any:
        kernel = call.kernel
        rule, (found, leaves) = _rule(kernel), plan(call)
        for n in found.written:
            raise TypeError(f"{found.name} cannot write {found.name_of(n)} lazily: use its result")
        leaves = [da.asarray(x) if t else x for x, t in zip(leaves, found.is_tensor, strict=True)]
        # This also raises, now rather than on a worker, what the shapes are sure to cause.
        shapes = found.shapes([_sized(x) if isinstance(x, da.Array) else x for x in leaves])
        names = [parameter.name for parameter in kernel._names]
        values = dict(zip(names, found.bound(leaves), strict=True))
        return rule(Request(kernel, values, found.dtypes, shapes))


FRAMEWORK = _Dask()


def _rule(kernel: Kernel) -> Callable[[Request], Any]:
    name = kernel.function.__name__
    if kernel._takes_lists and (isinstance(kernel, Lifted) or name == "clone"):
        return blocks.for_each
    if isinstance(kernel, Lifted):
        return blocks.by_cells
    if kernel._is_built_in and not kernel._takes_lists and name in _RULES:
        return _RULES[name]
    raise TypeError(
        f"Opsmith does not know how {name} splits into blocks: apply it to a Dask array with "
        "map_blocks or map_overlap, use dask.array's own function, or compute the array first"
    )


def _sized(tensor: Any) -> Any:
    return SimpleNamespace(shape=tuple(None if math.isnan(n) else n for n in tensor.shape))
