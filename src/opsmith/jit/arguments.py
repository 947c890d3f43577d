"""What callers pass, in the forms that the native call path knows."""

from __future__ import annotations

import ctypes
import enum
import struct
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from opsmith.ir.dtypes import I64, U64, DType
from opsmith.ir.statements import MAX_EXTENT
from opsmith.jit.frameworks import foreign_dtype, framework_of, require_host
from opsmith.jit.nesting import mapped
from opsmith.language.elements import ElementType, dtype_named_by
from opsmith.language.promotion import Kind
from opsmith.language.signature import (
    ArgumentType,
    ArrayType,
    Signature,
    Static,
    TupleType,
    array_type,
)
from opsmith.runtime import dispatch
from opsmith.runtime.dispatch import Tag

_ELEMENT_TYPES = {dtype: ElementType(dtype) for dtype in DType}
_ADMITTED: set[np.dtype[Any]] = set()  # NumPy takes microseconds to name a dtype.


class Adapter:
    """Converts one call's arguments, and gives its results the caller's kind of array."""

    symbols: Mapping[type, type] = {}
    """For each kind of symbolic number that a trace may pass, the type of what it stands for."""

    def __init__(self) -> None:
        self._originals: dict[int, Any] = {}
        self._arrays: list[Any] = []  # While they live, no result can have one's id.
        self._like: Any = None

    def argument(self, name: str, value: Any, constant: bool) -> Any:
        match value:
            case np.ndarray():
                return self.array(name, value)
            case bool() | None:
                return value
            case np.generic() if not isinstance(value, str):
                return _numpy_scalar(name, value, constant)
            case int():
                return _integer(name, int(value))
            case float():
                return float(value)
            case str():
                return sys.intern(str.__str__(value))
            case tuple() | list() if constant or isinstance(value, tuple) or _holds_arrays(value):
                return tuple(
                    self.argument(f"{name}[{n}]", x, constant) for n, x in enumerate(value)
                )
            case np.dtype() if dtype := dtype_named_by(value):
                return value if value is np.dtype(value.type) else _ELEMENT_TYPES[dtype]
            case _ if framework_of(value.__class__):
                return self.array(name, value)
            case _ if dtype := foreign_dtype(value):
                return _ELEMENT_TYPES[dtype]
            case _ if callable(value) or isinstance(value, enum.Enum):
                return value
            case list() | range():
                return self.array(name, value)
            case _ if _is_buffer(value):
                return self.array(name, value)
            case _ if hasattr(value, "__array__") or hasattr(value, "__array_interface__"):
                return self.array(name, value)
        raise TypeError(
            f"{name} is a {type(value).__name__}: a kernel takes arrays, numbers, strings, dtypes, "
            "functions, None and tuples of those"
        )

    def result(self, value: Any) -> Any:
        return mapped(self._result, value)

    def _result(self, value: Any) -> Any:
        if id(value) in self._originals:
            return self._originals[id(value)]
        if value is None or self._like is None:
            return value
        if framework := framework_of(self._like.__class__):
            return framework.wrap(np.asarray(value), self._like)
        return self._like.__array_wrap__(value) if isinstance(value, np.ndarray) else value

    def original(self, array: np.ndarray[Any, Any]) -> Any:
        return self._originals[id(array)]

    def array(self, name: str, value: Any) -> np.ndarray[Any, Any]:
        array = self._view(name, value)
        if array.dtype not in _ADMITTED:
            dispatch.register(array_type(array, name).dtype)
            _ADMITTED.add(array.dtype)
        require_extents(name, array.shape)
        self._originals[id(array)] = value
        self._arrays.append(array)
        return array

    def _view(self, name: str, value: Any) -> np.ndarray[Any, Any]:
        if type(value).__module__.startswith("numpy.ma"):
            raise TypeError(
                f"{name} is a masked array, whose mask a kernel would ignore: fill it first"
            )
        if isinstance(value, np.ndarray | np.generic):
            return np.asarray(value)
        framework = framework_of(value.__class__)
        if self._like is None and (framework or hasattr(value, "__array_wrap__")):
            self._like = value
        if framework:
            require_host(name, framework.device(value))
            return framework.view(name, value)
        if isinstance(value, list | tuple) and any(framework_of(x.__class__) for x in value):
            raise TypeError(f"{name} is a list of tensors, but must be one tensor: stack them")
        array = np.asarray(memoryview(value) if isinstance(value, bytes) else value)
        if isinstance(value, list) or (array.base is None and np.asarray(value) is not array):
            array.flags.writeable = False  # A write to a copy would be lost.
        return array


def require_extents(name: str, shape: Sequence[int]) -> None:
    if shape and max(shape) > MAX_EXTENT:
        raise ValueError(f"{name} has an axis longer than the limit of {MAX_EXTENT}")


def _is_buffer(value: Any) -> bool:
    try:
        memoryview(value).release()
    except TypeError:
        return False
    return True


def _holds_arrays(items: Sequence[Any]) -> bool:
    return any(
        getattr(item, "ndim", 0) or isinstance(item, np.ndarray) or framework_of(item.__class__)
        for item in items
    )


def _numpy_scalar(name: str, value: np.generic, constant: bool) -> Any:
    dispatch.register(array_type(np.asarray(value), name).dtype)
    return value.item() if constant else value.dtype.type(value)


def _integer(name: str, value: int) -> Any:
    if not I64.limits[0] <= value <= U64.limits[1]:
        raise OverflowError(f"{name} does not fit in 64 bits: pass it as a float")
    return value if value <= I64.limits[1] else np.uint64(value)


def signature_of(key: Sequence[int]) -> Signature:
    """Decode the key of a call whose arguments are still alive."""
    words = iter(key)

    def decoded(word: int) -> ArgumentType:
        match Tag(word & 0xFF):
            case Tag.ARRAY:
                return ArrayType(DType(word >> 8 & 0xFF), word >> 16 & 0xFF, bool(word >> 24))
            case Tag.WEAK | Tag.STRONG as tag:
                return Kind(DType(word >> 8), tag is Tag.WEAK)
            case Tag.TUPLE:
                return TupleType(tuple(decoded(next(words)) for _ in range(word >> 8)))
            case Tag.OBJECT:
                return Static(ctypes.cast(next(words), ctypes.py_object).value)
            case Tag.INTEGER:
                return Static(next(words))
        return Static(struct.unpack("d", struct.pack("q", next(words)))[0])

    return tuple(map(decoded, words))


def leaves(signature: Signature, arguments: Sequence[Any]) -> Iterator[Any]:
    """The arrays and the numbers that are not compiled in."""
    for kind, argument in zip(signature, arguments, strict=True):
        if isinstance(kind, TupleType):
            yield from leaves(kind.items, argument)
        elif not isinstance(kind, Static):
            yield argument
