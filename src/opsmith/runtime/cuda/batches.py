"""Calls whose launches are put off, and then made together."""

from __future__ import annotations

import functools
from array import array
from collections.abc import Sequence
from typing import Any

from opsmith.backends.cuda import program as p
from opsmith.ir.dtypes import I64
from opsmith.runtime import cache
from opsmith.runtime.cuda.session import Job, Session, Stream

_MAX_BLOCKS = (1 << 31) - 1


class CannotWait(Exception):
    """A call needs its results before it ends."""


class Deferring(Session):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.jobs: list[Job] = []

    def _launch(self, job: Job) -> None:
        self.jobs.append(job)

    def _read(self, address: int, size: int) -> bytes:
        raise CannotWait

    def _allocate(self, number: int, request: p.Allocation, shape: Sequence[int]) -> int:
        if number in self._made:  # Earlier jobs would lose what it held.
            raise CannotWait
        return super()._allocate(number, request, shape)


def launch_together(stream: Stream, jobs: Sequence[Job]) -> None:
    """The jobs must not depend on each other."""
    blocks = sum(job.blocks for job in jobs)
    # A graph would copy the table again when it is replayed, from memory that is long gone.
    if len(jobs) == 1 or blocks > _MAX_BLOCKS or stream.device.is_capturing(stream.handle):
        for job in jobs:
            stream.launch(job)
        return
    programs = {(job.program.ptx, job.name): job.program for job in jobs}
    numbers = {key: number for number, key in enumerate(sorted(programs))}
    heads, records, first = array("q"), array("q"), 0
    for job in jobs:
        heads.extend((first, 2 * len(jobs) + len(records)))
        records.append(numbers[job.program.ptx, job.name])
        records += job.words
        first += job.blocks
    device, table = stream.device, heads + records
    ptx = _combined(tuple((programs[key], key[1]) for key in numbers), device.target)
    room, address = stream.empty((len(table),), I64, (0,))
    stream.held.append(room)
    device.write(address, table, stream.handle)
    device.launch(ptx, p.BATCH, blocks, array("q", (address, len(jobs))), stream.handle)


@functools.lru_cache(maxsize=256)
def _combined(routines: tuple[tuple[p.Program, str], ...], target: str) -> str:
    name = repr([p.BATCH, *((program.ptx, name) for program, name in routines)])
    for found in cache.load(name):
        return found.decode()
    from opsmith.backends.cuda.batches import generate

    ptx = generate(routines, target)
    cache.store(name, ptx.encode())
    return ptx
