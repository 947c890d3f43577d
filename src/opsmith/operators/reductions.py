"""Reductions over any set of axes.

`axis` is None for all of them, an integer, or a tuple. With `keepdims` they stay, with length 1.
A result that has no axes is a scalar. Float sums are accurate along every axis.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from opsmith.language import (
    Constant,
    Output,
    bool_,
    cast,
    float64,
    grid,
    int64,
    maximum,
    minimum,
    sqrt,
    uint64,
)
from opsmith.operators.aclnn import AXES, BOOL, DTYPE, INT64, SCALAR, aclnn, output, tensor
from opsmith.operators.declaration import ANY, operator
from opsmith.operators.rules import (
    able_to_hold,
    as_given,
    axes_of,
    axis_last,
    destination,
    flattened,
)

__all__ = ["all", "any", "cumsum", "max", "mean", "min", "minmax", "norm", "prod", "sum"]


@operator(x=ANY)
def sum(
    x: Any,
    axis: Constant = None,
    keepdims: Constant = False,
    out: Output = None,
    *,
    dtype: Any = None,
) -> Any:
    """The sum. Booleans and integers widen to 64 bits, unless `dtype` gives the type to add in."""
    dtype = _widened(x.dtype) if dtype is None else np.dtype(dtype)
    return _reduce(x, axis, keepdims, out, dtype, dtype(0), lambda s, term: s + dtype(term))


@operator(x=ANY)
def prod(
    x: Any,
    axis: Constant = None,
    keepdims: Constant = False,
    out: Output = None,
    *,
    dtype: Any = None,
) -> Any:
    """The product, with the dtype of `sum`."""
    dtype = _widened(x.dtype) if dtype is None else np.dtype(dtype)
    return _reduce(x, axis, keepdims, out, dtype, dtype(1), lambda p, term: p * dtype(term))


@operator(x=ANY)
def mean(
    x: Any,
    axis: Constant = None,
    keepdims: Constant = False,
    out: Output = None,
    *,
    dtype: Any = None,
) -> Any:
    """The mean, or NaN of nothing. Booleans and integers give float64, unless `dtype` is given."""
    source = x.dtype if dtype is None else np.dtype(dtype)
    is_float, count = source.kind == "f", _count(x, axis)
    dtype = source if is_float or dtype is not None else float64
    # Narrow integers add faster as integers, and would need 2**31 terms to overflow.
    working = source if is_float else int64 if source.itemsize < 8 else float64
    return _reduce(
        x,
        axis,
        keepdims,
        out,
        dtype,
        working(0),
        lambda s, term: s + working(source(term)),
        lambda s: s / count,
    )


@operator(x=ANY)
def max(x: Any, axis: Constant = None, keepdims: Constant = False, out: Output = None) -> Any:
    """The greatest value, or NaN if there is one. Reducing an empty axis is a `ValueError`."""
    require_terms(x, axis)
    return _reduce(x, axis, keepdims, out, x.dtype, limits(x.dtype)[0], maximum)


@operator(x=ANY)
def min(x: Any, axis: Constant = None, keepdims: Constant = False, out: Output = None) -> Any:
    """The least value, or NaN if there is one. Reducing an empty axis is a `ValueError`."""
    require_terms(x, axis)
    return _reduce(x, axis, keepdims, out, x.dtype, limits(x.dtype)[1], minimum)


@operator(x=ANY)
def all(x: Any, axis: Constant = None, keepdims: Constant = False, out: Output = None) -> Any:
    """Whether no value is zero."""
    return _reduce(x, axis, keepdims, out, bool_, bool_(True), lambda so, term: so & (term != 0))


@operator(x=ANY)
def any(x: Any, axis: Constant = None, keepdims: Constant = False, out: Output = None) -> Any:
    """Whether some value is not zero."""
    return _reduce(x, axis, keepdims, out, bool_, bool_(False), lambda so, term: so | (term != 0))


@operator(x=ANY)
def minmax(
    x: Any,
    axis: Constant = None,
    keepdims: Constant = False,
    low: Output = None,
    high: Output = None,
) -> Any:
    """`min` and `max` in one pass, always as tensors."""
    require_terms(x, axis)
    terms, kept, reduced, shape, place = arranged(x, axis, keepdims)
    if high is not None:
        able_to_hold(high, shape, x.dtype, "high")
    low, high = destination(low, shape, x.dtype, "low"), destination(high, shape, x.dtype, "high")
    for i in grid(kept):
        greatest, least = limits(x.dtype)
        for j in grid(reduced):
            least, greatest = minimum(least, terms[i, j]), maximum(greatest, terms[i, j])
        low[place(i)], high[place(i)] = least, greatest
    return low, high


@operator(x=ANY)
def norm(
    x: Any, ord: Constant = 2, axis: Constant = None, keepdims: Constant = False, out: Output = None
) -> Any:
    """The vector norm `sum(abs(x) ** ord) ** (1 / ord)`. Booleans and integers give float64.

    With `ord` inf or -inf it is the greatest or least size, and with 0, how many are not zero.
    """
    return vector_norm(x, ord, axis, keepdims, out, norm_dtype(x, None))


@operator(x=ANY)
def cumsum(x: Any, axis: Constant = None, out: Output = None, *, dtype: Any = None) -> Any:
    """Running sums along one axis, or with None, through all the cells in row-major order.

    The dtype is that of `sum`. Floats are added in float64.
    """
    dtype = _widened(x.dtype) if dtype is None else np.dtype(dtype)
    terms = x if axis is None else axis_last(x, axis)
    result = destination(out, (x.size,) if axis is None else x.shape, dtype)
    sums = result if axis is None else axis_last(result, axis)
    row = terms.shape[sums.ndim - 1 :]
    for i in grid(sums.shape[:-1]):
        total = float64(-0.0) if dtype.kind == "f" else dtype(0)
        for j in grid(row):
            total += dtype(terms[i, j])
            sums[i, flattened(j, row)] = total
    return result


aclnn("ReduceSum", sum, self=tensor(), dims=AXES, keepDims=BOOL, dtype=DTYPE, out=output())
aclnn("Mean", mean, self=tensor(), dim=AXES, keepDim=BOOL, dtype=DTYPE, out=output())
aclnn("Prod", prod, self=tensor(), dtype=DTYPE, out=output())
aclnn(
    "ProdDim",
    prod,
    self=tensor(),
    dim=INT64,
    keepDim=BOOL,
    dtype=DTYPE,
    out=output(),
    header="prod",
)
aclnn("Amax", max, self=tensor(), dim=AXES, keepDim=BOOL, out=output())
aclnn("Amin", min, self=tensor(), dim=AXES, keepDim=BOOL, out=output())
aclnn("Max", max, self=tensor(), out=output(single=True))
aclnn("Min", min, self=tensor(), out=output(single=True))
aclnn("Aminmax", minmax, self=tensor(), dim=AXES, keepDim=BOOL, minOut=output(), maxOut=output())
aclnn("Norm", norm, self=tensor(), pScalar=SCALAR, dim=AXES, keepdim=BOOL, out=output())
aclnn("Cumsum", cumsum, self=tensor(), dim=INT64, dtype=DTYPE, out=output())
aclnn("All", all, self=tensor(), dim=AXES, keepDim=BOOL, out=output())
aclnn("Any", any, self=tensor(), dim=AXES, keepDim=BOOL, out=output())


def norm_dtype(x: Any, dtype: Any) -> Any:
    if dtype is not None and np.dtype(dtype).kind != "f":
        raise TypeError(f"dtype must be a float, not {np.dtype(dtype)}")
    return (x.dtype if x.dtype.kind == "f" else float64) if dtype is None else np.dtype(dtype)


def vector_norm(
    x: Any, ord: Any, axis: Any, keepdims: Any, out: Any, dtype: Any, root: bool = True
) -> Any:
    if not isinstance(ord, (int, float)) or ord != ord:
        raise TypeError(f"ord must be a number, not {ord}")

    def reduced(start: Any, combine: Any, finish: Any = None) -> Any:
        sizes = lambda total, term: combine(total, abs(dtype(term)))  # noqa: E731
        return _reduce(x, axis, keepdims, out, dtype, dtype(start), sizes, finish if root else None)

    if ord == math.inf:
        return reduced(0, maximum)
    if ord == -math.inf:
        return reduced(math.inf, minimum)
    if ord == 0:
        return reduced(0, lambda s, size: s + (size != 0))
    # In float32, the rounding of 1 / ord would show in the root.
    finish = sqrt if ord == 2 else lambda s: float64(s) ** (1 / ord)
    return reduced(0, lambda s, size: s + size**ord, finish)


def arranged(x: Any, axis: Any, keepdims: Any) -> Any:
    """The terms with the reduced axes last, their kept and reduced extents, the result's shape,
    and the function from an index of the kept axes to one of the result."""
    if not isinstance(keepdims, int):
        raise TypeError(f"keepdims must be True or False, not {keepdims}")
    reduced = axes_of(axis, x.ndim)
    kept = [d for d in range(x.ndim) if d not in reduced]
    shown = tuple(range(x.ndim)) if keepdims else kept
    terms = x.transpose(*kept, *reduced)

    def place(i: Any) -> Any:
        return tuple(i[kept.index(d)] if d in kept else 0 for d in shown)

    shape = [x.shape[d] if d in kept else 1 for d in shown]
    return terms, terms.shape[: len(kept)], terms.shape[len(kept) :], shape, place


def _reduce(
    x: Any,
    axis: Any,
    keepdims: Any,
    out: Any,
    dtype: Any,
    start: Any,
    combine: Any,
    finish: Any = None,
) -> Any:
    """Combine the terms along some axes, and apply `finish` to each total if it is given."""
    terms, kept, reduced, shape, place = arranged(x, axis, keepdims)
    result = destination(out, shape, dtype)
    for i in grid(kept):
        total = start
        for j in grid(reduced):
            total = combine(total, terms[i, j])
        value = total if finish is None else finish(total)
        # A float is rounded by the store alone, since `out` may be wider.
        result[place(i)] = value if dtype.kind == "f" else cast(value, dtype)
    return as_given(result, out)


def _count(x: Any, axis: Any) -> Any:
    return math.prod([x.shape[d] for d in axes_of(axis, x.ndim)])


def require_terms(x: Any, axis: Any) -> None:
    if _count(x, axis) == 0:
        raise ValueError(f"x has shape {x.shape}, so there is no value along axis {axis} to pick")


def _widened(dtype: Any) -> Any:
    return dtype if dtype.kind == "f" else uint64 if dtype.kind == "u" else int64


def limits(dtype: Any) -> Any:
    if dtype.kind in "iu":
        return dtype(np.iinfo(dtype).min), dtype(np.iinfo(dtype).max)
    return (dtype(0), dtype(1)) if dtype.kind == "b" else (dtype(-math.inf), dtype(math.inf))
