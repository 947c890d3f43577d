"""The backward kernel that is derived from a kernel."""

from __future__ import annotations

import inspect
from typing import Any

from opsmith.gradients.attached import attached_to
from opsmith.ir.source import Span
from opsmith.ir.statements import Function
from opsmith.jit.arguments import Adapter
from opsmith.jit.kernel import Kernel
from opsmith.jit.lists import ListKernel
from opsmith.jit.variants import Compiled
from opsmith.language import syntax
from opsmith.language.captures import Captures
from opsmith.language.errors import KernelError
from opsmith.language.signature import Parameter, Signature
from opsmith.language.source import definition
from opsmith.runtime import dispatch
from opsmith.runtime.dispatch import MAX_PARAMETERS, NO_DEFAULT


def derived(kernel: Kernel, results: int) -> Backward:
    """It is kept with its kernel, and so goes when that does."""
    known: dict[int, Backward] = kernel.__dict__.setdefault("_derived", {})
    if results not in known:
        known[results] = (ListBackward if kernel._takes_lists else Backward)(kernel, results)
    return known[results]


class Backward(Kernel):
    """Takes the kernel's arguments, the cotangents, and a tuple that says which are wanted.

    It has more parameters than the kernel, which is what keeps the two apart in the disk cache.
    """

    def __init__(self, forward: Kernel, results: int) -> None:
        super().__init__(forward.function, target=forward._target)
        self._forward, self._is_built_in = forward, forward._is_built_in
        # These are not identifiers, so they hide nothing that the kernel's source names.
        added = [Parameter(f"cotangent {n}", NO_DEFAULT, False, False) for n in range(results)]
        self._names = [*forward._names, *added, Parameter("is wanted", NO_DEFAULT, True, False)]
        if (count := len(self._names)) > MAX_PARAMETERS:
            raise TypeError(f"a gradient takes under {MAX_PARAMETERS} parameters and results")
        kind = inspect.Parameter.POSITIONAL_ONLY
        parameters = [inspect.Parameter(f"_{n}", kind) for n in range(count)]
        self._signature = inspect.Signature(parameters)
        self._parameters = dispatch.parameter_table(self._names, count, count, self._takes_lists)

    def __repr__(self) -> str:
        return f"<backward of {self._forward!r}>"

    def _adapted(self, adapter: Adapter, parameter: Parameter, value: Any) -> Any:
        if parameter.name.isidentifier():
            return self._forward._adapted(adapter, parameter, value)
        return super()._adapted(adapter, parameter, value)

    def _derive(self, source: Function, signature: Signature, arguments: Any) -> Function:
        from opsmith.gradients.derivation import derive

        return derive(source, signature, arguments[-1], _heading(self))

    def _admit(self, compiled: Compiled, captures: Captures) -> None:
        """Checked here, because the cache does not know what is attached in this process."""
        for path in compiled.fingerprints:
            if isinstance(called := captures[path], Kernel) and attached_to(called):
                raise KernelError(
                    f"the gradient cannot be derived, because {called.function.__name__} is "
                    "inlined here, and its own backward kernel would be ignored: attach one to "
                    f"{self.function.__name__} too with @opsmith.backward_of",
                    _heading(self),
                )


class ListBackward(Backward, ListKernel):
    """Gives the gradients of each position of the lists."""


def _heading(kernel: Kernel) -> Span:
    return syntax.span(kernel.function.__code__.co_filename, definition(kernel.function))
