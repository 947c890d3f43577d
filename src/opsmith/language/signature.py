"""What a kernel is compiled for: all about its arguments that may not change between calls."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from opsmith.ir.dtypes import DType
from opsmith.language.elements import dtype_named_by
from opsmith.language.errors import KernelTypeError
from opsmith.language.promotion import Kind


class Parameter(NamedTuple):
    name: str
    default: object
    constant: bool
    output: bool


@dataclass(frozen=True)
class ArrayType:
    dtype: DType
    rank: int
    swapped: bool


@dataclass(frozen=True)
class TupleType:
    items: tuple[ArgumentType, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Static:
    """An argument that is itself compiled in: a string, a dtype, a function, a constant, ..."""

    value: Any

    def __repr__(self) -> str:
        return "Static"


ArgumentType: TypeAlias = ArrayType | TupleType | Static | Kind
Signature: TypeAlias = tuple[ArgumentType, ...]


def array_type(array: np.ndarray[Any, Any], name: str) -> ArrayType:
    if (dtype := dtype_named_by(array.dtype)) is None:
        supported = ", ".join(DType.__members__)
        raise KernelTypeError(f"{name} has dtype {array.dtype}; kernels take {supported}")
    return ArrayType(dtype, array.ndim, not array.dtype.isnative)


def statics(signature: Signature) -> Iterator[Any]:
    """In order, the objects from which captures start, after the kernel's function."""
    for argument in signature:
        if isinstance(argument, TupleType):
            yield from statics(argument.items)
        elif isinstance(argument, Static):
            yield argument.value
