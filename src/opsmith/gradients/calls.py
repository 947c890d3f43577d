"""Asking for gradients."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from opsmith.gradients.kernels import Backward, ListBackward
from opsmith.jit.kernel import Kernel


def backward_of(forward: Kernel) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Attach a backward kernel."""

    def attach(backward: Callable[..., Any]) -> Callable[..., Any]:
        vars(forward)["_attached"] = backward
        return backward

    return attach


def pullback(
    kernel: Kernel, arguments: Sequence[Any], cotangents: Sequence[Any], wanted: Sequence[bool]
) -> tuple[Any, ...]:
    """For each parameter, its gradient or None."""
    if attached := vars(kernel).get("_attached"):
        found = attached(*arguments, *cotangents)
        found = found if isinstance(found, tuple) else (found,)
        return tuple(x if is_wanted else None for x, is_wanted in zip(found, wanted, strict=True))
    if kernel._takes_lists:
        count = len(cotangents) // max(len(arguments[0]), 1)
        columns = (list(cotangents[n::count]) for n in range(count))
        rows = _derived(kernel, count)(*arguments, *columns, tuple(wanted))
        return tuple(
            _gathered(argument, [row[n] for row in rows]) if wanted[n] else None
            for n, argument in enumerate(arguments)
        )
    found = _derived(kernel, len(cotangents))(*arguments, *cotangents, tuple(wanted))
    return tuple(
        list(x) if type(x) is tuple and type(argument) is list else x
        for x, argument in zip(found, arguments, strict=True)
    )


def _gathered(argument: Any, parts: list[Any]) -> Any:
    if isinstance(argument, list | tuple):
        return type(argument)(parts)
    if not parts or parts[0] is None:
        return None
    total = functools.reduce(operator.add, parts)
    return np.asarray(total) if isinstance(argument, np.ndarray) else total


def _derived(kernel: Kernel, results: int) -> Kernel:
    known: dict[int, Kernel] = vars(kernel).setdefault("_derived", {})
    if results not in known:
        known[results] = (ListBackward if kernel._takes_lists else Backward)(kernel, results)
    return known[results]
