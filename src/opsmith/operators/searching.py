"""Finding elements."""

from __future__ import annotations

from typing import Any

from opsmith.language import Constant, grid, int64, output_tensor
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
