"""MindSpore's `Tensor`, as a wrapper of a NumPy array."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from opsmith.jit.nesting import mapped
from opsmith.mindspore.common.dtype import Type, float32, float64, of_numpy, pytype_to_dtype
from opsmith.mindspore.common.printing import represent

_Operator = Callable[["Tensor", Any], "Tensor"]


def _binary(function: np.ufunc, *, reflected: bool = False) -> _Operator:
    def method(self: Tensor, other: Any) -> Any:
        if isinstance(other, np.ndarray | np.generic | list | tuple):
            other = Tensor(other)
        elif not isinstance(other, Tensor | int | float):
            return NotImplemented
        operands = [unwrap(x) for x in ((other, self) if reflected else (self, other))]
        with np.errstate(all="ignore"):
            if dtype := _float_type(operands, divides=function is np.divide):
                operands = [np.asarray(x, dtype.dtype) for x in operands]
            return wrap(function(*operands))

    return method


def _both_ways(function: np.ufunc) -> tuple[_Operator, _Operator]:
    return _binary(function), _binary(function, reflected=True)


def _float_type(operands: list[Any], *, divides: bool) -> Type | None:
    """Unlike NumPy, MindSpore never lets an integer widen a float, and defaults to float32."""
    types = {of_numpy(x.dtype) for x in operands if isinstance(x, np.ndarray)}
    floats = {dtype for dtype in types if dtype.code.is_float}
    if len(floats) == 1:
        return floats.pop()
    if floats or divides or any(isinstance(x, float) for x in operands):
        return float64 if float64 in floats else float32
    return None


class Tensor:
    """An array with MindSpore's interface. The constructor copies; `from_numpy` shares."""

    __slots__ = ("__weakref__", "_array")
    _array: NDArray[Any]

    def __init__(self, input_data: Any, dtype: object = None) -> None:
        array = np.asarray(input_data)
        found = of_numpy(array.dtype)
        if dtype is not None:
            found = pytype_to_dtype(dtype)
        elif found is float64 and type(input_data) in (float, list, tuple):
            found = float32
        self._array = array.astype(found.dtype, order="C")

    @staticmethod
    def from_numpy(array: NDArray[Any]) -> Tensor:
        if not isinstance(array, np.ndarray):
            raise TypeError(f"from_numpy takes a NumPy array, not a {type(array).__name__}")
        of_numpy(array.dtype)
        return wrap(array)

    def asnumpy(self) -> NDArray[Any]:
        """The array that holds the tensor's elements: not a copy."""
        return self._array

    numpy = asnumpy

    @property
    def shape(self) -> tuple[int, ...]:
        return self._array.shape

    @property
    def dtype(self) -> Type:
        return of_numpy(self._array.dtype)

    @property
    def ndim(self) -> int:
        return self._array.ndim

    @property
    def size(self) -> int:
        return self._array.size

    @property
    def T(self) -> Tensor:
        return wrap(self._array.T)

    def astype(self, dtype: object, copy: bool = True) -> Tensor:
        return wrap(self._array.astype(pytype_to_dtype(dtype).dtype, copy=copy))

    def copy(self) -> Tensor:
        return Tensor(self)

    def reshape(self, *shape: Any) -> Tensor:
        return wrap(self._array.reshape(*shape))

    def item(self, *index: Any) -> Any:
        return self._array.item(*index)

    def tolist(self) -> Any:
        return self._array.tolist()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        array: NDArray[Any] = self._array.astype(dtype or self._array.dtype, copy=bool(copy))
        if copy is False and array is not self._array:
            raise ValueError(f"a tensor of {self.dtype} cannot become {dtype} without a copy")
        return array

    def __dlpack__(self, **options: Any) -> Any:
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._array.__dlpack_device__()

    def __getitem__(self, index: Any) -> Tensor:
        return wrap(self._array[unwrap(index)])

    def __setitem__(self, index: Any, value: Any) -> None:
        self._array[unwrap(index)] = unwrap(value)

    def __len__(self) -> int:
        return len(self._array)

    def __iter__(self) -> Iterator[Tensor]:
        return map(wrap, self._array)

    def __bool__(self) -> bool:
        return bool(self._array)

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __index__(self) -> int:
        if self.size != 1:
            raise TypeError(f"a tensor of shape {self.shape} is not one integer")
        return operator.index(self.item())

    def __str__(self) -> str:
        return str(self._array)

    def __repr__(self) -> str:
        return represent(self._array, self.dtype)

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec and self.size == 1 else format(str(self), spec)

    def __pos__(self) -> Tensor:
        return self

    def __neg__(self) -> Tensor:
        return wrap(-self._array)

    def __abs__(self) -> Tensor:
        return wrap(abs(self._array))

    def __invert__(self) -> Tensor:
        return wrap(~self._array)

    __add__, __radd__ = _both_ways(np.add)
    __sub__, __rsub__ = _both_ways(np.subtract)
    __mul__, __rmul__ = _both_ways(np.multiply)
    __truediv__, __rtruediv__ = _both_ways(np.divide)
    __floordiv__, __rfloordiv__ = _both_ways(np.floor_divide)
    __mod__, __rmod__ = _both_ways(np.remainder)
    __pow__, __rpow__ = _both_ways(np.power)
    __and__, __rand__ = _both_ways(np.bitwise_and)
    __or__, __ror__ = _both_ways(np.bitwise_or)
    __xor__, __rxor__ = _both_ways(np.bitwise_xor)
    __lt__, __gt__ = _both_ways(np.less)
    __le__, __ge__ = _both_ways(np.less_equal)
    __eq__ = _binary(np.equal)  # type: ignore[assignment]
    __ne__ = _binary(np.not_equal)  # type: ignore[assignment]
    __hash__ = object.__hash__


def wrap(array: Any) -> Tensor:
    """A tensor that shares an array of a supported dtype, or holds a NumPy scalar."""
    tensor = object.__new__(Tensor)
    tensor._array = np.asarray(array)
    return tensor


def unwrap(value: Any) -> Any:
    """The value with each tensor in it replaced by its array."""
    return mapped(lambda x: x._array if isinstance(x, Tensor) else x, value)
