"""Gradients without a framework."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from opsmith.gradients.attached import require_kernel
from opsmith.gradients.calls import backward_call, pullback
from opsmith.jit.kernel import Kernel
from opsmith.jit.nesting import flat

if TYPE_CHECKING:
    from opsmith.jit.explain import Explanation


class _Request(NamedTuple):
    kernel: Kernel
    arguments: tuple[Any, ...]
    cotangents: list[Any]
    wanted: tuple[bool, ...]


class Gradient:
    """What `grad` gives. Call it with the kernel's arguments and a `cotangent`."""

    def __init__(self, kernel: Kernel, wrt: str | tuple[str, ...] | None) -> None:
        self._kernel = require_kernel(kernel)
        names = [parameter.name for parameter in kernel._names]
        wrt = names[0] if wrt is None and names else wrt
        self._is_single = isinstance(wrt, str)
        chosen = (wrt,) if isinstance(wrt, str) else tuple(wrt or ())
        if not chosen or not set(chosen) <= set(names):
            raise ValueError(f"wrt must name some of the parameters {names}, but is {wrt!r}")
        self._positions = [names.index(name) for name in chosen]
        self._wanted = tuple(name in chosen for name in names)

    def __call__(self, /, *args: Any, cotangent: Any = 1.0, **kwargs: Any) -> Any:
        found = pullback(*self._request(args, kwargs, cotangent))
        chosen = tuple(found[position] for position in self._positions)
        return chosen[0] if self._is_single else chosen

    def explain(self, /, *args: Any, cotangent: Any = 1.0, **kwargs: Any) -> Explanation:
        """For each of the kernel's loops, what became of the loops that undo it."""
        backward, given = backward_call(*self._request(args, kwargs, cotangent))
        return backward.explain(*given)

    def __repr__(self) -> str:
        return f"<gradient of {self._kernel!r}>"

    def _request(self, args: tuple[Any, ...], kwargs: dict[str, Any], cotangent: Any) -> _Request:
        arguments = tuple(self._kernel._values(args, kwargs))
        given = [np.asarray(x) if isinstance(x, int | float) else x for x in flat(cotangent)]
        return _Request(self._kernel, arguments, given, self._wanted)


def grad(kernel: Kernel, wrt: str | tuple[str, ...] | None = None) -> Gradient:
    """A function that gives the gradient of `sum(kernel(...) * cotangent)`.

    `wrt` names a parameter, the first by default, or is a tuple of names for a tuple of gradients.
    The function takes the kernel's arguments and the keyword `cotangent`, which has the form of the
    kernel's result. That may be left out if the result is one number.
    """
    return Gradient(kernel, wrt)
