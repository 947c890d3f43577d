"""Attention, and the position embedding that goes with it."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from opsmith.ir.dtypes import BOOL as BOOLEAN
from opsmith.language import Constant, Output, allocate, exp, float32, grid, maximum, sqrt
from opsmith.operators.aclnn import (
    BOOL,
    DOUBLE,
    INT64,
    INT_ARRAY,
    STRING,
    aclnn,
    list_of,
    optional,
    output,
    tensor,
    unused,
)
from opsmith.operators.declaration import FLOATS, operator
from opsmith.operators.rules import broadcasts, destination, stretched

__all__ = ["attention", "rotary_embedding"]

_QUERIES = 96
"""This many causal queries look at the same keys, so that their scores are a matrix product."""


@operator(query=FLOATS, key=FLOATS, value=FLOATS, mask=(BOOLEAN, *FLOATS))
def attention(
    query: Any,
    key: Any,
    value: Any,
    mask: Any = None,
    causal: bool = False,
    scale: float | None = None,
    out: Output = None,
) -> Any:
    """`softmax(query @ key.T * scale + mask) @ value`, in the dtype of `query`.

    The last axes are heads, positions and depth. A run of query heads may share each head of `key`
    and `value`. `scale` is `depth ** -0.5` unless it is given. A false cell of a boolean mask hides
    a key, and `causal` hides those after the query. A query that sees none gives zeros.
    """
    _check_shapes(query, key, value, mask)
    result = destination(out, (*query.shape[:-1], value.shape[-1]), query.dtype)
    (length, depth), keys = query.shape[-2:], key.shape[-2]
    dtype: Any = np.result_type(query.dtype, key.dtype, value.dtype, float32)
    factor = dtype(1 / sqrt(max(depth, 1)) if scale is None else scale)
    for head in grid(query.shape[:-2]):
        source = _shared_head(head, query, key)
        q, k, v, y = query[head], key[source], value[source], result[head]
        for block in range(-(-length // _QUERIES)):
            first, last = block * _QUERIES, min((block + 1) * _QUERIES, length)
            seen = min(last, keys) if causal else keys
            for i in range(first, last):
                weights = allocate((seen,), dtype)
                for j in range(seen):
                    score = dtype(0)
                    for d in range(depth):
                        score += q[i, d] * k[j, d]
                    score = _masked(score * factor, mask, (*head, i, j), (*query.shape[:-1], keys))
                    weights[j] = -math.inf if causal and j > i else score
                total = _exponentiate(weights)
                for d in range(v.shape[1]):
                    mixed = dtype(0)
                    for j in range(seen):
                        mixed += weights[j] * v[j, d]
                    y[i, d] = mixed / total
    return result


@operator(x=FLOATS, cos=FLOATS, sin=FLOATS)
def rotary_embedding(
    x: Any, cos: Any, sin: Any, interleaved: bool = False, out: Output = None
) -> Any:
    """`x * cos + turned * sin`, where `turned` has each pair (a, b) of `x` as (-b, a).

    A pair has a cell from each half of the last axis, or if `interleaved`, two neighbours. `cos`
    and `sin` are as long as that axis, and their other axes broadcast.
    """
    if x.ndim == 0 or x.shape[-1] % 2:
        raise ValueError(f"x has shape {x.shape}, but its last axis must have an even length")
    for name, table in (("cos", cos), ("sin", sin)):
        if table.shape[-1:] != x.shape[-1:] or not broadcasts(table.shape, x.shape):
            raise ValueError(f"{name} has shape {table.shape}, which does not suit {x.shape}")
    result, rows, half = destination(out, x.shape, x.dtype), x.shape[:-1], x.shape[-1] // 2
    for i in grid(rows):
        c, s = [table[stretched(i, table.shape[:-1], rows)] for table in (cos, sin)]
        for pair in range(half):
            p, q = (2 * pair, 2 * pair + 1) if interleaved else (pair, half + pair)
            a, b = x[i, p], x[i, q]
            result[i, p] = a * c[p] - b * s[p]
            result[i, q] = b * c[q] + a * s[q]
    return result


def _check_shapes(query: Any, key: Any, value: Any, mask: Any) -> None:
    if query.ndim < 2:
        raise ValueError(f"query has shape {query.shape}, but needs positions and depth")
    if key.ndim != query.ndim or key.shape[:-3] + key.shape[-1:] != (
        query.shape[:-3] + query.shape[-1:]
    ):
        raise ValueError(f"key has shape {key.shape}, but query has {query.shape}")
    for heads, shared in zip(query.shape[-3:-2], key.shape[-3:-2], strict=True):
        if heads != 0 and (shared == 0 or heads % shared):
            raise ValueError(f"key has {shared} heads, which {heads} cannot share equally")
    if value.shape[:-1] != key.shape[:-1]:
        raise ValueError(f"value has shape {value.shape}, but key has {key.shape}")
    scores = (*query.shape[:-1], key.shape[-2])
    if mask is not None and not broadcasts(mask.shape, scores):
        raise ValueError(f"mask has shape {mask.shape}, but the scores have {scores}")


def _shared_head(head: Any, query: Any, key: Any) -> Any:
    if not head:
        return head
    run = max(query.shape[-3] // max(key.shape[-3], 1), 1)
    return (*head[:-1], min(head[-1] // run, key.shape[-3] - 1))


def _masked(score: Any, mask: Any, index: Any, shape: Any) -> Any:
    if mask is None:
        return score
    cell = mask[stretched(index, mask.shape, shape)]
    return (score if cell else -math.inf) if mask.dtype.kind == "b" else score + cell


def _exponentiate(scores: Any) -> Any:
    """The numerators of a softmax, in place, and its denominator."""
    best = scores.dtype(np.finfo(scores.dtype).min)
    for j in range(len(scores)):
        best = maximum(best, scores[j])
    total = scores.dtype(0)
    for j in range(len(scores)):
        scores[j] = power = exp(scores[j] - best)
        total += power
    return maximum(total, 1)  # The best score adds 1, unless every key is hidden.


# Ascend's forms


def _rotate(x: Any, cos: Any, sin: Any, mode: Constant, out: Output) -> None:
    rotary_embedding(x, cos, sin, mode == 1, out)


def _attend(
    query: Any,
    key: Any,
    value: Any,
    mask: Any,
    heads: int,
    scale: float,
    before: int,
    after: int,
    layout: str,
    shared: int,
    out: Output,
) -> None:
    if len(key) != 1 or len(value) != 1:
        raise ValueError("key and value are supported only as lists of one tensor")
    tensors = query, key[0], value[0], out
    if any(x.ndim != 4 for x in tensors):
        raise ValueError(f"layout is {layout}, so every tensor must have rank 4")
    q, k, v, y = [x.transpose(0, 2, 1, 3) if layout == "BSND" else x for x in tensors]
    if heads != q.shape[1]:
        raise ValueError(f"heads is {heads}, but query has {q.shape[1]}")
    if (shared or heads) != k.shape[1]:
        raise ValueError(f"shared is {shared}, but key has {k.shape[1]} heads")
    if min(before, after) < 65535:
        raise ValueError("preTokens and nextTokens are supported only as no limit: 65535 or more")
    attention(q, k, v, mask, False, scale, y)


_FLOATS, _RESULT = tensor(*FLOATS), output(type="const aclTensor *")
_NULL, _NO_LENGTHS, _ZERO = unused(tensor(), None), unused(INT_ARRAY, None), unused(INT64, 0)

aclnn(
    "RotaryPositionEmbedding",
    _rotate,
    x=_FLOATS,
    cos=_FLOATS,
    sin=_FLOATS,
    mode=INT64._replace(only=(0, 1)),
    out=_RESULT,
)
aclnn(
    "FusedInferAttentionScoreV2",
    _attend,
    query=_FLOATS,
    key=list_of(_FLOATS),
    value=list_of(_FLOATS),
    pseShift=optional(_FLOATS),
    attenMask=_NULL,
    actualSeqLengths=_NO_LENGTHS,
    actualSeqLengthsKv=_NO_LENGTHS,
    deqScale1=_NULL,
    quantScale1=_NULL,
    deqScale2=_NULL,
    quantScale2=_NULL,
    quantOffset2=_NULL,
    antiquantScale=_NULL,
    antiquantOffset=_NULL,
    blockTable=_NULL,
    queryPaddingSize=_NULL,
    kvPaddingSize=_NULL,
    keyAntiquantScale=_NULL,
    keyAntiquantOffset=_NULL,
    valueAntiquantScale=_NULL,
    valueAntiquantOffset=_NULL,
    keySharedPrefix=_NULL,
    valueSharedPrefix=_NULL,
    actualSharedPrefixLen=_NO_LENGTHS,
    numHeads=INT64,
    scaleValue=DOUBLE,
    preTokens=INT64,
    nextTokens=INT64,
    inputLayout=STRING._replace(only=("BSND", "BNSD")),
    numKeyValueHeads=INT64,
    sparseMode=_ZERO,
    innerPrecise=unused(INT64),
    blockSize=_ZERO,
    antiquantMode=_ZERO,
    softmaxLseFlag=unused(BOOL, False),
    keyAntiquantMode=_ZERO,
    valueAntiquantMode=_ZERO,
    attentionOut=_RESULT,
    softmaxLse=unused(tensor()),
)
