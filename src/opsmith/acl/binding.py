"""Matching a declaration's arguments with its kernel's parameters."""

from __future__ import annotations

import functools
import inspect
import itertools
import re
from collections.abc import Callable, Mapping
from typing import Any

from opsmith.jit.kernel import Kernel
from opsmith.operators.aclnn import Declaration
from opsmith.operators.declaration import Operator


class Binding:
    def __init__(self, declaration: Declaration) -> None:
        kernel, name = declaration.kernel, declaration.name
        if not isinstance(kernel, Kernel):
            is_ours = declaration.module.startswith("opsmith.")
            kernel = Operator(kernel, {}) if is_ours else Kernel(kernel)
        self.kernel: Kernel = kernel
        self.sources: dict[str, str] = {}
        """For each parameter of the kernel, the argument that it gets."""
        self.returned: list[str] = []
        """The outputs that take what the kernel returns."""
        parameters = inspect.signature(kernel.function).parameters
        if any(p.kind in (p.POSITIONAL_ONLY, p.VAR_POSITIONAL) for p in parameters.values()):
            raise TypeError(f"{name}: every parameter of the kernel must be a possible keyword")
        passed = {word: each for word, each in declaration.arguments.items() if each.passed}
        spare = [p for p in parameters.values() if p.name not in passed]
        written = {p.name for p in kernel._names if p.output}
        outputs = [p.name for p in spare if p.name in written]
        inputs = [p.name for p in spare if p.name not in outputs]
        for word, argument in passed.items():
            if word in parameters:
                self.sources[word] = word
            elif argument.reads and inputs:
                self.sources[inputs.pop(0)] = word
            elif argument.reads and not (argument.writes and outputs):
                raise TypeError(f"{name}: the kernel has no parameter left for {word}")
            is_placed = word in parameters and (not argument.reads or word in written)
            if argument.writes and not is_placed:
                if outputs:
                    self.sources[outputs.pop(0)] = word
                elif not argument.reads:
                    self.returned.append(word)
        for p in parameters.values():
            if p.name not in self.sources and p.default is p.empty:
                raise TypeError(f"{name}: no argument is declared for the kernel's {p.name}")
        # Keywords cost more to pass, so only those that follow a gap are.
        in_order = (p.name for p in parameters.values() if p.kind is p.POSITIONAL_OR_KEYWORD)
        leading = list(itertools.takewhile(self.sources.__contains__, in_order))
        self._positional = [self.sources[word] for word in leading]
        self._keywords = [pair for pair in self.sources.items() if pair[0] not in leading]

    def bound(self, function: Callable[..., Any], values: Mapping[str, Any]) -> Callable[[], Any]:
        """A call of the kernel, or of one of its methods."""
        call = functools.partial(function, *map(values.__getitem__, self._positional))
        for parameter, source in self._keywords:
            call.keywords[parameter] = values[source]
        return call

    def translated(self, message: str) -> str:
        """Kernels name a parameter at the start of a message, or after "but"."""
        return re.sub(r"(?:^|(?<=, but ))\w+", lambda x: self.sources.get(x[0], x[0]), message)


def consult(rule: Callable[..., Any], values: Mapping[str, Any]) -> Any:
    """Call a rule with the values that it names."""
    code = rule.__code__
    return rule(*(values[name] for name in code.co_varnames[: code.co_argcount]))
