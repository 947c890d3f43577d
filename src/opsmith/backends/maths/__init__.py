"""Maths functions as generated code, within 2 ULP, with the special values of C's Annex F.

Each takes float32 or float64 values of one dtype and lane count, and emits its result. A lane's
result depends on that lane's input alone, and is the same for every lane count.

Any bits are safe in a lane that the caller will discard, but a rare value there, such as zero for a
logarithm, can send the whole vector down a slower path. 1.0 never does.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping

from opsmith.backends.llvm.values import Value
from opsmith.backends.maths import (
    algebraic,
    error_function,
    exponential,
    gamma,
    hyperbolic,
    inverse_trigonometric,
    logarithm,
    power,
    trigonometric,
)

FUNCTIONS: Mapping[str, Callable[..., Value]] = {
    "exp": exponential.exp,
    "exp2": exponential.exp2,
    "expm1": exponential.expm1,
    "sigmoid": exponential.sigmoid,
    "log": logarithm.log,
    "log2": logarithm.log2,
    "log10": logarithm.log10,
    "log1p": logarithm.log1p,
    "pow": power.power,
    "cbrt": power.cbrt,
    "sin": trigonometric.sin,
    "cos": trigonometric.cos,
    "tan": trigonometric.tan,
    "asin": inverse_trigonometric.asin,
    "acos": inverse_trigonometric.acos,
    "atan": inverse_trigonometric.atan,
    "atan2": inverse_trigonometric.atan2,
    "sinh": hyperbolic.sinh,
    "cosh": hyperbolic.cosh,
    "tanh": hyperbolic.tanh,
    "asinh": hyperbolic.asinh,
    "acosh": hyperbolic.acosh,
    "atanh": hyperbolic.atanh,
    "erf": error_function.erf,
    "erfc": error_function.erfc,
    "gamma": gamma.gamma,
    "lgamma": gamma.lgamma,
    "rsqrt": algebraic.rsqrt,
    "hypot": algebraic.hypot,
    "fmod": algebraic.fmod,
}
