"""A tensor's `repr`, laid out as MindSpore 2 does it."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from opsmith.mindspore.common.dtype import Type, bool_, float16, float32, float64

_EDGE = 3
_LONGEST_VECTOR = 1000
_FLOAT_FORMATS = {float16: "11.4e", float32: "15.8e", float64: "15.8e"}


def represent(array: NDArray[Any], dtype: Type) -> str:
    gap = "\n" if array.ndim > 1 else " "
    return f"Tensor(shape={list(array.shape)}, dtype={dtype}, value={gap}{_value(array, dtype)})"


def _value(array: NDArray[Any], dtype: Type) -> str:
    if not array.size:
        return ""
    if not array.ndim:
        return _brief(array.item())
    longest = _LONGEST_VECTOR if array.ndim == 1 else 2 * _EDGE
    cut = [extent > longest for extent in array.shape]
    edges = [*range(_EDGE), *range(-_EDGE, 0)]
    array = array[np.ix_(*(edges if n > longest else range(n) for n in array.shape))]
    cells = _cells(array.ravel().tolist(), dtype)
    if cut == [False]:
        return _vector(cells, 12 if dtype in _FLOAT_FORMATS or dtype is bool_ else 24)
    return _block(np.reshape(cells, array.shape).tolist(), cut, 0)


def _brief(number: float) -> str:
    return f"{number:g}" if isinstance(number, float) else str(number)


def _cells(numbers: list[Any], dtype: Type) -> list[str]:
    if dtype in _FLOAT_FORMATS:
        return [format(number, _FLOAT_FORMATS[dtype]) for number in numbers]
    texts = list(map(_brief, numbers))
    width = len("False") if dtype is bool_ else max(map(len, texts))
    return [text.rjust(width) for text in texts]


def _vector(cells: list[str], per_line: int) -> str:
    lines = [", ".join(cells[n : n + per_line]) for n in range(0, len(cells), per_line)]
    # A full line is always followed by a break, even before the bracket.
    return "[" + ", \n ".join(lines) + ("]" if len(cells) % per_line else "\n ]")


def _block(items: list[Any], cut: list[bool], axis: int) -> str:
    if axis == len(cut) - 1:
        gap, ellipsis = " ", " ... "
    else:
        items = [_block(item, cut, axis + 1) for item in items]
        gap = "\n" + " " * (axis + 1)
        ellipsis = f",{gap}...{gap}"
    runs = (items[:_EDGE], items[_EDGE:]) if cut[axis] else (items,)
    return "[" + ellipsis.join(f",{gap}".join(run) for run in runs) + "]"
