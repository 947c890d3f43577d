"""A kernel's compiled programs, in this process and on disk."""

from __future__ import annotations

from array import array
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from opsmith.backends.cpu.frame import ENTRY
from opsmith.backends.cuda.program import Program
from opsmith.jit.arguments import signature_of
from opsmith.jit.kernel import Kernel, lock
from opsmith.jit.variants import Compiled, Variant
from opsmith.language.captures import Captures
from opsmith.runtime import cache, dispatch
from opsmith.runtime.cuda.session import Entry

_MAX_KEYS = 512


@dataclass(frozen=True, eq=False)
class GpuCompiled(Compiled):
    """Its `code` is the host's part."""

    program: Program


class GpuVariant(Variant):
    def __init__(self, compiled: Compiled, captures: Captures, *, built_in: bool) -> None:
        assert isinstance(compiled, GpuCompiled)
        super().__init__(compiled, captures, (), (), built_in=built_in)
        self.program, self.written = compiled.program, compiled.written
        self.entry = Entry(compiled.linked[ENTRY])
        self._watches = b"" if built_in else dispatch.watch_table(captures.watches)

    def is_current(self) -> bool:
        return not self._watches or dispatch.holds(self._watches)


class Variants:
    """Those for one key. They keep alive the objects whose addresses are in it."""

    def __init__(self, kernel: Kernel, key: array[int], target: str) -> None:
        self._kernel, self._target = kernel, target
        self.signature = signature_of(key)
        self._installed: dict[Compiled, GpuVariant] = {}
        self._newest: tuple[GpuVariant, ...] = ()

    @classmethod
    def of(cls, kernel: Kernel, key: array[int], target: str) -> Variants:
        known: dict[tuple[str, bytes], Variants] = kernel.__dict__.setdefault("_on_gpus", {})
        if (found := known.get(name := (target, key.tobytes()))) is None:
            with lock:
                found = known.setdefault(name, cls(kernel, key, target))
                if len(known) > _MAX_KEYS:
                    del known[next(iter(known))]
        return found

    def candidates(self, arguments: tuple[Any, ...], words: array[int]) -> Iterator[GpuVariant]:
        """Variants whose guards may accept the call: known ones, and at last a new one."""
        yield from filter(GpuVariant.is_current, self._newest)
        kernel = self._kernel
        with lock:
            known = kernel._compiled[name := kernel._loaded(self.signature, self._target)]
        for each in known:
            if (captures := kernel._captures(self.signature)).match(each.fingerprints):
                yield self._install(each, captures)
        from opsmith.jit.gpu import compiler

        with lock:
            scheduled = compiler.schedule(kernel, arguments, words)
            kernel._keep(name, new := compiler.compiled(scheduled, self._target))
        yield self._install(new, scheduled.captures)

    def _install(self, compiled: Compiled, captures: Captures) -> GpuVariant:
        with lock:
            self._kernel._admit(compiled, captures)
            variant = GpuVariant(compiled, captures, built_in=self._kernel._is_built_in)
            self._installed.pop(compiled, None)
            self._installed[compiled] = variant
            if len(self._installed) > cache.MAX_ENTRIES_PER_KEY:
                del self._installed[next(iter(self._installed))]
            self._newest = tuple(reversed(self._installed.values()))
        return variant
