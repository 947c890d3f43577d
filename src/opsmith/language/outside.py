"""Captured objects as the values that a kernel computes with."""

from __future__ import annotations

import enum
import operator
from collections.abc import Callable, Sequence
from inspect import CO_ASYNC_GENERATOR, CO_COROUTINE, CO_GENERATOR
from types import FunctionType
from typing import Any

import numpy as np

from opsmith.ir.source import Path
from opsmith.language import loops
from opsmith.language.captures import MISSING, Captures, is_debugging_aid, is_plain
from opsmith.language.elements import ElementType, dtype_named_by
from opsmith.language.errors import KernelNameError, KernelTypeError
from opsmith.language.loops import MAX_UNROLLED
from opsmith.language.promotion import Kind
from opsmith.language.scalars import convert
from opsmith.language.spellings import INTRINSICS, meaning

_MAX_PATH = 200


class KernelFunction:
    """A compiled function, which another kernel calls by inlining `function`."""

    __slots__ = ()
    function: Any


class Outside:
    """Turns captured objects into what a kernel computes with."""

    def __init__(self, captures: Captures, view: Callable[[Path, Any], object]) -> None:
        self.captures = captures
        self._view = view

    def __getitem__(self, path: Path) -> Any:
        thing = self.captures[path]
        match thing:
            case np.ndarray():
                return self._view(path, thing)
            case np.generic() if dtype := dtype_named_by(thing.dtype):
                return convert(float(thing) if dtype.is_float else thing.item(), Kind(dtype))
            case np.dtype() if dtype := dtype_named_by(thing):
                return ElementType(dtype)
            case enum.IntEnum() | enum.IntFlag():
                return int(thing)
            case range():
                return loops.range(thing.start, thing.stop, thing.step)
            case tuple() | list():
                return self._tuple(path, thing)
            case type() if thing.__module__ in ("builtins", "numpy"):
                return thing
        known = thing is MISSING or is_debugging_aid(thing) or meaning(thing)
        return thing if known or is_plain(thing) else Captured(self, path)

    def _tuple(self, path: Path, items: Sequence[object]) -> tuple[Any, ...]:
        if len(items) > MAX_UNROLLED or len(path) > _MAX_PATH:
            raise KernelTypeError(
                f"a captured list or tuple has at most {MAX_UNROLLED} items, and does not "
                "contain itself: make it a NumPy array"
            )
        values = [self[(*path, ("item", position))] for position in range(len(items))]
        made: tuple[Any, ...] = getattr(items, "_make", tuple)(values)
        return made


class Captured:
    """A module, function or other object. Its attributes and items are captured in turn."""

    __slots__ = ("_outside", "_path")

    description = "a Python object"

    def __init__(self, outside: Outside, path: Path) -> None:
        self._outside = outside
        self._path = path

    def __getattr__(self, name: str) -> Any:
        return attribute_of(self, name)

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(original(self), dict):
            raise KernelTypeError(f"{self!r} cannot be indexed: make it a NumPy array or a tuple")
        key = key if isinstance(key, str) else operator.index(key)
        found = self._outside[(*self._path, ("item", key))]
        if found is MISSING:
            raise KernelNameError(f"{self!r} has no key {key!r}")
        return found

    def __repr__(self) -> str:
        step, key = self._path[-1]
        return str(key) if step in ("name", "attr") else f"a {type(original(self)).__name__}"


def attribute_of(captured: Captured, name: str) -> Any:
    found = captured._outside[(*captured._path, ("attr", name))]
    if found is MISSING:
        raise AttributeError(f"{captured!r} has no attribute {name!r}")
    return found


def original(captured: Captured) -> Any:
    return captured._outside.captures[captured._path]


def path_of(captured: Captured) -> Path:
    return captured._path


def require_ordinary(function: FunctionType) -> None:
    if function.__code__.co_flags & (CO_GENERATOR | CO_COROUTINE | CO_ASYNC_GENERATOR):
        raise KernelTypeError(
            f"{function.__name__} is a generator or is async, which a kernel cannot be or call: "
            "return a tuple or a tensor"
        )


class Helper:
    """A Python function that a kernel calls, or the kernel's own."""

    def __init__(self, captured: Captured) -> None:
        if isinstance(original(captured), KernelFunction):
            captured = captured.function
        self._captured = captured
        self.function = original(captured)
        module = str(getattr(self.function, "__module__", ""))
        if not isinstance(self.function, FunctionType) or module.partition(".")[0] == "numpy":
            raise KernelTypeError(
                f"{captured!r} cannot be called in a kernel: call an intrinsic, a function of math "
                "or NumPy on numbers, another kernel, or a plain Python function"
            )
        require_ordinary(self.function)
        attribute_of(captured, "__code__")  # Capturing it makes an edit to the function count.

    def defaults(self) -> dict[str, Any]:
        code, captured = self.function.__code__, self._captured
        names = code.co_varnames[: code.co_argcount][::-1]
        positional = dict(zip(names, (captured.__defaults__ or ())[::-1], strict=False))
        keywords = self.function.__kwdefaults__ or ()
        return positional | {name: captured.__kwdefaults__[name] for name in keywords}

    def look_up(self, name: str) -> Any:
        found = self._captured._outside[(*self._captured._path, ("name", name))]
        if found is MISSING:
            import difflib

            known = [*self.function.__code__.co_varnames, *self.function.__globals__, *INTRINSICS]
            close = difflib.get_close_matches(name, [*known, "range", "len"], 1)
            fix = f": did you mean {close[0]}?" if close else ""
            raise KernelNameError(f"the name {name} is not defined{fix}")
        return found
