"""Dtypes as a kernel sees them."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from opsmith.ir.dtypes import BOOL, F64, I64, DType
from opsmith.language.errors import KernelTypeError


class ElementType:
    """A dtype. Call it to cast a number. It equals its name and NumPy's type of that name."""

    description = "a dtype"

    def __init__(self, code: DType) -> None:
        self.code = code
        self.name = code.name
        self.itemsize = code.size
        self.kind = "b" if code is BOOL else "f" if code.is_float else code.name[0]
        self.type = self

    @property
    def dtype(self) -> np.dtype[Any]:
        """NumPy's dtype, which lets this object stand for one."""
        return self.code.numpy

    def __call__(self, x: Any) -> Any:
        from opsmith.language.promotion import Kind
        from opsmith.language.scalars import convert

        return convert(float(x) if isinstance(x, str) else x, Kind(self.code))

    def __eq__(self, other: object) -> bool:
        return dtype_named_by(other) is self.code

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return self.name


_PYTHON_TYPES = {bool: BOOL, int: I64, float: F64}
_ABSTRACT_TYPES = (
    *(np.generic, np.number, np.integer, np.signedinteger, np.unsignedinteger, np.inexact),
    *(np.floating, np.complexfloating, np.flexible, np.character),
)


def dtype_named_by(thing: object) -> DType | None:
    if isinstance(thing, ElementType):
        return thing.code
    if isinstance(thing, type) and not issubclass(thing, np.generic):
        return _PYTHON_TYPES.get(thing)
    if isinstance(thing, str) and re.fullmatch("[iu][1248]|f[248]|[?]", thing):
        thing = np.dtype(thing)
    if isinstance(thing, type | np.dtype):
        thing = None if any(thing is each for each in _ABSTRACT_TYPES) else np.dtype(thing).name
    return DType.__members__.get(thing) if isinstance(thing, str) else None


def require_dtype(thing: object) -> DType:
    if dtype := dtype_named_by(thing):
        return dtype
    names = ", ".join(DType.__members__)
    raise KernelTypeError(f"{thing!r} is not a dtype: use a tensor's dtype or one of {names}")
