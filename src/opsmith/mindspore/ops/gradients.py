"""`grad` and its kin, in reverse mode."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from opsmith.jit.nesting import flat
from opsmith.mindspore.common.tensor import Tensor, unwrap, wrap
from opsmith.mindspore.common.traced import Origin, Traced, record, untraced

Function = Callable[..., Any]


def value_and_grad(
    fn: Function, grad_position: Any = 0, weights: None = None, has_aux: bool = False
) -> Function:
    """A function that gives the result of `fn`, and the gradient of the sum of all its elements.

    `grad_position` is an argument's position, or a tuple of them. With `has_aux`, only the first
    of the results counts.
    """
    if weights is not None or grad_position is None:
        raise TypeError("Opsmith has no Parameter, so weights must be arguments: use grad_position")
    positions = grad_position if isinstance(grad_position, tuple) else (grad_position,)

    def both(*args: Any) -> tuple[Any, Any]:
        result, found = _differentiated(fn, args, positions, partial(_ones, has_aux))
        return result, found[0] if len(found) == 1 else found

    return both


def grad(
    fn: Function, grad_position: Any = 0, weights: None = None, has_aux: bool = False
) -> Function:
    """Like `value_and_grad`, but giving the gradient, and with `has_aux` the other results."""
    both = value_and_grad(fn, grad_position, weights, has_aux)

    def gradient(*args: Any) -> Any:
        result, found = both(*args)
        return (found, tuple(result[1:])) if has_aux else found

    return gradient


class GradOperation:
    """Gradients for the first tensor or all. With `sens_param`, a last argument weights them."""

    def __init__(
        self, get_all: bool = False, get_by_list: bool = False, sens_param: bool = False
    ) -> None:
        if get_by_list:
            raise TypeError("Opsmith has no Parameter, so weights must be arguments: use get_all")
        self.get_all, self.sens_param = get_all, sens_param

    def __call__(self, fn: Function) -> Function:
        def gradient(*args: Any) -> Any:
            inputs = args[:-1] if self.sens_param else args
            seeds = partial(_given, args[-1]) if self.sens_param else partial(_ones, False)
            positions = [n for n, x in enumerate(inputs) if isinstance(x, Tensor)]
            _, found = _differentiated(fn, inputs, positions[: None if self.get_all else 1], seeds)
            return found if self.get_all else found[0]

        return gradient


def stop_gradient(value: Any) -> Any:
    """The same tensors, as constants."""
    return untraced(value)


def _differentiated(
    fn: Function, args: Sequence[Any], positions: Sequence[int], seeds: Function
) -> tuple[Any, tuple[Tensor, ...]]:
    arguments = list(args)
    for n in positions:
        if not isinstance(n, int) or not 0 <= n < len(args) or not isinstance(args[n], Tensor):
            raise ValueError(f"grad_position {n!r} is not the position of a Tensor")
        if isinstance(args[n], Traced):
            raise TypeError("grad gives first derivatives only, so it cannot be nested")
        arguments[n] = record([], [unwrap(args[n])], lambda _: [])[0]
    result = fn(*arguments)
    totals = _propagated(seeds(result))

    def gradient(x: Tensor) -> Tensor:
        total = totals.get(x.origin.time, [None])[0] if isinstance(x, Traced) else None
        return wrap(np.zeros_like(x.asnumpy()) if total is None else np.array(total))

    return untraced(result), tuple(gradient(arguments[n]) for n in positions)


def _ones(has_aux: bool, result: Any) -> list[tuple[Any, Any]]:
    if has_aux and not (isinstance(result, tuple | list) and len(result) > 1):
        raise ValueError("with has_aux, the function must return several results")
    return [
        (x, np.ones(x.shape))
        for x in flat(result[0] if has_aux else result)
        if isinstance(x, Traced)
    ]


def _given(sens: Any, result: Any) -> list[tuple[Any, Any]]:
    outputs, cotangents = flat(result), flat(sens)
    if len(outputs) != len(cotangents):
        raise ValueError(f"sens has {len(cotangents)} tensors, but the result has {len(outputs)}")
    return list(zip(outputs, cotangents, strict=True))


def _propagated(seeds: list[tuple[Any, Any]]) -> dict[int, list[Any]]:
    """The cotangents of the traced arguments, by their origins' times."""
    totals: dict[int, list[Any]] = {}
    waiting: list[tuple[int, Origin]] = []

    def add(tensor: Any, part: Any) -> None:
        if not isinstance(tensor, Traced) or part is None:
            return
        origin, part = tensor.origin, np.asarray(part, tensor.dtype.dtype)
        if part.shape != tensor.shape:
            raise ValueError(f"a gradient has shape {part.shape}, but its tensor {tensor.shape}")
        if origin.time not in totals:
            totals[origin.time] = [None] * origin.output_count
            heapq.heappush(waiting, (-origin.time, origin))
        old = totals[origin.time][tensor.position]
        totals[origin.time][tensor.position] = part if old is None else np.asarray(old + part)

    for seed in seeds:
        add(*seed)
    while waiting:
        _, origin = heapq.heappop(waiting)
        if origin.inputs:
            for pair in zip(origin.inputs, origin.pull(*totals.pop(origin.time)), strict=True):
                add(*pair)
    return totals
