"""Gradients for given arguments and cotangents, as the frameworks ask for them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from opsmith.gradients.attached import attached_to, checked
from opsmith.gradients.kernels import derived
from opsmith.jit.kernel import Kernel


def pullback(
    kernel: Kernel, arguments: Sequence[Any], cotangents: Sequence[Any], wanted: Sequence[bool]
) -> tuple[Any, ...]:
    """For each parameter, its gradient, or None if that is not wanted or it holds no floats.

    `arguments` and `wanted` have an item for each parameter, and `cotangents` has one for each leaf
    of the result, in order: an array of its shape, or None.
    """
    backward, given = backward_call(kernel, arguments, cotangents, wanted)
    found = backward(*given)
    if attached_to(kernel):
        return checked(kernel, found, arguments, wanted)
    if kernel._takes_lists:
        return tuple(
            _gathered(argument, [row[n] for row in found]) if wanted[n] else None
            for n, argument in enumerate(arguments)
        )
    if list not in map(type, arguments):
        return found  # type: ignore[no-any-return]
    pairs = zip(found, arguments, strict=True)
    return tuple(list(x) if (type(x), type(y)) == (tuple, list) else x for x, y in pairs)


def backward_call(
    kernel: Kernel, arguments: Sequence[Any], cotangents: Sequence[Any], wanted: Sequence[bool]
) -> tuple[Kernel, tuple[Any, ...]]:
    """The kernel that gives the gradients, and its arguments."""
    if not len(arguments) == len(wanted) == len(kernel._names):
        raise TypeError(
            f"{kernel.function.__name__} has {len(kernel._names)} parameters, but there are "
            f"{len(arguments)} arguments and {len(wanted)} flags"
        )
    if attached := attached_to(kernel):
        return attached, (*arguments, *cotangents)
    if kernel._takes_lists:
        each, spare = divmod(len(cotangents), len(arguments[0]) or 1)
        if spare:
            raise ValueError(
                f"{len(cotangents)} cotangents do not suit {len(arguments[0])} tensors"
            )
        cotangents = [list(cotangents[n::each]) for n in range(each)]
    return derived(kernel, len(cotangents)), (*arguments, *cotangents, tuple(wanted))


def _gathered(argument: Any, parts: list[Any]) -> Any:
    """A list has a gradient for each position. What all the positions share has their sum."""
    if isinstance(argument, list | tuple):
        return parts if isinstance(argument, list) else tuple(parts)
    if not parts or parts[0] is None:
        return None
    total = _total(parts)
    return np.asarray(total) if isinstance(argument, np.ndarray) else total


def _total(parts: list[Any]) -> Any:
    """Pairwise, because in half precision a running total soon stops growing."""
    half = len(parts) // 2
    return _total(parts[:half]) + _total(parts[half:]) if half else parts[0]
