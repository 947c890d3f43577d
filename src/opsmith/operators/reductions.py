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
    as_scalar,
    bool_,
    cast,
    float64,
    grid,
    int64,
    maximum,
    minimum,
    uint64,
)
from opsmith.operators.aclnn import AXES, BOOL, DTYPE, INT64, aclnn, output, tensor
from opsmith.operators.declaration import ANY, operator
from opsmith.operators.rules import axes_of, destination

__all__ = ["all", "any", "max", "mean", "min", "prod", "sum"]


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
        x, axis, keepdims, out, dtype, working(0), lambda s, term: s + working(source(term)), count
    )


@operator(x=ANY)
def max(x: Any, axis: Constant = None, keepdims: Constant = False, out: Output = None) -> Any:
    """The greatest value, or NaN if there is one. Reducing an empty axis is a `ValueError`."""
    _require_terms(x, axis)
    return _reduce(x, axis, keepdims, out, x.dtype, _limits(x.dtype)[0], maximum)


@operator(x=ANY)
def min(x: Any, axis: Constant = None, keepdims: Constant = False, out: Output = None) -> Any:
    """The least value, or NaN if there is one. Reducing an empty axis is a `ValueError`."""
    _require_terms(x, axis)
    return _reduce(x, axis, keepdims, out, x.dtype, _limits(x.dtype)[1], minimum)


@operator(x=ANY)
def all(x: Any, axis: Constant = None, keepdims: Constant = False, out: Output = None) -> Any:
    """Whether no value is zero."""
    return _reduce(x, axis, keepdims, out, bool_, bool_(True), lambda so, term: so & (term != 0))


@operator(x=ANY)
def any(x: Any, axis: Constant = None, keepdims: Constant = False, out: Output = None) -> Any:
    """Whether some value is not zero."""
    return _reduce(x, axis, keepdims, out, bool_, bool_(False), lambda so, term: so | (term != 0))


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
aclnn("All", all, self=tensor(), dim=AXES, keepDim=BOOL, out=output())
aclnn("Any", any, self=tensor(), dim=AXES, keepDim=BOOL, out=output())


def _reduce(
    x: Any,
    axis: Any,
    keepdims: Any,
    out: Any,
    dtype: Any,
    start: Any,
    combine: Any,
    per: Any = None,
) -> Any:
    """Combine the terms along some axes, and divide by `per` if it is given."""
    if not isinstance(keepdims, int):
        raise TypeError(f"keepdims must be True or False, not {keepdims}")
    reduced = axes_of(axis, x.ndim)
    kept = [d for d in range(x.ndim) if d not in reduced]
    shown = tuple(range(x.ndim)) if keepdims else kept
    result = destination(out, [x.shape[d] if d in kept else 1 for d in shown], dtype)
    terms = x.transpose(*kept, *reduced)
    for i in grid(terms.shape[: len(kept)]):
        total = start
        for j in grid(terms.shape[len(kept) :]):
            total = combine(total, terms[i, j])
        place = tuple(i[kept.index(d)] if d in kept else 0 for d in shown)
        value = total if per is None else total / per
        # A float is rounded by the store alone, since `out` may be wider.
        result[place] = value if dtype.kind == "f" else cast(value, dtype)
    return as_scalar(result) if out is None and not shown else result


def _count(x: Any, axis: Any) -> Any:
    return math.prod([x.shape[d] for d in axes_of(axis, x.ndim)])


def _require_terms(x: Any, axis: Any) -> None:
    if _count(x, axis) == 0:
        raise ValueError(f"x has shape {x.shape}, so there is no value along axis {axis} to pick")


def _widened(dtype: Any) -> Any:
    return dtype if dtype.kind == "f" else uint64 if dtype.kind == "u" else int64


def _limits(dtype: Any) -> Any:
    if dtype.kind in "iu":
        return dtype(np.iinfo(dtype).min), dtype(np.iinfo(dtype).max)
    return (dtype(0), dtype(1)) if dtype.kind == "b" else (dtype(-math.inf), dtype(math.inf))
