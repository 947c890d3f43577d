"""How many threads kernels use, and how finely they divide their work."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable, Mapping
from numbers import Integral

from opsmith.runtime import limits

MAX_THREADS = 1024
# The least work, in simple operations on elements, that is worth a chunk of its own.
GRAIN = 16384


def set_num_threads(n: int) -> None:
    """Run later kernels on `n` threads, the calling one included.

    `n` is from 1 to 1024, and may exceed the number of processors. Results do not depend on it.
    """
    _thread_count.set(_validated(n, "the number of threads", MAX_THREADS))


def get_num_threads() -> int:
    """The number of threads that a kernel may use, the calling one included.

    Until it is set, this is OPSMITH_NUM_THREADS, or else the number of processors that the
    process's affinity, its container's CPU quota and OMP_NUM_THREADS allow.
    """
    return _thread_count.get()


def set_grain(n: int) -> None:
    """Replace `GRAIN`, so that tests can spread small inputs over threads."""
    _grain.set(_validated(n, "the grain", 1 << 48))


def attach(symbols: Mapping[str, int]) -> None:
    """Keep the newly linked runtime library's copies of the settings up to date."""
    _thread_count.attach(symbols["opsmith_thread_count"])
    _grain.attach(symbols["opsmith_grain"])


class _Setting:
    """A positive number that native code reads, and that can be set before that code is loaded."""

    def __init__(self, default: Callable[[], int]) -> None:
        self._default = default
        self._word = ctypes.c_int64()

    def get(self) -> int:
        if not self._word.value:
            default = self._default()
            # Finding the default reads files, during which another thread may have set a value.
            self._word.value = self._word.value or default
        return self._word.value

    def set(self, value: int) -> None:
        self._word.value = value

    def attach(self, address: int) -> None:
        self.get()
        word = ctypes.c_int64.from_address(address)
        word.value, self._word = self._word.value, word


def _default_thread_count() -> int:
    text = os.environ.get("OPSMITH_NUM_THREADS", "").strip()
    if not text:
        # This is how Dask, torchrun and joblib give each of their workers its share.
        share = limits.setting("OMP_NUM_THREADS") or MAX_THREADS
        return min(limits.processors(), share, MAX_THREADS)
    if not text.isdecimal():
        raise ValueError(
            f"OPSMITH_NUM_THREADS must be an integer from 1 to {MAX_THREADS}, not {text!r}"
        )
    return _validated(int(text), "OPSMITH_NUM_THREADS", MAX_THREADS)


def _validated(n: object, name: str, most: int) -> int:
    if isinstance(n, bool) or not isinstance(n, Integral):
        raise TypeError(f"{name} must be an integer, not {n!r}")
    if not 1 <= int(n) <= most:
        raise ValueError(f"{name} must be an integer from 1 to {most}, not {n}")
    return int(n)


_thread_count = _Setting(_default_thread_count)
_grain = _Setting(lambda: GRAIN)
