"""Finding, compiling and running the variant of a function that suits some adapted arguments."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from types import FunctionType
from typing import TYPE_CHECKING, Any

from opsmith.jit.arguments import signature_of
from opsmith.jit.processors import CPU, Processor
from opsmith.jit.variants import Compiled, Variant
from opsmith.language.captures import Captures, fingerprint
from opsmith.language.outside import KernelFunction
from opsmith.language.signature import Parameter, Signature, array_type, statics
from opsmith.runtime import cache, dispatch
from opsmith.runtime.dispatch import MAX_KEY_WORDS, Mode

if TYPE_CHECKING:
    from opsmith.ir.statements import Function
    from opsmith.jit.compiler import Optimiser, Scheduled

_MAX_VARIANTS = 512
Candidate = tuple[bytes, Variant]

# LLVM and isl each compile for one thread at a time.
lock = threading.RLock()
os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)


class Specialiser(dispatch.Dispatcher, KernelFunction):
    _takes_lists = False
    _is_built_in = False
    """A built-in's captures never change, and its source is no help in a message."""
    _names: list[Parameter]
    _parameters: bytes

    def __init__(self, function: FunctionType, target: str) -> None:
        self.function, self._target = function, target
        self._variants: tuple[Candidate, ...] = ()
        self._installed: dict[tuple[Compiled, bytes], Candidate] = {}
        self._compiled: dict[str, list[Compiled]] = {}

    def _run(self, arguments: tuple[Any, ...], on: Processor = CPU, mode: Mode = Mode.RUN) -> Any:
        result = self._invoke(arguments, self._variants, mode | Mode.WATCH, on)
        candidates = self._candidates(arguments, on)
        while result is NotImplemented:
            with lock:
                variant = next(candidates)
            result = self._invoke(arguments, (variant,), mode, on)
        return result

    def _invoke(
        self, arguments: tuple[Any, ...], variants: tuple[Candidate, ...], mode: Mode, on: Processor
    ) -> Any:
        return dispatch.invoke(self._parameters, arguments, variants, mode, on.stream)

    def _describe(self, arguments: tuple[Any, ...], arrays: tuple[Any, ...] = ()) -> Any:
        for array in arrays:
            dispatch.register(array_type(array, "a captured array").dtype)
        if found := dispatch.describe(self._parameters, arguments, arrays):
            return found
        raise ValueError(
            f"{self.function.__name__}() was given too many values: the limit is about "
            f"{MAX_KEY_WORDS // 2}, so pass long tuples as arrays"
        )

    def _signature_of(self, arguments: tuple[Any, ...]) -> Signature:
        return signature_of(self._describe(arguments)[0])

    def _captures(self, signature: Signature) -> Captures:
        return Captures([self.function, *statics(signature)])

    def _schedule(
        self, arguments: tuple[Any, ...], optimiser: Optimiser | None = None
    ) -> Scheduled:
        from opsmith.jit.compiler import schedule

        signature = self._signature_of(arguments)
        return schedule(
            self._captures(signature),
            self._names,
            signature,
            lambda arrays: self._describe(arguments, arrays)[1],
            lambda function: self._derive(function, signature, arguments),
            optimiser,
        )

    def _derive(self, source: Function, signature: Signature, arguments: Any) -> Function:
        """The function to compile, given the translation of the source."""
        return source

    def _candidates(self, arguments: tuple[Any, ...], on: Processor) -> Iterator[Candidate]:
        """Variants whose guards may accept the call: known ones, and at last a new one."""
        signature = self._signature_of(arguments)
        for compiled in self._compiled[self._loaded(signature, on)]:
            if (captures := self._captures(signature)).match(compiled.fingerprints):
                yield self._install(compiled, captures, arguments, on)
        yield self._compile(on.schedule(self, arguments), arguments, on)
        raise RuntimeError("the kernel's arguments changed while it was being compiled")

    def _loaded(self, signature: Signature, on: Processor) -> str:
        """The name under which code for the signature is kept, once the disk's has been read."""
        roots = self.function.__code__, *statics(signature)
        outputs = [parameter.output for parameter in self._names]
        name = repr((on.target(self), outputs, signature, *map(fingerprint, roots)))
        if name not in self._compiled:
            self._compiled[name] = [Compiled.loads(data) for data in cache.load(name)]
        return name

    def _compile(
        self, scheduled: Scheduled, arguments: tuple[Any, ...], on: Processor
    ) -> Candidate:
        """The newest code comes first, here and on disk, so it replaces any for the same calls."""
        name = self._loaded(self._signature_of(arguments), on)
        compiled = on.compile(self, scheduled)
        cache.store(name, compiled.dumps())
        self._compiled[name] = [compiled, *self._compiled[name]][: cache.MAX_ENTRIES_PER_KEY]
        return self._install(compiled, scheduled.captures, arguments, on)

    def _admit(self, compiled: Compiled, captures: Captures) -> None:
        """Raise if code that suits a call must still not be used."""

    def _variant(
        self, compiled: Compiled, captures: Captures, arguments: tuple[Any, ...], on: Processor
    ) -> Candidate:
        passed = self._describe(arguments)[0]
        key = self._describe(arguments, tuple(captures[path] for path in compiled.arrays))[0]
        loaded = on.load(compiled)
        variant = Variant(compiled, captures, passed, key, loaded, built_in=self._is_built_in)
        return variant.record, variant

    def _install(
        self, compiled: Compiled, captures: Captures, arguments: tuple[Any, ...], on: Processor
    ) -> Candidate:
        self._admit(compiled, captures)
        pair = self._variant(compiled, captures, arguments, on)
        self._installed.pop(name := (compiled, pair[1].key), None)
        self._installed[name] = pair
        for table in (self._installed, self._compiled):
            if len(table) > _MAX_VARIANTS:
                del table[next(iter(table))]  # type: ignore[arg-type]
        self._variants = tuple(reversed(self._installed.values()))
        self.go_native()
        return pair
