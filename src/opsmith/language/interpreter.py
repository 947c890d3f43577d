"""Running a kernel's own source in Python, on numbers and tensors that obey a kernel's rules."""

from __future__ import annotations

import ast
import builtins
import itertools
from collections.abc import Callable, Iterator, Sequence
from types import FunctionType
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from opsmith.ir.expressions import Const, Expr, Load, Tensor, cast, const
from opsmith.ir.source import Path, render
from opsmith.language import operations
from opsmith.language.captures import Captures, is_debugging_aid
from opsmith.language.code import as_local
from opsmith.language.expressions import OPERATORS
from opsmith.language.frontend import ROOT, argument_values, read_only, translate
from opsmith.language.intrinsics import dtypes_of
from opsmith.language.loops import Space, iterable, unrolled
from opsmith.language.messages import Text
from opsmith.language.outside import Captured, Helper, Outside, original, path_of
from opsmith.language.promotion import Kind
from opsmith.language.rewriter import RUN, rewritten
from opsmith.language.scalars import Scalar, is_number, scalar, subscript, weak
from opsmith.language.signature import ArrayType, Parameter, Signature, array_type
from opsmith.language.source import definition
from opsmith.language.syntax import Place, Position
from opsmith.language.views import NewTensor, Unboxed, View

Array = np.ndarray[Any, Any]


def interpret(
    captures: Captures, parameters: Sequence[Parameter], signature: Signature, leaves: Sequence[Any]
) -> Any:
    """`leaves` are the arrays and numbers among the arguments, in order."""
    translated = translate(captures, parameters, signature, interpreting=True)
    arrays = [x for x in leaves if isinstance(x, np.ndarray)]
    arrays += [captures[path] for path in translated.arrays]
    triples = zip(translated.function.arguments, arrays, translated.written, strict=True)
    for argument, array, written in triples:
        if written and not array.flags.writeable:
            raise ValueError(read_only(argument.tensor))
    run = _Interpreter(captures, translated.merges)
    remaining, passed = iter(leaves), iter(translated.function.arguments)

    def leaf(name: str, kind: ArrayType | Kind) -> Any:
        value = next(remaining)
        if isinstance(kind, ArrayType):
            is_output = next(passed).output and value.flags.writeable
            return (run.memory.view_of_copy if is_output else run.memory.view)(name, value)
        return Scalar(
            const(float(value) if kind.dtype.is_float else int(value), kind.dtype), kind.weak
        )

    arguments = argument_values([p.name for p in parameters], signature, run.outside, leaf)
    function = run.function(run.outside[ROOT])
    code = function.__code__
    positional = [arguments.pop(name) for name in code.co_varnames[: code.co_argcount]]
    keyword_only = code.co_varnames[code.co_argcount :][: code.co_kwonlyargcount]
    keywords = {name: arguments.pop(name) for name in keyword_only}
    starred = itertools.chain(*arguments.values())
    result = function(*positional, *starred, **keywords)
    run.memory.write_back()
    return run.memory.plain(result)


class _Arrays:
    """Memory that does everything at once."""

    def __init__(self) -> None:
        self._arrays: WeakKeyDictionary[Tensor, Array] = WeakKeyDictionary()
        self._exact: dict[Load, tuple[Place, Expr, Expr]] = {}
        """For a half-precision cell: the statement that sums into it, its value, and its total."""
        self._originals: dict[Tensor, Array] = {}
        self.accumulating: Place = ()
        """The statement being run, if it is a step of a reduction."""

    def view(self, name: str, array: Array) -> View:
        tensor = Tensor(name, array_type(array, name).dtype)
        self._arrays[tensor] = array
        return View.of(self, tensor, tuple(map(Const, array.shape)))

    def view_of_copy(self, name: str, array: Array) -> View:
        view = self.view(name, array.copy("K"))
        self._originals[view.tensor] = array
        return view

    def write_back(self) -> None:
        for tensor, array in self._originals.items():
            array[...], self._arrays[tensor] = self._arrays[tensor], array

    def plain(self, value: Any) -> Any:
        if isinstance(value, Unboxed):
            return self._arrays[value.view.tensor][()]
        if isinstance(value, tuple):
            return tuple(map(self.plain, value))
        if isinstance(value, View):
            return self._arrays[value.tensor]
        return scalar(value).plain() if is_number(value) else value

    def show(self, view: View) -> str:
        index: list[Any] = [int(weak(start)) for start in view.origin]
        shape = tuple(map(int, view.shape))
        for axis, steps in zip(view.axes, np.indices(shape, sparse=True), strict=True):
            if axis.along is not None:
                index[axis.along] += steps * axis.step
        return str(np.broadcast_to(self._arrays[view.tensor][tuple(index)], shape))

    def stable(self, value: Expr) -> Expr:
        return value

    def check(self, condition: Expr, exception: type[Exception], text: Text) -> None:
        if not weak(condition):
            raise exception(render(text.message, ()))

    def load(self, cell: Load) -> Expr:
        element = self._arrays[cell.tensor][_index(cell)]
        value = Const(float(element) if cell.dtype.is_float else element.item(), cell.dtype)
        place, rounded, total = self._exact.pop(cell, ((), value, value))
        return total if (place, rounded) == (self.accumulating, value) else value

    def store(self, cell: Load, value: Expr) -> None:
        array, rounded = self._arrays[cell.tensor], cast(value, cell.dtype)
        array[_index(cell)] = Scalar(rounded).value
        self._exact.pop(cell, None)
        if self.accumulating and cell.dtype.is_half:
            self._exact[cell] = self.accumulating, rounded, cast(value, cell.dtype.computed)
        self.accumulating = ()

    def allocate(self, tensor: Tensor, wanted: NewTensor) -> None:
        extents, dtype = [int(weak(x)) for x in wanted.shape], tensor.dtype.numpy
        model = self._arrays[wanted.like] if wanted.like else np.empty(0)
        try:
            self._arrays[tensor] = np.zeros_like(model, dtype, subok=False, shape=extents)
        except ValueError as error:  # The size overflows.
            raise MemoryError(error) from None


