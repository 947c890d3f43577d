"""Finding elements."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from opsmith.ir.dtypes import BF16, BOOL, F16, F32, F64, I8, I16, I32, I64, U8
from opsmith.language import Constant, Output, grid, int64, output_tensor
from opsmith.operators.aclnn import Product, aclnn, output, tensor
from opsmith.operators.declaration import ANY, operator

__all__ = ["nonzero"]


@operator(x=ANY)
def nonzero(x: Any, as_tuple: Constant = False) -> Any:
    """The int64 indices of the N elements that are not zero, in row-major order.

    They are the rows of an N x D tensor, or with `as_tuple`, one tensor of N for each axis.
    """
    count = count_nonzero(x)
    if not as_tuple:
        rows = output_tensor((count, x.ndim), int64)
        list_nonzero(x, [rows[:, d] for d in range(x.ndim)])
        return rows
    if x.ndim == 0:
        raise ValueError("x has no axes, so as_tuple would give no indices")
    columns = [output_tensor((count,), int64) for _ in range(x.ndim)]
    list_nonzero(x, columns)
    return columns


def count_nonzero(x: Any) -> Any:
    count = 0
    for i in grid(x.shape):
        if x[i] != 0:
            count += 1
    return count


def list_nonzero(x: Any, columns: Any) -> None:
    found = 0
    for i in grid(x.shape):
        if x[i] != 0:
            for column, index in zip(columns, i, strict=True):
                column[found] = index
            found += 1


def _into_rows(x: Any, out: Output) -> Any:
    count = count_nonzero(x)
    list_nonzero(x, [out[:, d] for d in range(x.ndim)])
    return count, x.ndim


def _into_columns(x: Any, out: Output) -> Any:
    # The bounds on `count` and `found` always hold. They show that the rows do not overlap.
    count, found = min(max(count_nonzero(x), 0), x.size), 0
    for i in grid(x.shape):
        if x[i] != 0:
            if 0 <= found < count:
                for d, index in enumerate(i):
                    out[d * count + found] = index
            found += 1
    return x.ndim, count


def _device_limits(product: Product, self: Any) -> Iterator[str]:
    if self.dtype.name == "bfloat16" and product in (Product.INFERENCE, Product.TRAINING):
        yield "self has dtype bfloat16"
    if max(self.shape, default=0) > I32.limits[1]:
        yield f"self has shape {self.shape}, with an axis beyond the range of int32"
    if (size := self.size * self.ndim * I64.size) > 2 << 30:
        yield f"out needs {size} bytes, which is over 2 GiB"


_SEARCHED = tensor(F32, F16, BF16, F64, I8, I16, I32, I64, U8, BOOL)
_INDICES = output(I64, contiguous=True, resized=True)

aclnn(
    "Nonzero",
    _into_rows,
    self=_SEARCHED,
    out=_INDICES._replace(holds=lambda self: (self.size, self.ndim)),
    products=[Product.INFERENCE, Product.TRAINING, Product.A2],
    limits=_device_limits,
)
aclnn(
    "NonzeroV2",
    _into_columns,
    self=_SEARCHED,
    out=_INDICES._replace(holds=lambda self: (self.size * self.ndim,)),
)
