"""Functions of each cell.

Any operand may be a number, and tensors broadcast. The result has the tensors' common dtype, by
NumPy's rules, except that maths functions and quotients of integers are float64. A number, or a
tensor with no axes beside one that has some, does not widen a tensor of its own kind. For an
in-place form, give an input as `out`.
"""

from __future__ import annotations

import typing
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ParamSpec

import numpy as np

from opsmith import language
from opsmith.language import Constant, Output, cast, grid
from opsmith.operators import formulas, pointwise
from opsmith.operators.aclnn import (
    BOOL,
    DTYPE,
    INT64,
    SCALAR,
    aclnn,
    in_place,
    optional,
    output,
    tensor,
)
from opsmith.operators.declaration import ANY, FLOATS, NUMBERS, DTypes, operator
from opsmith.operators.lifting import Lifted, lifted
from opsmith.operators.rules import able_to_hold, axis_of, destination

if TYPE_CHECKING:
    from opsmith.operators.lifting import LiftedOf

__all__ = [
    "abs", "add", "astype", "clip", "cos", "divide", "elu", "equal", "exp", "geglu", "gelu",
    "greater", "hardsigmoid", "hardswish", "leaky_relu", "log", "maximum", "minimum", "multiply",
    "negative", "power", "relu", "sigmoid", "sign", "silu", "sin", "softplus", "sqrt", "subtract",
    "swiglu", "tanh", "threshold",
]  # fmt: skip

_P = ParamSpec("_P")


def _each(formula: Callable[_P, Any], name: str = "", dtypes: DTypes = ANY) -> LiftedOf[_P]:
    function = lifted(formula, name or formula.__name__, __name__)
    return typing.cast("LiftedOf[_P]", Lifted(function, dtypes))


abs = _each(language.absolute, "abs")
negative = _each(language.neg, "negative", NUMBERS)
sign = _each(language.sign)
exp = _each(language.exp)
log = _each(formulas.log)
sqrt = _each(language.sqrt)
sin = _each(language.sin)
cos = _each(language.cos)
tanh = _each(language.tanh)
sigmoid = _each(language.sigmoid)
clip = _each(language.clamp, "clip")

add = _each(formulas.add)
subtract = _each(formulas.subtract)
multiply = _each(formulas.multiply)
divide = _each(formulas.divide)
power = _each(formulas.power)
maximum = _each(formulas.greatest, "maximum")
minimum = _each(formulas.least, "minimum")
equal = _each(formulas.equal)
greater = _each(formulas.greater)

relu = _each(formulas.relu, dtypes=NUMBERS)
leaky_relu = _each(formulas.leaky_relu)
threshold = _each(formulas.threshold)
elu = _each(formulas.elu)
softplus = _each(formulas.softplus)
silu = _each(formulas.silu)
gelu = _each(formulas.gelu)
hardsigmoid = _each(formulas.hardsigmoid)
hardswish = _each(formulas.hardswish)


@operator(x=ANY)
def astype(x: Any, dtype: Any, out: Output = None) -> Any:
    """A copy in another dtype. Integers wrap. Floats truncate and saturate, with NaN to 0."""
    target = np.dtype(dtype)
    return pointwise.apply(lambda x: cast(x, target), ("x",), (x,), ("out",), (out,), (target,))


@operator(x=FLOATS)
def swiglu(x: Any, axis: Constant = -1, out: Output = None) -> Any:
    """`silu` of the first half of an axis, times the second half."""
    return _gated(formulas.silu, _halves(x, axis), out, None)


@operator(x=FLOATS)
def geglu(x: Any, axis: Constant = -1, approximate: str = "none", out: Output = None) -> Any:
    """`gelu` of the first half of an axis, times the second half."""
    return _gated(lambda x: formulas.gelu(x, approximate), _halves(x, axis), out, None)


def _halves(x: Any, axis: Any) -> Any:
    along = axis_of(axis, x.ndim)
    if x.shape[along] % 2:
        raise ValueError(f"x has shape {x.shape}, but axis {axis} must have an even length")
    before, half = (slice(None),) * along, x.shape[along] // 2
    return x[*before, :half], x[*before, half:]


