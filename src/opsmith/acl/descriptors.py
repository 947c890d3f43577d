"""Tensors, scalars, arrays and lists: what operators take."""

from __future__ import annotations

import ctypes
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from opsmith.acl import memo, ordering
from opsmith.acl.constants import Status, aclFormat
from opsmith.acl.findings import AclError, report
from opsmith.acl.functions import api
from opsmith.acl.handles import Handles
from opsmith.acl.shortcuts import creating, destroying
from opsmith.acl.views import View, dtype_name, layout_of, numpy_dtype

_serials = itertools.count()


class Tensor(NamedTuple):
    """Handles that describe the same memory in the same way can share one."""

    serial: int
    """It stands for the tensor in a call's key."""
    view: View
    room: View
    """As it was described, even after an operator has given it another shape."""

    def resized(self, shape: tuple[Any, ...], room: View) -> Tensor:
        if (found := memo.known.get(key := (self.room, room, shape))) is None:
            old = room.layout
            layout = layout_of(old.code, tuple(map(int, shape)), (), old.offset, old.format)
            found = memo.remember(key, _tensor(View(layout, room.address), self.room))
        return found

    def moved(self, address: int) -> Tensor:
        room = View(self.room.layout, address)
        return _tensor(room if self.view is self.room else View(self.view.layout, address), room)


def _tensor(view: View, room: View) -> Tensor:
    return Tensor(next(_serials), view, room)


TENSORS: Handles[Tensor] = Handles("aclTensor")
SCALARS: Handles[Any] = Handles("aclScalar")
TENSOR_LISTS: Handles[tuple[int, ...]] = Handles("aclTensorList")
SCALAR_LISTS: Handles[tuple[int, ...]] = Handles("aclScalarList")
ARRAYS: dict[str, Handles[tuple[Any, ...]]] = {}


@api(
    "aclTensor *aclCreateTensor(const int64_t viewDims[viewDimsNum], uint64_t viewDimsNum, "
    "aclDataType dataType, const int64_t stride[viewDimsNum], int64_t offset, aclFormat format, "
    "const int64_t storageDims[storageDimsNum], uint64_t storageDimsNum, void *tensorData)",
    shortcut=creating(TENSORS),
)
def create_tensor(
    shape: Sequence[int] | None,
    dtype: int,
    strides: Sequence[int] | None = None,
    offset: int = 0,
    format: int = aclFormat.ACL_FORMAT_ND,
    storage_shape: Sequence[int] | None = None,
    data: int | None = None,
) -> int:
    """Null strides are contiguous. The view is checked against its allocation when it is used."""
    steps = () if strides is None else tuple(map(int, strides))
    layout = layout_of(dtype, tuple(map(int, _given(shape, "viewDims"))), steps, offset, format)
    if (tensor := memo.known.get(key := (layout, data or 0))) is None:
        tensor = memo.remember(key, _tensor(view := View(*key), view))
    return TENSORS.add(tensor)


def _shape_for_c(tensor: int) -> tuple[int, int]:
    shape = np.array(view_shape(tensor), np.int64)
    ctypes.memmove(address := _allocator()(max(shape.nbytes, 1)), shape.tobytes(), shape.nbytes)
    return address, shape.size


@functools.cache
def _allocator() -> Callable[[int], int]:
    """C++ programs release the array with `delete[]`, and C programs with `free`."""
    process = ctypes.CDLL(None)
    allocate = getattr(process, "_Znam", None) or process.malloc
    allocate.restype, allocate.argtypes = ctypes.c_void_p, [ctypes.c_size_t]
    return allocate


@api(
    "aclnnStatus aclGetViewShape(const aclTensor *tensor, int64_t *&viewDims, "
    "uint64_t &viewDimsNum)",
    _shape_for_c,
)
def view_shape(handle: int) -> tuple[int, ...]:
    """Release the array with `delete[]`, or in C with `free`."""
    tensor = TENSORS.find(handle, "tensor")
    for stream in ordering.unsettled():
        call, position = stream.resized.get(handle, ("", 0))
        if position > stream.done:
            cause = f"the shape of tensor is a result of {call}, which is queued: synchronise first"
            report("aclGetViewShape", cause)
    return tensor.view.layout.shape


def _scalar_from_c(address: int, code: int) -> int:
    data = ctypes.string_at(_given(address or None, "value"), _scalar_dtype(code).itemsize)
    return SCALARS.add(_number(data, code))


@functools.lru_cache(maxsize=256)
def _number(data: bytes, code: int) -> Any:
    return np.frombuffer(data, _scalar_dtype(code)).item()


@api(
    "aclScalar *aclCreateScalar(void *value, aclDataType dataType)",
    _scalar_from_c,
    creating(SCALARS),
)
def create_scalar(value: float, dtype: int) -> int:
    return SCALARS.add(np.array(value, _scalar_dtype(dtype)).item())


@functools.cache
def _scalar_dtype(code: int) -> np.dtype[Any]:
    if (name := dtype_name(code)).startswith(("int4", "complex")):
        raise AclError(f"a scalar cannot have dtype {name}", Status.ACL_ERROR_UNSUPPORTED_DATA_TYPE)
    return numpy_dtype(name)


def _given(value: Any, name: str) -> Any:
    if value is None:
        raise AclError(f"{name} is a null pointer", Status.ACLNN_ERR_PARAM_NULLPTR)
    return value


def _add_destroy(table: Handles[Any], name: str, items: Handles[Any] | None = None) -> None:
    def destroy(handle: int | None) -> None:
        held = table.remove(handle, name) if handle else ()
        if items is not None:
            gone = [n for n, item in enumerate(held) if item and items.pop(item, None) is None]
            if gone:
                raise AclError(
                    f"{name}[{gone[0]}] was destroyed before: a list destroys what it holds",
                    Status.ACL_ERROR_INVALID_RESOURCE_HANDLE,
                )

    destroy.__doc__ = None if items is None else "Also destroys what it holds."
    prototype = f"aclnnStatus aclDestroy{table.type[3:]}(const {table.type} *{name})"
    api(prototype, shortcut=destroying(table) if items is None else None)(destroy)


def _add_create(table: Handles[Any], item_type: str, convert: Callable[[Any], Any]) -> None:
    prototype = f"{table.type} *aclCreate{table.type[3:]}({item_type} value[size], uint64_t size)"

    # Handles are never reused, so a list of them is not worth remembering.
    @api(prototype, shortcut=None if "*" in item_type else creating(table))
    def create(values: Sequence[Any] | None) -> int:
        return table.add(tuple(map(convert, _given(values, "value"))))


_add_destroy(TENSORS, "tensor")
_add_destroy(SCALARS, "scalar")
for _lists, _items in ((TENSOR_LISTS, TENSORS), (SCALAR_LISTS, SCALARS)):
    _add_create(_lists, f"const {_items.type} *const", lambda handle: handle or 0)
    _add_destroy(_lists, "list", _items)
for _name, _type, _convert in (
    ("aclIntArray", "int64_t", int),
    ("aclFloatArray", "float", float),
    ("aclBoolArray", "bool", bool),
):
    ARRAYS[_name] = Handles(_name)
    _add_create(ARRAYS[_name], f"const {_type}", _convert)
    _add_destroy(ARRAYS[_name], "array")
