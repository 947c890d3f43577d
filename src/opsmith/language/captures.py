"""What a kernel takes from outside: constants, helpers and arrays.

Each is found by a path, and known by a fingerprint of all that compiled code may depend on. So code
is still right, in this process or another, exactly when its paths still give their fingerprints.
"""

from __future__ import annotations

import builtins
import enum
import operator
import sys
from collections.abc import Callable, Mapping, Sequence
from inspect import CO_ASYNC_GENERATOR, CO_COROUTINE, CO_GENERATOR
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from opsmith.ir.source import Path
from opsmith.language import loops
from opsmith.language.elements import ElementType, dtype_named_by
from opsmith.language.errors import KernelNameError, KernelTypeError
from opsmith.language.loops import MAX_UNROLLED
from opsmith.language.promotion import Kind
from opsmith.language.scalars import convert
from opsmith.language.spellings import INTRINSICS, meaning

MISSING = object()
_MAX_PATH = 200


class KernelFunction:
    """A compiled function, which another kernel calls by inlining `function`."""

    __slots__ = ()
    function: Any


class Access(enum.IntEnum):
    KEY = 0
    ATTRIBUTE = 1
    ITEMS = 2


class Watch(NamedTuple):
    """A look-up whose result, by identity, shows cheaply that nothing has changed."""

    access: Access
    holder: object
    key: object
    found: object


class Captures:
    """Follows paths from some roots, and records what it met."""

    def __init__(self, roots: Sequence[object]) -> None:
        self._roots = roots
        self._objects: dict[Path, Any] = {}
        self.fingerprints: dict[Path, str] = {}
        self.watches: list[Watch] = []

    def __getitem__(self, path: Path) -> Any:
        if path not in self._objects:
            found = self._objects[path] = self._follow(path)
            self.fingerprints[path] = fingerprint(found)
            if isinstance(found, list):
                self.watches.append(Watch(Access.ITEMS, found, None, tuple(found)))
        return self._objects[path]

    def match(self, fingerprints: Mapping[Path, str]) -> bool:
        """Paths come after their prefixes, so each is followed only if it can be."""
        return all(fingerprint(self[path]) == known for path, known in fingerprints.items())

    def _follow(self, path: Path) -> Any:
        step, key = path[-1]
        if step == "root":
            return self._roots[int(key)]
        holder = self[path[:-1]]
        if step == "name":
            return self._name(holder, str(key))
        if step == "item":
            return self._key(holder, key) if isinstance(holder, dict) else holder[key]
        if isinstance(holder, ModuleType) and key in vars(holder):
            return self._key(vars(holder), key)
        return self._attribute(holder, str(key))

    def _name(self, function: FunctionType, name: str) -> Any:
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        if name in cells:
            return self._attribute(cells[name], "cell_contents")
        found = self._key(function.__globals__, name)
        return INTRINSICS.get(name, vars(builtins).get(name, found)) if found is MISSING else found

    def _key(self, holder: dict[Any, Any], key: object) -> Any:
        found = dict.get(holder, key, MISSING)
        self.watches.append(Watch(Access.KEY, holder, key, found))
        return found

    def _attribute(self, holder: object, name: str) -> Any:
        try:
            found = getattr(holder, name)
        except (AttributeError, ValueError):  # An empty cell raises the second.
            found = MISSING
        self.watches.append(Watch(Access.ATTRIBUTE, holder, name, found))
        return found


def fingerprint(thing: object) -> str:
    kind = type(thing)
    name = f"{kind.__module__}.{kind.__qualname__}"
    match thing:
        case _ if thing is MISSING:
            return "missing"
        case np.ndarray():
            return f"{name} {thing.dtype.name} {thing.dtype.isnative} {thing.ndim}"
        case CodeType():
            constants = [
                fingerprint(c) if isinstance(c, CodeType) else repr(c) for c in thing.co_consts
            ]
            names = thing.co_names, thing.co_varnames, thing.co_freevars, thing.co_cellvars
            counts = thing.co_argcount, thing.co_posonlyargcount, thing.co_kwonlyargcount
            place = thing.co_filename, thing.co_name, thing.co_firstlineno, thing.co_linetable
            return repr((thing.co_code, thing.co_flags, constants, names, counts, place))
        case tuple() | list():
            return f"{name} {len(thing)} {getattr(thing, '_fields', '')}"
        case type():
            return f"class {thing.__module__}.{thing.__qualname__} {issubclass(thing, Exception)}"
        case _ if _is_plain(thing):
            return f"{name} {thing!r}"
        case np.generic():
            return f"{name} {thing.tobytes()!r}"
        case _ if meaning(thing) or is_debugging_aid(thing):
            return f"{name} {getattr(thing, '__module__', '')}.{getattr(thing, '__name__', '')}"
    return name


def _is_plain(thing: object) -> bool:
    plain = isinstance(
        thing, int | float | str | slice | range | enum.Enum | np.dtype | ElementType
    )
    return thing is None or thing is ... or (plain and not isinstance(thing, np.generic))


def is_debugging_aid(thing: object) -> bool:
    """Whether this is a function that only the interpreter calls."""
    set_trace = getattr(sys.modules.get("pdb"), "set_trace", print)
    return any(thing is aid for aid in (print, breakpoint, set_trace))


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
        return thing if known or _is_plain(thing) else Captured(self, path)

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
