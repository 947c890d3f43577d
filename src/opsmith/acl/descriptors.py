"""Tensors, scalars, arrays and lists: what operators take."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from opsmith.acl.constants import Status, aclFormat
from opsmith.acl.findings import AclError, report
from opsmith.acl.functions import api
from opsmith.acl.handles import Handles
from opsmith.acl.ordering import Stream
from opsmith.acl.views import View, dtype_name, layout_of, numpy_dtype


class Tensor:
    __slots__ = ("resized_by", "room", "view")

    def __init__(self, view: View) -> None:
        self.view = self.room = view
        """`room` is as it was described, even after an operator has given it another shape."""
        self.resized_by: tuple[str, Stream, int] | None = None

    def resize(self, shape: Sequence[int], room: View) -> None:
        old = room.layout
        layout = layout_of(old.code, tuple(map(int, shape)), (), old.offset, old.format)
        self.view = View(layout, room.address)

    def move(self, address: int) -> None:
        room = View(self.room.layout, address)
        self.view = room if self.view is self.room else View(self.view.layout, address)
        self.room = room


TENSORS: Handles[Tensor] = Handles("aclTensor")
SCALARS: Handles[Any] = Handles("aclScalar")
TENSOR_LISTS: Handles[tuple[int, ...]] = Handles("aclTensorList")
SCALAR_LISTS: Handles[tuple[int, ...]] = Handles("aclScalarList")
ARRAYS: dict[str, Handles[tuple[Any, ...]]] = {}


def items_of(lists: Handles[tuple[int, ...]], table: Handles[Any], handle: int, name: str) -> Any:
    items = lists.find(handle, name)
    try:
        return tuple([table[item] for item in items])
    except KeyError:
        return tuple(table.find(item, f"{name}[{n}]") for n, item in enumerate(items))


@api(
    "aclTensor *aclCreateTensor(const int64_t viewDims[viewDimsNum], uint64_t viewDimsNum, "
    "aclDataType dataType, const int64_t stride[viewDimsNum], int64_t offset, aclFormat format, "
    "const int64_t storageDims[storageDimsNum], uint64_t storageDimsNum, void *tensorData)"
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
    return TENSORS.add(Tensor(View(layout, data or 0)))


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
    if tensor.resized_by:
        call, stream, position = tensor.resized_by
        if position > stream.done:
            cause = f"the shape of tensor is a result of {call}, which is queued: synchronise first"
            report("aclGetViewShape", cause)
    return tensor.view.layout.shape


def _scalar_from_c(address: int, code: int) -> int:
    dtype = _scalar_dtype(code)
    data = ctypes.string_at(_given(address or None, "value"), dtype.itemsize)
    return SCALARS.add(np.frombuffer(data, dtype).item())


@api("aclScalar *aclCreateScalar(void *value, aclDataType dataType)", _scalar_from_c)
def create_scalar(value: float, dtype: int) -> int:
    return SCALARS.add(np.array(value, _scalar_dtype(dtype)).item())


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
    api(f"aclnnStatus aclDestroy{table.type[3:]}(const {table.type} *{name})")(destroy)


def _add_create(table: Handles[Any], item_type: str, convert: Callable[[Any], Any]) -> None:
    @api(f"{table.type} *aclCreate{table.type[3:]}({item_type} value[size], uint64_t size)")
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
