"""A plan's backward pass, as another step."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from opsmith import gradients
from opsmith.integrations.outlines import New
from opsmith.integrations.plans import Leaf, Plan, leaves_in
from opsmith.integrations.shapes import Shape
from opsmith.integrations.steps import Arrays
from opsmith.jit.nesting import flat
from opsmith.language.errors import KernelError
from opsmith.runtime.fingerprint import digest


class Pullback:
    """Takes the plan's leaves and then the given cotangents, and gives the wanted gradients."""

    def __init__(
        self,
        plan: Plan,
        wanted: tuple[bool, ...],
        given: tuple[bool, ...],
        dtypes: list[np.dtype[Any]],
    ) -> None:
        self.name, self.dtypes = f"{plan.name}_backward", dtypes
        self.is_tensor = plan.is_tensor + [True] * sum(given)
        self._plan, self._choice = plan, (wanted, given)
        self._wanted = list(itertools.compress(itertools.count(), wanted))
        self._parameters = [any(wanted[leaf.n] for leaf in leaves_in(x)) for x in plan.arguments]
        outputs = itertools.compress(itertools.count(), given)
        places = dict(zip(outputs, itertools.count(len(wanted)), strict=False))
        written = dict(zip(plan.written, itertools.count(len(given) - len(plan.written))))
        # An output that is returned twice has one cotangent, which must count once.
        self._cotangents = [
            places.pop(x.n if type(x) is New else written.get(x.n, -1), None) if x else None
            for x in flat(plan.result)
        ]
        for n in (n for n, output in written.items() if output in places):
            raise KernelError(
                f"{plan.name} writes {plan.name_of(n)}, and a gradient flows back through that: "
                "return it too"
            )

    @property
    def digest(self) -> str:
        return digest(repr((self._plan.digest, self._choice)).encode())

    def shapes(self, leaves: Sequence[Any]) -> list[Shape]:
        return [tuple(leaves[n].shape) for n in self._wanted]

    def run(self, leaves: Sequence[Any], arrays: Arrays) -> list[Any]:
        plan = self._plan
        arguments = plan.bound(leaves)
        cotangents = [None if n is None else leaves[n] for n in self._cotangents]
        found = gradients.pullback(plan.kernel, arguments, cotangents, self._parameters)
        by_leaf = _by_leaf(plan.arguments, found)
        outputs, taken = [], set(map(id, leaves))
        for n, dtype in zip(self._wanted, self.dtypes, strict=True):
            gradient = by_leaf[n] if n in by_leaf else arrays.zeros(leaves[n].shape, dtype)
            # A backward kernel may return what it was given, or one tensor twice.
            outputs.append(arrays.cast(gradient, dtype, copy=id(gradient) in taken))
            taken.add(id(gradient))
        return outputs

    def pullback(self, wanted: tuple[bool, ...], given: tuple[bool, ...]) -> NoReturn:
        raise KernelError(f"{self._plan.name} has a first derivative, but not a second")


def _by_leaf(arguments: Any, gradients: Any) -> dict[int, Any]:
    found = {}
    for argument, gradient in zip(arguments, gradients, strict=True):
        if gradient is not None and type(argument) is Leaf:
            found[argument.n] = gradient
        elif gradient is not None:
            found |= _by_leaf(argument, gradient)
    return found
