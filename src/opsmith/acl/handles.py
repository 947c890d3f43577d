"""Handles are numbers that are never reused, so a stale one cannot pass for a live one."""

from __future__ import annotations

import itertools
from typing import Any, NoReturn, TypeVar

from opsmith.acl.constants import Status
from opsmith.acl.findings import AclError

_T = TypeVar("_T")
_STEP = 16

TABLES: list[Handles[Any]] = []


class Handles(dict[int, _T]):
    """The live objects of one C type."""

    def __init__(self, type: str, fate: str = "was destroyed") -> None:
        self.type, self._fate = type, fate
        # Each type has a range of its own, far from any address.
        self._start = (0xAC0 + len(TABLES)) << 48
        self.handles = itertools.count(self._start + _STEP, _STEP)
        TABLES.append(self)

    def add(self, thing: _T) -> int:
        self[handle := next(self.handles)] = thing
        return handle

    def find(self, handle: int | None, name: str) -> _T:
        """`name` is what the caller called it."""
        try:
            return self[handle]  # type: ignore[index]
        except KeyError:
            self._refuse(handle, name)

    def remove(self, handle: int | None, name: str) -> _T:
        try:
            return self.pop(handle or 0)
        except KeyError:
            self._refuse(handle, name)

    def _refuse(self, handle: int | None, name: str) -> NoReturn:
        if not handle:
            status = Status.ACLNN_ERR_PARAM_NULLPTR
            cause = "is a null pointer"
            if self.type.startswith("aclrt"):
                status = Status.ACL_ERROR_INVALID_PARAM
        else:
            status = Status.ACL_ERROR_INVALID_RESOURCE_HANDLE
            known = isinstance(handle, int) and self._start < handle < next(self.handles)
            cause = self._fate if known else f"is not an {self.type}"
        raise AclError(f"{name} {cause}", status) from None
