"""Operators that run on each block alone, once it holds the whole of the axes they work along."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Collection, Iterable
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from opsmith.integrations.dask.requests import Request, meta
from opsmith.jit.kernel import Kernel

Rule = Callable[[Request], Any]


def by_cells(request: Request) -> Any:
    return _blockwise(request)


def for_each(request: Request) -> list[Any]:
    listed = [name for name, value in request.values.items() if isinstance(value, list)]
    results = []
    for n, (dtype, shape) in enumerate(zip(request.dtypes, request.shapes, strict=True)):
        values = request.values | {name: request.values[name][n] for name in listed}
        results.append(_blockwise(Request(request.kernel, values, [dtype], [shape]), listed=listed))
    return results


def _along_axis(request: Request) -> Any:
    rank = max(request.values["x"].ndim, 1)
    return _blockwise(request, {int(d) % rank - rank for d in np.ravel(request.values["axis"])})


def _along_last(count: Callable[[dict[str, Any]], int]) -> Rule:
    return lambda request: _blockwise(request, range(-count(request.values), 0))


def _by_samples(request: Request) -> Any:
    shared = request.values.keys() - {"x"}
    return _blockwise(request, range(1 - request.values["x"].ndim, 0), shared)


def _by_pixels(request: Request) -> Any:
    rgb, alpha = request.values["rgb"], request.values["alpha"]
    alpha = alpha[..., None] if alpha.ndim in (0, rgb.ndim - 1) else alpha
    values = request.values | {"alpha": alpha[(None,) * (rgb.ndim - alpha.ndim)]}
    return _blockwise(request._replace(values=values), [-1])


def _axes_of_a_head(values: dict[str, Any]) -> int:
    """Heads that share their keys stay together."""
    return 2 if values["query"].shape[-3:-2] == values["key"].shape[-3:-2] else 3


def _each(names: str, rule: Rule) -> dict[str, Rule]:
    return dict.fromkeys(names.split(), rule)


RULES: dict[str, Rule] = {
    **_each("astype copy full_like zeros_like", by_cells),
    **_each("softmax log_softmax swiglu geglu argsort repeat roll slice_copy", _along_axis),
    **_each("softmax_cross_entropy rotary_embedding", _along_last(lambda _: 1)),
    **_each("rms_norm add_rms_norm", _along_last(lambda x: getattr(x["weight"], "ndim", 1))),
    "layer_norm": _along_last(lambda x: np.size(x["normalized_shape"])),
    "attention": _along_last(_axes_of_a_head),
    "premultiply_alpha": _by_pixels,
    **_each("convolution transposed_convolution unfold quantised_matmul", _by_samples),
    **_each("group_norm max_pool avg_pool upsample_nearest", _by_samples),
}


def _blockwise(
    request: Request,
    whole: Collection[int] = (),
    shared: Collection[str] = (),
    listed: Collection[str] = (),
) -> Any:
    """The tensors broadcast, and split along all but the `whole` axes, which count from the end.

    Each block gets all of a `shared` tensor, and those that are `listed` as lists of one.
    """
    tensors = {name: x for name, x in request.values.items() if isinstance(x, da.Array)}
    others = {name: x for name, x in request.values.items() if name not in tensors}
    rank = max(x.ndim for name, x in tensors.items() if name not in shared)
    operands: list[Any] = []
    for name, x in tensors.items():
        joined = [d for d in range(-x.ndim, 0) if name in shared or d in whole]
        labels = [f"{name}{d}" if d in joined else str(rank + d) for d in range(-x.ndim, 0)]
        operands += _joined(x, joined), labels
    shape = request.shapes[0]
    new = {str(d): math.nan if n is None else n for d, n in enumerate(shape) if d - rank in whole}
    metas = [meta(len(shape), dtype) for dtype in request.dtypes]
    result = da.blockwise(
        partial(_on_blocks, request.kernel, others, tuple(tensors), tuple(listed)),
        tuple(map(str, range(len(shape)))),
        *operands,
        new_axes=new,
        concatenate=True,
        token=f"opsmith-{request.name}",
        meta=metas[0],
    )
    if len(metas) == 1:
        return result
    return tuple(result.map_blocks(operator.getitem, n, meta=x) for n, x in enumerate(metas))


def _joined(x: Any, axes: Iterable[int]) -> Any:
    """With one block along some axes. The others are cut finer, so that blocks need not grow."""
    chunks: dict[int, Any] = {d % x.ndim: -1 for d in axes if x.numblocks[d] > 1}
    if not chunks or not x.size > 0:
        return x.rechunk(chunks) if chunks else x
    chunks = dict.fromkeys(range(x.ndim), "auto") | {d % x.ndim: -1 for d in axes}
    return x.rechunk(chunks, block_size_limit=math.prod(x.chunksize) * x.itemsize)


def _on_blocks(
    kernel: Kernel,
    others: dict[str, Any],
    names: Iterable[str],
    listed: Collection[str],
    *blocks: Any,
) -> Any:
    # A block with no axes may be a scalar, which an operator would not take for a tensor.
    arrays = (np.asarray(x) if isinstance(x, np.generic) else x for x in blocks)
    values = others | dict(zip(names, arrays, strict=True))
    result = kernel(**values | {name: [values[name]] for name in listed})
    return result[0] if listed else result
