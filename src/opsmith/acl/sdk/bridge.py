"""The Python side of the C library: each exported function calls one of these wrappers."""

from __future__ import annotations

import functools
import operator
import os
import threading
from collections.abc import Callable, Mapping
from typing import Any

from opsmith.acl.catalogue import declared_in
from opsmith.acl.constants import Status
from opsmith.acl.findings import AclError
from opsmith.acl.functions import RUNTIME, Function, Parameter, lock
from opsmith.acl.leaks import finish
from opsmith.acl.phases import phases
from opsmith.operators.aclnn import DECLARATIONS

STATUS_TYPES = ("aclError", "aclnnStatus")
STRING = "const char *"
FINISH = "opsmith_finish"
_MAX_LENGTH = 1 << 24

_strings = threading.local()


def connect(ffi: Any, operators: Mapping[str, tuple[str, str, str]]) -> None:
    """`operators` gives each function's source, operator and prototype.

    A source is imported when one of its functions is first called, so that start-up stays short.
    """
    for name, function in RUNTIME.items():
        ffi.def_extern(name)(_wrapper(ffi, function))
    for name, entry in operators.items():
        ffi.def_extern(name)(functools.partial(_first_call, ffi, name, *entry))
    ffi.def_extern(FINISH)(finish)


def _first_call(ffi: Any, name: str, source: str, owner: str, prototype: str, *args: Any) -> Any:
    with lock:
        try:
            declared_in(source)
            found = phases(DECLARATIONS[owner]) if owner in DECLARATIONS else []
            function = next((each for each in found if each.prototype == prototype), None)
            if function is None:
                raise ValueError("its declaration has changed, so run `opsmith sdk` again")
        except Exception as error:
            return AclError(f"{source}: {error}", Status.ACLNN_ERR_INNER).record(name)
        ffi.def_extern(name)(wrapper := _wrapper(ffi, function))
    return wrapper(*args)


def _wrapper(ffi: Any, function: Function) -> Callable[..., Any]:
    name, body = function.name, _marshalled(ffi, function)
    acquire, release = lock.acquire, lock.release  # Quicker than `with`.
    gives_status = function.returns in STATUS_TYPES

    def call(*args: Any) -> Any:
        acquire()
        try:
            return body(*args) or 0
        except AclError as error:
            return error.record(name) * gives_status
        except Exception as error:
            failure = AclError(repr(error), Status.ACL_ERROR_INTERNAL_ERROR)
            return failure.record(name) * gives_status
        finally:
            release()

    return call


def _marshalled(ffi: Any, function: Function) -> Callable[..., Any]:
    """The body, taking C's arguments. Handles and addresses arrive as integers already."""
    body, parameters = function.body, function.parameters
    if function.returns == STRING:
        return lambda: _kept(ffi, function.name, body())
    names, lengths = [each.name for each in parameters], {each.length for each in parameters}
    results = [n for n, each in enumerate(parameters) if each.is_result]
    passed = [n for n, name in enumerate(names) if n not in results and name not in lengths]
    readers = [
        (slot, _reader(ffi, parameters[n], n, names))
        for slot, n in enumerate(passed)
        if parameters[n].length or parameters[n].type == STRING
    ]
    if not (results or readers):
        return body
    is_aclnn = function.returns == "aclnnStatus"
    null = Status.ACLNN_ERR_PARAM_NULLPTR if is_aclnn else Status.ACL_ERROR_INVALID_PARAM

    def call(*args: Any) -> Any:
        for position in results:
            if not args[position]:
                raise AclError(f"{names[position]} is a null pointer", null)
        values = [args[position] for position in passed]
        for slot, read in readers:
            values[slot] = read(args)
        value = body(*values)
        if not results:
            return value
        for slot, each in enumerate(value if len(results) > 1 else (value,)):
            args[results[slot]][0] = each
        return 0

    return call


def _reader(ffi: Any, parameter: Parameter, position: int, names: list[str]) -> Callable[..., Any]:
    if not parameter.length:
        return lambda args: os.fsdecode(ffi.string(args[position])) if args[position] else None
    pick = operator.itemgetter(position, names.index(parameter.length))

    def read(args: tuple[Any, ...]) -> Any:
        pointer, length = pick(args)
        if length > _MAX_LENGTH:
            raise AclError(f"{parameter.length} is {length}, which is too many")
        return ffi.unpack(pointer, length) if pointer else None if length else ()

    return read


def _kept(ffi: Any, name: str, text: str) -> Any:
    """A C string that lasts until this thread gets another text from the same function."""
    if vars(_strings).get(name, (None,))[0] != text:
        vars(_strings)[name] = text, ffi.new("char[]", text.encode(errors="backslashreplace"))
    return vars(_strings)[name][1]
