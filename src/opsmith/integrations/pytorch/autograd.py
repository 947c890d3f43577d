"""Steps in autograd and `torch.func`. Unless a graph is being traced, the dispatcher is skipped."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch.autograd import forward_ad

from opsmith.integrations.pytorch import operator, steps, tensors
from opsmith.integrations.steps import Step, backward


def apply(step: Step, leaves: Sequence[Any]) -> Sequence[torch.Tensor]:
    function: Any = _Recorded
    if torch._C._are_functorch_transforms_active():
        function = _Transformed
    elif tensors.is_traced(leaves):
        return operator.apply(step, leaves)
    elif not torch.is_grad_enabled() and forward_ad._current_level < 0:
        return steps.run(step, leaves)
    outputs: Sequence[torch.Tensor] = function.apply(step, *leaves)
    return outputs


def _save(ctx: Any, step: Step, leaves: Sequence[Any]) -> None:
    ctx.step, ctx.others = step, [None if isinstance(x, torch.Tensor) else x for x in leaves]
    ctx.save_for_backward(*[x if isinstance(x, torch.Tensor) else None for x in leaves])
    ctx.set_materialize_grads(False)


class _Recorded(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, step: Step, *leaves: Any) -> Any:
        _save(ctx, step, leaves)
        return tuple(steps.run(step, leaves))

    @staticmethod
    def backward(ctx: Any, *cotangents: Any) -> Any:
        pairs = zip(ctx.saved_tensors, ctx.others, strict=True)
        leaves = [other if tensor is None else tensor for tensor, other in pairs]
        return None, *backward(ctx.step, leaves, ctx.needs_input_grad[1:], cotangents, apply)

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Any:
        raise NotImplementedError(f"{ctx.step.name} has gradients in reverse mode only")


class _Transformed(_Recorded):
    """The form that `torch.func` needs, which costs more to apply."""

    @staticmethod
    def forward(step: Step, *leaves: Any) -> Any:  # type: ignore[override]
        return tuple((operator.apply if tensors.is_traced(leaves) else steps.run)(step, leaves))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        _save(ctx, inputs[0], inputs[1:])

    @staticmethod
    def vmap(info: Any, axes: tuple[Any, ...], step: Step, *leaves: Any) -> Any:
        pairs = list(zip(leaves, axes[1:], strict=True))
        if not info.batch_size:
            raise ValueError(f"{step.name} cannot be mapped over an empty batch")
        results = [
            apply(step, [x if axis is None else x.select(axis, n) for x, axis in pairs])
            for n in range(info.batch_size)
        ]
        return tuple(map(torch.stack, zip(*results, strict=True))), 0
