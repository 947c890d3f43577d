"""A step is what a framework records or traces: a pure function from leaves to new tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from opsmith.integrations.shapes import Shape
from opsmith.jit.frameworks import framework_of
from opsmith.jit.kernel import Kernel


class Arrays:
    """How a step makes tensors and runs its kernel. As it stands, they are NumPy's."""

    def call(self, kernel: Kernel, arguments: tuple[Any, ...], interpreted: bool) -> Any:
        return (kernel._interpreted if interpreted else kernel._run)(arguments)

    def cast(self, value: Any, dtype: np.dtype[Any], *, copy: bool) -> Any:
        return (np.array if copy else np.asarray)(value, dtype)

    def zeros(self, shape: Sequence[int], dtype: np.dtype[Any]) -> Any:
        return np.zeros(shape, dtype)


_NUMPY = Arrays()


class Step(Protocol):
    """A plan, or its pullback."""

    name: str
    dtypes: list[np.dtype[Any]]
    """Of the outputs."""
    is_tensor: list[bool]
    """For each leaf."""

    @property
    def digest(self) -> str:
        """The same, in any process, only for steps whose outputs have the same shapes."""

    def shapes(self, leaves: Sequence[Any]) -> list[Shape]: ...

    def run(self, leaves: Sequence[Any], arrays: Arrays) -> list[Any]:
        """The tensors among the leaves are of the kind that `arrays` makes."""

    def pullback(self, wanted: tuple[bool, ...], given: tuple[bool, ...]) -> Step:
        """From the leaves and some outputs' cotangents to some leaves' gradients."""


def on_views(step: Step, leaves: Sequence[Any]) -> list[np.ndarray[Any, Any]]:
    """Run a step on leaves that have memory, whichever frameworks they belong to."""
    views = [f.view(step.name, x) if (f := framework_of(x.__class__)) else x for x in leaves]
    return step.run(views, _NUMPY)


def backward(
    step: Step,
    leaves: Sequence[Any],
    wanted: Sequence[bool],
    cotangents: Sequence[Any],
    apply: Callable[[Step, list[Any]], Sequence[Any]],
) -> list[Any]:
    """A gradient for each wanted leaf and None for the others. A cotangent of None is zero."""
    given = [cotangent for cotangent in cotangents if cotangent is not None]
    if not given:
        return [None] * len(leaves)
    pullback = step.pullback(tuple(wanted), tuple([x is not None for x in cotangents]))
    found = iter(apply(pullback, [*leaves, *given]))
    return [next(found) if each else None for each in wanted]
