"""`torch.ops.opsmith.call`, which stands in a graph for any kernel's call or backward pass."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from opsmith.integrations.pytorch import steps
from opsmith.integrations.steps import Step, backward
from opsmith.jit.frameworks import framework_of

# A graph names its steps, and may be run at any later time.
_steps: dict[str, Step] = {}
_names: dict[Step, str] = {}

_library = torch.library.Library("opsmith", "DEF")
_library.define(
    "call(str step, Tensor[] tensors, Scalar[] numbers) -> Tensor[]",
    tags=(torch.Tag.pt2_compliant_tag,),
)
OPERATOR = torch.ops.opsmith.call.default


def apply(step: Step, leaves: Sequence[Any]) -> Sequence[torch.Tensor]:
    outputs: Sequence[torch.Tensor] = OPERATOR(*arguments(step, leaves))
    return outputs


def arguments(step: Step, leaves: Sequence[Any]) -> tuple[str, list[torch.Tensor], list[Any]]:
    pairs = list(zip(leaves, step.is_tensor, strict=True))
    numbers = [x.item() if isinstance(x, np.generic) else x for x, tensor in pairs if not tensor]
    return _name(step), [_tensor(step, x) for x, tensor in pairs if tensor], numbers


def _tensor(step: Step, leaf: Any) -> torch.Tensor:
    if isinstance(leaf, torch.Tensor):
        return leaf
    array = framework.view(step.name, leaf) if (framework := framework_of(leaf.__class__)) else leaf
    return torch.from_numpy(array.astype(array.dtype.newbyteorder("=")))


def _name(step: Step) -> str:
    """PyTorch caches compiled graphs on disk by their text, so a name must imply the shapes."""
    if step not in _names:
        names = (f"{step.name} {step.digest[:16]} {n}" for n in itertools.count())
        _names[step] = next(name for name in names if _steps.setdefault(name, step) is step)
    return _names[step]


def _resolved(name: str, given: Sequence[Any], numbers: Sequence[Any]) -> tuple[Step, list[Any]]:
    if name not in _steps:
        raise RuntimeError(
            f"this graph calls the kernel {name.split()[0]}, and runs only in a process that has "
            "traced it"
        )
    sources = iter(numbers), iter(given)
    return _steps[name], [next(sources[is_tensor]) for is_tensor in _steps[name].is_tensor]


def _run(name: str, given: list[torch.Tensor], numbers: list[Any]) -> list[torch.Tensor]:
    return steps.run(*_resolved(name, given, numbers), contiguous=True)


def _infer(name: str, given: list[torch.Tensor], numbers: list[Any]) -> list[torch.Tensor]:
    step, leaves = _resolved(name, given, numbers)
    like = given[0] if given else torch.empty(0, device="cpu")

    def size(extent: Any) -> Any:
        return torch.library.get_ctx().new_dynamic_size() if extent is None else extent

    return [
        like.new_empty([*map(size, shape)], dtype=getattr(torch, dtype.name))
        for shape, dtype in zip(step.shapes(leaves), step.dtypes, strict=True)
    ]


def _save(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
    ctx.name_of_step, given, ctx.numbers = inputs
    ctx.save_for_backward(*given)
    ctx.set_materialize_grads(False)


def _backward(ctx: Any, cotangents: list[Any]) -> tuple[Any, ...]:
    step, leaves = _resolved(ctx.name_of_step, ctx.saved_tensors, ctx.numbers)
    _, wanted = _resolved(ctx.name_of_step, ctx.needs_input_grad[1], [False] * len(ctx.numbers))
    found = backward(step, leaves, wanted, cotangents, apply)
    # PyTorch takes an empty list for a list of tensors.
    return None, list(itertools.compress(found, step.is_tensor)), None if ctx.numbers else []


_library.impl("call", _run, "CompositeExplicitAutograd")
torch.library.register_fake(OPERATOR, _infer, lib=_library)
torch.library.register_autograd(OPERATOR, _backward, setup_context=_save, lib=_library)
