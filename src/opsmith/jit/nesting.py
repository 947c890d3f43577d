"""Arguments and results, which may be tuples and lists within one another."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

_NESTED = tuple, list


def flat(value: Any) -> list[Any]:
    return [x for item in value for x in flat(item)] if isinstance(value, _NESTED) else [value]


def mapped(change: Callable[[Any], Any], value: Any) -> Any:
    """The same form, with each innermost item changed."""
    if not isinstance(value, _NESTED):
        return change(value)
    return getattr(value, "_make", type(value))([mapped(change, item) for item in value])
