"""What Python has worked out for earlier calls. It holds until some memory is freed or unmapped."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, TypeVar

_T = TypeVar("_T")
_MAX_BYTES = 32 << 20
_BYTES_PER_OBJECT = 800

known: dict[Hashable, Any] = {}
era = 0
"""It changes when all is forgotten, which even a finaliser in the middle of a call can cause."""
_bytes = 0


def remember(key: Hashable, value: _T, tensors: int = 0) -> _T:
    """`tensors` is how many the value refers to."""
    global _bytes
    if _bytes >= _MAX_BYTES:
        forget()
    known[key] = value
    _bytes += _BYTES_PER_OBJECT * (1 + tensors) + (len(key) if isinstance(key, bytes) else 0)
    return value


def forget() -> None:
    global _bytes, era
    _bytes, era = 0, era + 1
    known.clear()
