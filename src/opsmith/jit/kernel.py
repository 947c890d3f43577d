"""The object that `@opsmith.kernel` makes."""

from __future__ import annotations

import functools
import inspect
import itertools
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from types import FunctionType
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, ParamSpec, Self, TypeVar, cast

import numpy as np

from opsmith import language
from opsmith.jit import frameworks
from opsmith.jit.arguments import Adapter, leaves, signature_of
from opsmith.jit.frameworks import Call
from opsmith.jit.variants import Compiled, Variant
from opsmith.language import source
from opsmith.language.captures import Captures, KernelFunction, fingerprint, require_ordinary
from opsmith.language.errors import KernelError
from opsmith.language.signature import Parameter, Signature, array_type, statics
from opsmith.runtime import cache, dispatch
from opsmith.runtime.dispatch import MAX_KEY_WORDS, MAX_PARAMETERS, NO_DEFAULT, Mode

if TYPE_CHECKING:
    from opsmith.jit.compiler import Optimiser, Scheduled
    from opsmith.jit.explain import Explanation
    from opsmith.jit.gpu.calls import GpuCall
    from opsmith.jit.tuning import Tuning

_MAX_VARIANTS = 512
Candidate = tuple[bytes, Variant]
_P = ParamSpec("_P")
_T = TypeVar("_T")

# LLVM and isl each compile for one thread at a time.
lock = threading.RLock()
os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)


class _Call(NamedTuple):
    arguments: tuple[Any, ...]
    adapter: Adapter


def _hiding_the_compiler(method: Callable[_P, _T]) -> Callable[_P, _T]:
    """A mistake in a kernel names its own line, so the compiler's frames are only noise."""

    @functools.wraps(method)
    def guarded(*args: _P.args, **kwargs: _P.kwargs) -> _T:
        try:
            return method(*args, **kwargs)
        except KernelError as error:
            raise error.with_traceback(None) from None

    return guarded


