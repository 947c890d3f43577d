"""The two phases of an operator, made from its declaration."""

from __future__ import annotations

import functools
import operator
import re
import sys
from collections.abc import Callable, Sequence
from typing import Any

from opsmith.acl import descriptors
from opsmith.acl.binding import Binding
from opsmith.acl.constants import DTYPE_NAMES, Status, aclDataType
from opsmith.acl.descriptors import SCALAR_LISTS, SCALARS, TENSOR_LISTS, TENSORS
from opsmith.acl.device import thread
from opsmith.acl.executors import EXECUTORS, Call, launch
from opsmith.acl.findings import AclError
from opsmith.acl.functions import Function, exposed, spelled
from opsmith.acl.plans import Place, Plan
from opsmith.acl.shortcuts import Queueing, Tables, launching, planning
from opsmith.acl.streams import STREAMS
from opsmith.acl.views import View, numpy_dtype
from opsmith.ir.dtypes import DType
from opsmith.operators.aclnn import Argument, Declaration
from opsmith.operators.declaration import one_of

_MAX_PLANS = 1024
_INVALID = Status.ACLNN_ERR_PARAM_INVALID
_PLANNED = "uint64_t &workspaceSize", "aclOpExecutor *&executor"
_LAUNCHED = "void *workspace, uint64_t workspaceSize, aclOpExecutor *executor, aclrtStream stream"
_TENSOR, _RESIZED, _EXACT, _INEXACT = "tensor", "resized", "exact", "inexact"

Reader = Callable[[Any, str], Any]


def phases(declaration: Declaration) -> list[Function]:
    name, listed, plan = declaration.name, declaration.listed, _Planner(declaration).plan
    passed = (spelled(each.type, word) for word, each in listed.items())
    parameters = ", ".join((*passed, *_PLANNED))
    first = planning(EXECUTORS, tuple(_TABLES.get(each.kind, ()) for each in listed.values()))
    second = launching(Queueing(STREAMS, thread, EXECUTORS, name))
    return [
        *(exposed(f"aclnnStatus {x}({parameters})", plan, first) for x in declaration.planners),
        exposed(f"aclnnStatus {name}({_LAUNCHED})", functools.partial(launch, name), second),
    ]


class _Planner:
    def __init__(self, declaration: Declaration) -> None:
        self._declaration, self._binding = declaration, Binding(declaration)
        arguments = declaration.listed
        self._names, self._readers = list(arguments), list(map(_reader, arguments.values()))
        self._roles = list(map(_role, arguments.values()))
        self._plans: dict[tuple[Any, ...], Plan] = {}

    def plan(self, *given: Any) -> tuple[int, int]:
        """The size of the workspace, and the executor."""
        if len(given) != len(self._names):
            raise TypeError(f"the arguments are {', '.join(self._names)}")
        values = list(map(operator.call, self._readers, given, self._names))
        views: list[View] = []
        key: list[Any] = []
        for role, value in zip(self._roles, values):  # noqa: B905
            if role is _EXACT or value is None:
                key.append(value)
            elif role is _INEXACT:
                key.append(repr(value))
            elif type(value) is tuple:
                key.append(len(value))
                views += [each.view for each in value]
            else:
                key.append(1)
                views.append(value.room if role is _RESIZED else value.view)
        is_sound = True
        for n, view in enumerate(views):
            key.append(view.layout)
            if view.region is None or view.region.block.losses != view.losses:
                views[n], is_sound = View(view.layout, view.address), False
        plan = self._plans.get(known := tuple(key))
        if plan is None:
            plan = self._validated(values, views)
            if len(self._plans) >= _MAX_PLANS:
                self._plans.clear()
            self._plans[known] = plan
        for label, view in () if is_sound else zip(plan.labels, views, strict=True):
            if view.fault and view.address:  # A null address is for aclSetTensorAddr to fill in.
                raise AclError(f"{label} {view.fault}", _INVALID)
        return plan.workspace_size, EXECUTORS.add((Call(plan, views), None, given))

    def _validated(self, values: Sequence[Any], views: Sequence[View]) -> Plan:
        places: dict[str, Place] = {}
        numbers, start = {}, 0
        for name, role, value in zip(self._names, self._roles, values, strict=True):
            if role in (_EXACT, _INEXACT):
                numbers[name] = value
            elif type(value) is tuple:
                places[name], start = slice(start, start + len(value)), start + len(value)
            else:
                places[name], start = (None, start) if value is None else (start, start + 1)
        try:
            return Plan(self._declaration, self._binding, places, views, numbers)
        except Exception as error:
            status: int = Status.ACLNN_ERR_INNER
            if isinstance(error, TypeError | OverflowError):
                status = _INVALID
            elif isinstance(error, ValueError | IndexError | AssertionError):
                status = self._declaration.shape_status
            text = " ".join([str(error) or type(error).__name__, *getattr(error, "__notes__", ())])
            raise AclError(self._binding.translated(text), status) from error


def _role(argument: Argument) -> str:
    """How an argument tells plans apart. Floats go by text, since 1 == 1.0 and 0.0 == -0.0."""
    if "aclTensor" in argument.type and argument.passed:
        return _RESIZED if argument.resized else _TENSOR
    return _INEXACT if re.search("Scalar|[Ff]loat|double", argument.type) else _EXACT


def _reader(argument: Argument) -> Reader:
    """What turns a C value into the kernel's."""
    read = _READERS.get(argument.kind, lambda value, _: value)
    if not (argument.optional or argument.only or argument.axes):
        return read
    is_pointer = argument.type.endswith("*")

    def checked(given: Any, name: str) -> Any:
        value = None if argument.optional and is_pointer and not given else read(given, name)
        if argument.only and value not in argument.only:
            supported = one_of("null" if each is None else repr(each) for each in argument.only)
            raise AclError(f"{name} is supported only as {supported}", _INVALID)
        return None if not argument.passed or (argument.axes and not value) else value

    return checked


def _items(tables: Tables, handle: int, name: str) -> tuple[Any, ...]:
    lists, table = tables
    items = lists.find(handle, name)
    try:
        return tuple([table[item] for item in items])
    except KeyError:
        return tuple(table.find(item, f"{name}[{n}]") for n, item in enumerate(items))


def _dtype(code: int, name: str) -> Any:
    if code == aclDataType.ACL_DT_UNDEFINED:
        return None
    if DTYPE_NAMES.get(code) not in DType.__members__:
        raise AclError(f"{name} is {DTYPE_NAMES.get(code, code)}, which kernels lack", _INVALID)
    return numpy_dtype(DTYPE_NAMES[code])


def _string(text: str | None, name: str) -> str:
    if text is None:
        raise AclError(f"{name} is a null pointer", Status.ACLNN_ERR_PARAM_NULLPTR)
    return sys.intern(text)


_TABLES: dict[str, Tables] = {
    **{table.type: (table,) for table in (TENSORS, SCALARS, *descriptors.ARRAYS.values())},
    "aclTensorList": (TENSOR_LISTS, TENSORS),
    "aclScalarList": (SCALAR_LISTS, SCALARS),
}
_READERS: dict[str, Reader] = {
    **{
        name: functools.partial(_items, tables) if tables[1:] else tables[0].find
        for name, tables in _TABLES.items()
    },
    "aclDataType": _dtype,
    "char": _string,
}
