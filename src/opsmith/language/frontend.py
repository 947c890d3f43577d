"""A Python function and a signature to typed IR."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from opsmith.ir.expressions import Const, Tensor, Var, op
from opsmith.ir.source import Failure, Path, Span
from opsmith.ir.statements import Argument, Check, Function
from opsmith.ir.walk import stored
from opsmith.language import syntax
from opsmith.language.captures import Captures
from opsmith.language.code import Code
from opsmith.language.errors import within_python_depth
from opsmith.language.junctions import Values
from opsmith.language.outside import Helper, Outside
from opsmith.language.promotion import Kind
from opsmith.language.scalars import Scalar
from opsmith.language.scope import NeedsFlag, Scope, Translation
from opsmith.language.signature import (
    ArgumentType,
    ArrayType,
    Parameter,
    Signature,
    TupleType,
    array_type,
)
from opsmith.language.source import Definition, definition
from opsmith.language.statements import Translator
from opsmith.language.syntax import Place
from opsmith.language.views import View

ROOT: Path = (("root", 0),)


class Translated(NamedTuple):
    function: Function
    arrays: tuple[Path, ...]
    """The captured arrays, which follow the passed ones among the function's arguments."""
    loops: tuple[Span, ...]
    merges: dict[Place, Values]
    written: tuple[bool, ...]
    """For each of the function's arguments, whether it must be writable."""


@within_python_depth()
def translate(
    captures: Captures,
    parameters: Sequence[Parameter],
    signature: Signature,
    *,
    interpreting: bool = False,
) -> Translated:
    """The first root of `captures` is the function; the others are the signature's statics."""
    flagged: set[tuple[Definition, str]] = set()
    while True:
        try:
            return _Attempt(captures, interpreting, flagged).run(parameters, signature)
        except NeedsFlag as needed:
            flagged.add(needed.args)


def argument_values(
    names: Sequence[str],
    signature: Signature,
    outside: Outside,
    leaf: Callable[[str, ArrayType | Kind], Any],
) -> Values:
    """What the parameters hold, given what `leaf` makes of each array and number in turn."""
    roots = iter(range(1, 1 << 32))

    def value(name: str, kind: ArgumentType) -> Any:
        if isinstance(kind, TupleType):
            return tuple(value(f"{name}[{n}]", item) for n, item in enumerate(kind.items))
        if isinstance(kind, ArrayType | Kind):
            return leaf(name, kind)
        return outside[(("root", next(roots)),)]

    return {name: value(name, kind) for name, kind in zip(names, signature, strict=True)}


def read_only(tensor: Tensor) -> str:
    return f"{tensor.name} is read-only, and the kernel writes to it"


class _Attempt:
    def __init__(
        self, captures: Captures, interpreting: bool, flagged: set[tuple[Definition, str]]
    ) -> None:
        self._outside = Outside(captures, self._captured_array)
        self._helper = Helper(self._outside[ROOT])
        self._tree = definition(self._helper.function)
        self._span = syntax.span(self._helper.function.__code__.co_filename, self._tree)
        self._translation = Translation(Code(self._span), interpreting, flagged)
        self._words: list[Var] = []
        self._arguments: list[Argument] = []
        self._writable: dict[Tensor, Var] = {}
        self._captured: dict[Path, View] = {}

    def run(self, parameters: Sequence[Parameter], signature: Signature) -> Translated:
        translation, names = self._translation, [parameter.name for parameter in parameters]
        arguments = argument_values(names, signature, self._outside, self._leaf)
        outputs = {parameter.name for parameter in parameters if parameter.output}
        self._arguments = [
            replace(a, output=self._span) if a.tensor.name.partition("[")[0] in outputs else a
            for a in self._arguments
        ]
        local = {*names, *syntax.bound_names(*syntax.body_of(self._tree))}
        with translation.code.nested() as body:
            Translator(Scope(translation, self._helper, self._tree, local)).run_function(arguments)
        written = stored(body)
        checks = [self._require_writable(tensor) for tensor in self._writable if tensor in written]
        name = self._helper.function.__name__
        function = Function(name, tuple(self._words), tuple(self._arguments), (), (*checks, *body))
        loops = tuple(translation.loops)
        writes = tuple(tensor in written for tensor in self._writable)
        return Translated(function, tuple(self._captured), loops, translation.merges, writes)

    def _leaf(self, name: str, kind: ArrayType | Kind) -> Any:
        """The words are in the order in which the dispatcher writes them."""
        if isinstance(kind, Kind):
            self._words.append(word := Var(name, kind.dtype))
            return Scalar(word, kind.weak)
        tensor = Tensor(name, kind.dtype, kind.swapped)
        address, self._writable[tensor] = Var(f"{name}.address"), Var(f"{name}.writable")
        shape = tuple(Var(f"{name}.shape{axis}") for axis in range(kind.rank))
        strides = tuple(Var(f"{name}.stride{axis}") for axis in range(kind.rank))
        self._words += [address, self._writable[tensor], *shape, *strides]
        self._arguments.append(Argument(tensor, address, shape, strides))
        self._translation.tensors.append(tensor)
        return View.of(self._translation.code, tensor, shape)

    def _captured_array(self, path: Path, array: np.ndarray[Any, Any]) -> View:
        if path not in self._captured:
            name = next((str(key) for step, key in path[::-1] if step != "item"), "array")
            self._captured[path] = self._leaf(name, array_type(array, name))
        return self._captured[path]

    def _require_writable(self, tensor: Tensor) -> Check:
        failure = Failure(ValueError, (read_only(tensor),), self._span)
        return Check(op("ne", self._writable[tensor], Const(0)), failure)
