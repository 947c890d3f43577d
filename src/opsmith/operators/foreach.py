"""Operators over lists of tensors, named as `torch._foreach_*` are.

Each gives a list, in one launch. The tensors may differ in shape and dtype. `out` is a list too,
and may be the input itself.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from opsmith.language import Output, grid
from opsmith.operators.declaration import FLOATS, list_operator
from opsmith.operators.rules import able_to_hold

__all__ = ["div"]


@list_operator(tensors=FLOATS)
def div(tensors: Any, scalar: Any, out: Output = None) -> Any:
    """Each tensor divided by a number, in its own dtype. `scalar` may also be a list of numbers."""
    if not isinstance(scalar, (int, float, np.generic, np.ndarray)):
        raise TypeError(f"scalar must be a number, not {scalar}")
    if isinstance(scalar, np.ndarray) and scalar.size != 1:
        raise ValueError(f"scalar has shape {scalar.shape}, but must be one number")
    divisor = float(scalar[(0,) * scalar.ndim] if isinstance(scalar, np.ndarray) else scalar)
    x = tensors
    result = np.empty_like(x) if out is None else able_to_hold(out, x.shape, x.dtype)
    for i in grid(x.shape):
        result[i] = x.dtype(x[i] / divisor)
    return result