def _index(cell: Load) -> tuple[int, ...]:
    return tuple(int(weak(index).value) for index in cell.indices)


class _Names(dict[str, Any]):
    """The globals of a rewritten function."""

    def __init__(self, helper: Helper, run: _Interpreter) -> None:
        super().__init__(
            {RUN: run, "__builtins__": builtins, "__name__": helper.function.__module__}
        )
        self._helper = helper

    def __missing__(self, name: str) -> Any:
        return self.setdefault(name, self._helper.look_up(name))


class _Indexable:
    def __init__(self, memory: _Arrays, value: Any) -> None:
        self._memory = memory
        self._value = value

    def __getitem__(self, key: Any) -> Any:
        return operations.item(self._memory, self._value, key)


class _Interpreter:
    """What rewritten code calls."""

    locals = staticmethod(builtins.locals)
    collect = staticmethod(tuple)
    subscript = staticmethod(subscript)

    def __init__(self, captures: Captures, merges: dict[Place, dict[str, Any]]) -> None:
        self.memory = _Arrays()
        self.outside = Outside(
            captures, lambda path, array: self.memory.view(str(path[-1][1]), array)
        )
        self._merges = merges
        self._place: Place = ()
        self._functions: dict[Path, FunctionType] = {}

    def function(self, captured: Captured) -> FunctionType:
        if (path := path_of(captured)) not in self._functions:
            helper = Helper(captured)
            code = rewritten(definition(helper.function), helper.function.__code__.co_filename)
            function = self._functions[path] = FunctionType(code, _Names(helper, self))
            defaults = helper.defaults()
            positional = code.co_varnames[: code.co_argcount]
            function.__defaults__ = (*(defaults[name] for name in positional if name in defaults),)
            function.__kwdefaults__ = defaults
        return self._functions[path]

    def callee(self, where: Position, callee: Any) -> Any:
        if isinstance(callee, Captured) and isinstance(original(callee), type):
            return original(callee)
        if is_debugging_aid(callee):
            return callee
        if callee is dtypes_of:
            if known := self._merges.get((*self._place, (where, "dtypes"))):
                return lambda *arguments: known["dtypes"]
            return lambda function, *given: self.callee(where, function)(
                *operations.examples(given)
            )
        if function := operations.intrinsic(callee):
            return lambda *arguments, **keywords: self._made(function(*arguments, **keywords))
        if isinstance(callee, Captured):
            return self._inlined(where, self.function(callee))
        return self._inlined(where, callee) if isinstance(callee, FunctionType) else callee

    def _made(self, value: Any) -> Any:
        if isinstance(value, Space):
            for condition, exception, message in value.requirements:
                self.memory.check(condition, exception, Text(message))
        return value.made_in(self.memory, "tensor") if isinstance(value, NewTensor) else value

    def _inlined(self, where: Position, function: FunctionType) -> Callable[..., Any]:
        def call(*arguments: Any, **keywords: Any) -> Any:
            outer = self._place
            self._place = place = (*outer, (where,))
            try:
                result = function(*arguments, **keywords)
            finally:
                self._place = outer
            return operations.converted(result, self._merges.get(place, {}).get("result"))

        return call

    def local(self, value: Any) -> Any:
        """A starred name gets a list from Python, but a tuple in a kernel."""
        return as_local(tuple(value) if type(value) is list else value)

    def named(self, value: Any, name: str) -> Any:
        if isinstance(value, View) and value.tensor.name == "tensor":
            object.__setattr__(value.tensor, "name", name)
        return value

    def indexable(self, value: Any) -> Any:
        return value if isinstance(value, View) else _Indexable(self.memory, value)

    def operate(self, name: str, *operands: Any) -> Any:
        return OPERATORS[getattr(ast, name)](*operands)

    def compare(self, left: Any, *rest: tuple[str, Callable[[], Any]]) -> Any:
        for name, operand in rest:
            held = self.operate(name, left, left := operand())
            if not held:
                break
        return held

    def accumulate(self, where: Position) -> None:
        self.memory.accumulating = (*self._place, (where,))

    def deny(self, *message: Any) -> None:
        raise AssertionError(*message)

    def each(self, where: Position, thing: Any) -> Iterator[Any]:
        items = iterable(thing)
        is_unrolled = self._merges.get((*self._place, (where, "loop")), {}).get("unrolled")
        return self.unrolling(where, items) if is_unrolled else iter(items)

    def unrolling(self, where: Position, thing: Any) -> Iterator[Any]:
        outer = self._place
        try:
            for count, item in enumerate(unrolled(thing)):
                self._place = (*outer, (where, count))
                yield item
        finally:
            self._place = outer

    def merges(self, where: Any, name: str, present: dict[str, Any]) -> bool:
        return name in present and name in self._merges.get((*self._place, where), ())

    def merged(self, where: Any, name: str, value: Any) -> Any:
        return operations.converted(value, self._merges.get((*self._place, where), {}).get(name))
