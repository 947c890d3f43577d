"""Normalising rows, and softmax.

A result has the dtype of `x`. Half precision is worked in float32, and rounds once. `mean` and
`rstd` are optional tensors that receive each row's mean and reciprocal standard deviation. They
have the shape of the rows, with or without the normalised axes at length 1.
"""

from __future__ import annotations

import math
from typing import Any

from opsmith.language import (
    Constant,
    Output,
    allocate,
    exp,
    float32,
    grid,
    log,
    maximum,
    rsqrt,
    where,
)
from opsmith.operators.aclnn import DOUBLE, INT64, INT_ARRAY, aclnn, optional, output, tensor
from opsmith.operators.declaration import FLOATS, operator
from opsmith.operators.rules import axis_last, broadcasts, destination, integers, stretched

__all__ = [
    "add_rms_norm",
    "group_norm",
    "layer_norm",
    "log_softmax",
    "rms_norm",
    "softmax",
    "softmax_cross_entropy",
]


@operator(x=FLOATS)
def softmax(x: Any, axis: Constant = -1, out: Output = None) -> Any:
    """`exp(x) / sum(exp(x))` along an axis, without overflow."""
    rows = axis_last(x, axis)
    result = destination(out, x.shape, x.dtype)
    shares, length = axis_last(result, axis), rows.shape[-1]
    # A narrower result cannot keep the powers without rounding twice.
    is_kept = result.itemsize >= _working(x.dtype).itemsize
    for i in grid(rows.shape[:-1]):
        peak, total = _peak(rows[i]), 0.0
        for j in range(length):
            power = exp(rows[i, j] - peak)
            total += power
            if is_kept:
                shares[i, j] = power
        scale = 1 / total
        for j in range(length):
            shares[i, j] = (shares[i, j] if is_kept else exp(rows[i, j] - peak)) * scale
    return result


@operator(x=FLOATS)
def log_softmax(x: Any, axis: Constant = -1, out: Output = None) -> Any:
    """`x - log(sum(exp(x)))` along an axis, without overflow."""
    rows = axis_last(x, axis)
    result = destination(out, x.shape, x.dtype)
    logs = axis_last(result, axis)
    for i in grid(rows.shape[:-1]):
        peak = _peak(rows[i])
        level = log(_total(rows[i], lambda value: exp(value - peak)))  # noqa: B023
        for j in range(rows.shape[-1]):
            logs[i, j] = rows[i, j] - peak - level
    return result


@operator(x=FLOATS, labels=FLOATS, gradient=FLOATS)
def softmax_cross_entropy(
    x: Any, labels: Any, out: Output = None, *, gradient: Output = None
) -> Any:
    """`-sum(labels * log_softmax(x))` along the last axis, where a label of 0 adds nothing.

    `gradient` is an optional tensor that receives `softmax(x) - labels`.
    """
    _require_axes(x, 1)
    _require_shape("labels", labels, x.shape)
    _require_shape("gradient", gradient, x.shape)
    result = destination(out, x.shape[:-1], x.dtype)
    for i in grid(result.shape):
        peak, loss = _peak(x[i]), 0.0
        total = _total(x[i], lambda value: exp(value - peak))  # noqa: B023
        level = log(total)
        for j in range(x.shape[-1]):
            loss += where(labels[i, j] == 0, 0, labels[i, j] * (level - (x[i, j] - peak)))
            if gradient is not None:
                gradient[i, j] = exp(x[i, j] - peak) / total - labels[i, j]
        result[i] = loss
    return result


@operator(x=FLOATS, weight=FLOATS, bias=FLOATS, mean=FLOATS, rstd=FLOATS)
def layer_norm(
    x: Any,
    normalized_shape: Any,
    weight: Any = None,
    bias: Any = None,
    eps: float = 1e-5,
    out: Output = None,
    *,
    mean: Output = None,
    rstd: Output = None,
) -> Any:
    """`(x - mean) / sqrt(variance + eps) * weight + bias`, over the last axes.

    They have `normalized_shape`, as do `weight` and `bias`.
    """
    shape = integers("normalized_shape", normalized_shape)
    rows = _rows(x, "normalized_shape is", shape, mean, rstd)
    _require_shape("weight", weight, shape)
    _require_shape("bias", bias, shape)
    result = destination(out, x.shape, x.dtype)
    for i in grid(rows):
        centre, scale = _moments(x[i], eps)
        for j in grid(x[i].shape):
            result[i, j] = _affine((x[i, j] - centre) * scale, weight, bias, j)
        _keep(mean, i, centre)
        _keep(rstd, i, scale)
    return result


