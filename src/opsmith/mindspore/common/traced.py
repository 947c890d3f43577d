"""The tensors that a function sees under `grad`. Each remembers how it was made."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from opsmith.jit.nesting import mapped
from opsmith.mindspore.common.dtype import of_numpy
from opsmith.mindspore.common.tensor import Tensor, unwrap, wrap

_clock = itertools.count()


class Origin(NamedTuple):
    time: int
    inputs: Sequence[Any]
    output_count: int
    pull: Callable[..., Sequence[Any]]
    """From an array or None for each output's cotangent, to one for each input's."""


def record(
    inputs: Sequence[Any], outputs: Sequence[NDArray[Any]], pull: Callable[..., Sequence[Any]]
) -> list[Tensor]:
    origin = Origin(next(_clock), inputs, len(outputs), pull)
    return [
        Traced(wrap(array), origin, n) if of_numpy(array.dtype).code.is_float else wrap(array)
        for n, array in enumerate(outputs)
    ]


def untraced(value: Any) -> Any:
    return mapped(lambda x: x.value if isinstance(x, Traced) else x, value)


def _arithmetic(name: str, *slopes: Callable[..., Any]) -> tuple[Any, Any]:
    """An operator and its reflection, given its slope in x and in y at x, y and the result."""

    def apply(method: str, this: Traced, other: Any, reflected: bool) -> Any:
        result = getattr(this.value, method)(untraced(other))
        if result is NotImplemented:
            return result
        operands = (other, this) if reflected else (this, other)

        def pull(cotangent: NDArray[Any]) -> list[Any]:
            x, y = (np.asarray(untraced(each), cotangent.dtype) for each in operands)
            with np.errstate(all="ignore"):
                return [
                    _summed(cotangent * slope(x, y, unwrap(result)), each.shape)
                    if isinstance(each, Traced)
                    else None
                    for each, slope in zip(operands, slopes, strict=True)
                ]

        return record(operands, [unwrap(result)], pull)[0]

    return (
        lambda this, other: apply(f"__{name}__", this, other, False),
        lambda this, other: apply(f"__r{name}__", this, other, True),
    )


def _summed(array: NDArray[Any], shape: tuple[int, ...]) -> Any:
    """Undo the broadcasting of a shape."""
    padded = (1,) * (array.ndim - len(shape)) + shape
    axes = tuple(d for d, extent in enumerate(padded) if extent == 1)
    return array.sum(axes, np.float64).reshape(shape) if axes else array


def _of_the_value(name: str) -> Any:
    """A method or a property whose result has no gradient."""
    if isinstance(getattr(Tensor, name), property):
        return property(lambda this: getattr(this.value, name))
    return lambda this, *args: getattr(this.value, name)(*map(untraced, args))


class Traced(Tensor):
    """It hides its array, so whatever would lose the gradient fails instead."""

    __slots__ = ("origin", "position", "value")

    def __init__(self, value: Tensor, origin: Origin, position: int) -> None:
        self.value, self.origin, self.position = value, origin, position

    @property
    def _array(self) -> NoReturn:  # type: ignore[override]
        raise TypeError(
            "grad cannot follow this use of a tensor: write it as a kernel, or take the value "
            "alone with ops.stop_gradient"
        )

    def _made(self, result: Tensor, pull: Callable[[NDArray[Any]], Any]) -> Tensor:
        return record([self], [unwrap(result)], lambda cotangent: [pull(cotangent)])[0]

    @property
    def T(self) -> Tensor:
        return self._made(self.value.T, np.transpose)

    def astype(self, dtype: object, copy: bool = True) -> Tensor:
        return self._made(self.value.astype(dtype, copy), np.asarray)

    def copy(self) -> Tensor:
        return self.astype(self.dtype)

    def reshape(self, *shape: Any) -> Tensor:
        return self._made(self.value.reshape(*shape), lambda d: d.reshape(self.shape))

    def __getitem__(self, index: Any) -> Tensor:
        def pull(cotangent: NDArray[Any]) -> NDArray[Any]:
            np.add.at(total := np.zeros(self.shape), unwrap(index), cotangent)
            return total

        return self._made(self.value[index], pull)

    def __iter__(self) -> Iterator[Tensor]:
        return (self[n] for n in range(len(self)))

    def __neg__(self) -> Tensor:
        return self._made(-self.value, np.negative)

    def __abs__(self) -> Tensor:
        return self._made(abs(self.value), lambda d: d * np.sign(self.asnumpy()))

    __add__, __radd__ = _arithmetic("add", lambda *_: 1, lambda *_: 1)
    __sub__, __rsub__ = _arithmetic("sub", lambda *_: 1, lambda *_: -1)
    __mul__, __rmul__ = _arithmetic("mul", lambda x, y, _: y, lambda x, y, _: x)
    __truediv__, __rtruediv__ = _arithmetic(
        "truediv", lambda x, y, _: 1 / y, lambda x, y, z: -z / y
    )
    __pow__, __rpow__ = _arithmetic(
        "pow",
        lambda x, y, _: np.where(y == 0, 0, y * x ** (y - 1)),
        lambda x, y, z: np.where(x == 0, 0, z * np.log(x)),
    )


for _name in (
    "shape", "dtype", "ndim", "size", "asnumpy", "numpy", "item", "tolist", "__len__", "__bool__",
    "__str__", "__repr__", "__lt__", "__le__", "__gt__", "__ge__", "__eq__", "__ne__",
):  # fmt: skip
    setattr(Traced, _name, _of_the_value(_name))
