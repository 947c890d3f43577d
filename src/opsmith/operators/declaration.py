"""What makes a kernel an operator: the dtypes that its tensors may have."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, ParamSpec, cast

import numpy as np

from opsmith.ir.dtypes import DType
from opsmith.jit.arguments import Adapter
from opsmith.jit.kernel import Kernel
from opsmith.jit.lists import ListKernel
from opsmith.language.signature import Parameter, array_type

if TYPE_CHECKING:
    from opsmith.jit.kernel import KernelOf

_P = ParamSpec("_P")
DTypes = tuple[DType, ...]

ANY: DTypes = tuple(DType)
NUMBERS: DTypes = tuple(dtype for dtype in DType if dtype is not DType.bool)
FLOATS: DTypes = tuple(dtype for dtype in DType if dtype.is_float)


class Operator(Kernel):
    """Its kernel checks shapes and values before it writes anything.

    Dtypes are checked here, on the way to compiling, so no code exists that would accept others.
    """

    _is_built_in = True
    _numbers: tuple[type, ...] = ()
    """The types that stay numbers where a tensor is expected."""

    def __init__(self, function: Callable[..., Any], dtypes: Mapping[str, DTypes] = {}) -> None:
        super().__init__(function)
        self.dtypes = dtypes

    def __repr__(self) -> str:
        return f"<operator {self.function.__name__}>"

    def _adapted(self, adapter: Adapter, parameter: Parameter, value: Any) -> Any:
        name = parameter.name
        allowed = self.dtypes.get(name.partition("[")[0])
        if isinstance(value, list) and self.dtypes and not (allowed or parameter.output):
            value = _as_tuples(value)  # Sizes, which would otherwise become a tensor.
        if (value is None and parameter.default is None) or not (allowed or parameter.output):
            return super()._adapted(adapter, parameter, value)
        if parameter.output and isinstance(value, list | tuple | int | float | str | np.generic):
            raise TypeError(f"{name} must be a tensor, not {type(value).__name__}")
        if issubclass(adapter.symbols.get(type(value), type(value)), self._numbers):
            return super()._adapted(adapter, parameter, value)
        array = adapter.array(name, value)
        if (dtype := array_type(array, name).dtype) not in (allowed or ANY):
            raise TypeError(f"{name} has dtype {dtype}, but must have {one_of(allowed or ANY)}")
        return array


class ListOperator(ListKernel, Operator):
    """An operator over lists. Its kernel is written for one position of them."""


def operator(**dtypes: DTypes) -> Callable[[Callable[_P, Any]], KernelOf[_P]]:
    """Declare an operator, with the dtypes that each of its tensor parameters takes."""
    return lambda function: cast("KernelOf[...]", Operator(function, dtypes))


def list_operator(**dtypes: DTypes) -> Callable[[Callable[_P, Any]], KernelOf[_P]]:
    return lambda function: cast("KernelOf[...]", ListOperator(function, dtypes))


def _as_tuples(value: Any) -> Any:
    return tuple(map(_as_tuples, value)) if isinstance(value, list) else value


def one_of(choices: Iterable[object]) -> str:
    *others, last = map(str, choices)
    return f"{', '.join(others)} or {last}" if others else last
