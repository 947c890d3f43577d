"""The error function and its complement."""

from __future__ import annotations

from opsmith.backends.llvm.values import Value, minimum, select
from opsmith.backends.maths.coefficients import ERF, ERF_TAIL, ERFC_TAIL
from opsmith.backends.maths.exponential import exp_parts
from opsmith.backends.maths.floats import copysign
from opsmith.backends.maths.fused import fma
from opsmith.backends.maths.pairs import Pair
from opsmith.backends.maths.polynomial import polynomial
from opsmith.ir.dtypes import F32, F64

_ERF_IS_ONE = {F32: 4.0, F64: 6.0}
_ERFC_IS_ZERO = {F32: 10.5, F64: 27.5}


def erf(x: Value) -> Value:
    size = minimum(abs(x), _ERF_IS_ONE[x.dtype])
    near = fma(size, polynomial(size * size, ERF), size)
    # The fourth root of erfc falls gently enough for a short polynomial, and needs no exponential.
    root = polynomial(size - 1, ERF_TAIL)
    square = root * root
    return copysign(select(size < 1, near, fma(-square, square, 1.0)), x)


def erfc(x: Value) -> Value:
    size = minimum(abs(x), _ERFC_IS_ZERO[x.dtype])
    square = Pair.product(size, size)
    near = fma(-x, polynomial(square.high, ERF), 1 - x)
    n, m = exp_parts(-square + polynomial((size - 3) / (size + 3), ERFC_TAIL))
    far = n.scale((m.normalised() / Pair.sum(1.0, size * 2)).rounded())
    return select(size < 0.5, near, select(x < 0, 2 - far, far))
