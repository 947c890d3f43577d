"""Reductions: of each block, and then of the partial results, as a tree."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from opsmith.jit.kernel import Kernel
from opsmith.language.elements import require_dtype
from opsmith.operators import reductions

NAMES = ("sum", "prod", "mean", "max", "min", "all", "any")


def reduce(kernel: Kernel, dtype: np.dtype[Any], values: dict[str, Any]) -> Any:
    x, axis, keepdims = values["x"], values["axis"], bool(values["keepdims"])
    axis = tuple(axis) if isinstance(axis, list) else axis
    if "dtype" not in values:
        return _tree(partial(_reduced, kernel), x, axis, keepdims, dtype)
    if values["dtype"] is not None and dtype != x.dtype:
        x = x.map_blocks(partial(reductions.sum, axis=(), dtype=dtype), meta=_meta(x.ndim, dtype))
    # Half precision is rounded once, at the end.
    working = require_dtype(dtype).computed.numpy
    if kernel is not reductions.mean:
        return _tree(partial(_reduced, kernel, dtype=working), x, axis, keepdims, working).astype(
            dtype
        )
    working = working if working.kind == "f" else np.dtype(np.float64)
    total = _tree(partial(_reduced, reductions.sum, dtype=working), x, axis, keepdims, working)
    count = _count(x, axis, keepdims)
    return da.map_blocks(_quotient, total, count, dtype, meta=_meta(total.ndim, dtype))


def _tree(step: Any, x: Any, axis: Any, keepdims: bool, dtype: np.dtype[Any]) -> Any:
    name = f"opsmith-{step.args[0].function.__name__}"
    lazily = partial(step, may_be_empty=True)
    rank = x.ndim if keepdims else 0 if axis is None else x.ndim - np.size(axis)
    options = {"combine": lazily, "name": name, "meta": _meta(rank, dtype)}
    return da.reduction(x, lazily, step, axis, keepdims, dtype, **options)


def _reduced(
    kernel: Kernel,
    block: Any,
    *,
    axis: tuple[int, ...],
    keepdims: bool,
    may_be_empty: bool = False,
    computing_meta: bool = False,
    **options: Any,
) -> Any:
    if computing_meta:
        return block
    if may_be_empty and kernel in (reductions.max, reductions.min):
        # An empty block has no extreme, so along its empty axes it stays empty.
        axis = tuple(d for d in axis if block.shape[d])
    return kernel(block, axis, keepdims, **options)


def _count(x: Any, axis: Any, keepdims: bool) -> Any:
    count = math.prod(
        x.shape if axis is None else [x.shape[d] for d in np.array(axis, int, ndmin=1)]
    )
    if not math.isnan(count):
        return count
    ones = x.map_blocks(_ones_like, meta=_meta(x.ndim, np.dtype(bool)))
    return reductions.sum(ones, axis, keepdims)


def _ones_like(block: Any) -> Any:
    return np.broadcast_to(True, block.shape)


def _quotient(total: Any, count: Any, dtype: np.dtype[Any]) -> Any:
    with np.errstate(invalid="ignore"):
        return reductions.sum(np.divide(total, count, dtype=np.float64), (), dtype=dtype)


def _meta(rank: int, dtype: np.dtype[Any]) -> np.ndarray[Any, Any]:
    return np.empty((0,) * rank, dtype)