def _gated(activation: Any, halves: Any, out: Any, activated: Any) -> Any:
    gate, value = halves
    activation(0.0)  # It may refuse its options.
    if activated is not None:
        able_to_hold(activated, gate.shape, gate.dtype, "outGelu")
    result = destination(out, gate.shape, gate.dtype)
    for i in grid(gate.shape):
        opening = activation(gate[i])
        result[i] = opening * value[i]
        if activated is not None:
            activated[i] = opening
    return result


def _gelu_v2(x: Any, approximate: Constant, out: Output) -> None:
    gelu(x, ("none", "tanh")[approximate], out)


def _geglu_v3(
    x: Any, axis: Constant, approximate: Constant, left: bool, out: Output, activated: Output
) -> None:
    form, halves = ("tanh", "none")[approximate], _halves(x, axis)
    _gated(lambda x: formulas.gelu(x, form), halves if left else halves[::-1], out, activated)


def _both_forms(name: str, kernel: Any, header: str, **arguments: Any) -> None:
    aclnn(name, kernel, self=tensor(), **arguments, out=output(), header=header)
    aclnn(f"Inplace{name}", kernel, selfRef=in_place(tensor()), **arguments, header=header)


_UNARY: list[Any] = [abs, sign, log, sqrt, tanh, sigmoid, relu, silu, gelu, hardsigmoid, hardswish]
for _kernel in _UNARY:
    aclnn(_kernel.__name__.capitalize(), _kernel, self=tensor(), out=output())
aclnn("Neg", negative, self=tensor(), out=output())
_both_forms("Exp", exp, "exp")
_both_forms("Sin", sin, "sin")
_both_forms("Cos", cos, "cos")
for _suffix, _other in (("", tensor()), ("s", SCALAR)):
    _both_forms(f"Add{_suffix}", add, "add", other=_other, alpha=SCALAR)
    _both_forms(f"Sub{_suffix}", subtract, "sub", other=_other, alpha=SCALAR)
    _both_forms(f"Mul{_suffix}", multiply, "mul", other=_other)
    _both_forms(f"Div{_suffix}", divide, "div", other=_other)
_both_forms("PowTensorTensor", power, "pow_tensor_tensor", exponent=tensor())
_both_forms("Threshold", threshold, "threshold", threshold=SCALAR, value=SCALAR)
_both_forms("ClampMax", clip, "clamp", max=SCALAR)

_FORM, _BOUND = INT64._replace(only=(0, 1)), optional(SCALAR)
aclnn("Clamp", clip, self=tensor(), min=_BOUND, max=_BOUND, out=output())
aclnn("ClampMin", clip, self=tensor(), min=SCALAR, out=output(), header="clamp")
aclnn("PowScalarTensor", power, self=SCALAR, exponent=tensor(), out=output(), header="pow")
aclnn("EqTensor", equal, self=tensor(), other=tensor(), out=output())
aclnn("GtScalar", greater, self=tensor(), other=SCALAR, out=output())
aclnn("Cast", astype, self=tensor(), dtype=DTYPE, out=output())
aclnn("Elu", elu, self=tensor(), alpha=SCALAR, scale=SCALAR, inputScale=SCALAR, out=output())
aclnn("LeakyRelu", leaky_relu, self=tensor(), negativeSlope=SCALAR, out=output())
aclnn("Softplus", softplus, self=tensor(), beta=SCALAR, threshold=SCALAR, out=output())
aclnn("GeluV2", _gelu_v2, x=tensor(), approximate=_FORM, y=output())
aclnn("SwiGlu", swiglu, x=tensor(), dim=INT64, out=output())
aclnn(
    "GeGluV3",
    _geglu_v3,
    self=tensor(*FLOATS),
    dim=INT64,
    approximate=_FORM,
    activateLeft=BOOL,
    out=output(),
    outGelu=output(),
    header="geglu",
)
