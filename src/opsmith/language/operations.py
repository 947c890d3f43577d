"""Python's operations on a kernel's values, where plain Python would not do.

The compiler and the interpreter both use these.
"""

from __future__ import annotations

import enum
import functools
import inspect
import operator
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, TypeAlias

from opsmith.ir.dtypes import BOOL
from opsmith.ir.expressions import Const, Expr, op
from opsmith.language.elements import ElementType
from opsmith.language.errors import KernelIndexError, KernelTypeError
from opsmith.language.loops import Space
from opsmith.language.messages import Text
from opsmith.language.outside import Captured, attribute_of, original
from opsmith.language.promotion import Kind
from opsmith.language.scalars import (
    Readable,
    Scalar,
    convert,
    describe,
    integer,
    is_number,
    kind_of,
    power,
    scalar,
    truth,
    weak,
    where,
)
from opsmith.language.spellings import meaning
from opsmith.language.views import Memory, View

Kinds: TypeAlias = "Kind | tuple[Kinds, ...] | None"
"""The types of a number or of a nested tuple. None stands for anything else."""

_HUGE = 1100
_MAX_ITEMS = 1 << 16
_ATTRIBUTES: dict[type, tuple[str, ...]] = {
    View: ("shape", "ndim", "size", "dtype", "itemsize", "T", "transpose", "item"),
    Scalar: ("dtype", "astype", "item"),
    ElementType: ("name", "itemsize", "kind", "type"),
}


def map_numbers(value: Any, change: Callable[[Any], Any]) -> Any:
    """Change a number, or those in a nested tuple."""
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(map_numbers(item, change) for item in value)
    return change(value) if is_number(value) else value


def converted(value: Any, kinds: Kinds) -> Any:
    """A value of another structure, on a path that leaves instead of merging, stays as it is."""
    if isinstance(kinds, Kind):
        return convert(value, kinds) if is_number(value) else value
    if kinds is None or not isinstance(value, tuple) or len(value) != len(kinds):
        return value
    return tuple(map(converted, value, kinds))


def condition(value: Any) -> Expr:
    if is_number(value) or isinstance(value, Readable):
        return truth(value)  # type: ignore[arg-type]
    if isinstance(value, Captured) and not callable(original(value)):
        raise KernelTypeError(f"{value!r} cannot be a condition: test one of its attributes")
    return truth(bool(value))


def attribute(value: Any, name: str) -> Any:
    if isinstance(value, Captured):
        return attribute_of(value, name)
    if isinstance(value, tuple) and name in dir(list) and not hasattr(value, name):
        raise KernelTypeError("a list cannot change in a kernel: use allocate(shape, dtype)")
    allowed = _ATTRIBUTES.get(type(value), ())
    if name in allowed or isinstance(value, SimpleNamespace | enum.Enum | tuple | str):
        return getattr(value, name)
    choices = f": it has {', '.join(allowed)}" if allowed else ""
    raise KernelTypeError(f"{describe(value)} has no attribute {name} in a kernel{choices}")


def item(memory: Memory, value: Any, key: Any) -> Any:
    if is_number(value):
        raise KernelIndexError(f"this is a number ({describe(value)}), so it cannot be indexed")
    if not isinstance(value, tuple):
        return value[key]
    key = key.read() if isinstance(key, Readable) else key
    if isinstance(key, Scalar) and value and all(map(is_number, value)):
        return _choose(memory, value, memory.stable(integer(key, "a subscript")))
    if isinstance(key, Scalar) and not isinstance(key.expr, Const):
        raise KernelTypeError(
            "only a tuple of numbers takes a subscript that varies: loop over the tuple itself"
        )
    if not isinstance(key, slice) and not -len(value) <= operator.index(key) < len(value):
        raise KernelIndexError(f"index {key} is out of range for a tuple of {len(value)}")
    return value[key]


def _choose(memory: Memory, numbers: tuple[Any, ...], index: Expr) -> Scalar:
    count = Const(len(numbers))
    text = Text("index ", weak(index), f" is out of range for a tuple of {len(numbers)}")
    memory.check(op("within", index, count), IndexError, text)
    position, kind = op("wrap", index, count), kind_of(*numbers)

    def among(low: int, high: int) -> Scalar:
        middle = (low + high) // 2
        if middle == low:
            return convert(numbers[low], kind)
        if isinstance(position, Const):
            return among(low, middle) if position.value < middle else among(middle, high)
        return where(weak(position < middle), among(low, middle), among(middle, high))

    return among(0, len(numbers))


