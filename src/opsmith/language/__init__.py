"""The names that a kernel may use without importing them. Import them for editors and linters."""

from typing import Annotated, Any, TypeAlias

from opsmith.ir.dtypes import DType
from opsmith.language.elements import ElementType
from opsmith.language.intrinsics import (
    absolute,
    acos,
    acosh,
    allocate,
    as_scalar,
    asin,
    asinh,
    atan,
    atan2,
    atanh,
    attr,
    bit_count,
    block_realize,
    cast,
    cbrt,
    ceil,
    ceil_div,
    clamp,
    copysign,
    cos,
    cosh,
    dtypes_of,
    erf,
    erfc,
    exp,
    exp2,
    expm1,
    floor,
    fmod,
    frac,
    gamma,
    hypot,
    isfinite,
    isinf,
    isnan,
    lerp,
    lgamma,
    log,
    log1p,
    log2,
    log10,
    maximum,
    minimum,
    neg,
    output_tensor,
    power,
    reciprocal,
    rint,
    rsqrt,
    sigmoid,
    sign,
    sin,
    sinh,
    sqrt,
    tan,
    tanh,
    trunc,
    where,
)  # fmt: skip
from opsmith.language.loops import grid, parallel, reduce, serial, vectorize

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

__all__ = [
    "Constant", "Output", "absolute", "acos", "acosh", "allocate", "as_scalar", "asin", "asinh",
    "atan", "atan2", "atanh", "attr", "bfloat16", "bit_count", "block_realize", "bool_", "cast",
    "cbrt", "ceil", "ceil_div", "clamp", "copysign", "cos", "cosh", "dtypes_of", "erf", "erfc",
    "exp", "exp2", "expm1", "float16", "float32", "float64", "floor", "fmod", "frac", "gamma",
    "grid", "hypot", "int8", "int16", "int32", "int64", "isfinite", "isinf", "isnan", "lerp",
    "lgamma", "log", "log1p", "log2", "log10", "maximum", "minimum", "neg", "output_tensor",
    "parallel", "power", "reciprocal", "reduce", "rint", "rsqrt", "serial", "sigmoid", "sign",
    "sin", "sinh", "sqrt", "tan", "tanh", "trunc", "uint8", "uint16", "uint32", "uint64",
    "vectorize", "where",
]  # fmt: skip
