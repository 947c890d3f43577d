"""The whole compiler, from a call to machine code. It is imported only when the cache misses."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from opsmith.backends.cpu.kernel import generate
from opsmith.backends.llvm import machine
from opsmith.backends.llvm.target import Target, host
from opsmith.ir import walk
from opsmith.ir.dtypes import I64, DType
from opsmith.ir.expressions import Var
from opsmith.ir.statements import Function
from opsmith.jit.variants import Compiled
from opsmith.language.captures import Captures
from opsmith.language.errors import within_python_depth
from opsmith.language.frontend import Translated, translate
from opsmith.language.signature import Parameter, Signature
from opsmith.passes.pipeline import optimise

Optimiser = Callable[[Function, Mapping[Var, int]], Function]


class Scheduled(NamedTuple):
    source: Translated
    function: Function
    captures: Captures

    @property
    def outputs(self) -> frozenset[DType]:
        return frozenset(tensor.dtype for tensor in walk.returned(self.function.body))

    @within_python_depth()
    def compiled(self, target: Target) -> Compiled:
        module, failures = generate(self.function, target)
        code = machine.object_code(module)
        captured = self.captures.fingerprints, self.source.arrays
        return Compiled(code, failures, *captured, self.outputs, self.source.written)

    @within_python_depth()
    def assembly(self, target: Target) -> str:
        return machine.assembly(generate(self.function, target)[0])


def schedule(
    captures: Captures,
    parameters: Sequence[Parameter],
    signature: Signature,
    words_with: Callable[[tuple[Any, ...]], Sequence[int]],
    derive: Callable[[Function], Function],
    optimiser: Optimiser | None,
) -> Scheduled:
    """`words_with` gives the words of the call, once it is known which arrays are captured.

    `derive` makes another function of the same arguments, to be compiled in place of the source's.
    `optimiser` schedules it for another processor than the CPU.
    """
    with within_python_depth():
        source = translate(captures, parameters, signature)
        values = words_with(tuple(captures[path] for path in source.arrays))
        pairs = zip(source.function.words, values, strict=True)
        words = {word: value for word, value in pairs if word.dtype is I64}
        optimiser = optimiser or partial(optimise, pairs=host().multiplies_pairs)
        return Scheduled(source, optimiser(derive(source.function), words), captures)
