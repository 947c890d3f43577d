"""What the threads of a team do together."""

from __future__ import annotations

from opsmith.backends.arithmetic import operate
from opsmith.backends.cpu.routine import from_word, to_word
from opsmith.backends.cuda import hardware
from opsmith.backends.cuda.hardware import Region
from opsmith.backends.llvm.records import WORD
from opsmith.backends.llvm.values import Value, minimum, select
from opsmith.ir.dtypes import I64, U32
from opsmith.ir.gpu import BLOCK, WARP

_WARPS = BLOCK // WARP


class Team:
    def __init__(self, width: Value) -> None:
        self._b, self._width = width.b, width
        self._thread = hardware.thread_in_block(width.b)
        lanes = minimum(width, WARP)
        # Teams in one warp may take different paths, so each names only its own lanes.
        self._mask = ((1 << lanes) - 1 << (self._thread & WARP - 1 & -lanes)).to(U32)
        self._totals: Region | None = None

    def wait(self) -> None:
        with self._b.branch(self._width > WARP) as (block, lanes):
            with block:
                hardware.wait_for_block(self._b)
            with lanes:
                hardware.wait_for_lanes(self._mask)

    def total(self, name: str, value: Value) -> Value:
        b, total = self._b, self._b.variable(value)
        for distance in (1 << n for n in range(WARP.bit_length() - 1)):
            with b.when(self._width > distance):
                own, is_first = total.get(), self._thread & distance == 0
                other = self._exchanged(own, distance)
                # Both take the operands in one order, since min(0.0, -0.0) depends on it.
                total.set(
                    operate(name, [select(is_first, own, other), select(is_first, other, own)])
                )
        with b.when(self._width > WARP):
            total.set(self._across_warps(name, total.get()))
        return total.get()

    def _exchanged(self, value: Value, distance: int) -> Value:
        word, found = to_word(value), self._b.value(0)
        for shift in range(0, value.dtype.bits, 32):
            part = hardware.exchange(self._mask, (word >> shift).to(U32), distance)
            found |= part.to(I64) << shift
        return from_word(found, value.dtype)

    def _across_warps(self, name: str, value: Value) -> Value:
        b = self._b
        totals = self._totals = self._totals or Region.shared(b, _WARPS * WORD)
        with b.when(self._thread & WARP - 1 == 0):
            totals.store(self._thread / WARP * WORD, to_word(value))
        hardware.wait_for_block(b)
        parts = [from_word(totals.load(warp * WORD), value.dtype) for warp in range(_WARPS)]
        hardware.wait_for_block(b)
        while len(parts) > 1:
            parts = [operate(name, parts[n : n + 2]) for n in range(0, len(parts), 2)]
        return parts[0]
