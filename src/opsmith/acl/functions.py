"""The functions of the interface, each with its C prototype.

A prototype is C with two additions. `T &name` is a result, which Python returns and C receives
through a `T *`. `T name[count]` is an array, which Python gets as a sequence, without `count`.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, NamedTuple, ParamSpec, TypeVar

from opsmith.acl.guard import guarded
from opsmith.acl.shortcuts import Wrapper

_P = ParamSpec("_P")
_T = TypeVar("_T")

POINTER_TYPES = ("aclrtStream", "aclrtEvent", "aclrtDrvMemHandle")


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
    """What C calls. It has recorded any `AclError` that it raises."""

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
    prototype: str, from_c: Callable[..., Any] | None = None, shortcut: Wrapper | None = None
) -> Callable[[Callable[_P, _T]], Callable[_P, _T]]:
    """Add a function to the runtime. C calls `from_c` instead, if raw pointers need reading."""

    def register(body: Callable[_P, _T]) -> Callable[_P, _T]:
        public = exposed(prototype, body, shortcut)
        PUBLIC[public.name] = public.body
        RUNTIME[public.name] = exposed(prototype, from_c) if from_c else public
        return body

    return register


def exposed(prototype: str, body: Callable[..., Any], shortcut: Wrapper | None = None) -> Function:
    call = guarded(Function(prototype, body).name, body)
    return Function(prototype, shortcut(call) if shortcut else call)


def spelled(type: str, name: str) -> str:
    return f"{type}{'' if type.endswith('*') else ' '}{name}"


def _parameter(text: str) -> Parameter:
    found = re.fullmatch(r"\s*(.*?)\s*(&?)\b(\w+)(?:\[(\w+)\])?", text)
    assert found, text
    return Parameter(found[1], found[3], bool(found[2]), found[4] or "")
