"""`ops.ReduceSum` and its kin. Unlike NumPy's, they keep the dtype, and `()` means every axis."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

from opsmith.language import Constant
from opsmith.mindspore.common.tensor import Tensor
from opsmith.operators import reductions
from opsmith.operators.declaration import ANY, Operator
from opsmith.operators.rules import axes_of


def _with_mindspore_axes(reduction: Callable[..., Any]) -> Operator:
    """The axes are worked out while compiling, so a call spends nothing on them."""

    def reduce(x: Any, axis: Constant, keep_dims: Constant) -> Any:
        given = () if axis is None else axis if isinstance(axis, tuple) else (axis,)
        # A tensor with no axes counts as having one.
        named = [axes_of((each,), max(x.ndim, 1))[0] for each in given]
        return reduction(x, [d for d in range(x.ndim) if d in named or not named], keep_dims)

    return Operator(reduce, {"x": ANY})


def _keeping_dtype(reduction: Callable[..., Any]) -> Callable[..., Any]:
    def reduce(x: Any, axis: Any, keep_dims: Any) -> Any:
        return reduction(x, axis, keep_dims, dtype=x.dtype)

    return reduce


class _Reduce:
    _operator: ClassVar[Operator]

    def __init__(self, keep_dims: bool = False) -> None:
        if not isinstance(keep_dims, bool):
            raise TypeError(f"keep_dims must be True or False, not {keep_dims!r}")
        self.keep_dims = keep_dims

    def __call__(self, x: Tensor, axis: Any = ()) -> Tensor:
        # A small reduction takes less time than a Python call, so the usual case makes none.
        if not isinstance(x, Tensor):
            raise TypeError(f"x must be a Tensor, not {type(x).__name__}")
        if type(axis) is not int and type(axis) is not tuple:
            axis = axis.tolist() if isinstance(axis, Tensor) else axis
            axis = tuple(axis) if isinstance(axis, list) else axis
        return self._operator(x, axis, self.keep_dims)  # type: ignore[no-any-return]


class ReduceSum(_Reduce):
    _operator = _with_mindspore_axes(_keeping_dtype(reductions.sum))


class ReduceMean(_Reduce):
    _operator = _with_mindspore_axes(_keeping_dtype(reductions.mean))


class ReduceProd(_Reduce):
    _operator = _with_mindspore_axes(_keeping_dtype(reductions.prod))


class ReduceMax(_Reduce):
    _operator = _with_mindspore_axes(reductions.max)


class ReduceMin(_Reduce):
    _operator = _with_mindspore_axes(reductions.min)


class ReduceAll(_Reduce):
    _operator = _with_mindspore_axes(reductions.all)


class ReduceAny(_Reduce):
    _operator = _with_mindspore_axes(reductions.any)
