"""The names that a kernel may use without importing them. Import them for editors and linters."""

from typing import TYPE_CHECKING, Annotated, Any, TypeAlias

from opsmith.ir.dtypes import DType
from opsmith.language import intrinsics
from opsmith.language.elements import ElementType
from opsmith.language.intrinsics import *  # noqa: F403
from opsmith.language.loops import grid as grid
from opsmith.language.loops import parallel as parallel
from opsmith.language.loops import reduce as reduce
from opsmith.language.loops import serial as serial
from opsmith.language.loops import vectorize as vectorize

Constant: TypeAlias = Annotated[Any, "Constant"]
"""Annotates a parameter whose numbers are fixed while compiling: each value is compiled anew."""
Output: TypeAlias = Annotated[Any, "Output"]
"""Annotates a tensor that is written. Arguments that overlap it read as before the call."""

bool_ = ElementType(DType.bool)
int8, uint8 = ElementType(DType.int8), ElementType(DType.uint8)
int16, uint16 = ElementType(DType.int16), ElementType(DType.uint16)
int32, uint32 = ElementType(DType.int32), ElementType(DType.uint32)
int64, uint64 = ElementType(DType.int64), ElementType(DType.uint64)
float16, bfloat16 = ElementType(DType.float16), ElementType(DType.bfloat16)
float32, float64 = ElementType(DType.float32), ElementType(DType.float64)

if not TYPE_CHECKING:
    __all__ = sorted([
        *intrinsics.__all__, "Constant", "Output", "grid", "parallel", "reduce", "serial",
        "vectorize", *(name for name, x in globals().items() if isinstance(x, ElementType)),
    ])  # fmt: skip
