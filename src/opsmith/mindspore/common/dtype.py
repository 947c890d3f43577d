"""MindSpore's dtypes, which also serve as dtypes in kernels and for NumPy."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from opsmith.ir.dtypes import DType
from opsmith.language.elements import ElementType, dtype_named_by
from opsmith.mindspore.unsupported import refuse_other_names


class Type(ElementType):
    def __reduce__(self) -> str:
        """Its name in this module, so that a copy is the same object."""
        return "bool_" if self.code is DType.bool else self.name

    def __repr__(self) -> str:
        return f"mindspore.{self.__reduce__()}"

    def __str__(self) -> str:
        return self.name.capitalize().replace("Uint", "UInt").replace("Bfloat", "BFloat")


_TYPES = {code: Type(code) for code in DType}

bool_ = _TYPES[DType.bool]
int8 = byte = _TYPES[DType.int8]
int16 = short = _TYPES[DType.int16]
int32 = intc = _TYPES[DType.int32]
int64 = intp = _TYPES[DType.int64]
uint8 = ubyte = _TYPES[DType.uint8]
uint16 = ushort = _TYPES[DType.uint16]
uint32 = uintc = _TYPES[DType.uint32]
uint64 = uintp = _TYPES[DType.uint64]
float16 = half = _TYPES[DType.float16]
bfloat16 = _TYPES[DType.bfloat16]
float32 = single = _TYPES[DType.float32]
float64 = double = _TYPES[DType.float64]


def pytype_to_dtype(obj: object) -> Type:
    """The dtype that a name, a Python type or a NumPy dtype stands for."""
    if code := dtype_named_by(obj):
        return _TYPES[code]
    raise TypeError(f"{obj!r} is not a supported dtype: use one of {', '.join(DType.__members__)}")


def dtype_to_nptype(type_: object) -> type[np.generic]:
    scalar_type: type[np.generic] = pytype_to_dtype(type_).dtype.type
    return scalar_type


@functools.lru_cache
def of_numpy(dtype: np.dtype[Any]) -> Type:
    """`pytype_to_dtype`, without the microseconds that NumPy takes to name a dtype."""
    return pytype_to_dtype(dtype)


__all__ = [
    "Type", "bfloat16", "bool_", "byte", "double", "dtype_to_nptype", "float16", "float32",
    "float64", "half", "int8", "int16", "int32", "int64", "intc", "intp", "pytype_to_dtype",
    "short", "single", "ubyte", "uint8", "uint16", "uint32", "uint64", "uintc", "uintp", "ushort",
]  # fmt: skip
__getattr__ = refuse_other_names(__name__)
