"""Operators over lists of tensors, named as `torch._foreach_*` are. See [foreach](foreach.md).

Each gives a list, in one launch. `out` is a list too. An argument after the first may be a list,
with an item for each tensor. Each operator with an `out`, but for the reductions and `clone`, has
a form such as `add_` that updates `tensors` instead.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from opsmith import language
from opsmith.jit.arguments import Adapter
from opsmith.jit.frameworks import framework_of
from opsmith.jit.kernel import Kernel
from opsmith.jit.lists import ListKernel
from opsmith.language import Constant, Output, grid, isfinite, output_tensor
from opsmith.language.elements import ElementType, require_dtype
from opsmith.language.signature import Parameter
from opsmith.operators import formulas, pointwise, reductions
from opsmith.operators.declaration import ANY, FLOATS, NUMBERS, DTypes, list_operator
from opsmith.operators.lifting import Lifted, lifted

__all__ = [
    "abs", "abs_", "acos", "acos_", "add", "add_", "addcdiv", "addcdiv_", "addcmul", "addcmul_",
    "asin", "asin_", "atan", "atan_", "ceil", "ceil_", "check_and_unscale_", "clamp_max",
    "clamp_max_", "clamp_min", "clamp_min_", "clone", "copy_", "cos", "cos_", "cosh", "cosh_",
    "div", "div_", "erf", "erf_", "erfc", "erfc_", "exp", "exp_", "expm1", "expm1_", "floor",
    "floor_", "frac", "frac_", "lerp", "lerp_", "lgamma", "lgamma_", "log", "log1p", "log1p_",
    "log2", "log2_", "log10", "log10_", "log_", "max", "maximum", "maximum_", "minimum", "minimum_",
    "mul", "mul_", "neg", "neg_", "norm", "pow", "pow_", "powsum", "reciprocal", "reciprocal_",
    "round", "round_", "rsqrt", "rsqrt_", "sigmoid", "sigmoid_", "sign", "sign_", "sin", "sin_",
    "sinh", "sinh_", "sqrt", "sqrt_", "sub", "sub_", "tan", "tan_", "tanh", "tanh_", "trunc",
    "trunc_", "zero_",
]  # fmt: skip


def lift(
    function: Callable[..., Any] | None = None,
    /,
    *,
    into: str | Sequence[str] = "out",
    dtype: Any = None,
) -> Any:
    """Make a function of numbers into a kernel over lists of tensors. It is also a decorator.

    `into` names where each result goes: a parameter of the function, which is updated in place, or
    a new optional one. `dtype` is that of the results, if it is not to be the function's own.
    """
    if function is None:
        return functools.partial(lift, into=into, dtype=dtype)
    formula = function.function if isinstance(function, Kernel) else function
    names = (into,) if isinstance(into, str) else tuple(into)
    dtypes = None if dtype is None else (ElementType(require_dtype(dtype)),) * len(names)
    module = getattr(formula, "__module__", None) or "__main__"
    return ListKernel(lifted(formula, getattr(formula, "__name__", ""), module, names, dtypes))


class _Each(ListKernel, Lifted):
    pass


class _Power(_Each):
    """The base may be one number, beside a list of exponents."""

    def _values(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Sequence[Any]:
        base, exponent, *rest = super()._values(args, kwargs)
        is_shared = not hasattr(base, "__len__") and isinstance(exponent, list | tuple)
        return [[base] * len(exponent) if is_shared else base, exponent, *rest]


class _Scaled(_Each):
    """`value` may be one tensor, with a number for each position."""

    def _adapted(self, adapter: Adapter, parameter: Parameter, value: Any) -> Any:
        adapted = super()._adapted(adapter, parameter, value)
        if parameter.name != "value":
            return adapted
        if np.ndim(adapted) == 1 if isinstance(adapted, np.ndarray) else False:
            # A framework's tensor may have been given only a stand-in.
            source = value if framework_of(value.__class__) else adapted
            items = [source[n, ...] for n in range(source.shape[0])]
            return super()._adapted(adapter, parameter, items)
        if any(map(np.ndim, adapted if isinstance(adapted, list) else [adapted])):
            raise ValueError("value must be a number, or have one for each tensor")
        return adapted


def _forms(
    formula: Callable[..., Any], name: str, dtypes: DTypes = ANY, kind: type[_Each] = _Each
) -> tuple[Kernel, Kernel]:
    """The operator, and its in-place form."""
    renamed = {"x": "tensors", "start": "tensors", "y": "scalar"}
    plain = lifted(formula, name, __name__, renamed=renamed)
    in_place = lifted(formula, f"{name}_", __name__, ["tensors"], renamed=renamed)
    return kind(plain, dtypes), kind(in_place, dtypes)


abs, abs_ = _forms(language.absolute, "abs")
neg, neg_ = _forms(language.neg, "neg", NUMBERS)
sign, sign_ = _forms(language.sign, "sign")
reciprocal, reciprocal_ = _forms(language.reciprocal, "reciprocal")
sqrt, sqrt_ = _forms(language.sqrt, "sqrt")
rsqrt, rsqrt_ = _forms(language.rsqrt, "rsqrt")
exp, exp_ = _forms(language.exp, "exp")
expm1, expm1_ = _forms(language.expm1, "expm1")
log, log_ = _forms(formulas.log, "log")
log2, log2_ = _forms(language.log2, "log2")
log10, log10_ = _forms(language.log10, "log10")
log1p, log1p_ = _forms(language.log1p, "log1p")
sin, sin_ = _forms(language.sin, "sin")
cos, cos_ = _forms(language.cos, "cos")
tan, tan_ = _forms(language.tan, "tan")
asin, asin_ = _forms(language.asin, "asin")
acos, acos_ = _forms(language.acos, "acos")
atan, atan_ = _forms(language.atan, "atan")
sinh, sinh_ = _forms(language.sinh, "sinh")
cosh, cosh_ = _forms(language.cosh, "cosh")
tanh, tanh_ = _forms(language.tanh, "tanh")
sigmoid, sigmoid_ = _forms(language.sigmoid, "sigmoid")
erf, erf_ = _forms(language.erf, "erf")
erfc, erfc_ = _forms(language.erfc, "erfc")
lgamma, lgamma_ = _forms(language.lgamma, "lgamma")
ceil, ceil_ = _forms(language.ceil, "ceil")
floor, floor_ = _forms(language.floor, "floor")
trunc, trunc_ = _forms(language.trunc, "trunc")
round, round_ = _forms(language.rint, "round")
frac, frac_ = _forms(language.frac, "frac", NUMBERS)

add, add_ = _forms(formulas.add, "add")
sub, sub_ = _forms(formulas.subtract, "sub")
mul, mul_ = _forms(formulas.multiply, "mul")
div, div_ = _forms(formulas.divide, "div")
pow, pow_ = _forms(formulas.power, "pow", kind=_Power)
maximum, maximum_ = _forms(formulas.greatest, "maximum")
minimum, minimum_ = _forms(formulas.least, "minimum")
clamp_min, clamp_min_ = _forms(formulas.greatest, "clamp_min")
clamp_max, clamp_max_ = _forms(formulas.least, "clamp_max")
addcmul, addcmul_ = _forms(formulas.add_product, "addcmul", kind=_Scaled)
addcdiv, addcdiv_ = _forms(formulas.add_quotient, "addcdiv", kind=_Scaled)
lerp, lerp_ = _forms(language.lerp, "lerp", FLOATS)


@list_operator(tensors=ANY)
def clone(tensors: Any, out: Output = None) -> Any:
    """A copy."""
    return pointwise.apply(lambda x: x, ("tensors",), (tensors,), ("out",), (out,))


@list_operator(tensors=ANY, source=ANY)
def copy_(tensors: Output, source: Any) -> Any:
    """Each tensor takes the values of its source, which broadcasts and may have any dtype."""
    names, operands = ("tensors", "source"), (tensors, source)
    return pointwise.apply(lambda _, y: y, names, operands, names[:1], (tensors,), (tensors.dtype,))


@list_operator(tensors=ANY)
def zero_(tensors: Output) -> Any:
    """Each tensor is filled with zeros."""
    for i in grid(tensors.shape):
        tensors[i] = 0
    return tensors


@list_operator(tensors=ANY)
def norm(tensors: Any, ord: Constant = 2, dtype: Any = None, out: Output = None) -> Any:
    """`opsmith.norm` of each, as a tensor with no axes, in `dtype` if that is given."""
    dtype = reductions.norm_dtype(tensors, dtype)
    return reductions.vector_norm(tensors, ord, None, False, _cell(out, dtype), dtype)


@list_operator(tensors=ANY)
def powsum(tensors: Any, ord: Constant = 2, dtype: Any = None, out: Output = None) -> Any:
    """`norm` without the final root."""
    dtype = reductions.norm_dtype(tensors, dtype)
    return reductions.vector_norm(tensors, ord, None, False, _cell(out, dtype), dtype, root=False)


@list_operator(tensors=ANY)
def max(tensors: Any, out: Output = None) -> Any:
    """The greatest value of each, as a tensor with no axes."""
    if tensors.size == 0:
        raise ValueError(f"tensors has shape {tensors.shape}, so there is no value to pick")
    return reductions.max(tensors, out=_cell(out, tensors.dtype))


@list_operator(tensors=FLOATS, found_inf=ANY, inv_scale=FLOATS)
def check_and_unscale_(tensors: Output, found_inf: Any, inv_scale: Any) -> Any:
    """Multiplies by `inv_scale`, and sets `found_inf` to 1 if a value was NaN or infinite.

    Both are tensors of one cell. PyTorch calls this `_amp_foreach_non_finite_check_and_unscale_`.
    """
    for name, each in (("found_inf", found_inf), ("inv_scale", inv_scale)):
        if each.size != 1:
            raise ValueError(f"{name} has shape {each.shape}, but must be one number")
    finite = True
    for i in grid(tensors.shape):
        finite &= isfinite(tensors[i])
        tensors[i] *= float(inv_scale[(0,) * inv_scale.ndim])
    # The calls share this cell, which is safe because all that write it write the same.
    if not finite:
        found_inf[(0,) * found_inf.ndim] = 1
    return tensors


def _cell(out: Any, dtype: Any) -> Any:
    return output_tensor((), dtype) if out is None else out
