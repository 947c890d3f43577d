"""Tensors as a kernel sees them. The compiler and the interpreter differ only in their `Memory`."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

from opsmith.ir.dtypes import DType
from opsmith.ir.expressions import (
    ONE,
    TRUE,
    ZERO,
    Const,
    Expr,
    Load,
    Tensor,
    ceil_div,
    maximum,
    minimum,
    op,
    product,
)
from opsmith.ir.statements import MAX_EXTENT
from opsmith.language.elements import ElementType
from opsmith.language.errors import KernelIndexError, KernelTypeError
from opsmith.language.messages import Text
from opsmith.language.promotion import Kind
from opsmith.language.scalars import Readable, Scalar, convert, integer, number, weak

MAX_RANK = 64


class Memory(Protocol):
    def stable(self, value: Expr) -> Expr:
        """The present value, as an expression that later stores and assignments leave alone."""

    def check(self, condition: Expr, exception: type[Exception], text: Text) -> None: ...

    def load(self, cell: Load) -> Expr: ...

    def store(self, cell: Load, value: Expr) -> None:
        """Write a value, which a half-precision cell rounds."""

    def allocate(self, tensor: Tensor, wanted: NewTensor) -> None: ...

    def show(self, view: View) -> str: ...


class Axis(NamedTuple):
    extent: Expr
    along: int | None
    """The axis of the tensor that it moves along; None if it was added by `None`."""
    step: int = 1


def _forwarded(apply: Callable[[Any, Any], Any], *, reflected: bool = False) -> Any:
    def method(self: View, other: object) -> Any:
        return apply(other, self.read()) if reflected else apply(self.read(), other)

    return method


@dataclass(frozen=True, eq=False, repr=False)
class View(Readable):
    """A tensor, or the part of one that subscripts have picked."""

    memory: Memory
    tensor: Tensor
    origin: tuple[Expr, ...]
    axes: tuple[Axis, ...]
    whole: bool = False

    description = "a tensor"

    @classmethod
    def of(cls, memory: Memory, tensor: Tensor, shape: tuple[Expr, ...]) -> View:
        axes = tuple(Axis(extent, along) for along, extent in enumerate(shape))
        return cls(memory, tensor, (ZERO,) * len(shape), axes, whole=True)

    @property
    def shape(self) -> tuple[Scalar, ...]:
        return tuple(weak(axis.extent) for axis in self.axes)

    @property
    def ndim(self) -> int:
        return len(self.axes)

    @property
    def size(self) -> Scalar:
        return weak(product(axis.extent for axis in self.axes))

    @property
    def dtype(self) -> ElementType:
        return ElementType(self.tensor.dtype)

    @property
    def itemsize(self) -> int:
        return self.tensor.dtype.size

    @property
    def T(self) -> View:
        return self.transpose()

    def transpose(self, *order: Any) -> View:
        order = order[0] if len(order) == 1 and isinstance(order[0], tuple) else order
        given = [operator.index(axis) for axis in order] or range(self.ndim)[::-1]
        picks = [axis + self.ndim if axis < 0 else axis for axis in given]
        if sorted(picks) != list(range(self.ndim)):
            raise KernelIndexError(f"{order} is not an order of {self.ndim} axes")
        return replace(self, axes=tuple(self.axes[axis] for axis in picks), whole=False)

    def read(self) -> Scalar:
        if self.axes:
            raise KernelTypeError(
                f"a number is needed, but this is a tensor of rank {self.ndim}: "
                "loop over it and use one cell at a time"
            )
        return Scalar(self.memory.load(Load(self.tensor, self.origin)))

    def item(self) -> Scalar:
        return self.read().item()

    def at(self, index: Expr) -> View | Scalar:
        """A row or a cell, for an index that is certainly in range."""
        origin = list(self.origin)
        _advance(origin, self.axes[0], index)
        row = View(self.memory, self.tensor, tuple(origin), self.axes[1:])
        return row if row.axes else row.read()

    def __getitem__(self, key: object) -> View | Scalar:
        part = self._pick(key)
        return part if part.axes else part.read()

    def __setitem__(self, key: object, value: object) -> None:
        result = number(value)
        part = self._pick(key)
        if part.axes:
            raise KernelIndexError(
                f"{self.tensor.name} has rank {self.ndim}, and a store sets one cell: "
                "give a subscript for every axis"
            )
        dtype = self.tensor.dtype
        exact = result if isinstance(result, Scalar) else convert(result, Kind(dtype))
        self.memory.store(Load(self.tensor, part.origin), exact.expr)

    def _pick(self, key: object) -> View:
        keys = _flattened(key)
        spare = self.ndim - sum(k is not None and k is not ... for k in keys)
        if spare < 0:
            raise KernelIndexError(
                f"too many subscripts: {self.tensor.name} has rank {self.ndim} here, "
                f"and {self.ndim - spare} were given"
            )
        if sum(k is ... for k in keys) > 1:
            raise KernelIndexError("a subscript has at most one `...`")
        origin, axes, remaining = list(self.origin), [], iter(self.axes)
        for part in keys:
            if part is None:
                axes.append(Axis(ONE, None))
            elif part is ...:
                axes += [next(remaining) for _ in range(spare)]
            elif isinstance(part, slice):
                first, kept = self._slice(axis := next(remaining), part)
                _advance(origin, axis, first)
                axes.append(kept)
            else:
                _advance(origin, axis := next(remaining), self._index(axis, part, keys))
        return View(self.memory, self.tensor, tuple(origin), (*axes, *remaining))

    def _index(self, axis: Axis, part: object, keys: tuple[object, ...]) -> Expr:
        index = self.memory.stable(integer(part, "a subscript"))
        if (inside := op("within", index, axis.extent)) != TRUE:
            shown = keys if len(keys) > 1 and all(_is_index(k) for k in keys) else part
            text = f" is out of range for {self.tensor.name}, whose shape is "
            self.memory.check(inside, IndexError, Text("index ", shown, text, self.shape))
        return op("wrap", index, axis.extent)

    def _slice(self, axis: Axis, part: slice) -> tuple[Expr, Axis]:
        step = 1 if part.step is None else operator.index(part.step)
        if not 0 < abs(step) <= MAX_EXTENT:
            raise KernelIndexError(f"the step of a slice cannot be {step}")
        low, high = (ZERO, axis.extent) if step > 0 else (Const(-1), axis.extent - 1)

        def bound(given: object, default: Expr) -> Expr:
            if given is None:
                return default
            index = op("wrap", self.memory.stable(integer(given, "a slice bound")), axis.extent)
            return minimum(maximum(index, low), high)

        first = bound(part.start, low if step > 0 else high)
        last = bound(part.stop, high if step > 0 else low)
        length = last - first if step > 0 else first - last
        count = ceil_div(length if length == axis.extent else maximum(length, 0), abs(step))
        return first, Axis(count, axis.along, axis.step * step)

    def __bool__(self) -> bool:
        return bool(self.read())

    def __neg__(self) -> Scalar:
        return -self.read()

    def __pos__(self) -> Scalar:
        return self.read()

    def __invert__(self) -> Scalar:
        return ~self.read()

    def __repr__(self) -> str:
        return self.memory.show(self)


_ARITHMETIC = "add", "sub", "mul", "truediv", "floordiv", "mod", "pow"
_BINARY = *_ARITHMETIC, "lshift", "rshift", "and", "or", "xor"
for _name in (*_BINARY, "lt", "le", "gt", "ge", "eq", "ne"):
    setattr(View, f"__{_name}__", _forwarded(getattr(operator, f"__{_name}__")))
for _name in _BINARY:
    setattr(View, f"__r{_name}__", _forwarded(getattr(operator, f"__{_name}__"), reflected=True))


@dataclass(frozen=True)
class Unboxed:
    """What `as_scalar` gives."""

    view: View

    description = "the result of as_scalar(), which can only be returned"


@dataclass(frozen=True)
class NewTensor:
    """What `output_tensor` and `allocate` ask for."""

    shape: tuple[Expr, ...]
    dtype: DType
    like: Tensor | None = None
    zeroed: bool = True

    def made_in(self, memory: Memory, name: str) -> View:
        shape = tuple(map(memory.stable, self.shape))
        shown = tuple(map(weak, shape))
        for extent in shape:
            memory.check(extent >= 0, ValueError, Text("the shape ", shown, " is negative"))
            text = Text("the shape ", shown, " is too large")
            memory.check(extent <= MAX_EXTENT, MemoryError, text)
        tensor = Tensor(name, self.dtype)
        memory.allocate(tensor, replace(self, shape=shape))
        return View.of(memory, tensor, shape)


def _advance(origin: list[Expr], axis: Axis, index: Expr) -> None:
    if axis.along is not None:
        origin[axis.along] += index * axis.step


def _flattened(key: object) -> tuple[object, ...]:
    """`a[i, rest]` with a tuple `rest` means `a[i, *rest]`."""
    if isinstance(key, tuple):
        return tuple(part for item in key for part in _flattened(item))
    return (key,)


def _is_index(key: object) -> bool:
    return isinstance(key, Scalar | int)
