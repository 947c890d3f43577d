"""The compiler for a GPU. It is imported only when the cache misses."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from opsmith.backends.cuda.host import generate
from opsmith.backends.cuda.program import TARGETS
from opsmith.backends.llvm import machine
from opsmith.ir.expressions import Var
from opsmith.ir.statements import Function
from opsmith.jit.compiler import Scheduled
from opsmith.jit.gpu.calls import GpuCompiled
from opsmith.jit.specialiser import Specialiser
from opsmith.language.errors import KernelTypeError, within_python_depth
from opsmith.passes.gpu.pipeline import BUILT_IN_PASSES, PASSES
from opsmith.passes.pipeline import optimise

if TYPE_CHECKING:
    from opsmith.jit.kernel import Kernel


def schedule(kernel: Specialiser, arguments: tuple[Any, ...]) -> Scheduled:
    words = kernel._describe(arguments)[1]

    def optimiser(function: Function, given: Mapping[Var, int]) -> Function:
        if captured := set(function.words[len(words) :]):
            name = next(a.tensor.name for a in function.arguments if a.address in captured)
            raise KernelTypeError(
                f"{function.name} captures {name}, a NumPy array, which a GPU cannot read: pass it "
                "as a tensor on that GPU"
            )
        return optimise(function, given, BUILT_IN_PASSES if kernel._is_built_in else PASSES)

    return kernel._schedule(arguments, optimiser)


@within_python_depth()
def compiled(kernel: Specialiser, scheduled: Scheduled, target: str) -> GpuCompiled:
    module, program, failures = generate(scheduled.function, target, batched=kernel._takes_lists)
    code, fingerprints = machine.object_code(module), scheduled.captures.fingerprints
    written = scheduled.source.written
    return GpuCompiled(code, failures, fingerprints, (), scheduled.outputs, written, program)


@within_python_depth()
def assembly(kernel: Kernel, args: tuple[Any, ...], kwargs: dict[str, Any], target: str) -> str:
    """The PTX for CUDA tensors, or for those that the CPU's tensors would be."""
    if target not in TARGETS:
        raise ValueError(f"unknown target {target!r}: the GPUs are {', '.join(TARGETS)}")
    call = kernel._on_gpu(kernel._values(args, kwargs))
    arguments = call.arguments if call else kernel._bind(args, kwargs)
    scheduled = schedule(kernel, kernel._sample(arguments))
    return generate(scheduled.function, target, batched=kernel._takes_lists).program.ptx
