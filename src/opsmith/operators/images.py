"""Operations on images."""

from __future__ import annotations

from typing import Any

from opsmith.ir.dtypes import U8
from opsmith.language import Output, grid, uint8, uint16
from opsmith.operators.aclnn import Product, aclnn, output, tensor
from opsmith.operators.declaration import operator
from opsmith.operators.rules import broadcasts, destination, stretched

__all__ = ["premultiply_alpha"]


@operator(rgb=(U8,), alpha=(U8,), out=(U8,))
def premultiply_alpha(rgb: Any, alpha: Any, rounding: str = "down", out: Output = None) -> Any:
    """Exactly `rgb * alpha / 255`, rounded "down" or to the "nearest".

    The last axis of `rgb` has length 3. That of `alpha` has length 1, and is left out exactly when
    `alpha` has one axis fewer than `rgb`. Its other axes broadcast to those of `rgb`.
    """
    if rounding not in ("down", "nearest"):
        raise ValueError(f"rounding must be 'down' or 'nearest', not {rounding}")
    if rgb.ndim == 0 or rgb.shape[-1] != 3:
        raise ValueError(f"rgb has shape {rgb.shape}, but its last axis must have length 3")
    opacity = alpha[..., None] if alpha.ndim in (0, rgb.ndim - 1) else alpha
    pixels = rgb.shape[:-1]
    if not broadcasts(opacity.shape, (*pixels, 1)):
        raise ValueError(f"alpha has shape {alpha.shape}, which does not suit rgb's {rgb.shape}")
    result = destination(out, rgb.shape, uint8)
    bias = 127 if rounding == "nearest" else 0
    for i in grid(pixels):
        factor = uint16(opacity[stretched(i, opacity.shape[:-1], pixels), 0])
        for channel in range(3):
            result[i, channel] = (rgb[i, channel] * factor + bias) // 255
    return result


def _with_channel_axis(rgb: Any, alpha: Any, out: Output) -> None:
    if alpha.ndim == 0 or alpha.shape[-1] != 1:
        raise ValueError(f"alpha has shape {alpha.shape}, but its last axis must have length 1")
    premultiply_alpha(rgb, alpha[None] if alpha.ndim == rgb.ndim - 1 else alpha, out=out)


aclnn(
    "MrgbaCustom",
    _with_channel_axis,
    rgb=tensor(U8, contiguous=True),
    alpha=tensor(U8, contiguous=True),
    dst=output(U8, contiguous=True, type="const aclTensor *"),
    planner="aclnnMrgbaCustomGetWorkSpaceSize",
    products=[Product.INFERENCE],
)
