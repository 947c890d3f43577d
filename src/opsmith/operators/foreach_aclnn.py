"""The `aclnn` forms of the operators over lists. To work in place, C passes x again as out."""

from __future__ import annotations

from typing import Any

import numpy as np

from opsmith.ir.dtypes import BF16, F16, F32, I8
from opsmith.language import Output, ceil, floor, frac, rint, trunc
from opsmith.operators import foreach, pointwise
from opsmith.operators.aclnn import (
    SCALAR,
    SCALARS,
    TILING_ERROR,
    Argument,
    Product,
    aclnn,
    in_place,
    list_of,
    output,
    tensor,
)
from opsmith.operators.declaration import FLOATS, list_operator


def _inputs(*dtypes: Any) -> Argument:
    return list_of(tensor(*dtypes, max_rank=8, uniform=True))


def _outputs(*dtypes: Any) -> Argument:
    rules = {"max_rank": 8, "uniform": True, "like": "x"}
    return list_of(output(*dtypes, **rules, holds=lambda x: [each.shape for each in x]))


def _number(*dtypes: Any) -> Argument:
    """A number in device memory."""
    return tensor(*dtypes, max_rank=8, single=True)


_LIST, _OUT, _NUMBER = _inputs(), _outputs(), _number()
_OTHER = _LIST._replace(like="x")


def _declare(name: str, kernel: Any, **arguments: Any) -> None:
    aclnn(f"Foreach{name}", kernel, shape_status=TILING_ERROR, **arguments)


def _scalar_suits(x: Any, scalar: Any) -> None:
    if x and scalar.dtype != (wanted := "float16" if x[0].dtype == np.float16 else "float32"):
        raise TypeError(f"scalar has dtype {scalar.dtype}, but x of {x[0].dtype} needs {wanted}")


@list_operator(tensors=FLOATS)
def _round_off(tensors: Any, mode: Any, out: Output) -> Any:
    if mode not in (1, 2, 3, 5, 7):
        raise ValueError(f"mode is {int(mode)}, but must be 1, 2, 3, 5 or 7")

    def rounded(x: Any) -> Any:
        whole = (
            rint(x) if mode == 1 else floor(x) if mode == 2 else ceil(x) if mode == 3 else trunc(x)
        )
        return frac(x) if mode == 7 else whole

    return pointwise.apply(rounded, ("tensors",), (tensors,), ("out",), (out,))


@list_operator()
def _copy(source: Any, out: Output) -> Any:
    return foreach.copy_(out, source)


for _name in (
    *("Abs", "Acos", "Asin", "Atan", "Cos", "Cosh", "Erf", "Erfc", "Exp", "Expm1", "Log", "Log10"),
    *(
        "Log1p",
        "Log2",
        "Neg",
        "Reciprocal",
        "Sigmoid",
        "Sign",
        "Sin",
        "Sinh",
        "Sqrt",
        "Tan",
        "Tanh",
    ),
):
    _declare(_name, getattr(foreach, _name.lower()), x=_LIST, out=_OUT)

for _name in ("Add", "Sub", "Mul", "Div", "Maximum", "Minimum", "Pow"):
    _kernel = getattr(foreach, _name.lower())
    if _name in ("Add", "Sub"):
        _declare(f"{_name}List", _kernel, x=_LIST, y=_OTHER, alpha=_NUMBER, out=_OUT)
        _declare(f"{_name}ListV2", _kernel, x=_LIST, y=_OTHER, alpha=SCALAR, out=_OUT)
    else:
        _declare(f"{_name}List", _kernel, x=_LIST, y=_OTHER, out=_OUT)
    if _name != "Div":
        _declare(f"{_name}Scalar", _kernel, x=_LIST, scalar=_NUMBER, out=_OUT)
    _declare(f"{_name}ScalarV2", _kernel, x=_LIST, scalar=SCALAR, out=_OUT)
    _declare(f"{_name}ScalarList", _kernel, x=_LIST, scalars=SCALARS, out=_OUT)

# This one's own document limits its dtypes and products.
_declare(
    "DivScalar",
    foreach.div,
    x=_inputs(F32, F16, BF16),
    scalar=_number(F32, F16),
    out=_outputs(F32, F16, BF16),
    check=_scalar_suits,
    products=[Product.A2, Product.A3, Product.ASCEND_950],
)

for _name in ("Addcmul", "Addcdiv"):
    _kernel, _lists = getattr(foreach, _name.lower()), {"x": _LIST, "y": _OTHER, "z": _OTHER}
    _declare(f"{_name}Scalar", _kernel, **_lists, scalar=_NUMBER, out=_OUT)
    _declare(f"{_name}ScalarV2", _kernel, **_lists, scalar=SCALAR, out=_OUT)
    _declare(f"{_name}ScalarList", _kernel, **_lists, scalars=tensor(max_rank=1), out=_OUT)

_declare("LerpList", foreach.lerp, x=_LIST, y=_OTHER, weight=_OTHER, out=_OUT)
_declare("LerpScalar", foreach.lerp, x=_LIST, y=_OTHER, weight=SCALAR, out=_OUT)
_declare("PowScalarAndTensor", foreach.pow, scalar=SCALAR, x=_LIST, out=_OUT)
_declare("Norm", foreach.norm, x=_LIST, p=SCALAR, out=list_of(output(single=True)))
_declare("RoundOffNumber", _round_off, x=_LIST, roundMode=_number(I8), out=_OUT)
_declare("RoundOffNumberV2", _round_off, x=_LIST, roundMode=SCALAR, out=_OUT)
_declare("Copy", _copy, x=_LIST, out=_OUT._replace(like=""))
_declare("ZeroInplace", foreach.zero_, x=in_place(_LIST))
_declare(
    "NonFiniteCheckAndUnscale",
    foreach.check_and_unscale_,
    tensors=in_place(_LIST),
    foundInf=in_place(_NUMBER),
    invScale=_NUMBER,
)
