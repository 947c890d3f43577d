"""The element types."""

from __future__ import annotations

import enum
from typing import Any

import numpy as np


class DType(enum.IntEnum):
    """An element type. Its number is its code in the native calling convention."""

    bool = 1
    int8 = 2
    int16 = 3
    int32 = 4
    int64 = 5
    uint8 = 6
    uint16 = 7
    uint32 = 8
    uint64 = 9
    float16 = 10
    bfloat16 = 11
    float32 = 12
    float64 = 13

    def __init__(self, code: int) -> None:
        family = self.name.rstrip("0123456789")
        self.bits = int(self.name.removeprefix(family) or 8)
        self.size = self.bits // 8
        self.is_float = family.endswith("float")
        self.is_integer = family.endswith("int")
        self.is_signed = family == "int"
        self.is_half = self.is_float and self.bits == 16

    def __str__(self) -> str:
        return self.name

    __repr__ = __str__

    def __format__(self, spec: str) -> str:
        return format(self.name, spec)

    @property
    def computed(self) -> DType:
        """The type that a value has once it is loaded."""
        return DType.float32 if self.is_half else self

    @property
    def limits(self) -> tuple[int, int]:
        """The least and greatest value of an integer or boolean type."""
        if self.is_signed:
            return -(1 << self.bits - 1), (1 << self.bits - 1) - 1
        return 0, (1 << self.bits) - 1 if self.is_integer else 1

    @property
    def numpy(self) -> np.dtype[Any]:
        if self is DType.bfloat16:
            import ml_dtypes  # Slow to import, and most programs never need it.

            found: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
            return found
        return np.dtype(self.name)


BOOL = DType.bool
I8, I16, I32, I64 = DType.int8, DType.int16, DType.int32, DType.int64
U8, U16, U32, U64 = DType.uint8, DType.uint16, DType.uint32, DType.uint64
F16, BF16, F32, F64 = DType.float16, DType.bfloat16, DType.float32, DType.float64


def integer(bits: int, *, signed: bool = True) -> DType:
    return DType[f"int{bits}" if signed else f"uint{bits}"]
