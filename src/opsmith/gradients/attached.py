"""Backward kernels that users write."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from opsmith.jit.kernel import Kernel


def backward_of(forward: Kernel) -> Callable[[Callable[..., Any]], Kernel]:
    """Make the decorated function a kernel, and use it for the gradients of `forward`.

    It takes the arguments of `forward` in order, and then a cotangent or None for each result.
    It returns a gradient or None for each parameter. Those that come last may be left out.
    """
    require_kernel(forward)

    def attach(function: Callable[..., Any]) -> Kernel:
        backward = function if isinstance(function, Kernel) else Kernel(function)
        forward.__dict__["_attached"] = backward
        return backward

    return attach


def require_kernel(thing: object) -> Kernel:
    if not isinstance(thing, Kernel):
        raise TypeError(f"gradients are for kernels and operators, not {thing!r}")
    return thing


def attached_to(kernel: Kernel) -> Kernel | None:
    return kernel.__dict__.get("_attached")


def checked(
    kernel: Kernel, found: Any, arguments: Sequence[Any], wanted: Sequence[bool]
) -> tuple[Any, ...]:
    """What an attached kernel returned, as a gradient or None for each parameter."""
    found = found if isinstance(found, tuple) else (found,)
    whose = f"the backward kernel of {kernel.function.__name__}"
    if len(found) > len(arguments):
        raise ValueError(f"{whose} gave {len(found)} gradients for {len(arguments)} parameters")
    gradients: list[Any] = [None] * len(arguments)
    for n, (parameter, argument) in enumerate(zip(kernel._names, arguments, strict=True)):
        if wanted[n] and n >= len(found):
            raise ValueError(f"{whose} gave neither a gradient nor None for {parameter.name}")
        if wanted[n]:
            gradients[n] = _like(argument, found[n], f"for {parameter.name}, {whose} gave")
    return tuple(gradients)


def _like(argument: Any, gradient: Any, gave: str) -> Any:
    if gradient is None:
        return None
    if isinstance(argument, tuple | list) and isinstance(gradient, tuple):
        if len(gradient) != len(argument):
            raise ValueError(f"{gave} {len(gradient)} gradients, not {len(argument)}")
        items = (_like(*pair, gave) for pair in zip(argument, gradient, strict=True))
        return list(items) if isinstance(argument, list) else tuple(items)
    if hasattr(argument, "dtype") and _form(gradient) != _form(argument):
        raise ValueError(f"{gave} {_form(gradient)}, not {_form(argument)}")
    return gradient


def _form(value: Any) -> str:
    if not hasattr(value, "dtype"):
        return f"a {type(value).__name__}"
    dtype = getattr(value.dtype, "name", str(value.dtype)).rpartition(".")[2]
    return f"{dtype} of shape {tuple(value.shape)}"
