"""The Python side of the C library: what `native/crossing.py` needs to know of each function."""

from __future__ import annotations

import enum
import functools
import threading
from collections.abc import Callable, Mapping
from typing import Any

from opsmith.acl import shortcuts
from opsmith.acl.catalogue import declared_in
from opsmith.acl.constants import ENUMS, Status
from opsmith.acl.findings import AclError
from opsmith.acl.functions import POINTER_TYPES, RUNTIME, Function
from opsmith.acl.guard import lock
from opsmith.acl.leaks import finish
from opsmith.acl.phases import phases
from opsmith.operators.aclnn import DECLARATIONS
from opsmith.runtime import dispatch

STRING = "const char *"
FIND, FINISH = "opsmith_find", "opsmith_finish"
MAX_LENGTH = 1 << 24

_STATUS_TYPES = ("aclError", "aclnnStatus")
_NARROW = {"bool": 1, "float": 4, "int32_t": 4, "uint32_t": 4}
"""The bytes of array items and results that are less than a word."""
_strings = threading.local()

Origin = tuple[str, str, str]
"""The source, the operator and the prototype of one of its phases."""


class Kind(enum.IntEnum):
    """What a C value becomes in Python. Handles and addresses are unsigned."""

    UNSIGNED = 0
    SIGNED = 1
    BOOL = 2
    FLOAT = 3
    DOUBLE = 4
    TEXT = 5


def plain(type: str) -> str:
    """A type that is passed in the same way, and needs no header of ours."""
    if type in ENUMS or type in _STATUS_TYPES:
        return "int32_t"
    if type == STRING:
        return type
    return "uint64_t" if "*" in type or type in POINTER_TYPES else type.removeprefix("const ")


def kind_of(type: str) -> Kind:
    others = {"bool": Kind.BOOL, "float": Kind.FLOAT, "double": Kind.DOUBLE, STRING: Kind.TEXT}
    return others.get(type := plain(type), Kind.SIGNED if type[:3] == "int" else Kind.UNSIGNED)


def connect(ffi: Any, operators: Mapping[str, Origin]) -> None:
    """A source is imported when one of its functions is first called, to keep start-up short."""

    @functools.cache
    def export(name: str) -> _Export:
        return _Export(RUNTIME.get(name) or _phase(*operators[name]))

    def find(name: Any) -> int:
        with lock:
            return dispatch.address(export(ffi.string(name).decode()).record)

    ffi.def_extern(FIND)(find)
    ffi.def_extern(FINISH)(finish)


def _phase(source: str, owner: str, prototype: str) -> Function:
    try:
        declared_in(source)
        for function in phases(DECLARATIONS[owner]) if owner in DECLARATIONS else ():
            if function.prototype == prototype:
                return function
        cause = "its declaration has changed, so run `opsmith sdk` again"
    except Exception as error:
        cause = str(error)

    def refuse(*given: Any) -> None:
        (error := AclError(f"{source}: {cause}", Status.ACLNN_ERR_INNER)).record(function.name)
        raise error

    return (function := Function(prototype, refuse))


class _Export:
    def __init__(self, function: Function) -> None:
        self._function, parameters = function, function.parameters
        self._kept = _for_c(function), self._failed
        positions = {each.name: n for n, each in enumerate(parameters)}
        lengths = {each.length for each in parameters}
        taken = [x for x in parameters if not x.is_result and x.name not in lengths]
        results = [x for x in parameters if x.is_result]
        words = [shortcuts.symbols()["opsmith_acl_cross"], *map(id, self._kept)]
        words += len(taken), len(results)
        for each in (*taken, *results):
            size = _NARROW.get(plain(each.type), 8)
            words += positions[each.name], kind_of(each.type), size, positions.get(each.length, -1)
        self.record = dispatch.words(words)

    def _failed(self, cause: BaseException | int, word: int = 0) -> int:
        """What C gets for an exception, or for a null result or a wild length at some position."""
        function = self._function
        if isinstance(cause, AclError):
            status = cause.status
        elif isinstance(cause, BaseException):
            status = AclError(repr(cause), Status.ACL_ERROR_INTERNAL_ERROR).record(function.name)
        else:
            text = f"is {word}, which is too many" if word else "is a null pointer"
            is_null = function.returns == "aclnnStatus" and not word
            code = Status.ACLNN_ERR_PARAM_NULLPTR if is_null else Status.ACL_ERROR_INVALID_PARAM
            error = AclError(f"{function.parameters[cause].name} {text}", code)
            status = error.record(function.name)
        return status * (function.returns in _STATUS_TYPES)


def _for_c(function: Function) -> Callable[..., Any]:
    """A string lasts until this thread gets another text from the same function."""
    if function.returns != STRING:
        return function.body

    def string() -> int:
        text, kept = function.body().encode(errors="backslashreplace"), vars(_strings)
        if kept.get(function.name) != text:
            kept[function.name] = text
        return dispatch.address(kept[function.name])

    return string
