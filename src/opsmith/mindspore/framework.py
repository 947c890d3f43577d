"""How kernels take and give `Tensor`s."""

from __future__ import annotations

from typing import Any

import numpy as np

from opsmith.integrations.plans import plan
from opsmith.integrations.steps import backward, on_views
from opsmith.jit.frameworks import Call, Framework
from opsmith.mindspore.common.tensor import Tensor, wrap
from opsmith.mindspore.common.traced import Traced, record
from opsmith.runtime.foreign import Library


class _Tensors(Framework):
    def device(self, tensor: Any) -> str:
        return "cpu"

    def view(self, name: str, tensor: Any) -> np.ndarray[Any, Any]:
        array: np.ndarray[Any, Any] = tensor.asnumpy()
        return array.view()  # An object of its own, should the array be passed as well.

    def wrap(self, array: np.ndarray[Any, Any], like: Any) -> Any:
        return wrap(array)

    def intercepts(self, call: Call, tensors: list[Any]) -> bool:
        return any(isinstance(tensor, Traced) for tensor in tensors)

    def call(self, call: Call) -> Any:
        found, leaves = plan(call)
        for n in found.written:
            raise TypeError(
                f"{found.name} writes {found.name_of(n)}, which grad cannot follow: return a new "
                "tensor, or give ops.Custom a bprop"
            )
        wanted = [isinstance(leaf, Traced) for leaf in leaves]
        outputs = record(
            leaves,
            on_views(found, leaves),
            lambda *cotangents: backward(found, leaves, wanted, cotangents, on_views),
        )
        return found.finish(leaves, outputs)


FRAMEWORK = _Tensors()
Library((Tensor,)).register()
