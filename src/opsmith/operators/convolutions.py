"""Convolutions, of a tensor that has a batch axis, a channel axis and then any spatial axes.

`window`, `stride`, `padding` and `dilation` are an integer, or a tuple with one for each spatial
axis. The padding is zeros, on both sides. Half precision is added up in float32.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from opsmith.language import Constant, Output, grid
from opsmith.operators.aclnn import BOOL, INT64, INT_ARRAY, aclnn, optional, output, tensor
from opsmith.operators.declaration import ANY, FLOATS, operator
from opsmith.operators.products import CUBE_MATH
from opsmith.operators.rules import destination
from opsmith.operators.windows import padded, per_axis, spatial_shape, tapped, window_counts

__all__ = ["convolution", "transposed_convolution", "unfold"]


@operator(x=FLOATS, weight=FLOATS, bias=FLOATS)
def convolution(
    x: Any,
    weight: Any,
    bias: Any = None,
    stride: Constant = 1,
    padding: Any = 0,
    dilation: Constant = 1,
    groups: int = 1,
    out: Output = None,
) -> Any:
    """As `torch.conv2d` and its kin. `weight` is filters x channels of a group x the window."""
    stride, padding, dilation = _steps(x, weight, stride, padding, dilation, groups)
    filters, depth, *window = weight.shape
    if filters % groups or depth * groups != x.shape[1]:
        raise ValueError(f"weight has shape {weight.shape}, for {x.shape} in {groups} groups")
    counts = window_counts(x.shape[2:], tuple(window), stride, padding, dilation)
    result = _result(x, weight, bias, (len(x), filters, *counts), out)
    for n, f, *position in grid(result.shape):
        first = _first_channel(x, f, filters // groups, depth)
        total = 0.0
        for c, *tap in grid(weight.shape[1:]):
            place = tapped(position, tap, stride, padding, dilation)
            total += weight[f, c, *tap] * padded(x[n, first + c], place)
        result[n, f, *position] = total if bias is None else total + bias[f]
    return result


@operator(x=FLOATS, weight=FLOATS, bias=FLOATS)
def transposed_convolution(
    x: Any,
    weight: Any,
    bias: Any = None,
    stride: Constant = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: int = 1,
    dilation: Constant = 1,
    out: Output = None,
) -> Any:
    """As `torch.conv_transpose2d` and kin. `weight` is channels x filters of a group x window."""
    stride, padding, dilation = _steps(x, weight, stride, padding, dilation, groups)
    (channels, share), window = weight.shape[:2], weight.shape[2:]
    if channels % groups or channels != x.shape[1]:
        raise ValueError(f"weight has shape {weight.shape}, for {x.shape} in {groups} groups")
    extra = per_axis("output_padding", output_padding, len(window), 0)
    if any(e >= max(s, d) for e, s, d in zip(extra, stride, dilation, strict=True)):
        raise ValueError(f"output_padding is {extra}, but must be under the stride or dilation")
    axes = zip(x.shape[2:], window, stride, padding, dilation, extra, strict=True)
    shape = [(n - 1) * s - 2 * p + (k - 1) * d + e + 1 for n, k, s, p, d, e in axes]
    if any(n < 1 for n in shape):
        raise ValueError(f"padding is {padding}, which leaves nothing of the result")
    result = _result(x, weight, bias, (len(x), share * groups, *shape), out)
    depth = channels // groups
    # Cells that are a stride apart use the same taps, as in an ordinary convolution.
    for phase in grid(stride):
        each = zip(phase, window, stride, padding, dilation, strict=True)
        firsts, periods, shifts, spacings = zip(*[_taps(*axis) for axis in each], strict=True)
        taps, cells = _every(weight, firsts, periods), _every(result, phase, stride)
        for n, f, *position in grid(cells.shape):
            first, own = _first_channel(x, f, share, depth), f % max(share, 1)
            total = 0.0
            for c, *tap in grid((depth, *taps.shape[2:])):
                place = tapped(position, tap, (1,) * len(tap), shifts, spacings)
                total += taps[first + c, own, *tap] * padded(x[n, first + c], place)
            cells[n, f, *position] = total if bias is None else total + bias[f]
    return result


@operator(x=ANY)
def unfold(
    x: Any,
    window: Any,
    dilation: Constant = 1,
    padding: Any = 0,
    stride: Constant = 1,
    out: Output = None,
) -> Any:
    """Each window as a column: batch x (channels x cells of a window) x windows. Also "im2col"."""
    rank = len(spatial_shape(x))
    window, dilation = per_axis("window", window, rank, 1), per_axis("dilation", dilation, rank, 1)
    stride, padding = per_axis("stride", stride, rank, 1), per_axis("padding", padding, rank, 0)
    counts = window_counts(x.shape[2:], window, stride, padding, dilation)
    result = destination(out, (len(x), x.shape[1] * math.prod(window), math.prod(counts)), x.dtype)
    for n, row in grid(result.shape[:2]):
        c, *tap = _unravelled(row, window)
        for column in range(result.shape[2]):
            place = tapped(_unravelled(column, counts[1:]), tap, stride, padding, dilation)
            result[n, row, column] = padded(x[n], (c, *place), x.dtype(0))
    return result


def _steps(x: Any, weight: Any, stride: Any, padding: Any, dilation: Any, groups: Any) -> Any:
    rank = len(spatial_shape(x))
    if weight.ndim != x.ndim or any(n == 0 for n in weight.shape[2:]):
        raise ValueError(f"weight has shape {weight.shape}, but needs a window of rank {rank}")
    per_axis("groups", (groups,), 1, 1)
    return (
        per_axis("stride", stride, rank, 1),
        per_axis("padding", padding, rank, 0),
        per_axis("dilation", dilation, rank, 1),
    )


def _result(x: Any, weight: Any, bias: Any, shape: Any, out: Any) -> Any:
    if bias is not None and bias.shape != shape[1:2]:
        raise ValueError(f"bias has shape {bias.shape}, but there are {shape[1]} filters")
    return destination(out, shape, np.result_type(x.dtype, weight.dtype))


def _first_channel(x: Any, f: Any, share: Any, depth: Any) -> Any:
    """Of a filter's group. The bounds always hold, and show that no subscript needs a check."""
    return max(min(f // max(share, 1) * depth, x.shape[1] - depth), 0)


def _taps(phase: Any, length: Any, stride: int, padding: Any, dilation: int) -> Any:
    """The first tap that reaches a phase and the period of the rest; their padding and dilation."""
    period, first = stride // _gcd(stride, dilation), length
    for tap in range(min(period, length)):
        if (tap * dilation - phase - padding) % stride == 0:
            first = tap
    shift = (first * dilation - phase - padding) // stride
    return first, period, shift, -dilation * period // stride


def _gcd(a: int, b: int) -> int:
    return _gcd(b, a % b) if b else a


def _every(x: Any, starts: Any, steps: Any) -> Any:
    return x[:, :, *[slice(start, None, step) for start, step in zip(starts, steps, strict=True)]]


def _unravelled(position: Any, inner: Any) -> Any:
    """A row-major index, given every extent but the first."""
    if not inner:
        return (position,)
    return (*_unravelled(position // inner[-1], inner[:-1]), position % inner[-1])


# Ascend's forms


def _either_way(
    x: Any,
    weight: Any,
    bias: Any,
    stride: Constant,
    padding: Any,
    dilation: Constant,
    transposed: bool,
    output_padding: Any,
    groups: int,
    out: Output,
) -> None:
    if transposed:
        steps = stride, padding, output_padding, groups, dilation
        transposed_convolution(x, weight, bias, *steps, out)
    else:
        convolution(x, weight, bias, stride, padding, dilation, groups, out)


def _unfold_images(
    x: Any, window: Any, dilation: Constant, padding: Any, stride: Constant, out: Output
) -> None:
    images, columns = (x[None], out[None]) if x.ndim == 3 else (x, out)
    unfold(images, per_axis("window", window, 2, 1), dilation, padding, stride, columns)


aclnn(
    "Convolution",
    _either_way,
    input=tensor(*FLOATS),
    weight=tensor(*FLOATS),
    bias=optional(tensor(*FLOATS)),
    stride=INT_ARRAY,
    padding=INT_ARRAY,
    dilation=INT_ARRAY,
    transposed=BOOL,
    outputPadding=INT_ARRAY,
    groups=INT64,
    output=output(),
    cubeMathType=CUBE_MATH,
)
aclnn(
    "Im2col",
    _unfold_images,
    self=tensor(),
    kernelSize=INT_ARRAY,
    dilation=INT_ARRAY,
    padding=INT_ARRAY,
    stride=INT_ARRAY,
    out=output(type="const aclTensor *"),
)
