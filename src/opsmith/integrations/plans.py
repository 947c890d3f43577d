"""A kernel's call as a framework wants it: a pure function from flat inputs to new tensors.

The inputs, or leaves, are the tensors and numbers among the arguments. A kernel that writes an
argument writes a copy, which is one more output.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from opsmith.gradients.kernels import Backward
from opsmith.integrations.outlines import New, Outline, Passed
from opsmith.integrations.shapes import Shape
from opsmith.integrations.steps import Arrays, Step
from opsmith.jit.arguments import Adapter, signature_of
from opsmith.jit.frameworks import Call, framework_of, require_host
from opsmith.jit.kernel import Kernel
from opsmith.jit.nesting import flat, mapped
from opsmith.jit.specialiser import lock
from opsmith.language.errors import KernelError
from opsmith.runtime.fingerprint import digest

_MAX_PLANS = 1024
_plans: dict[tuple[Any, ...], Plan] = {}


@dataclass(frozen=True)
class Leaf:
    """In a plan's arguments, the nth leaf."""

    n: int


def plan(call: Call, symbols: Mapping[type, type] | None = None) -> tuple[Plan, list[Any]]:
    """The plan and its leaves. `symbols` gives the Python type of each kind of symbolic number."""
    kernel, adapter = call.kernel, _StandIns(symbols or {})
    key: list[Any] = [kernel, call.interpreted]
    samples: list[Any] = []
    leaves: list[Any] = []

    def abstract(value: Any, constant: bool) -> Any:
        kind = type(value)
        if kind is tuple or kind is list:
            key.append((kind, len(value)))
            return kind([abstract(item, constant) for item in value])
        if kind is np.ndarray:
            key.append((value.dtype, value.ndim))
            original = adapter.original(value)
            leaves.append(original if framework_of(original.__class__) else value)
            samples.append(np.empty((0,) * value.ndim, value.dtype))
        elif not constant and (kind in adapter.numbers or isinstance(value, np.generic)):
            key.append(kind := adapter.numbers.get(kind, kind))
            leaves.append(value)
            samples.append(kind(0))
        else:
            key.append(repr(value) if kind is int or kind is float else id(value))
            return value
        return Leaf(len(leaves) - 1)

    pairs = zip(kernel._adapt(call.values, adapter), kernel._names, strict=True)
    arguments = tuple(abstract(value, parameter.constant) for value, parameter in pairs)
    found = _plans.get(known := tuple(key))
    if found is None or not found.is_current():
        with lock:
            found = _plans[known] = Plan(kernel, arguments, samples, call.interpreted)
            if len(_plans) > _MAX_PLANS:
                del _plans[next(iter(_plans))]
    return found, leaves


class _StandIns(Adapter):
    """Gives an empty array for each tensor of a framework, which need have no memory."""

    def __init__(self, symbols: Mapping[type, type]) -> None:
        super().__init__()
        self.symbols, self.numbers = symbols, {int: int, float: float, **symbols}

    def argument(self, name: str, value: Any, constant: bool) -> Any:
        if kind := self.symbols.get(type(value)):
            return kind(value) if constant or kind is bool else value
        return super().argument(name, value, constant)

    def _view(self, name: str, value: Any) -> np.ndarray[Any, Any]:
        if not (framework := framework_of(value.__class__)):
            return super()._view(name, value)
        if not (framework.traces_gpus and framework.on_gpu(value)):
            require_host(name, framework.device(value))
        return framework.stand_in(name, value)


