"""LLVM modules to machine code, and machine code into this process."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import llvmlite.binding as llvm

from opsmith.backends.llvm.target import Target, host

if TYPE_CHECKING:
    from opsmith.backends.llvm.builder import Module

_LIBRARIES_PER_JIT = 64
_library_numbers = itertools.count()


def object_code(module: Module) -> bytes:
    return bytes(_machine(module.target).emit_object(_optimised(module)))


def assembly(module: Module) -> str:
    return str(_machine(module.target).emit_assembly(_optimised(module)))


class Library:
    """Object code linked into this process. It is unloaded when this object is dropped.

    Symbols that it uses come from `imports`, else from the process (libc and CPython).
    """

    def __init__(self, code: bytes, exports: Iterable[str], imports: Mapping[str, int]) -> None:
        builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
        for name in exports:
            builder.export_symbol(name)
        for name, address in imports.items():
            builder.import_symbol(name, address)
        number = next(_library_numbers)
        self._tracker = builder.link(_jit(number // _LIBRARIES_PER_JIT), f"opsmith{number}")

    def __getitem__(self, name: str) -> int:
        """The address of an exported symbol."""
        return int(self._tracker[name])


@functools.cache
def _machine(target: Target) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(target.triple).create_target_machine(
        cpu=target.cpu, features=target.features, opt=2, reloc="pic", codemodel="small"
    )


@functools.lru_cache(maxsize=1)
def _jit(generation: int) -> Any:
    """A JIT keeps 10 kB for each unloaded library, until the last of its libraries goes."""
    return llvm.create_lljit_compiler(_machine(host()), use_jit_link=True)


def _optimised(module: Module) -> Any:
    # A context of its own frees the module's types and constants along with it.
    parsed = llvm.parse_assembly(str(module.raw), llvm.create_context())
    machine = _machine(module.target)
    parsed.data_layout = str(machine.target_data)
    parsed.verify()
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_vectorization = options.slp_vectorization = False
    options.loop_unrolling = options.loop_interleaving = False
    passes = llvm.create_pass_builder(machine, options)
    manager = passes.getModulePassManager()
    manager.run(parsed, passes)
    # llvmlite's `close` finds another base class's `_dispose`, which would leak 100 kB.
    llvm.newpassmanagers.NewPassManager._dispose(manager)
    manager.detach()
    return parsed
