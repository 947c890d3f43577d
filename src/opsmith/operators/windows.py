"""Windows that slide over the last axes of a tensor, as convolution and pooling have."""

from __future__ import annotations

from typing import Any

from opsmith.language import ceil_div
from opsmith.operators.rules import integers


def per_axis(name: str, value: Any, rank: int, least: int) -> Any:
    """An integer for each of some axes, from one for all or one for each."""
    given = integers(name, value)
    if len(given) not in (1, rank):
        raise ValueError(f"{name} is {value}, but there are {rank} spatial axes")
    if not all((each >= least) & (each < 1 << 31) for each in given):
        raise ValueError(f"{name} is {value}, but must be from {least} up to 2**31")
    return given * (rank // len(given))


def spatial_shape(x: Any) -> Any:
    if x.ndim < 3:
        raise ValueError(f"x has shape {x.shape}, but needs a batch, channels and a spatial axis")
    return x.shape[2:]


def window_counts(
    shape: Any, window: Any, stride: Any, padding: Any, dilation: Any, *, ceil: Any = False
) -> Any:
    """How many windows fit along each axis. With `ceil` the last may hang over the padding."""
    axes = zip(shape, window, padding, dilation, strict=True)
    slack = [n + 2 * p - (k - 1) * d - 1 for n, k, p, d in axes]
    counts = [
        1 + (min(ceil_div(room, s), (n + p - 1) // s) if ceil else room // s)
        for room, s, n, p in zip(slack, stride, shape, padding, strict=True)
    ]
    if any(count < 1 for count in counts):
        raise ValueError(f"x has spatial shape {shape}, which has no room for a window of {window}")
    return counts


def tapped(position: Any, tap: Any, stride: Any, padding: Any, dilation: Any) -> Any:
    """The index of one cell of one window."""
    axes = zip(position, tap, stride, padding, dilation, strict=True)
    return tuple(i * s + u * d - p for i, u, s, p, d in axes)


def padded(x: Any, index: Any, beyond: Any = 0) -> Any:
    inside = all((i >= 0) & (i < n) for i, n in zip(index, x.shape, strict=True))
    return x[index] if inside else beyond
