"""The functions of the interface, each with its C prototype.

A prototype is C with two additions. `T &name` is a result, which Python returns and C receives
through a `T *`. `T name[count]` is an array, which Python gets as a sequence, without `count`.
"""

from __future__ import annotations

import functools
import os
import re
import threading
from collections.abc import Callable
from typing import Any, NamedTuple, ParamSpec, TypeVar

from opsmith.acl.findings import AclError

_P = ParamSpec("_P")
_T = TypeVar("_T")

lock = threading.RLock()
"""Held during every call."""
os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)


class Parameter(NamedTuple):
    type: str
    name: str
    is_result: bool
    length: str

    @property
    def c_type(self) -> str:
        return spelled(self.type, "*") if self.is_result or self.length else self.type


class Function(NamedTuple):
    prototype: str
    body: Callable[..., Any]
    """What C calls."""

    @property
    def name(self) -> str:
        return _parameter(self.prototype.partition("(")[0]).name

    @property
    def returns(self) -> str:
        return _parameter(self.prototype.partition("(")[0]).type

    @property
    def parameters(self) -> list[Parameter]:
        listed = self.prototype.partition("(")[2].removesuffix(")")
        return [_parameter(each) for each in listed.split(",") if each]


RUNTIME: dict[str, Function] = {}
PUBLIC: dict[str, Callable[..., Any]] = {}


def api(
    prototype: str, from_c: Callable[..., Any] | None = None
) -> Callable[[Callable[_P, _T]], Callable[_P, _T]]:
    """Add a function to the runtime. C calls `from_c` instead, if raw pointers need reading."""

    def register(body: Callable[_P, _T]) -> Callable[_P, _T]:
        function = Function(prototype, from_c or body)
        RUNTIME[name := function.name] = function
        PUBLIC[name] = for_python(name, body)
        return body

    return register


def for_python(name: str, body: Callable[_P, _T]) -> Callable[_P, _T]:
    @functools.wraps(body)
    def call(*args: _P.args, **kwargs: _P.kwargs) -> _T:
        with lock:
            try:
                return body(*args, **kwargs)
            except AclError as error:
                error.record(name)
                raise

    call.__name__ = call.__qualname__ = name
    return call


def spelled(type: str, name: str) -> str:
    return f"{type}{'' if type.endswith('*') else ' '}{name}"


def _parameter(text: str) -> Parameter:
    found = re.fullmatch(r"\s*(.*?)\s*(&?)\b(\w+)(?:\[(\w+)\])?", text)
    assert found, text
    return Parameter(found[1], found[3], bool(found[2]), found[4] or "")
