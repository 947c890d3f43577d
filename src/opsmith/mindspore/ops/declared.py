"""Holding an operator's output to the `out_shape` and `out_dtype` that were declared for it."""

from __future__ import annotations

from typing import Any

import numpy as np

from opsmith.jit.nesting import flat
from opsmith.language.elements import ElementType
from opsmith.mindspore.common.dtype import pytype_to_dtype
from opsmith.mindspore.common.tensor import Tensor


def check_shapes(name: str, declared: Any, args: tuple[Any, ...], output: Any) -> None:
    if callable(declared):
        declared = declared(*map(_shape, args))
    if not isinstance(declared, (tuple, list)):
        raise TypeError(f"out_shape of {name} must give a shape, not {declared!r}")
    if type(output) is Tensor and output._array.shape == tuple(declared):
        return
    several = output is None if not declared else isinstance(declared[0], tuple | list)
    shapes = [tuple(shape) for shape in (declared if several else [declared])]
    found = [tensor.shape for tensor in outputs(output)]
    if len(found) != len(shapes) or not all(map(_fits, found, shapes)):
        raise ValueError(_contradiction(name, "shape", found, shapes))


def check_dtypes(name: str, declared: Any, args: tuple[Any, ...], output: Any) -> None:
    if callable(declared) and not isinstance(declared, (ElementType, type)):
        declared = declared(*map(_dtype, args))
    if type(output) is Tensor and output.dtype is declared:
        return
    several = isinstance(declared, tuple | list)
    dtypes = [pytype_to_dtype(dtype) for dtype in (declared if several else [declared])]
    if (found := [tensor.dtype for tensor in outputs(output)]) != dtypes:
        raise TypeError(_contradiction(name, "dtype", found, dtypes))


def outputs(output: Any) -> list[Tensor]:
    return [tensor for tensor in flat(output) if tensor is not None]


def _contradiction(name: str, what: str, found: list[Any], declared: list[Any]) -> str:
    got, expected = (" and ".join(map(str, x)) or "nothing" for x in (found, declared))
    return (
        f"out_{what} declares {expected}, but {name} returned {got}: "
        f"correct out_{what} or leave it out"
    )


def _fits(shape: tuple[int, ...], declared: tuple[int | None, ...]) -> bool:
    """MindSpore writes an unknown extent as -1 or None, and an unknown rank as (-2,)."""
    return declared == (-2,) or (
        len(shape) == len(declared)
        and all(d in (n, -1, None) for n, d in zip(shape, declared, strict=True))
    )


def _shape(argument: Any) -> Any:
    if type(argument) is Tensor:
        return list(argument._array.shape)
    if isinstance(argument, tuple | list):
        return tuple(map(_shape, argument))
    return list(getattr(argument, "shape", ()))


def _dtype(argument: Any) -> Any:
    if isinstance(argument, Tensor):
        return argument.dtype
    if isinstance(argument, tuple | list):
        return tuple(map(_dtype, argument))
    if isinstance(argument, np.ndarray | np.generic):
        return pytype_to_dtype(argument.dtype)
    return Tensor(argument).dtype if isinstance(argument, int | float) else None