class Kernel(dispatch.Dispatcher, KernelFunction):
    """A Python function that runs as machine code, compiled for each kind of arguments it meets."""

    _takes_lists = False
    _is_built_in = False
    """A built-in's captures never change, and its source is no help in a message."""

    def __init__(self, function: Callable[..., Any], *, target: str = "host") -> None:
        function = function.function if isinstance(function, Kernel) else function
        if not isinstance(function, FunctionType):
            raise TypeError(f"a kernel is made from a Python function, not {function!r}")
        require_ordinary(function)
        functools.update_wrapper(self, function)
        source.remember(function)
        self.function, self._target = function, target
        self._signature = inspect.signature(function, follow_wrapped=False)
        self._names = _parameters(self._signature)
        kinds = [each.kind for each in self._signature.parameters.values()]
        p = inspect.Parameter
        positional = -1 if p.VAR_POSITIONAL in kinds else len(kinds) - kinds.count(p.KEYWORD_ONLY)
        self._parameters = dispatch.parameter_table(
            self._names, kinds.count(p.POSITIONAL_ONLY), positional, self._takes_lists
        )
        self._variants: tuple[Candidate, ...] = ()
        self._installed: dict[tuple[Compiled, bytes], Candidate] = {}
        self._compiled: dict[str, list[Compiled]] = {}

    @_hiding_the_compiler
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if frameworks.is_compiling():
            return frameworks.compiled_call(self, args, kwargs)
        return self._call(Call(self, self._values(args, kwargs), interpreted=False))

    @_hiding_the_compiler
    def interpret(self, /, *args: Any, **kwargs: Any) -> Any:
        """Run the source in Python, by the same rules, so that `print` and `pdb` work."""
        return self._call(Call(self, self._values(args, kwargs), interpreted=True))

    @_hiding_the_compiler
    def explain(self, /, *args: Any, **kwargs: Any) -> Explanation:
        """For each loop, whether it is vectorised and threaded for such arguments, or why not."""
        from opsmith.jit.explain import explain

        with lock:
            if call := self._on_gpu(self._values(args, kwargs)):
                return explain(call.schedule())
            return explain(self._schedule(self._sample(self._bind(args, kwargs).arguments)))

    @_hiding_the_compiler
    def assembly(self, /, *args: Any, target: str = "host", **kwargs: Any) -> str:
        """The machine code for such arguments, on "host", "avx2", "avx512", "sm_90", ..."""
        from opsmith.backends.llvm.target import named

        with lock:
            if target.startswith("sm_"):
                from opsmith.jit.gpu.compiler import assembly

                return assembly(self, args, kwargs, target)
            arguments = self._sample(self._bind(args, kwargs).arguments)
            return self._schedule(arguments).assembly(named(target))

    @_hiding_the_compiler
    def tune(self, /, *args: Any, **kwargs: Any) -> Tuning:
        """Time other tile and chunk sizes on such arguments, and keep the fastest in the cache.

        No result changes by a bit, and arguments that the kernel writes are left as they were.
        """
        from opsmith.backends.llvm.target import runnable
        from opsmith.jit.tuning import search

        def prepare(version: Scheduled) -> Callable[[], Any]:
            with lock:
                compiled = version.compiled(runnable(self._target))
                only = (self._variant(compiled, version.captures, arguments),)
            return lambda: dispatch.invoke(self._parameters, arguments, only, Mode.RUN)

        arguments = self._sample(self._bind(args, kwargs).arguments)
        with lock:
            scheduled = self._schedule(arguments)
        passed = leaves(signature_of(self._describe(arguments)[0]), arguments)
        arrays = [x for x in passed if isinstance(x, np.ndarray)]
        arrays += [scheduled.captures[path] for path in scheduled.source.arrays]
        written = itertools.compress(arrays, scheduled.source.written)
        winner, tuning = search(scheduled, prepare, [x for x in written if x.flags.writeable])
        with lock:
            self._compile(winner, arguments)
        return tuning

    @_hiding_the_compiler
    def rehearse(self, /, *args: Any, **kwargs: Any) -> None:
        """Compile for such arguments, and raise what the call would before it touches a cell."""
        if call := self._on_gpu(self._values(args, kwargs)):
            call.rehearse()
        else:
            self._rehearse(self._bind(args, kwargs).arguments)

    def __repr__(self) -> str:
        return f"<kernel {self.function.__qualname__}>"

    def __reduce__(self) -> str | tuple[Any, ...]:
        from opsmith.jit.pickling import reduce

        return reduce(self)

    def __copy__(self, memo: object = None) -> Self:
        return self

    __deepcopy__ = __copy__

    def _call(self, call: Call) -> Any:
        if framework := frameworks.interceptor(call):
            return framework.call(call)
        if not call.interpreted and (on_gpu := self._on_gpu(call.values)):
            return on_gpu.run()
        arguments = self._adapt(call.values, adapter := Adapter())
        return adapter.result((self._interpreted if call.interpreted else self._run)(arguments))

    def _on_gpu(self, values: Sequence[Any]) -> GpuCall | None:
        if not (found := frameworks.first_on_gpu(values)):
            return None
        from opsmith.jit.gpu.calls import GpuCall

        return GpuCall(self, values, *found)

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> _Call:
        adapter = Adapter()
        return _Call(self._adapt(self._values(args, kwargs), adapter), adapter)

    def _values(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Sequence[Any]:
        if kwargs or not len(args) == len(self._names) == self.function.__code__.co_argcount:
            try:
                bound = self._signature.bind(*args, **kwargs)
            except TypeError as error:
                raise TypeError(f"{self.function.__name__}(): {error}") from None
            bound.apply_defaults()
            return list(bound.arguments.values())
        return args

    def _adapt(self, values: Sequence[Any], adapter: Adapter) -> tuple[Any, ...]:
        pairs = zip(self._names, values, strict=True)
        return tuple([self._adapted(adapter, parameter, value) for parameter, value in pairs])

    def _adapted(self, adapter: Adapter, parameter: Parameter, value: Any) -> Any:
        return adapter.argument(parameter.name, value, parameter.constant)

    def _run(self, arguments: tuple[Any, ...], mode: Mode = Mode.RUN) -> Any:
        result = dispatch.invoke(self._parameters, arguments, self._variants, mode | Mode.WATCH)
        candidates = self._candidates(arguments)
        while result is NotImplemented:
            with lock:
                variant = next(candidates)
            result = dispatch.invoke(self._parameters, arguments, (variant,), mode)
        return result

    def _rehearse(self, arguments: tuple[Any, ...]) -> None:
        Kernel._run(self, arguments, Mode.REHEARSE)

    def _calls(self, arguments: tuple[Any, ...]) -> list[tuple[Any, ...]]:
        """The arguments of each call that is made of the function."""
        return [arguments]

    def _sample(self, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        """The arguments for which to show the code."""
        return arguments

    def _interpreted(self, arguments: tuple[Any, ...]) -> Any:
        from opsmith.language.interpreter import interpret

        signature = signature_of(self._describe(arguments)[0])
        values = list(leaves(signature, arguments))
        return interpret(self._captures(signature), self._names, signature, values)

    def _describe(self, arguments: tuple[Any, ...], arrays: tuple[Any, ...] = ()) -> Any:
        for array in arrays:
            dispatch.register(array_type(array, "a captured array").dtype)
        if found := dispatch.describe(self._parameters, arguments, arrays):
            return found
        raise ValueError(
            f"{self.function.__name__}() was given too many values: the limit is about "
            f"{MAX_KEY_WORDS // 2}, so pass long tuples as arrays"
        )

    def _captures(self, signature: Signature) -> Captures:
        return Captures([self.function, *statics(signature)])

    def _schedule(
        self, arguments: tuple[Any, ...], optimiser: Optimiser | None = None
    ) -> Scheduled:
        from opsmith.jit.compiler import schedule

        signature = signature_of(self._describe(arguments)[0])
        call = self._captures(signature), self._names, signature
        return schedule(*call, lambda x: self._describe(arguments, x)[1], optimiser=optimiser)

    def _candidates(self, arguments: tuple[Any, ...]) -> Iterator[Candidate]:
        """Variants whose guards may accept the call: known ones, and at last a new one."""
        signature = signature_of(self._describe(arguments)[0])
        for compiled in self._compiled[self._loaded(signature)]:
            if (captures := self._captures(signature)).match(compiled.fingerprints):
                yield self._install(compiled, captures, arguments)
        yield self._compile(self._schedule(arguments), arguments)
        raise RuntimeError("the kernel's arguments changed while it was being compiled")

    def _loaded(self, signature: Signature, target: str | None = None) -> str:
        """The name under which code for the signature is kept, once the disk's has been read."""
        roots = self.function.__code__, *statics(signature)
        outputs = [parameter.output for parameter in self._names]
        name = repr((target or self._target, outputs, signature, *map(fingerprint, roots)))
        if name not in self._compiled:
            self._compiled[name] = [Compiled.loads(data) for data in cache.load(name)]
        return name

    def _compile(self, scheduled: Scheduled, arguments: tuple[Any, ...]) -> Candidate:
        """The newest code comes first, here and on disk, so it replaces any for the same calls."""
        from opsmith.backends.llvm.target import runnable

        name = self._loaded(signature_of(self._describe(arguments)[0]))
        compiled = scheduled.compiled(runnable(self._target))
        self._keep(name, compiled)
        return self._install(compiled, scheduled.captures, arguments)

    def _keep(self, name: str, compiled: Compiled) -> None:
        cache.store(name, compiled.dumps())
        known = self._compiled.get(name, [])
        self._compiled[name] = [compiled, *known][: cache.MAX_ENTRIES_PER_KEY]

    def _admit(self, compiled: Compiled, captures: Captures) -> None:
        """Raise if code that suits a call must still not be used."""

    def _variant(
        self, compiled: Compiled, captures: Captures, arguments: tuple[Any, ...]
    ) -> Candidate:
        passed = self._describe(arguments)[0]
        key = self._describe(arguments, tuple(captures[path] for path in compiled.arrays))[0]
        variant = Variant(compiled, captures, passed, key, built_in=self._is_built_in)
        return variant.record, variant

    def _install(
        self, compiled: Compiled, captures: Captures, arguments: tuple[Any, ...]
    ) -> Candidate:
        self._admit(compiled, captures)
        pair = self._variant(compiled, captures, arguments)
        self._installed.pop(name := (compiled, pair[1].key), None)
        self._installed[name] = pair
        for table in (self._installed, self._compiled):
            if len(table) > _MAX_VARIANTS:
                del table[next(iter(table))]  # type: ignore[arg-type]
        self._variants = tuple(reversed(self._installed.values()))
        self.go_native()
        return pair


def _parameters(signature: inspect.Signature) -> list[Parameter]:
    found = signature.parameters.values()
    if len(found) > MAX_PARAMETERS or any(p.kind is p.VAR_KEYWORD for p in found):
        raise TypeError(f"a kernel has at most {MAX_PARAMETERS} parameters, and no **kwargs")
    return [
        Parameter(
            sys.intern(p.name),
            NO_DEFAULT if p.default is p.empty else p.default,
            is_annotated(p, "Constant"),
            is_annotated(p, "Output"),
        )
        for p in found
    ]


def is_annotated(parameter: inspect.Parameter, name: str) -> bool:
    annotation = parameter.annotation
    return annotation is getattr(language, name) or str(annotation).rpartition(".")[2] == name


if TYPE_CHECKING:
    # This lets an editor show the function's own parameters.
    class KernelOf(Kernel, Generic[_P]):
        def __call__(self, /, *args: _P.args, **kwargs: _P.kwargs) -> Any: ...
        def interpret(self, /, *args: _P.args, **kwargs: _P.kwargs) -> Any: ...
        def explain(self, /, *args: _P.args, **kwargs: _P.kwargs) -> Explanation: ...


def kernel(function: Callable[_P, Any]) -> KernelOf[_P]:
    """Compile a function of plain loops over tensors. It gives the result those loops would."""
    return cast("KernelOf[_P]", Kernel(function))
