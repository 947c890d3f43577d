"""MindSpore itself, in PyNative mode: its tensors on the CPU, and its gradients."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import mindspore
import numpy as np

from opsmith.integrations.plans import plan
from opsmith.integrations.steps import Step, backward, on_views
from opsmith.ir.dtypes import BF16
from opsmith.jit.frameworks import Call, Framework


class _MindSpore(Framework):
    def device(self, tensor: Any) -> str:
        return str(tensor.device).lower()

    def view(self, name: str, tensor: Any) -> np.ndarray[Any, Any]:
        """MindSpore copies a tensor that is not contiguous."""
        array: np.ndarray[Any, Any] = tensor.asnumpy()
        return array.view(BF16.numpy) if tensor.dtype == mindspore.bfloat16 else array

    def wrap(self, array: np.ndarray[Any, Any], like: Any = None) -> Any:
        array = np.asarray(array, order="C")
        if array.dtype.name == BF16.name:
            array = array.view(mindspore.dtype_to_nptype(mindspore.bfloat16))
        return mindspore.Tensor.from_numpy(array)

    def intercepts(self, call: Call, tensors: list[Any]) -> bool:
        """Always, so that MindSpore does the writing and knows of it."""
        return True

    def call(self, call: Call) -> Any:
        found, leaves = plan(call)
        found.require_apart(leaves, _overlap)
        written = {n for n in found.written if isinstance(leaves[n], mindspore.Tensor)}
        outputs = _apply(found, [x.copy() if n in written else x for n, x in enumerate(leaves)])
        for old, new in found.updates(leaves, outputs):
            old[...] = new
        return found.finish(leaves, outputs)


FRAMEWORK = _MindSpore()


def _overlap(first: Any, second: Any) -> bool:
    both = isinstance(first, mindspore.Tensor) and isinstance(second, mindspore.Tensor)
    return both and first.untyped_storage().data_ptr() == second.untyped_storage().data_ptr()


def _apply(step: Step, leaves: Sequence[Any]) -> Sequence[Any]:
    outputs: Sequence[Any] = _Recorded.apply(step, *leaves)
    return outputs


class _Recorded(mindspore._Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, step: Step, *leaves: Any) -> Any:
        ctx.step, ctx.leaves = step, leaves
        ctx.save_for_backward(*(x for x in leaves if isinstance(x, mindspore.Tensor)))
        ctx.set_materialize_grads(False)
        return tuple(map(FRAMEWORK.wrap, on_views(step, leaves)))

    @staticmethod
    def backward(ctx: Any, *cotangents: Any) -> Any:
        _ = ctx.saved_tensors  # Which fails if one has been written since.
        return None, *backward(ctx.step, ctx.leaves, ctx.needs_input_grad[1:], cotangents, _apply)
