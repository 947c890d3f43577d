"""Operators that give indices, which count from the start of the whole array."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph

import opsmith
from opsmith.integrations.dask.reductions import tree
from opsmith.integrations.dask.requests import Request, meta
from opsmith.jit.kernel import kernel
from opsmith.language import grid, int64, isnan, output_tensor

_NOWHERE = np.iinfo(np.int64).max


def _extreme(request: Request) -> Any:
    """Each block gives records of a value and its index, and so does each step of the tree."""
    x, axis, name = request.located(), request.values["axis"], request.name
    which = "max" if "max" in name else "min"
    axes = range(x.ndim) if axis is None else [axis % x.ndim]
    chunks = [(1,) * len(c) if d in axes else c for d, c in enumerate(x.chunks)]
    record = _record(x.dtype)
    found = x.map_blocks(_best_of_block, which, axis, chunks=chunks, meta=meta(x.ndim, record))
    best = tree(request, found, record, partial(_best_of_records, which))
    return best["index"] if name.startswith("arg") else (best["value"], best["index"])


def _record(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype([("value", dtype), ("index", np.int64)], align=True)


def _records(values: Any, indices: Any) -> Any:
    records = np.empty(values.shape, _record(values.dtype))
    records["value"], records["index"] = values, indices
    return records


def _best_of_block(block: Any, which: str, axis: int | None, block_info: Any) -> Any:
    values, indices = getattr(opsmith, f"{which}_with_index")(block, axis, True)
    starts = [start for start, _ in block_info[0]["array-location"]]
    if axis is not None:
        indices = opsmith.add(indices, starts[axis])
    elif starts:
        index = np.add(np.unravel_index(indices.item(), block.shape), starts)
        indices = np.ravel_multi_index(tuple(index), block_info[0]["shape"])
    return _records(values, indices)


def _best_of_records(which: str, given: Any, *, axis: Any, keepdims: bool) -> Any:
    best = getattr(opsmith, which)(given["value"], axis, True)
    places = _places(given["value"], np.broadcast_to(best, given.shape), given["index"])
    records = _records(best, opsmith.min(places, axis, True))
    return records if keepdims else records.squeeze(axis)


@kernel
def _places(values: Any, best: Any, indices: Any) -> Any:
    places = output_tensor(values.shape, int64)
    for i in grid(values.shape):
        places[i] = indices[i] if values[i] == best[i] or isnan(values[i]) else _NOWHERE
    return places


def _nonzero(request: Request) -> Any:
    x, dtype = _in_row_major_blocks(request.located()), request.dtypes[0]
    name = f"opsmith-nonzero-{tokenize(x)}"
    starts = (itertools.accumulate(sizes[:-1], initial=0) for sizes in x.chunks)
    blocks = zip(np.ndindex(x.numblocks), itertools.product(*starts), strict=True)
    tasks = {
        (name, n, 0): (_in_block, (x.name, *block), np.array(start, dtype))
        for n, (block, start) in enumerate(blocks)
    }
    graph = HighLevelGraph.from_collections(name, tasks, dependencies=[x])
    chunks = (math.nan,) * len(tasks), (x.ndim,)
    rows = da.Array(graph, name, chunks, meta=meta(2, dtype))
    return tuple(rows[:, d] for d in range(x.ndim)) if request.values["as_tuple"] else rows


def _in_row_major_blocks(x: Any) -> Any:
    """With blocks that are no larger than before."""
    cut = max((d for d, count in enumerate(x.numblocks) if count > 1), default=0)
    if all(n <= 1 for n in x.chunksize[:cut]):
        return x
    room, sizes = math.prod(x.chunksize), []
    for extent in reversed(x.shape):
        sizes.append(max(min(extent, room), 1))
        room //= max(extent, 1)
    return x.rechunk(tuple(reversed(sizes)))


def _in_block(block: Any, start: Any) -> Any:
    return _shift(opsmith.nonzero(block), start)


@kernel
def _shift(rows: Any, start: Any) -> Any:
    for row in rows:
        for d in range(len(row)):
            row[d] += start[d]
    return rows


RULES: dict[str, Callable[[Request], Any]] = {
    **dict.fromkeys(("argmax", "argmin", "max_with_index", "min_with_index"), _extreme),
    "nonzero": _nonzero,
}
