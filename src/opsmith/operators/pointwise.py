"""The loop that applies a formula to each cell of tensors that broadcast together."""

from __future__ import annotations

from typing import Any

import numpy as np

from opsmith.language import clamp, dtypes_of, float32, grid
from opsmith.operators.rules import able_to_hold


def apply(formula: Any, names: Any, operands: Any, into: Any, outs: Any, dtypes: Any = None) -> Any:
    """Give a tensor for each result of the formula: that of `outs`, or a new one for None.

    `names` and `into` are what messages call the operands and `outs`. The results have the
    formula's dtypes, unless `dtypes` are given.
    """
    shape, cell_of = _broadcast(names, operands)
    tensors = [x for x in operands if _is_tensor(x) and (x.ndim or not shape)]
    common = np.result_type(*tensors) if tensors else None

    def results(cells: Any, convert: Any) -> Any:
        """A tensor with no axes counts as a number, beside one that has some."""
        given = [
            (cell if x.ndim or not shape else convert(cell)) if _is_tensor(x) else convert(x)
            for x, cell in zip(operands, cells, strict=True)
        ]
        found = formula(*given)
        values = found if isinstance(found, tuple) else (found,)
        if len(values) != len(into):
            raise TypeError(f"the function gives {len(values)} results, but into names {len(into)}")
        return values

    def tried(convert: Any) -> Any:
        unknown = [x.dtype if _is_tensor(x) else None for x in operands]
        return dtypes_of(lambda *cells: results(cells, convert), *unknown)

    def weak(x: Any) -> Any:
        return _weakened(x) if tensors else x

    def narrow(x: Any) -> Any:
        return _narrowed(weak(x), common)

    # As in NumPy, int8 plus 1 is int8, and a float16 tenth equals 0.1.
    narrows = False
    if dtypes is None and common is not None and (common.kind in "iu" or common.itemsize == 2):
        narrows = tried(narrow) == (np.dtype(bool) if common.kind == "f" else common,) * len(into)
    convert = narrow if narrows else weak
    if dtypes is None:
        is_half = common is not None and common.kind == "f" and common.itemsize == 2
        dtypes = [common if is_half and dtype == float32 else dtype for dtype in tried(convert)]
    for name, out, dtype in zip(into, outs, dtypes, strict=True):
        if out is not None:
            able_to_hold(out, shape, dtype, name)
    if narrows:
        _require_fit(names, operands, common)
    model = [x for x in tensors if x.ndim == len(shape)][:1]
    pairs = zip(outs, dtypes, strict=True)
    targets = [_new(shape, dtype, *model) if out is None else out for out, dtype in pairs]
    for i in grid(shape):
        cells = [cell_of(x, i) if _is_tensor(x) else None for x in operands]
        for target, value in zip(targets, results(cells, convert), strict=True):
            target[i] = value
    return targets if len(targets) > 1 else targets[0]


def _broadcast(names: Any, operands: Any) -> Any:
    """The common shape, and a function that gives each operand's cell for an index of that."""
    shapes = [x.shape if _is_tensor(x) else () for x in operands]
    for n, (name, shape) in enumerate(zip(names, shapes, strict=True)):
        for other in shapes[:n]:
            pairs = zip(shape[::-1], other[::-1], strict=False)
            if not all((a == b) | (a == 1) | (b == 1) for a, b in pairs):
                raise ValueError(f"{name} has shape {shape}, which does not broadcast with {other}")

    def lengths(axis: Any) -> Any:
        return [shape[axis] for shape in shapes if len(shape) >= -axis]

    def stretches(length: Any, axis: Any) -> Any:
        """Code is compiled for each answer, so an axis of length 1 in them all does not count."""
        return len(lengths(axis)) > 1 and (length == 1) & any(n != 1 for n in lengths(axis))

    def extent(axis: Any) -> Any:
        found = lengths(axis)[-1]
        for length in lengths(axis)[-2::-1]:
            found = found if stretches(length, axis) else length
        return found

    def cell(x: Any, i: Any) -> Any:
        return x[tuple(0 if stretches(x.shape[d], d) else i[d] for d in range(-x.ndim, 0))]

    return tuple(extent(d) for d in range(-max([len(shape) for shape in shapes]), 0)), cell


def _is_tensor(x: Any) -> Any:
    return isinstance(x, np.ndarray)


def _is_integer(x: Any) -> Any:
    return isinstance(x, (int, np.integer)) and not isinstance(x, bool)


def _weakened(x: Any) -> Any:
    if isinstance(x, np.floating):
        return float(x)
    return int(x) if _is_integer(x) and not isinstance(x, np.uint64) else x


def _narrowed(x: Any, dtype: Any) -> Any:
    if dtype.kind == "f":
        return dtype(x) if _is_integer(x) or isinstance(x, float) else x
    return dtype(clamp(x, np.iinfo(dtype).min, np.iinfo(dtype).max)) if _is_integer(x) else x


def _require_fit(names: Any, operands: Any, dtype: Any) -> None:
    for name, operand in zip(names, operands, strict=True):
        x = operand[()] if _is_tensor(operand) and operand.ndim == 0 else operand
        if dtype.kind != "f" and _is_integer(x) and _narrowed(x, dtype) != x:
            raise OverflowError(f"{name} is {x}, which does not fit in {dtype}")


def _new(shape: Any, dtype: Any, model: Any = None) -> Any:
    return np.empty(shape, dtype) if model is None else np.empty_like(model, dtype, shape=shape)
