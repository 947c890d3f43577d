"""Operators over lists of tensors, named as `torch._foreach_*` are.

Each gives a list, in one launch. The tensors may differ in shape and dtype. `out` is a list too,
and may be the input itself.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from opsmith.ir.dtypes import BF16, F16, F32
from opsmith.language import Output, grid
from opsmith.operators.aclnn import SCALAR, TILING_ERROR, Product, aclnn, list_of, output, tensor
from opsmith.operators.declaration import FLOATS, list_operator
from opsmith.operators.rules import able_to_hold

__all__ = ["div"]

_INPUTS = list_of(tensor(F32, F16, BF16, max_rank=8, uniform=True))
_OUTPUTS = list_of(
    output(
        F32,
        F16,
        BF16,
        max_rank=8,
        uniform=True,
        like="x",
        holds=lambda x: [each.shape for each in x],
    )
)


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


def _scalar_suits(x: Any, scalar: Any) -> None:
    if x and scalar.dtype != (wanted := "float16" if x[0].dtype == np.float16 else "float32"):
        raise TypeError(f"scalar has dtype {scalar.dtype}, but x of {x[0].dtype} needs {wanted}")


aclnn(
    "ForeachDivScalar",
    div,
    x=_INPUTS,
    scalar=tensor(F32, F16, max_rank=8),
    out=_OUTPUTS,
    check=_scalar_suits,
    shape_status=TILING_ERROR,
    products=[Product.A2, Product.A3, Product.ASCEND_950],
)
aclnn("ForeachDivScalarV2", div, x=_INPUTS, scalar=SCALAR, out=_OUTPUTS, shape_status=TILING_ERROR)