def equals(x: Any, y: Any) -> Any:
    if isinstance(x, tuple) and isinstance(y, tuple):
        return len(x) == len(y) and _weak_bool(operator.and_, map(equals, x, y), True)
    if isinstance(x, Captured) or isinstance(y, Captured):
        return identical(x, y)
    if isinstance(x, Space | Text) or isinstance(y, Space | Text):
        raise KernelTypeError("ranges and formatted strings cannot be compared in a kernel")
    return x == y


def differs(x: Any, y: Any) -> Any:
    return x != y if is_number(x) and is_number(y) else negated(equals(x, y))


def multiplied(x: Any, y: Any) -> Any:
    for items, times in ((x, y), (y, x)):
        if isinstance(items, tuple) and is_number(times) and len(items) * times > _MAX_ITEMS:
            raise KernelTypeError(
                f"this has more than {_MAX_ITEMS} items: use allocate(shape, dtype)"
            )
    return x * y


def raised(x: Any, y: Any) -> Any:
    """Python would give a complex number, or spend for ever on a huge one."""
    literal = isinstance(x, int | float) and isinstance(y, int | float)
    return power(x, y) if literal and (abs(y) > _HUGE or (x < 0 and y % 1)) else x**y


def shifted(x: Any, y: Any) -> Any:
    return scalar(x) << y if isinstance(y, int) and y > _HUGE else x << y


def store(target: Any, key: Any, value: Any) -> None:
    if not isinstance(target, View):
        raise KernelTypeError(
            f"{describe(target)} cannot be stored into: make a tensor with allocate(shape, dtype)"
        )
    target[key] = value


def contains(items: Any, x: Any) -> Any:
    if isinstance(items, str):
        return x in items
    if not isinstance(items, tuple):
        raise KernelTypeError(f"`in` needs a tuple, not {describe(items)}: compare with < or ==")
    return _weak_bool(operator.or_, (equals(x, each) for each in items), False)


def _weak_bool(combine: Callable[[Any, Any], Any], truths: Any, start: bool) -> Scalar:
    return weak(functools.reduce(combine, map(truth, truths), truth(start)))


def negated(x: Any) -> Scalar:
    return weak(~condition(x))


def identical(x: Any, y: Any) -> Any:
    """Only booleans, and what is fixed while compiling, have an identity."""
    if isinstance(x, Captured) and isinstance(y, Captured):
        raise KernelTypeError(f"{x!r} and {y!r} cannot be compared: compare strings or numbers")
    if is_number(x) and is_number(y):
        flags = [kind_of(z).dtype is BOOL for z in (x, y)]
        if not any(flags):
            raise KernelTypeError("numbers cannot be compared with `is` in a kernel: use ==")
        return weak(truth(x == y if all(flags) else False))
    if isinstance(x, View) and isinstance(y, View):
        raise KernelTypeError("tensors cannot be compared with `is` in a kernel")
    by_value = isinstance(x, ElementType | str) or isinstance(y, ElementType | str)
    return x == y if by_value else x is y


def intrinsic(callee: Any) -> Callable[..., Any] | None:
    """What to run for a call that is not to a Python helper."""
    owner = getattr(callee, "__self__", None) if not isinstance(callee, Captured) else None
    return callee if isinstance(owner, View | Scalar | tuple | str) else meaning(callee)


def check_arguments(
    name: str, signature: inspect.Signature, arguments: list[Any], keywords: dict[str, Any]
) -> inspect.BoundArguments:
    try:
        return signature.bind(*arguments, **keywords)
    except TypeError as error:
        names = (p.replace(annotation=p.empty) for p in signature.parameters.values())
        usage = f"{name}({', '.join(map(str, names))})"
        raise KernelTypeError(f"{name}(): {error}; call it as {usage}") from None


def examples(arguments: Sequence[Any]) -> list[Any]:
    """Arguments of `dtypes_of`, with a number for each dtype."""
    return [x(1) if isinstance(x, ElementType) else x for x in arguments]
