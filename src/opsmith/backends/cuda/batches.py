"""A kernel that does the same launch for many calls, as those of a list.

Its one parameter is a table: the number of jobs, then for each its first block and its parameters.
"""

from __future__ import annotations

from opsmith.backends.cuda import hardware
from opsmith.backends.cuda.device import DeviceRoutine
from opsmith.backends.llvm.builder import Module
from opsmith.backends.llvm.records import WORD
from opsmith.backends.llvm.values import Value, select


def define(module: Module, name: str, routine: DeviceRoutine) -> None:
    with hardware.kernel_of_table(module, name) as (b, table):
        block, count = hardware.block_in_launch(b), routine.parameters

        def word(job: Value, position: int) -> Value:
            return table.load((1 + job * (1 + count) + position) * WORD)

        job, left = b.variable(0), b.variable(table.load(0))
        with b.loop() as bisecting:
            bisecting.leave_if(left.get() <= 1)
            middle = job.get() + (left.get() >> 1)
            job.set(select(word(middle, 0) <= block, middle, job.get()))
            left.set(left.get() - (left.get() >> 1))
        first, *parameters = (word(job.get(), n) for n in range(1 + count))
        routine.emit(b, parameters, block - first)
