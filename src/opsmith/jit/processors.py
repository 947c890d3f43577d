"""Where a call runs."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from opsmith.jit.variants import Compiled
from opsmith.runtime import foreign

if TYPE_CHECKING:
    from opsmith.jit.compiler import Scheduled
    from opsmith.jit.specialiser import Specialiser

Array = np.ndarray[Any, Any]


class Processor:
    """As it stands, the CPU."""

    stream: bytes | None = None
    """For a GPU, a `Stream` record."""

    def target(self, kernel: Specialiser) -> str:
        return kernel._target

    def schedule(self, kernel: Specialiser, arguments: tuple[Any, ...]) -> Scheduled:
        return kernel._schedule(arguments)

    def compile(self, kernel: Specialiser, scheduled: Scheduled) -> Compiled:
        from opsmith.backends.llvm.target import runnable

        return scheduled.compiled(runnable(kernel._target))

    def load(self, compiled: Compiled) -> tuple[bytes, bytes] | None:
        """For a GPU, its `Device` record and the handles of the code's launches."""
        return None

    def copy(self, array: Array) -> Array:
        return array.copy()

    def assign(self, target: Array, source: Array) -> None:
        target[...] = source
        foreign.touch(target)


CPU = Processor()
