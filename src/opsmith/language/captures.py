"""What a kernel takes from outside: constants, helpers and arrays.

Each is found by a path, and known by a fingerprint of all that compiled code may depend on. So code
is still right, in this process or another, exactly when its paths still give their fingerprints.
"""

from __future__ import annotations

import builtins
import enum
import sys
from collections.abc import Mapping, Sequence
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from opsmith.ir.source import Path
from opsmith.language.elements import ElementType
from opsmith.language.spellings import INTRINSICS, meaning

MISSING = object()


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
        case _ if is_plain(thing):
            return f"{name} {thing!r}"
        case np.generic():
            return f"{name} {thing.tobytes()!r}"
        case _ if meaning(thing) or is_debugging_aid(thing):
            return f"{name} {getattr(thing, '__module__', '')}.{getattr(thing, '__name__', '')}"
    return name


def is_plain(thing: object) -> bool:
    plain = isinstance(
        thing, int | float | str | slice | range | enum.Enum | np.dtype | ElementType
    )
    return thing is None or thing is ... or (plain and not isinstance(thing, np.generic))


def is_debugging_aid(thing: object) -> bool:
    """Whether this is a function that only the interpreter calls."""
    set_trace = getattr(sys.modules.get("pdb"), "set_trace", print)
    return any(thing is aid for aid in (print, breakpoint, set_trace))
