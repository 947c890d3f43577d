"""What a `for` loop can run over, besides a tuple."""

from __future__ import annotations

import builtins
import functools
import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from opsmith.ir.expressions import ZERO, Const, Expr, maximum, minimum, op, select
from opsmith.language.errors import KernelTypeError
from opsmith.language.scalars import Requirement, Scalar, describe, integer, weak
from opsmith.language.views import MAX_RANK, View

Bounds = tuple[Expr, Expr]


@dataclass(frozen=True)
class Space:
    """Nested counters, each from a start up to a stop, and the item that they stand for.

    `item` takes the counters and then `terms`, which, like the bounds, are evaluated only once.
    """

    bounds: tuple[Bounds, ...]
    item: Callable[..., Any]
    terms: tuple[Expr, ...] = ()
    requirements: tuple[Requirement, ...] = ()
    sources: tuple[Space | View, ...] = ()
    """What `item` reads, besides its arguments."""

    description = "a range"

    def __iter__(self) -> Iterator[Any]:
        ranges = [builtins.range(weak(start), weak(stop)) for start, stop in self.bounds]
        for counters in _product(ranges):
            yield self.item(*map(Const, counters), *self.terms)

    def __bool__(self) -> bool:
        raise KernelTypeError("a range cannot be a condition: test its len()")

    @property
    def is_constant(self) -> bool:
        return all(isinstance(bound, Const) for pair in self.bounds for bound in pair)

    @property
    def is_short(self) -> bool:
        """Whether the counters are known, and take no more values than a tensor may have axes."""
        if not self.is_constant:
            return False
        return math.prod(max(weak(b - a).value, 0) for a, b in self.bounds) <= MAX_RANK

    @property
    def count(self) -> Expr:
        if len(self.bounds) != 1:
            raise KernelTypeError("a grid cannot be measured, reversed, zipped or enumerated")
        start, stop = self.bounds[0]
        return maximum(stop - start, 0)

    def nth(self, position: Expr) -> Any:
        return self.item(self.bounds[0][0] + position, *self.terms)


def _product(ranges: list[builtins.range]) -> Iterator[tuple[int, ...]]:
    """Unlike itertools.product, this does not first copy each range."""
    if not ranges:
        return iter([()])
    return ((*outer, last) for outer in _product(ranges[:-1]) for last in ranges[-1])


def range(start: Any, stop: Any = None, step: Any = 1) -> Any:
    """Count as Python's `range` does."""
    limits = (0, start) if stop is None else (start, stop)
    first, last, stride = (integer(x, "a loop bound") for x in (*limits, step))
    if stride == Const(1):
        return Space(((first, last),), weak)
    if isinstance(stride, Const):
        distance = last - first if stride.value > 0 else first - last
    else:
        distance = select(stride > 0, last - first, first - last)
    count = (distance - 1) // op("abs", stride) + 1
    nonzero = Requirement(op("ne", stride, 0), ValueError, "the step of a range must not be zero")
    return Space(((ZERO, count),), lambda i, x, dx: weak(x + i * dx), (first, stride), (nonzero,))


def serial(start: Any, stop: Any = None, step: Any = 1) -> Any:
    """The same as `range`. Loops always give the result of running in order."""
    return range(start, stop, step)


def parallel(start: Any, stop: Any = None, step: Any = 1) -> Any:
    """The same as `range`. A loop is threaded wherever that is proved safe and pays."""
    return range(start, stop, step)


def vectorize(start: Any, stop: Any = None, step: Any = 1) -> Any:
    """The same as `range`. A loop is vectorised wherever that is proved safe and pays."""
    return range(start, stop, step)


def reduce(start: Any, stop: Any = None, step: Any = 1) -> Any:
    """The same as `range`. Reductions are recognised in any loop."""
    return range(start, stop, step)


def grid(shape: Any, *more: Any) -> Any:
    """Every index of a shape, as a tuple, in row-major order."""
    extents = shape if isinstance(shape, tuple) and not more else (shape, *more)
    bounds = tuple((ZERO, integer(extent, "an extent")) for extent in extents)
    return Space(bounds, lambda *counters: tuple(map(weak, counters)))


def iterable(thing: object) -> Space | tuple[Any, ...]:
    if isinstance(thing, Space | tuple):
        return thing
    if isinstance(thing, View) and thing.axes:
        return Space(((ZERO, thing.axes[0].extent),), thing.at, sources=(thing,))
    fix = ": use range()" if isinstance(thing, Scalar | int) else ""
    raise KernelTypeError(f"cannot loop over {describe(thing)}{fix}")


MAX_UNROLLED = 1024


def unrolled(thing: object) -> tuple[Any, ...]:
    """The items of something whose length is known while compiling."""
    items = iterable(thing)
    if isinstance(items, tuple):
        return items
    if not items.is_constant:
        raise KernelTypeError(
            "the length of this is not known until the kernel runs: write a for loop over it"
        )
    taken = tuple(itertools.islice(items, MAX_UNROLLED + 1))
    if len(taken) > MAX_UNROLLED:
        raise KernelTypeError(f"this has more than {MAX_UNROLLED} items: write a for loop over it")
    return taken


def length(thing: Any) -> Any:
    if isinstance(thing, tuple | str):
        return len(thing)
    if isinstance(thing, View) and thing.axes:
        return thing.shape[0]
    if isinstance(thing, Space):
        return weak(thing.count)
    raise KernelTypeError(f"{describe(thing)} has no length")


def reverse(thing: Any) -> Any:
    items = iterable(thing)
    if isinstance(items, tuple):
        return items[::-1]
    return Space(((ZERO, items.count),), lambda i: items.nth(items.count - 1 - i), sources=(items,))


def numbered(thing: Any, start: Any = 0) -> Any:
    items = iterable(thing)
    if isinstance(items, tuple):
        return tuple((start + position, item) for position, item in enumerate(items))
    first = integer(start, "the start of enumerate")
    bounds = ((ZERO, items.count),)
    return Space(bounds, lambda i, k: (weak(k + i), items.nth(i)), (first,), sources=(items,))


def zipped(*things: Any, strict: bool = False) -> Any:
    parts = [iterable(thing) for thing in things]
    spaces = [part for part in parts if isinstance(part, Space)]
    if not spaces or len(spaces) < len(parts):
        return tuple(zip(*map(unrolled, parts), strict=strict))
    count = functools.reduce(minimum, (space.count for space in spaces))
    even = (
        Requirement(op("eq", space.count, count), ValueError, "zip() arguments differ in length")
        for space in spaces
        if strict
    )
    bounds = ((ZERO, count),)
    return Space(bounds, lambda i: tuple(s.nth(i) for s in spaces), (), (*even,), (*spaces,))
