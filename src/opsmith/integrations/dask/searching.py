"""`nonzero`, over blocks that follow one another in row-major order."""

from __future__ import annotations

import itertools
import math
from typing import Any

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph

from opsmith.jit.kernel import Kernel, kernel
from opsmith.operators import searching


def nonzero(_: Kernel, dtype: np.dtype[Any], values: dict[str, Any]) -> Any:
    x = values["x"]
    if math.isnan(x.size):
        raise ValueError("nonzero needs to know where each block starts: call compute_chunk_sizes")
    x = _in_row_major_blocks(x)
    name = f"opsmith-nonzero-{tokenize(x)}"
    starts = (itertools.accumulate(sizes[:-1], initial=0) for sizes in x.chunks)
    blocks = zip(np.ndindex(x.numblocks), itertools.product(*starts), strict=True)
    tasks = {
        (name, n, 0): (_in_block, (x.name, *block), np.array(start, dtype))
        for n, (block, start) in enumerate(blocks)
    }
    graph = HighLevelGraph.from_collections(name, tasks, dependencies=[x])
    chunks = (math.nan,) * len(tasks), (x.ndim,)
    rows = da.Array(graph, name, chunks, meta=np.empty((0, 0), dtype))
    return tuple(rows[:, d] for d in range(x.ndim)) if values["as_tuple"] else rows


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
    return _shift(searching.nonzero(block), start)


@kernel
def _shift(rows: Any, start: Any) -> Any:
    for row in rows:
        for d in range(len(row)):
            row[d] += start[d]
    return rows
