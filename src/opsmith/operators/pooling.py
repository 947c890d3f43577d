"""Pooling and resizing, of the axes that follow a batch axis and a channel axis.

The arguments mean what they do in PyTorch. `stride` is the window unless it is given. A new
result has its axes in memory in the order of those of `x`, so channels stay last if they are.
"""

from __future__ import annotations

import math
from typing import Any

from opsmith.language import Constant, Output, allocate, grid, int64, isnan
from opsmith.operators.aclnn import BOOL, INT64, INT_ARRAY, aclnn, output, tensor, unused
from opsmith.operators.declaration import ANY, FLOATS, operator
from opsmith.operators.products import CUBE_MATH
from opsmith.operators.rules import destination_like
from opsmith.operators.windows import padded, per_axis, spatial_shape, tapped, window_counts

__all__ = ["avg_pool", "max_pool", "upsample_nearest"]


@operator(x=FLOATS)
def max_pool(
    x: Any,
    window: Constant,
    stride: Constant = None,
    padding: Any = 0,
    dilation: Constant = 1,
    ceil_mode: bool = False,
    out: Output = None,
) -> Any:
    """The greatest value in each window, or NaN if there is one."""
    window, *steps = _windows(x, window, stride, padding, dilation)
    counts = window_counts(x.shape[2:], window, *steps, ceil=ceil_mode)
    result = destination_like(x, (*x.shape[:2], *counts), out)
    for n, c, *position in grid(result.shape):
        best = -math.inf
        for tap in grid(window):
            value = padded(x[n, c], tapped(position, tap, *steps), -math.inf)
            # Unlike `maximum`, a choice gives the whole gradient to the first of equal values.
            best = value if (value > best) | isnan(value) else best
        result[n, c, *position] = best
    return result


@operator(x=FLOATS)
def avg_pool(
    x: Any,
    window: Constant,
    stride: Constant = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int = 0,
    out: Output = None,
) -> Any:
    """The mean of each window. If `divisor_override` is not 0, the sum divided by that."""
    window, stride, padding, dilation = _windows(x, window, stride, padding, 1)
    counts = window_counts(x.shape[2:], window, stride, padding, dilation, ceil=ceil_mode)
    result = destination_like(x, (*x.shape[:2], *counts), out)
    margins = padding if count_include_pad else (0,) * len(window)
    for n, c, *position in grid(result.shape):
        total = 0.0
        for tap in grid(window):
            total += padded(x[n, c], tapped(position, tap, stride, padding, dilation))
        corner = tapped(position, (0,) * len(window), stride, padding, dilation)
        axes = zip(corner, window, x.shape[2:], margins, strict=True)
        count = math.prod([min(i + k, extent + m) - max(i, -m) for i, k, extent, m in axes])
        result[n, c, *position] = total / (divisor_override or count)
    return result


@operator(x=ANY)
def upsample_nearest(x: Any, size: Any, out: Output = None) -> Any:
    """Resize each spatial axis from n cells to m, of which cell i is the old `i * n // m`."""
    shape = spatial_shape(x)
    size = per_axis("size", size, len(shape), 1)
    if any(n == 0 for n in shape):
        raise ValueError(f"x has shape {x.shape}, so there is no nearest cell")
    result = destination_like(x, (*x.shape[:2], *size), out)
    nearest = [allocate((new,), int64) for new in size]
    for table, old in zip(nearest, shape, strict=True):
        for i in range(len(table)):
            table[i] = i * old // len(table)
    for n, c, *position in grid(result.shape):
        source = [table[i] for table, i in zip(nearest, position, strict=True)]
        result[n, c, *position] = x[n, c, *source]
    return result


def _windows(x: Any, window: Any, stride: Any, padding: Any, dilation: Any) -> Any:
    rank = len(spatial_shape(x))
    window, padding = per_axis("window", window, rank, 1), per_axis("padding", padding, rank, 0)
    if any(n == 0 for n in x.shape[2:]):
        raise ValueError(f"x has shape {x.shape}, so there is nothing to pool")
    if any(2 * p > k for p, k in zip(padding, window, strict=True)):
        raise ValueError(f"padding is {padding}, but may be at most half the window, {window}")
    stride = window if stride is None or stride == () else per_axis("stride", stride, rank, 1)
    return window, stride, padding, per_axis("dilation", dilation, rank, 1)


# Ascend's forms


def _images(x: Any) -> Any:
    """With a batch axis, which may have been left out."""
    if x.ndim not in (3, 4):
        raise ValueError(f"self has shape {x.shape}, but it and out must have rank 3 or 4")
    return x[None] if x.ndim == 3 else x


def _max_pool_images(
    x: Any,
    window: Constant,
    stride: Constant,
    pads: Any,
    dilation: Constant,
    ceil: int,
    out: Output,
) -> None:
    if len(pads) == 4 and any(each != pads[0] for each in pads):
        raise ValueError(f"pads is {pads}, but four are supported only if they are equal")
    padding = pads[0] if len(pads) == 4 else pads or 0
    max_pool(_images(x), window, stride, padding, dilation or 1, ceil != 0, _images(out))


def _avg_pool_images(
    x: Any,
    window: Constant,
    stride: Constant,
    padding: Any,
    ceil: bool,
    count_padding: bool,
    divisor: int,
    out: Output,
) -> None:
    avg_pool(_images(x), window, stride, padding, ceil, count_padding, divisor, _images(out))


def _upsample_images(x: Any, size: Any, out: Output) -> None:
    upsample_nearest(_images(x), size, _images(out))


aclnn(
    "MaxPool",
    _max_pool_images,
    self=tensor(*FLOATS),
    kernelShape=INT_ARRAY,
    strides=INT_ARRAY,
    autoPad=unused(INT64, 0),
    pads=INT_ARRAY,
    dilations=INT_ARRAY,
    ceilMode=INT64,
    out=output(),
)
aclnn(
    "AvgPool2d",
    _avg_pool_images,
    self=tensor(*FLOATS),
    kernelSize=INT_ARRAY,
    strides=INT_ARRAY,
    padding=INT_ARRAY,
    ceilMode=BOOL,
    countIncludePad=BOOL,
    divisorOverride=INT64,
    cubeMathType=CUBE_MATH,
    out=output(),
    header="avgpool2d",
)
aclnn(
    "UpsampleNearest2d",
    _upsample_images,
    self=tensor(),
    outputSize=INT_ARRAY,
    out=output(),
    header="upsample_nearest_2d",
)
