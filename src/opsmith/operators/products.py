"""Matrix products and triangular systems.

Axes before the last two are a batch, and broadcast. Operands may differ in dtype. Half precision is
added up in float32, and rounded once.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from opsmith.ir.dtypes import BF16, F16, F32, F64, I8, U8
from opsmith.language import Output, float32, grid, int32
from opsmith.operators.aclnn import BOOL, INT4, INT8, INT64, aclnn, output, tensor, unused
from opsmith.operators.declaration import ANY, FLOATS, operator
from opsmith.operators.rules import able_to_hold, as_given, destination, stretched

__all__ = ["matmul", "quantised_matmul", "solve_triangular"]

_BAND = 48


@operator(a=ANY, b=ANY)
def matmul(a: Any, b: Any, out: Output = None) -> Any:
    """`a @ b`, with NumPy's rules for vectors and for the result's dtype."""
    if a.ndim == 0 or b.ndim == 0:
        raise ValueError(f"a has shape {a.shape} and b has {b.shape}, but both need an axis")
    left, right = a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b
    depth, batch = a.shape[-1], _batch(a, b)
    dtype: Any = np.result_type(a.dtype, b.dtype)
    if right.shape[-2] != depth:
        raise ValueError(f"b has shape {b.shape}, but a has {depth} columns")
    rows, columns = a.shape[-2:-1], b.shape[-1:] if b.ndim > 1 else ()
    result = destination(out, (*batch, *rows, *columns), dtype)
    for n in grid(batch):
        p, q = _matrix(left, n, batch), _matrix(right, n, batch)
        for i, j in grid((p.shape[0], q.shape[1])):
            total = dtype(0)
            for k in range(depth):
                total += dtype(p[i, k]) * dtype(q[k, j])
            result[n, (i,) * len(rows), (j,) * len(columns)] = total
    return as_given(result, out)


@operator(x=FLOATS, scale=FLOATS, weight=(I8, U8))
def quantised_matmul(x: Any, weight: Any, scale: Any, out: Output = None) -> Any:
    """`x @ (weight * scale)` for an M x K `x`, in its dtype.

    An int8 `weight` is K x N. A uint8 one is K/2 x N, with two signed 4-bit rows in each, the
    earlier in the low bits. `scale` is G x N, with a row for each of G equal groups of rows.
    """
    _require_rank("scale", scale, 2)
    _require_rank("x", x, 2)
    groups, depth = len(scale), x.shape[1]
    if groups == 0 or depth % groups:
        raise ValueError(f"scale has shape {scale.shape}, but x has {depth} columns to share out")
    paired = (weight.dtype.kind == "u", False)
    return _quantised(x, weight, paired, scale, depth // groups, out)


@operator(a=(F32, F64), b=(F32, F64), out=(F32, F64))
def solve_triangular(
    a: Any, b: Any, lower: bool = False, unit_diagonal: bool = False, out: Output = None
) -> Any:
    """The `x` for which `a @ x` is `b`, a vector or matrices. Only one triangle of `a` is read."""
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise ValueError(f"a has shape {a.shape}, but must be square")
    size, batch = a.shape[-1], _batch(a, b)
    if b.ndim == 0 or b.shape[-min(b.ndim, 2)] != size:
        raise ValueError(f"b has shape {b.shape}, but a has {size} rows")
    result = destination(out, (*batch, *b.shape[-2:]), np.result_type(a.dtype, b.dtype))
    sides, solved = (b[:, None], result[..., None]) if b.ndim == 1 else (b, result)
    for n in grid(batch):
        triangle, side, x = _matrix(a, n, batch), _matrix(sides, n, batch), solved[n]
        for done in range(0, size, _BAND):
            # What the solved rows add to a band of the next ones is a matrix product.
            count = min(_BAND, size - done)
            top, solved_top = (done, 0) if lower else (size - done - count, size - done)
            for i, j in grid((count, x.shape[1])):
                known = 0.0
                for k in range(solved_top, solved_top + done):
                    known += triangle[top + i, k] * x[k, j]
                x[top + i, j] = side[top + i, j] - known
            for j in range(x.shape[1]):
                for step in range(count):
                    i = top + (step if lower else count - 1 - step)
                    known = 0.0
                    for k in range(top if lower else i + 1, i if lower else top + count):
                        known += triangle[i, k] * x[k, j]
                    x[i, j] = (x[i, j] - known) / (1 if unit_diagonal else triangle[i, i])
    return result


def _batch(a: Any, b: Any) -> Any:
    rank = max(a.ndim, b.ndim)
    first, second = [((1,) * (rank - x.ndim) + x.shape)[:-2] for x in (a, b)]
    if not all((n == m) | (n == 1) | (m == 1) for n, m in zip(first, second, strict=True)):
        raise ValueError(f"b has shape {b.shape}, whose batch does not broadcast with {a.shape}")
    return tuple(m if n == 1 else n for n, m in zip(first, second, strict=True))


def _matrix(x: Any, index: Any, batch: Any) -> Any:
    return x[stretched(index, x.shape[:-2], batch)]


def _require_rank(name: str, x: Any, rank: int) -> None:
    if x.ndim != rank:
        raise ValueError(f"{name} has shape {x.shape}, but must have rank {rank}")


def _quantised(x: Any, weight: Any, paired: Any, scale: Any, group: Any, out: Any) -> Any:
    """`paired` marks the axis, if any, along which a byte holds two weights."""
    _require_rank("weight", weight, 2)
    (rows, depth), (deep, wide) = x.shape, [2 if mark else 1 for mark in paired]
    columns = weight.shape[1] * wide
    if len(weight) * deep != depth:
        raise ValueError(f"weight has {len(weight) * deep} rows, but x has {depth} columns")
    if scale.shape[1] != columns or len(scale) == 0 or len(scale) * group < depth:
        raise ValueError(f"scale has shape {scale.shape}, for {depth} x {columns} weights")
    if group % deep:
        raise ValueError(f"scale is for groups of {group} rows, which split a byte")
    result = destination(out, (rows, columns), x.dtype)
    for i, j in grid((rows, columns)):
        total = 0.0
        for k in range(len(weight)):
            byte = int32(weight[k, j // wide])
            factor = scale[min(k // max(group // deep, 1), len(scale) - 1), j]
            for part in range(deep):
                value = _nibble(byte, int32(part + j % wide)) if any(paired) else byte
                total += x[i, k * deep + part] * (float32(value) * factor)
        result[i, j] = total
    return result


def _nibble(byte: Any, which: Any) -> Any:
    return (byte << 28 - 4 * which) >> 28


# Ascend's forms


def _of_rank(rank: int) -> Any:
    def check(self: Any, mat2: Any) -> None:
        _require_rank("self", self, rank)
        _require_rank("mat2", mat2, rank)

    return check


def _matrix_and_vector(self: Any, vec: Any) -> None:
    _require_rank("self", self, 2)
    _require_rank("vec", vec, 1)


def _solve_and_copy(
    b: Any, a: Any, upper: bool, transpose: bool, unit_diagonal: bool, out: Output, copy: Output
) -> None:
    if min(a.ndim, b.ndim) < 2:
        raise ValueError(f"b has shape {b.shape}, but a has {a.shape}, and both must be matrices")
    batch, swapped = _batch(a, b), (*range(a.ndim - 2), -1, -2)
    able_to_hold(copy, (*batch, *a.shape[-2:]), a.dtype)
    matrices = a.transpose(swapped) if transpose else a
    solve_triangular(matrices, b, upper == transpose, unit_diagonal, out)
    for i in grid(copy.shape):
        copy[i] = _matrix(a, i[:-2], batch)[i[-2:]]


def _dequantising(x: Any, weight: Any, scale: Any, group: Any, out: Output) -> None:
    _require_rank("x", x, 2)
    cells, paired = weight if isinstance(weight, tuple) else (weight, (False, False))
    scales, depth = scale[None] if scale.ndim == 1 else scale, x.shape[1]
    _require_rank("scale", scales, 2)
    if group < 0 or len(scales) != (-(-depth // group) if group else 1):
        raise ValueError(f"scale has shape {scale.shape}, for {depth} rows in groups of {group}")
    _quantised(x, cells, paired, scales, group or depth, out)


def _as_it_is() -> None:
    """Weights are read by their strides, so no format is better than another."""


CUBE_MATH = unused(INT8)
"""It allows less precision than the operands have, which is never taken up."""
_WEIGHTS, _NULL = tensor(formats=("FRACTAL_NZ",)), unused(tensor(), None)
_MATRICES: dict[str, Any] = {
    "self": tensor(),
    "mat2": _WEIGHTS,
    "out": output(),
    "cubeMathType": CUBE_MATH,
}

aclnn("Matmul", matmul, **_MATRICES)
aclnn("Mm", matmul, **_MATRICES, check=_of_rank(2))
aclnn("BatchMatMul", matmul, **_MATRICES, check=_of_rank(3), header="batch_matmul")
aclnn(
    "Mv",
    matmul,
    self=tensor(),
    vec=tensor(),
    out=output(),
    cubeMathType=CUBE_MATH,
    check=_matrix_and_vector,
)
aclnn(
    "TriangularSolve",
    _solve_and_copy,
    self=tensor(F32, F64),
    A=tensor(F32, F64),
    upper=BOOL,
    transpose=BOOL,
    unitriangular=BOOL,
    xOut=output(F32, F64),
    mOut=output(F32, F64),
)
aclnn("TransMatmulWeight", _as_it_is, mmWeightRef=tensor(type="aclTensor *", passed=False))
aclnn(
    "WeightQuantBatchMatmulV2",
    _dequantising,
    x=tensor(F16, BF16, F32),
    weight=tensor(I8, INT4, formats=("FRACTAL_NZ",)),
    antiquantScale=tensor(F16, BF16, F32),
    antiquantOffset=_NULL,
    quantScale=_NULL,
    quantOffset=_NULL,
    bias=_NULL,
    antiquantGroupSize=INT64,
    y=output(F16, BF16, F32, type="const aclTensor *"),
    header="weight_quant_batch_matmul_v2",
)
