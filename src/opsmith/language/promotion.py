"""Which type an operation works in: NumPy 2's scalar rules, with weak integers that widen."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from opsmith.ir.dtypes import BOOL, F64, I64, U64, DType
from opsmith.ir.evaluate import Number
from opsmith.language.errors import KernelTypeError


class Kind(NamedTuple):
    """The type of a scalar. A weak one acts as a Python bool, int or float does in NumPy."""

    dtype: DType
    weak: bool = False

    def __str__(self) -> str:
        return self.dtype.name.removesuffix("64") if self.weak else self.dtype.name


WEAK_BOOL, WEAK_INT, WEAK_FLOAT = Kind(BOOL, True), Kind(I64, True), Kind(F64, True)


def promote(operands: Sequence[Kind | Number]) -> Kind:
    """The common type of scalars, given by kind, and literals, given by value."""
    kinds = [x for x in operands if isinstance(x, Kind)]
    strong = [kind.dtype for kind in kinds if not kind.weak]
    integers = [x for x in operands if type(x) is int]
    dtype = functools.reduce(_common, strong, BOOL)
    if dtype.is_float:
        return Kind(dtype)
    if WEAK_FLOAT in kinds or any(isinstance(x, float) for x in operands):
        return Kind(F64, weak=not strong)
    if not integers and WEAK_INT not in kinds:
        return Kind(dtype, weak=not strong)
    if dtype.is_integer and WEAK_INT not in kinds and _fit(integers, dtype):
        return Kind(dtype)
    if not _fit(integers, I64, U64):
        raise KernelTypeError(
            f"{max(integers, key=abs)} does not fit in 64 bits: write it as a float"
        )
    if dtype is U64 or not _fit(integers, I64):
        return Kind(U64)
    return Kind(I64, weak=not strong)


@functools.cache
def _common(first: DType, second: DType) -> DType:
    return DType[np.promote_types(first.numpy, second.numpy).name]


def _fit(integers: Sequence[int], *dtypes: DType) -> bool:
    return all(any(t.limits[0] <= n <= t.limits[1] for t in dtypes) for n in integers)
