"""Adding borders."""

from __future__ import annotations

from typing import Any

from opsmith.language import Output, grid
from opsmith.operators.aclnn import INT_ARRAY, SCALAR, aclnn, output, tensor
from opsmith.operators.copies import copy
from opsmith.operators.declaration import ANY, operator
from opsmith.operators.rules import destination, integers

__all__ = ["pad"]


@operator(x=ANY)
def pad(
    x: Any, pad_width: Any, mode: str = "constant", constant_values: Any = 0, out: Output = None
) -> Any:
    """`x` within a border that is "constant", repeats the "edge", or "reflect"s about it.

    `pad_width` is a width, a pair of widths before and after, or a pair for each axis. A negative
    width crops. A reflected border must be narrower than its axis.
    """
    if mode not in ("constant", "edge", "reflect"):
        raise ValueError(f"mode must be 'constant', 'edge' or 'reflect', not {mode}")
    widths = _pairs(pad_width, x.ndim)
    for n, (before, after) in zip(x.shape, widths, strict=True):
        widest = 1 << 48 if mode == "constant" or (mode == "edge" and n > 0) else max(n - 1, 0)
        if not (-n <= before <= widest and -n <= after <= widest and n + before + after >= 0):
            raise ValueError(f"pad_width has {(before, after)} for an axis of length {n}")
    shape = [n + before + after for n, (before, after) in zip(x.shape, widths, strict=True)]
    result = destination(out, shape, x.dtype)
    if x.ndim == 0:
        return copy(x, result)
    # Each row has three stretches, so that the middle one is a plain copy.
    left, length = widths[-1][0], shape[-1]
    start = min(max(left, 0), length)
    stop = min(max(left + x.shape[-1], start), length)
    for i in grid(shape[:-1]):
        places = [_source(k - widths[d][0], x.shape[d], mode) for d, k in enumerate(i)]
        if mode == "constant" and not all(0 <= k < x.shape[d] for d, k in enumerate(places)):
            for j in range(length):
                result[i, j] = constant_values
        else:
            row = x[tuple(places)]
            for j in range(start):
                result[i, j] = _border(row, j - left, mode, constant_values)
            for j in range(start, stop):
                result[i, j] = row[j - left]
            for j in range(stop, length):
                result[i, j] = _border(row, j - left, mode, constant_values)
    return result


def _source(k: Any, n: Any, mode: str) -> Any:
    """Where a place comes from, if it lies beyond an axis of length `n`."""
    if mode == "constant":
        return k
    return min(max(k, 0), n - 1) if mode == "edge" else min(abs(k), 2 * (n - 1) - k)


def _border(row: Any, k: Any, mode: str, constant: Any) -> Any:
    return constant if mode == "constant" else row[_source(k, len(row), mode)]


def _pairs(given: Any, rank: int) -> Any:
    is_nested = isinstance(given, tuple) and all(isinstance(each, tuple) for each in given)
    pairs = [integers("pad_width", each) for each in (given if is_nested else (given,))]
    if len(pairs) not in (1, rank) or any(len(pair) not in (1, 2) for pair in pairs):
        raise ValueError(f"pad_width is {given}, but must have a pair for each of {rank} axes")
    return [(pair[0], pair[-1]) for pair in (pairs * rank if len(pairs) == 1 else pairs)]


def _last_first(flat: Any, rank: int) -> Any:
    """The pairs for each axis, from a flat array that starts with those of the last."""
    if len(flat) % 2 != 0 or len(flat) > 2 * rank:
        raise ValueError(f"pad_width is {flat}, but must have pairs for at most {rank} axes")
    given = [flat[n : n + 2] for n in range(0, len(flat), 2)]
    return (*((0, 0),) * (rank - len(given)), *given[::-1])


def _constant(x: Any, pad_width: Any, value: Any, out: Output) -> None:
    pad(x, _last_first(pad_width, x.ndim), "constant", value, out)


def _reflected(x: Any, pad_width: Any, out: Output) -> None:
    if len(pad_width) != 2:
        raise ValueError(f"pad_width is {pad_width}, but must be one pair")
    pad(x, _last_first(pad_width, x.ndim), "reflect", out=out)


aclnn("ConstantPadNd", _constant, self=tensor(), pad=INT_ARRAY, value=SCALAR, out=output())
aclnn("ReflectionPad1d", _reflected, self=tensor(), padding=INT_ARRAY, out=output())