@operator(x=FLOATS, weight=FLOATS, bias=FLOATS, mean=FLOATS, rstd=FLOATS)
def group_norm(
    x: Any,
    groups: int,
    weight: Any = None,
    bias: Any = None,
    eps: float = 1e-5,
    out: Output = None,
    *,
    mean: Output = None,
    rstd: Output = None,
) -> Any:
    """As `layer_norm`, over each of the equal groups of channels in each sample.

    `x` is N x C x any other axes, `weight` and `bias` have C cells, and the rows are N x `groups`.
    """
    _require_axes(x, 2)
    samples, channels = x.shape[:2]
    if integers("groups", (groups,))[0] <= 0 or channels % groups != 0:
        raise ValueError(f"groups is {groups}, which does not divide the {channels} channels")
    _require_shape("weight", weight, (channels,))
    _require_shape("bias", bias, (channels,))
    _require_shape("mean", mean, (samples, groups))
    _require_shape("rstd", rstd, (samples, groups))
    result, size = destination(out, x.shape, x.dtype), channels // groups
    for n in range(samples):
        moments = allocate((groups, 2), _working(x.dtype))
        for g in range(groups):
            moments[g, 0], moments[g, 1] = _moments(x[n, g * size : (g + 1) * size], eps)
            _keep(mean, (n, g), moments[g, 0])
            _keep(rstd, (n, g), moments[g, 1])
        for c in range(channels):
            centre, scale = moments[c // size]
            for j in grid(x.shape[2:]):
                result[n, c, j] = _affine((x[n, c, j] - centre) * scale, weight, bias, c)
    return result


@operator(x=FLOATS, weight=FLOATS, rstd=FLOATS)
def rms_norm(
    x: Any, weight: Any = None, eps: float = 1e-6, out: Output = None, *, rstd: Output = None
) -> Any:
    """`x / sqrt(mean(x * x) + eps) * weight`, over the last axis, or those that `weight` has."""
    rows = _weighted_rows(x, weight, rstd)
    result = destination(out, x.shape, x.dtype)
    for i in grid(rows):
        _scale_row(x, weight, eps, result, rstd, i)
    return result


@operator(x=FLOATS, y=FLOATS, weight=FLOATS, rstd=FLOATS, total=FLOATS)
def add_rms_norm(
    x: Any,
    y: Any,
    weight: Any = None,
    eps: float = 1e-6,
    *,
    normed: Output = None,
    rstd: Output = None,
    total: Output = None,
) -> Any:
    """The pair of `rms_norm(x + y, weight, eps)` and `x + y`, in one pass over memory.

    `y` broadcasts to `x`. `normed` and `total` are the `out` of each.
    """
    rows = _weighted_rows(x, weight, rstd)
    if not broadcasts(y.shape, x.shape):
        raise ValueError(f"y has shape {y.shape}, which does not broadcast to {x.shape}")
    _require_shape("normed", normed, x.shape)
    _require_shape("total", total, x.shape)
    result, sums = destination(normed, x.shape, x.dtype), destination(total, x.shape, x.dtype)
    for i in grid(rows):
        for j in grid(x[i].shape):
            sums[i, j] = x[i, j] + y[stretched((*i, *j), y.shape, x.shape)]
        _scale_row(sums, weight, eps, result, rstd, i)
    return result, sums


def _group_norm(
    x: Any,
    weight: Any,
    bias: Any,
    N: int,
    C: int,
    HxW: int,
    groups: int,
    eps: float,
    out: Output,
    mean: Output = None,
    rstd: Output = None,
) -> None:
    if (*x.shape[:2], math.prod(x.shape[2:])) != (N, C, HxW):
        raise ValueError(f"x has shape {x.shape}, but N, C and HxW are {(N, C, HxW)}")
    group_norm(x, groups, weight, bias, eps, out, mean=mean, rstd=rstd)


_IN, _OUT = tensor(*FLOATS), output(*FLOATS)
_AFFINE, _STATISTIC = optional(_IN), optional(_OUT)

aclnn("Softmax", softmax, self=_IN, dim=INT64, out=_OUT)
aclnn("LogSoftmax", log_softmax, self=_IN, dim=INT64, out=_OUT, header="logsoftmax")
aclnn(
    "SoftmaxCrossEntropyWithLogits",
    softmax_cross_entropy,
    features=_IN,
    labels=_IN,
    loss=_OUT,
    backprop=_OUT,
)
aclnn(
    "LayerNorm",
    layer_norm,
    input=_IN,
    normalizedShape=INT_ARRAY,
    weight=_AFFINE,
    bias=_AFFINE,
    eps=DOUBLE,
    out=_OUT,
    meanOut=_STATISTIC,
    rstdOut=_STATISTIC,
)
aclnn(
    "GroupNorm",
    _group_norm,
    self=_IN,
    gamma=_AFFINE,
    beta=_AFFINE,
    N=INT64,
    C=INT64,
    HxW=INT64,
    group=INT64,
    eps=DOUBLE,
    out=_OUT,
    meanOut=_STATISTIC,
    rstdOut=_STATISTIC,
)
aclnn("RmsNorm", rms_norm, x=_IN, gamma=_IN, epsilon=DOUBLE, yOut=_OUT, rstdOut=_STATISTIC)
aclnn(
    "AddRmsNorm",
    add_rms_norm,
    x1=_IN,
    x2=_IN,
    gamma=_IN,
    epsilon=DOUBLE,
    yOut=_OUT,
    rstdOut=_STATISTIC,
    xOut=_OUT,
)


def _working(dtype: Any) -> Any:
    return dtype if dtype.itemsize > 2 else float32


def _peak(row: Any) -> Any:
    peak = -math.inf
    for value in row:
        peak = maximum(peak, value)
    return peak


def _total(row: Any, term: Any) -> Any:
    total = 0.0
    for j in grid(row.shape):
        total += term(row[j])
    return total


def _moments(row: Any, eps: Any) -> Any:
    """The mean and the reciprocal standard deviation. Two passes, so that nothing cancels."""
    centre = _total(row, lambda value: value) / row.size
    return centre, rsqrt(_total(row, lambda value: (value - centre) ** 2) / row.size + eps)


def _scale_row(x: Any, weight: Any, eps: Any, result: Any, rstd: Any, i: Any) -> None:
    scale = rsqrt(_total(x[i], lambda value: value * value) / x[i].size + eps)
    for j in grid(x[i].shape):
        result[i, j] = _affine(x[i, j] * scale, weight, None, j)
    _keep(rstd, i, scale)


def _affine(value: Any, weight: Any, bias: Any, j: Any) -> Any:
    scaled = value if weight is None else value * weight[j]
    return scaled if bias is None else scaled + bias[j]


def _keep(statistic: Any, i: Any, value: Any) -> None:
    if statistic is not None:
        statistic[i, (0,) * (statistic.ndim - len(i))] = value


def _weighted_rows(x: Any, weight: Any, rstd: Any) -> Any:
    _require_axes(x, 1)
    return _rows(
        x, "weight has shape", x.shape[-1:] if weight is None else weight.shape, None, rstd
    )


def _rows(x: Any, subject: str, shape: Any, mean: Any, rstd: Any) -> Any:
    """The extents of `x` before the normalised axes, which have this shape."""
    if len(shape) == 0 or x.shape[-len(shape) :] != shape:
        raise ValueError(f"{subject} {shape}, which must be the last extents of {x.shape}")
    rows = x.shape[: -len(shape)]
    for name, each in (("mean", mean), ("rstd", rstd)):
        is_kept = each is not None and each.ndim == x.ndim
        _require_shape(name, each, rows + (1,) * len(shape) if is_kept else rows)
    return rows


def _require_axes(x: Any, least: int) -> None:
    if x.ndim < least:
        raise ValueError(f"x has shape {x.shape}, but its rank must be at least {least}")


def _require_shape(name: str, given: Any, shape: Any) -> None:
    if given is not None and given.shape != shape:
        raise ValueError(f"{name} has shape {given.shape}, but must have {shape}")
