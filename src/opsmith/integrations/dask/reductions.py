"""Operators that total each block, and then combine the totals. Half precision rounds once."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from dask.array.reductions import cumreduction

import opsmith
from opsmith.integrations.dask.requests import Request, meta
from opsmith.jit.kernel import Kernel
from opsmith.language.elements import require_dtype


def tree(
    request: Request, x: Any, dtype: np.dtype[Any], step: Callable[..., Any], last: Any = None
) -> Any:
    """`step` reduces a block or some partial results. So does `last`, to give the final ones."""
    axis, keepdims = request.values["axis"], bool(request.values["keepdims"])
    options = {"name": f"opsmith-{request.name}", "meta": meta(len(request.shapes[0]), dtype)}
    return da.reduction(x, step, last or step, axis, keepdims, dtype, combine=step, **options)


def _same_again(request: Request) -> Any:
    kernel = request.kernel
    step, last = partial(_if_any, kernel), partial(_reduced, kernel)
    return tree(request, request.values["x"], request.dtypes[0], step, last)


def _minmax(request: Request) -> Any:
    return tuple(_same_again(request._replace(kernel=x)) for x in (opsmith.min, opsmith.max))


def _total(request: Request) -> Any:
    working = _working(dtype := request.dtypes[0])
    step = partial(_reduced, request.kernel, dtype=working)
    return _cast(tree(request, _terms(request, request.values["x"]), working, step), dtype)


def _mean(request: Request) -> Any:
    x, axis, dtype = request.values["x"], request.values["axis"], request.dtypes[0]
    working = _working(dtype) if require_dtype(dtype).is_float else np.dtype(np.float64)
    total = tree(
        request, _terms(request, x), working, partial(_reduced, opsmith.sum, dtype=working)
    )
    count = math.prod(x.shape if axis is None else [x.shape[d] for d in np.ravel(axis)])
    if math.isnan(count):
        ones = x.map_blocks(_ones_like, meta=meta(x.ndim, np.dtype(bool)))
        count = opsmith.sum(ones, axis, request.values["keepdims"])
    return da.map_blocks(_quotient, total, count, dtype, meta=meta(total.ndim, dtype))


def _norm(request: Request) -> Any:
    """The norm of the parts' norms, unless it is a count."""
    x, ord, working = request.values["x"], request.values["ord"], _working(request.dtypes[0])
    if ord == 0:
        counts = _cast(_cast(x, np.dtype(bool)), working)
        total = tree(request, counts, working, partial(_reduced, opsmith.sum))
    else:
        total = tree(request, _cast(x, working), working, partial(_reduced, opsmith.norm, ord=ord))
    return _cast(total, request.dtypes[0])


def _cumsum(request: Request) -> Any:
    shape, dtype, axis = request.shapes[0], request.dtypes[0], request.values["axis"]
    if not (x := request.located()).size:
        return da.empty(shape, dtype=dtype)
    x, working = (
        _terms(request, x),
        np.dtype(np.float64) if require_dtype(dtype).is_float else dtype,
    )
    x, axis = (x.ravel(), 0) if axis is None or not x.ndim else (x, axis)
    sums = cumreduction(opsmith.cumsum, opsmith.add, -0.0, _cast(x, working), axis, working)
    return _cast(sums, dtype).reshape(shape)


def _matmul(request: Request) -> Any:
    """The products of blocks, and then their sum."""
    working, rank = _working(request.dtypes[0]), len(request.shapes[0])
    a, b = (_cast(request.values[name], working) for name in ("a", "b"))
    batch = tuple(map(str, range(max(a.ndim, b.ndim) - 2)))
    left = (*batch, "i", "k")[-a.ndim :]
    right = (*batch, "k", "j")[-b.ndim :] if b.ndim > 1 else ("k",)
    axes = "k", *batch, *(label for label in "ij" if label in left + right)
    options = {"token": "opsmith-matmul", "meta": meta(rank + 1, working)}
    products = da.blockwise(_product, axes, a, left, b, right, adjust_chunks={"k": 1}, **options)
    return _cast(opsmith.sum(products, 0, dtype=working), request.dtypes[0])


RULES: dict[str, Callable[[Request], Any]] = {
    **dict.fromkeys(("max", "min", "all", "any"), _same_again),
    **dict.fromkeys(("sum", "prod"), _total),
    "minmax": _minmax,
    "mean": _mean,
    "norm": _norm,
    "cumsum": _cumsum,
    "matmul": _matmul,
}


def _reduced(kernel: Kernel, block: Any, *, axis: Any, keepdims: bool, **options: Any) -> Any:
    return kernel(block, axis=axis, keepdims=keepdims, **options)


def _if_any(kernel: Kernel, block: Any, *, axis: Any, keepdims: bool) -> Any:
    """An empty block has no extreme, so along its empty axes it stays empty."""
    return kernel(block, tuple(d for d in axis if block.shape[d]), keepdims)


def _quotient(total: Any, count: Any, dtype: np.dtype[Any]) -> Any:
    return opsmith.astype(opsmith.divide(opsmith.astype(total, "float64"), count), dtype)


def _product(a: Any, b: Any) -> Any:
    return opsmith.matmul(a, b)[None]


def _terms(request: Request, x: Any) -> Any:
    return x if request.values["dtype"] is None else _cast(x, request.dtypes[0])


def _working(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return require_dtype(dtype).computed.numpy


def _cast(x: Any, dtype: np.dtype[Any]) -> Any:
    return x if x.dtype == dtype else opsmith.astype(x, dtype)


def _ones_like(block: Any) -> Any:
    return np.broadcast_to(True, block.shape)