class Plan:
    def __init__(
        self, kernel: Kernel, arguments: tuple[Any, ...], samples: list[Any], interpreted: bool
    ) -> None:
        if isinstance(kernel, Backward):
            raise TypeError(
                "opsmith.grad takes no tensor that is traced or requires a gradient: use the "
                "framework's own way to differentiate the kernel"
            )
        self.kernel, self.arguments, self.name = kernel, arguments, kernel.function.__name__
        self._interpreted = interpreted
        self._samples, self.is_tensor = samples, [type(x) is np.ndarray for x in samples]
        self._calls: list[tuple[Outline, list[int]]] = []
        self.dtypes: list[np.dtype[Any]] = []
        self._borrowed: list[bool] = []
        self.written: list[int] = []
        """The leaves whose new values are the last outputs."""
        outlines: dict[bytes, Outline] = {}
        results = []
        for call in kernel._calls(arguments):
            key = kernel._describe(filled(call, samples))[0]
            if (name := key.tobytes()) not in outlines:
                outlines[name] = Outline(kernel, signature_of(key), interpreted)
            results.append(self._add(outlines[name], [leaf.n for leaf in leaves_in(call)]))
        self._outlines = list(outlines.values())
        self.result = results if kernel._takes_lists else results[0]
        """With a `New` for an output, and a `Leaf` for an argument."""
        self.dtypes += [np.dtype(samples[n].dtype.type) for n in self.written]
        places = {x.n: place for place, x in enumerate(flat(self.result)) if type(x) is New}
        self._made = [(places[n], self.dtypes[n], x) for n, x in enumerate(self._borrowed)]
        self._numbers = [(n, type(x)) for n, x in enumerate(samples) if not self.is_tensor[n]]
        self._pullbacks: dict[tuple[tuple[bool, ...], ...], Step] = {}

    def _add(self, outline: Outline, used: list[int]) -> Any:
        tensors, start = [n for n in used if self.is_tensor[n]], len(self.dtypes)
        self._calls.append((outline, used))
        self.dtypes += [dtype.numpy for dtype in outline.dtypes]
        self._borrowed += outline.borrowed
        self.written += [tensors[n] for n in outline.written]
        return mapped(
            lambda x: Leaf(tensors[x.n]) if isinstance(x, Passed) else x and New(start + x.n),
            outline.result,
        )

    def is_current(self) -> bool:
        return all(map(Outline.is_current, self._outlines))

    @functools.cached_property
    def digest(self) -> str:
        return digest(*(outline.text.encode() for outline, _ in self._calls))

    def shapes(self, leaves: Sequence[Any]) -> list[Shape]:
        sizes = [tuple(x.shape) if t else x for x, t in zip(leaves, self.is_tensor, strict=True)]
        made = (outline.shapes([sizes[n] for n in used]) for outline, used in self._calls)
        return [shape for shapes in made for shape in shapes] + [sizes[n] for n in self.written]

    def bound(self, leaves: Sequence[Any]) -> tuple[Any, ...]:
        """The kernel's arguments. A framework may have handed back Python numbers for NumPy's."""
        typed = list(leaves)
        for n, kind in self._numbers:
            typed[n] = kind(typed[n])
        return tuple(filled(self.arguments, typed))

    def run(self, leaves: Sequence[Any], arrays: Arrays) -> list[Any]:
        leaves, copies = list(leaves), []
        for n in self.written:
            leaves[n] = arrays.cast(leaves[n], self._samples[n].dtype.newbyteorder("="), copy=True)
            copies.append(leaves[n])
        result = flat(arrays.call(self.kernel, self.bound(leaves), self._interpreted))
        return [arrays.cast(result[n], dtype, copy=copy) for n, dtype, copy in self._made] + copies

    def pullback(self, wanted: tuple[bool, ...], given: tuple[bool, ...]) -> Step:
        from opsmith.integrations.pullbacks import Pullback

        if (key := (wanted, given)) not in self._pullbacks:
            dtypes = [x.dtype for x, w in zip(self._samples, wanted, strict=True) if w]
            self._pullbacks[key] = Pullback(self, wanted, given, dtypes)
        return self._pullbacks[key]

    def finish(self, leaves: Sequence[Any], outputs: Sequence[Any]) -> Any:
        """What the kernel's caller gets, once the written leaves have their new values."""
        return mapped(lambda x: x and (outputs if type(x) is New else leaves)[x.n], self.result)

    def updates(self, leaves: Sequence[Any], outputs: Sequence[Any]) -> list[tuple[Any, Any]]:
        """Each written leaf with its new value."""
        news = outputs[len(self._borrowed) :]
        return [(leaves[n], new) for n, new in zip(self.written, news, strict=True)]

    def name_of(self, n: int) -> str:
        pairs = zip(self.kernel._names, self.arguments, strict=True)
        return next(parameter.name for parameter, x in pairs if Leaf(n) in leaves_in(x))

    def require_apart(self, leaves: Sequence[Any], overlap: Callable[[Any, Any], bool]) -> None:
        """Writing a copy changes the result if the kernel would have read its own writes."""
        outputs = {parameter.name for parameter in self.kernel._names if parameter.output}
        for n in (n for n in self.written if self.name_of(n) not in outputs):
            for m, is_tensor in enumerate(self.is_tensor):
                if is_tensor and m != n and overlap(leaves[n], leaves[m]):
                    raise KernelError(
                        f"{self.name} writes {self.name_of(n)}, which shares memory with "
                        f"{self.name_of(m)}, so it cannot be traced or differentiated: pass a copy"
                    )


def filled(arguments: Any, leaves: Sequence[Any]) -> Any:
    return mapped(lambda x: leaves[x.n] if type(x) is Leaf else x, arguments)


def leaves_in(arguments: Any) -> list[Leaf]:
    return [x for x in flat(arguments) if type(x) is Leaf]
