"""What a kernel gives and writes for one kind of arguments, known without running it."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from opsmith.integrations.shapes import Shape, outcomes
from opsmith.ir import walk
from opsmith.ir.dtypes import DType
from opsmith.ir.expressions import Tensor
from opsmith.ir.printer import show
from opsmith.ir.statements import (
    Allocate,
    ArgumentResult,
    Result,
    Return,
    ScalarResult,
    TupleResult,
)
from opsmith.jit.kernel import Kernel
from opsmith.language.errors import KernelError
from opsmith.language.frontend import translate
from opsmith.language.signature import Signature
from opsmith.runtime import dispatch


@dataclass(frozen=True)
class New:
    """In a result, the nth of the tensors that the call makes. A number counts as one."""

    n: int


@dataclass(frozen=True)
class Passed:
    """In a result, the nth of the tensors that the call was given."""

    n: int


class Outline:
    def __init__(self, kernel: Kernel, signature: Signature, interpreted: bool) -> None:
        self._captures = captures = kernel._captures(signature)
        source = translate(captures, kernel._names, signature, interpreting=interpreted)
        self._function, self._name = source.function, source.function.name
        self._captured = [captures[path] for path in source.arrays]
        self._watches = dispatch.watch_table([] if kernel._is_built_in else captures.watches)
        self._passed = len(source.written) - len(source.arrays)
        self._writes_captured = any(source.written[self._passed :])
        self.written = [n for n in range(self._passed) if source.written[n]]
        body = walk.statements(self._function.body)
        returns = [self._split(stmt.result) for stmt in body if isinstance(stmt, Return)]
        self.result, first = next(iter(returns), self._split(None))
        if any(result != self.result for result, _ in returns):
            raise self._varying()
        self.dtypes = [self._dtype(same) for same in zip(*(x for _, x in returns), strict=True)]
        self.borrowed = [isinstance(item, ArgumentResult) for item in first]
        """For each new tensor, whether it is in fact a captured array."""

    def is_current(self) -> bool:
        """Whether all that the kernel captures is as it was."""
        return not self._watches or dispatch.holds(self._watches)

    @functools.cached_property
    def text(self) -> str:
        return show(self._function)

    def shapes(self, leaves: Sequence[Any]) -> list[Shape]:
        """Of the new tensors, given a shape for each tensor and the value of each number."""
        if self._writes_captured:
            raise KernelError(
                f"{self._name} writes a captured array, which a traced program would not know: "
                "pass the array as an argument"
            )
        leaves = [*leaves, *(array.shape for array in self._captured)]
        words = [word for leaf in leaves for word in _words(leaf)]
        arguments = [leaf for leaf in leaves if isinstance(leaf, tuple)]

        def shape(item: Result, allocated: dict[Tensor, Shape]) -> Shape:
            if isinstance(item, ArgumentResult):
                return arguments[item.position]
            return allocated[item] if isinstance(item, Tensor) else ()

        found = outcomes(self._function, words, self._captures)
        if not found:
            raise KernelError(f"{self._name} fails for such arguments, whatever they hold")
        choices = [[shape(x, known) for x in self._split(result)[1]] for result, known in found]
        return [tuple(map(_agreed, *same)) for same in zip(*choices, strict=True)]

    def _split(self, result: Result) -> tuple[Any, list[Result]]:
        """The result's form, and what each `New` in it stands for."""
        made: list[Result] = []

        def form(item: Result) -> Any:
            if isinstance(item, TupleResult):
                return tuple(map(form, item.items))
            if isinstance(item, ArgumentResult) and item.position < self._passed:
                return Passed(item.position)
            if item is not None and (isinstance(item, ScalarResult) or item not in made):
                made.append(item)
                return New(len(made) - 1)
            return item and New(made.index(item))

        return form(result), made

    def _dtype(self, items: Sequence[Result]) -> DType:
        """Python numbers, as in an early `return 0`, take the type that other returns give."""
        kinds = {self._kind(item) for item in items}
        strong = {dtype for dtype, _, weak in kinds if not weak}
        if len(strong) > 1 or len({rank for _, rank, _ in kinds}) > 1:
            raise self._varying()
        return max(strong or {dtype for dtype, _, _ in kinds})

    def _kind(self, item: Result) -> tuple[DType, int, bool]:
        if isinstance(item, ScalarResult):
            return item.dtype, 0, item.weak
        if isinstance(item, ArgumentResult):
            argument = self._function.arguments[item.position]
            return argument.tensor.dtype, len(argument.shape), False
        body = walk.statements(self._function.body)
        made = next(x for x in body if isinstance(x, Allocate) and x.tensor is item)
        return made.tensor.dtype, len(made.shape), False

    def _varying(self) -> KernelError:
        return KernelError(
            f"{self._name} returns different kinds of result on different paths, so it cannot be "
            "traced or differentiated: give every return the same dtypes and ranks"
        )


def _words(leaf: Any) -> Iterator[Any]:
    if isinstance(leaf, tuple):
        yield from (None, None, *leaf, *[None] * len(leaf))
    else:
        yield leaf.item() if isinstance(leaf, np.generic) else leaf


def _agreed(first: Any, *others: Any) -> Any:
    # By text, because comparing symbols would tie a trace to the answer.
    return first if all(str(other) == str(first) for other in others) else None
