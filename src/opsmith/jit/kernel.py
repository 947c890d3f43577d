"""The object that `@opsmith.kernel` makes."""

from __future__ import annotations

import functools
import inspect
import itertools
import sys
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, Self, TypeVar, cast

import numpy as np

from opsmith import language
from opsmith.jit import frameworks
from opsmith.jit.arguments import Adapter, leaves
from opsmith.jit.frameworks import Call, Framework
from opsmith.jit.processors import CPU, Processor
from opsmith.jit.specialiser import Specialiser, lock
from opsmith.language import source
from opsmith.language.errors import KernelError
from opsmith.language.outside import require_ordinary
from opsmith.language.signature import Parameter
from opsmith.runtime import dispatch
from opsmith.runtime.dispatch import MAX_PARAMETERS, NO_DEFAULT, Mode

if TYPE_CHECKING:
    from opsmith.jit.compiler import Scheduled
    from opsmith.jit.explain import Explanation
    from opsmith.jit.gpu.calls import GpuCall
    from opsmith.jit.tuning import Tuning

_P = ParamSpec("_P")
_T = TypeVar("_T")


def _hiding_the_compiler(method: Callable[_P, _T]) -> Callable[_P, _T]:
    """A mistake in a kernel names its own line, so the compiler's frames are only noise."""

    @functools.wraps(method)
    def guarded(*args: _P.args, **kwargs: _P.kwargs) -> _T:
        try:
            return method(*args, **kwargs)
        except KernelError as error:
            raise error.with_traceback(None) from None

    return guarded


class Kernel(Specialiser):
    """A Python function that runs as machine code, compiled for each kind of arguments it meets."""

    def __init__(self, function: Callable[..., Any], *, target: str = "host") -> None:
        function = function.function if isinstance(function, Kernel) else function
        if not isinstance(function, FunctionType):
            raise TypeError(f"a kernel is made from a Python function, not {function!r}")
        require_ordinary(function)
        functools.update_wrapper(self, function)
        source.remember(function)
        super().__init__(function, target)
        self._signature = inspect.signature(function, follow_wrapped=False)
        self._names = _parameters(self._signature)
        kinds = [each.kind for each in self._signature.parameters.values()]
        p = inspect.Parameter
        positional = -1 if p.VAR_POSITIONAL in kinds else len(kinds) - kinds.count(p.KEYWORD_ONLY)
        self._parameters = dispatch.parameter_table(
            self._names, kinds.count(p.POSITIONAL_ONLY), positional, self._takes_lists
        )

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
                return explain(call.schedule(self, self._sample(call.arguments)))
            return explain(self._schedule(self._sample(self._bind(args, kwargs))))

    @_hiding_the_compiler
    def assembly(self, /, *args: Any, target: str = "host", **kwargs: Any) -> str:
        """The machine code for such arguments, on "host", "avx2", "avx512", "sm_90", ..."""
        from opsmith.backends.llvm.target import named

        with lock:
            if target.startswith("sm_"):
                from opsmith.jit.gpu.compiler import assembly

                return assembly(self, args, kwargs, target)
            arguments = self._sample(self._bind(args, kwargs))
            return self._schedule(arguments).assembly(named(target))

    @_hiding_the_compiler
    def tune(self, /, *args: Any, **kwargs: Any) -> Tuning:
        """Time other tile and chunk sizes on such arguments, and keep the fastest in the cache.

        No result changes by a bit, and arguments that the kernel writes are left as they were.
        """
        from opsmith.jit.tuning import search

        def prepare(version: Scheduled) -> Callable[[], Any]:
            with lock:
                only = (
                    self._variant(CPU.compile(self, version), version.captures, arguments, CPU),
                )
            return lambda: self._invoke(arguments, only, Mode.RUN, CPU)

        arguments = self._sample(self._bind(args, kwargs))
        with lock:
            scheduled = self._schedule(arguments)
        passed = leaves(self._signature_of(arguments), arguments)
        arrays = [x for x in passed if isinstance(x, np.ndarray)]
        arrays += [scheduled.captures[path] for path in scheduled.source.arrays]
        written = itertools.compress(arrays, scheduled.source.written)
        winner, tuning = search(scheduled, prepare, [x for x in written if x.flags.writeable])
        with lock:
            self._compile(winner, arguments, CPU)
        return tuning

    @_hiding_the_compiler
    def rehearse(self, /, *args: Any, **kwargs: Any) -> None:
        """Compile for such arguments, and raise what the call would before it touches a cell."""
        if call := self._on_gpu(self._values(args, kwargs)):
            call.rehearse()
        else:
            self._rehearse(self._bind(args, kwargs))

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
            return self._traced(framework, call)
        if not call.interpreted and (on_gpu := self._on_gpu(call.values)):
            return on_gpu.run()
        arguments = self._adapt(call.values, adapter := Adapter())
        return adapter.result((self._interpreted if call.interpreted else self._run)(arguments))

    def _traced(self, framework: Framework, call: Call, /) -> Any:
        return framework.call(call)

    def _on_gpu(self, values: Sequence[Any]) -> GpuCall | None:
        if not (found := frameworks.first_on_gpu(values)):
            return None
        from opsmith.jit.gpu.calls import GpuCall

        return GpuCall(self, values, *found)

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        return self._adapt(self._values(args, kwargs), Adapter())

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

    def _rehearse(self, arguments: tuple[Any, ...], on: Processor = CPU) -> None:
        self._run(arguments, on, Mode.REHEARSE)

    def _calls(self, arguments: tuple[Any, ...]) -> list[tuple[Any, ...]]:
        """The arguments of each call that is made of the function."""
        return [arguments]

    def _sample(self, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        """The arguments for which to show the code."""
        return arguments

    def _interpreted(self, arguments: tuple[Any, ...]) -> Any:
        from opsmith.language.interpreter import interpret

        signature = self._signature_of(arguments)
        values = list(leaves(signature, arguments))
        return interpret(self._captures(signature), self._names, signature, values)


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
