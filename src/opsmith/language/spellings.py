"""What Python's, `math`'s and NumPy's functions mean inside a kernel."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from opsmith import language
from opsmith.ir.dtypes import BF16, BOOL, F32, DType
from opsmith.language import intrinsics as i
from opsmith.language import loops
from opsmith.language.elements import ElementType, dtype_named_by, require_dtype
from opsmith.language.errors import KernelTypeError
from opsmith.language.promotion import WEAK_BOOL, WEAK_FLOAT, WEAK_INT, Kind, promote
from opsmith.language.scalars import Scalar, arithmetic, convert, describe, real, scalar, where
from opsmith.language.views import View

INTRINSICS: dict[str, Any] = {name: getattr(language, name) for name in vars(language)["__all__"]}


def meaning(callee: object) -> Callable[..., Any] | None:
    """The intrinsic that a function or type stands for, if any."""
    if isinstance(callee, ElementType):
        return callee
    if isinstance(callee, type) and issubclass(callee, np.generic):
        return ElementType(dtype) if (dtype := dtype_named_by(callee)) else None
    return _MEANINGS.get(id(callee))


def _to_int(x: Any) -> Any:
    return convert(x, WEAK_INT)


def _to_float(x: Any) -> Any:
    return float(x) if isinstance(x, str) else convert(x, WEAK_FLOAT)


def _to_bool(x: Any) -> Any:
    return bool(x) if x is None or isinstance(x, tuple | str) else convert(x, WEAK_BOOL)


def _round(x: Any, digits: Any = None) -> Any:
    if digits is None:
        return i.rint(x)
    x, digits = scalar(x), operator.index(digits)
    if digits >= 0 and not x.expr.dtype.is_float:
        return x
    scale = 10.0 ** abs(digits)
    rounded = i.rint(x * scale) / scale if digits >= 0 else i.rint(x / scale) * scale
    return convert(rounded, x.kind)


def _sum(items: Any, start: Any = 0) -> Any:
    return functools.reduce(operator.add, loops.unrolled(items), start)


def _product(items: Any, start: Any = 1) -> Any:
    return functools.reduce(operator.mul, loops.unrolled(items), start)


def _any(items: Any) -> Any:
    return functools.reduce(operator.or_, map(_to_bool, loops.unrolled(items)), False)


def _all(items: Any) -> Any:
    return functools.reduce(operator.and_, map(_to_bool, loops.unrolled(items)), True)


def _sorted(items: Any, *, reverse: bool = False) -> Any:
    return tuple(sorted(loops.unrolled(items), reverse=reverse))


def _is_instance(x: Any, types: Any) -> bool:
    if isinstance(x, View):
        return issubclass(np.ndarray, types)
    if isinstance(x, Scalar):
        return isinstance(convert(0, x.kind).plain(), types)
    return isinstance(x, types) or (isinstance(x, tuple) and issubclass(list, types))


def _dtype_of(x: Any) -> DType:
    return x.dtype.code if isinstance(x, View | Scalar) else require_dtype(x)


def _zeros(shape: Any, dtype: Any = "float64") -> Any:
    return i.output_tensor(shape, dtype)


def _like(x: Any, dtype: Any = None, *, shape: Any = None) -> Any:
    if not isinstance(x, View):
        raise KernelTypeError(f"a tensor is needed, not {describe(x)}")
    new = i.output_tensor(x.shape if shape is None else shape, x.dtype if dtype is None else dtype)
    return replace(new, like=x.tensor) if x.whole and len(new.shape) == x.ndim else new


def _result_type(*things: Any) -> ElementType:
    dtypes = {_dtype_of(x) for x in things}
    if len(dtypes) == 1:
        return ElementType(dtypes.pop())
    return ElementType(promote([Kind(F32 if dtype is BF16 else dtype) for dtype in dtypes]).dtype)


def _is_subtype(dtype: Any, parent: Any) -> bool:
    code, exact = _dtype_of(dtype), dtype_named_by(parent)
    return code is exact if exact else np.issubdtype(code.computed.numpy, parent)


def _float_info(dtype: Any) -> SimpleNamespace:
    code = _dtype_of(dtype)
    if not code.is_float:
        raise KernelTypeError(f"finfo needs a float dtype, not {code}")
    info: Any
    if code is BF16:
        import ml_dtypes

        info = ml_dtypes.finfo(code.numpy)  # type: ignore[no-untyped-call]
    else:
        info = np.finfo(code.numpy)
    names = "min", "max", "eps", "tiny", "smallest_normal", "smallest_subnormal"
    values = {name: convert(float(getattr(info, name)), Kind(code)) for name in names}
    return SimpleNamespace(bits=code.bits, **values)


def _integer_info(dtype: Any) -> SimpleNamespace:
    code = _dtype_of(dtype)
    if not code.is_integer:
        raise KernelTypeError(f"iinfo needs an integer dtype, not {code}")
    return SimpleNamespace(bits=code.bits, min=code.limits[0], max=code.limits[1])


def _logical(combine: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda x, y: combine(convert(x, Kind(BOOL)), convert(y, Kind(BOOL)))


def _on_scalars(apply: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda x, y: apply(x if isinstance(y, Scalar) else scalar(x), y)


def _log_add_exp(x: Any, y: Any) -> Any:
    spread = i.log1p(i.exp(-i.absolute(x - y)))
    return where(scalar(x) == y, x + math.log(2), i.maximum(x, y) + spread)


_SAME_NAME = (
    *("sqrt", "cbrt", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "erf", "erfc"),
    *("sin", "cos", "tan", "sinh", "cosh", "tanh", "gamma", "lgamma", "hypot", "copysign", "fmod"),
    *("isnan", "isinf", "isfinite", "floor", "ceil", "trunc", "rint", "sign", "power", "where"),
    *("minimum", "maximum", "absolute"),
)
_INVERSES = "sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh"
_OPERATORS = {
    "add": "add",
    "subtract": "sub",
    "multiply": "mul",
    "divide": "truediv",
    "floor_divide": "floordiv",
    "remainder": "mod",
    "left_shift": "lshift",
    "right_shift": "rshift",
    "bitwise_and": "and_",
    "bitwise_or": "or_",
    "bitwise_xor": "xor",
    "less": "lt",
    "less_equal": "le",
    "greater": "gt",
    "greater_equal": "ge",
    "equal": "eq",
    "not_equal": "ne",
}

_SPELLINGS: dict[Any, Callable[..., Any]] = {
    **{x: x for x in INTRINSICS.values() if callable(x) and hasattr(x, "__code__")},
    **{getattr(m, n): getattr(i, n) for m in (math, np) for n in _SAME_NAME if hasattr(m, n)},
    **{getattr(math, f"a{name}"): getattr(i, f"a{name}") for name in _INVERSES},
    **{getattr(np, f"arc{name}"): getattr(i, f"a{name}") for name in _INVERSES},
    **{getattr(np, n): _on_scalars(getattr(operator, op)) for n, op in _OPERATORS.items()},
    **{getattr(operator, name): getattr(operator, name) for name in _OPERATORS.values()},
    range: loops.range,
    len: loops.length,
    reversed: loops.reverse,
    enumerate: loops.numbered,
    zip: loops.zipped,
    tuple: loops.unrolled,
    list: loops.unrolled,
    sorted: _sorted,
    sum: _sum,
    any: _any,
    all: _all,
    min: i.minimum,
    max: i.maximum,
    abs: i.absolute,
    pow: i.power,
    round: _round,
    divmod: lambda x, y: (x // y, x % y),
    int: _to_int,
    float: _to_float,
    bool: _to_bool,
    isinstance: _is_instance,
    slice: slice,
    math.floor: lambda x: _to_int(i.floor(x)),
    math.ceil: lambda x: _to_int(i.ceil(x)),
    math.trunc: _to_int,
    math.fabs: lambda x: real("abs", x),
    math.pow: lambda x, y: i.power(real("add", x, -0.0), y),
    math.prod: _product,
    math.degrees: lambda x: real("mul", x, 180 / math.pi),
    math.radians: lambda x: real("mul", x, math.pi / 180),
    np.degrees: lambda x: real("mul", x, 180 / math.pi),
    np.rad2deg: lambda x: real("mul", x, 180 / math.pi),
    np.radians: lambda x: real("mul", x, math.pi / 180),
    np.deg2rad: lambda x: real("mul", x, math.pi / 180),
    np.fabs: lambda x: real("abs", x),
    np.negative: i.neg,
    np.square: lambda x: arithmetic("mul", x, x),
    np.reciprocal: lambda x: convert(i.reciprocal(x), scalar(x).kind),
    np.round: _round,
    np.around: _round,
    np.clip: i.clamp,
    np.fmin: lambda x, y: where(i.isnan(x), y, where(scalar(y) < x, y, x)),
    np.fmax: lambda x, y: where(i.isnan(x), y, where(scalar(y) > x, y, x)),
    np.signbit: lambda x: i.copysign(1, x) < 0,
    np.logaddexp: _log_add_exp,
    np.invert: lambda x: ~scalar(x),
    np.logical_and: _logical(operator.and_),
    np.logical_or: _logical(operator.or_),
    np.logical_xor: _logical(operator.xor),
    np.logical_not: lambda x: ~convert(x, Kind(BOOL)),
    np.prod: _product,
    np.ndindex: loops.grid,
    np.zeros: _zeros,
    np.empty: _zeros,
    np.zeros_like: _like,
    np.empty_like: _like,
    np.dtype: lambda dtype: ElementType(require_dtype(dtype)),
    np.result_type: _result_type,
    np.issubdtype: _is_subtype,
    np.finfo: _float_info,
    np.iinfo: _integer_info,
}
# By identity, since what a kernel calls may not be hashable.
_MEANINGS = {id(spelling): intrinsic for spelling, intrinsic in _SPELLINGS.items()}
