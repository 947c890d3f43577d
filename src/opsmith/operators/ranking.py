"""Where values stand in order.

Indices are int64. NaN is the greatest value in a sort, and is both the greatest and the least
elsewhere. Of equal values, the first comes first.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from opsmith.language import (
    Constant,
    Output,
    allocate,
    float32,
    grid,
    int32,
    int64,
    isnan,
    maximum,
    minimum,
    where,
)
from opsmith.operators.aclnn import BOOL, INT64, aclnn, output, tensor
from opsmith.operators.declaration import ANY, operator
from opsmith.operators.reductions import arranged, limits, require_terms
from opsmith.operators.rules import (
    able_to_hold,
    as_given,
    axis_last,
    axis_of,
    destination,
    flattened,
)

__all__ = ["argmax", "argmin", "argsort", "max_with_index", "min_with_index"]

_RUN = 128
"""Up to this length, comparing all pairs in vectors is quicker than merging."""


@operator(x=ANY)
def argmax(x: Any, axis: Constant = None, keepdims: Constant = False, out: Output = None) -> Any:
    """The index of the greatest value along an axis, or with None, in row-major order."""
    return as_given(_extreme(maximum, limits(x.dtype)[0], x, axis, keepdims, out), out)


@operator(x=ANY)
def argmin(x: Any, axis: Constant = None, keepdims: Constant = False, out: Output = None) -> Any:
    """The index of the least value along an axis, or with None, in row-major order."""
    return as_given(_extreme(minimum, limits(x.dtype)[1], x, axis, keepdims, out), out)


@operator(x=ANY)
def max_with_index(
    x: Any,
    axis: Constant = None,
    keepdims: Constant = False,
    values: Output = None,
    indices: Output = None,
) -> Any:
    """`max` and `argmax`."""
    values = _room_for_values(x, axis, keepdims, values, indices)
    return values, _extreme(maximum, limits(x.dtype)[0], x, axis, keepdims, indices, values)


@operator(x=ANY)
def min_with_index(
    x: Any,
    axis: Constant = None,
    keepdims: Constant = False,
    values: Output = None,
    indices: Output = None,
) -> Any:
    """`min` and `argmin`."""
    values = _room_for_values(x, axis, keepdims, values, indices)
    return values, _extreme(minimum, limits(x.dtype)[1], x, axis, keepdims, indices, values)


@operator(x=ANY)
def argsort(x: Any, axis: Constant = -1, descending: Constant = False, out: Output = None) -> Any:
    """The indices that sort an axis, stably."""
    if not isinstance(descending, int):
        raise TypeError(f"descending must be True or False, not {descending}")
    rows = axis_last(x, axis)
    result = destination(_wide_enough(out, rows.shape[-1]), x.shape, int64)
    orders, count = axis_last(result, axis), rows.shape[-1]
    compared = float32 if x.dtype.kind == "f" and x.itemsize == 2 else x.dtype
    for i in grid(rows.shape[:-1]):
        # Merging goes back and forth between two rows.
        keys, places = allocate((2, count), compared), allocate((2, count), int64)
        for start in range(0, count, _RUN):
            _place_run(rows[i, start : start + _RUN], keys, places, start, descending)
        side, run = 0, _RUN
        while run < count:
            for start in range(0, count, 2 * run):
                _merge(keys, places, side, start, run, descending)
            side, run = 1 - side, 2 * run
        for j in range(count):
            orders[i, j] = places[side, j]
    return result


aclnn("ArgMax", argmax, self=tensor(), dim=INT64, keepdim=BOOL, out=output(), header="argmax")
aclnn("ArgMin", argmin, self=tensor(), dim=INT64, keepdim=BOOL, out=output(), header="argmin")
aclnn(
    "MaxDim", max_with_index, self=tensor(), dim=INT64, keepdim=BOOL, out=output(), indices=output()
)
aclnn(
    "MinDim", min_with_index, self=tensor(), dim=INT64, keepdim=BOOL, out=output(), indices=output()
)
aclnn("Argsort", argsort, self=tensor(), dim=INT64, descending=BOOL, out=output())


def _extreme(
    pick: Any, start: Any, x: Any, axis: Any, keepdims: Any, out: Any, values: Any = None
) -> Any:
    terms, kept, reduced, shape, place = _along(x, axis, keepdims)
    count = math.prod(reduced)
    indices = destination(_wide_enough(out, count), shape, int64)
    for i in grid(kept):
        best = start
        for j in grid(reduced):
            best = pick(best, terms[i, j])
        first = count
        for j in grid(reduced):
            if (terms[i, j] == best) | isnan(terms[i, j]):
                first = min(first, flattened(j, reduced))
        indices[place(i)] = first
        if values is not None:
            values[place(i)] = best
    return indices


def _along(x: Any, axis: Any, keepdims: Any) -> Any:
    require_terms(x, axis if axis is None else axis_of(axis, x.ndim))
    return arranged(x, axis, keepdims)


def _room_for_values(x: Any, axis: Any, keepdims: Any, values: Any, indices: Any) -> Any:
    shape = _along(x, axis, keepdims)[3]
    if indices is not None:
        able_to_hold(indices, shape, int64, "indices")
    return destination(values, shape, x.dtype, "values")


def _wide_enough(out: Any, count: Any) -> Any:
    if out is not None and out.dtype.kind == "i" and count - 1 > np.iinfo(out.dtype).max:
        raise TypeError(f"out has dtype {out.dtype}, which cannot hold indices up to {count - 1}")
    return out


def _precedes(first: Any, second: Any, descending: Any) -> Any:
    low, high = (second, first) if descending else (first, second)
    return ~(low >= high) & ~isnan(low)


def _place_run(run: Any, keys: Any, places: Any, start: Any, descending: Any) -> None:
    """Each value goes after as many as come before it, and then after its earlier equals."""
    values, nans = allocate((len(run),), keys.dtype), int32(0)
    ranks, equals = allocate((len(run),), int32), allocate((len(run),), int32)
    for j in range(len(run)):
        values[j], equals[j] = run[j], 0
        nans += isnan(run[j])
    for j in range(len(run)):
        ahead = nans if descending else int32(0)
        for k in range(len(run)):
            ahead += values[k] > values[j] if descending else values[k] < values[j]
        ranks[j] = where(isnan(values[j]), 0 if descending else int32(len(run)) - nans, ahead)
    for j in range(len(run)):
        place = start + ranks[j] + equals[ranks[j]]
        equals[ranks[j]] += 1
        keys[0, place], places[0, place] = values[j], start + j


def _merge(keys: Any, places: Any, side: Any, start: Any, run: Any, descending: Any) -> None:
    """Merge two neighbouring sorted runs into the other row.

    Each step waits for the one before, so working in from both ends is twice as quick.
    """
    middle, end = min(start + run, keys.shape[1]), min(start + 2 * run, keys.shape[1])

    def move(source: Any, target: Any) -> None:
        keys[1 - side, target], places[1 - side, target] = keys[side, source], places[side, source]

    def is_swapped(left: Any, right: Any) -> Any:
        early, late = keys[side, max(left, start)], keys[side, min(right, end - 1)]
        return _precedes(late, early, descending)

    left, right, last_left, last_right = start, middle, middle - 1, end - 1
    for n in range((end - start + 1) // 2):
        overtakes = (right < end) & ((left == middle) | is_swapped(left, right))
        move(right if overtakes else left, start + n)
        left, right = left + int(~overtakes), right + int(overtakes)
        lags = (last_left >= start) & ((last_right < middle) | is_swapped(last_left, last_right))
        move(last_left if lags else last_right, end - 1 - n)
        last_left, last_right = last_left - int(lags), last_right - int(~lags)
