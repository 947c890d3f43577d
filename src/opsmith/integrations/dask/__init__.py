"""Dask: operators on its arrays stay lazy, and run block by block."""

from __future__ import annotations

import math
from types import SimpleNamespace
from typing import Any

import numpy as np

from opsmith.integrations.dask import elementwise, reductions, searching
from opsmith.integrations.plans import plan
from opsmith.jit.frameworks import Call, Framework, framework_of

_PLANS = {
    **{("reductions", name): reductions.reduce for name in reductions.NAMES},
    ("searching", "nonzero"): searching.nonzero,
    ("images", "premultiply_alpha"): elementwise.premultiply_alpha,
}


class _Dask(Framework):
    def device(self, tensor: Any) -> str:
        blocks = framework_of(tensor._meta.__class__)
        return blocks.device(tensor._meta) if blocks else "cpu"

    def view(self, name: str, tensor: Any) -> np.ndarray[Any, Any]:
        raise TypeError(f"{name} is a Dask array: pass one of its blocks, or compute it first")

    def stand_in(self, name: str, tensor: Any) -> np.ndarray[Any, Any]:
        return np.empty((0,) * tensor.ndim, tensor.dtype)

    def intercepts(self, call: Call, tensors: list[Any]) -> bool:
        return True

    def call(self, call: Call) -> Any:
        kernel, name = call.kernel, call.kernel.function.__name__
        family = kernel.function.__module__.removeprefix("opsmith.operators.")
        if not kernel._is_built_in or not (family == "foreach" or (family, name) in _PLANS):
            raise _unplanned(name)
        found, leaves = plan(call)
        for n in found.written:
            raise TypeError(f"{name} cannot write {found.name_of(n)} lazily: use its result")
        # This also raises, now rather than on a worker, what the shapes are sure to cause.
        sizes = [_sized(x) if t else x for x, t in zip(leaves, found.is_tensor, strict=True)]
        shapes = found.shapes(sizes)
        values = {p.name: value for p, value in zip(kernel._names, call.values, strict=True)}
        if family != "foreach":
            return _PLANS[family, name](kernel, found.dtypes[0], values)
        if shapes != [_sized(tensor).shape for tensor in call.values[0]]:
            raise _unplanned(name)
        return elementwise.for_each(kernel, found.dtypes, values)


FRAMEWORK = _Dask()


def _sized(tensor: Any) -> Any:
    return SimpleNamespace(shape=tuple(None if math.isnan(n) else n for n in tensor.shape))


def _unplanned(name: str) -> TypeError:
    return TypeError(
        f"Opsmith does not know how {name} splits into blocks: apply it to a Dask array with "
        "map_blocks or map_overlap, or compute the array first"
    )
