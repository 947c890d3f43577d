"""`ops.nonzero`."""

from __future__ import annotations

from typing import Any

from opsmith.mindspore.common.tensor import Tensor
from opsmith.operators import searching


def nonzero(input: Tensor, *, as_tuple: bool = False) -> Any:
    """The int64 indices of the elements that are not zero: N x D, or a tensor of N per axis."""
    if not isinstance(input, Tensor):
        raise TypeError(f"input must be a Tensor, not {type(input).__name__}")
    return searching.nonzero(input, as_tuple)
