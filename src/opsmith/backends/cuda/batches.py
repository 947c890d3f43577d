"""One kernel that does the launches of many calls, whichever variants they belong to.

Its parameters are a table's address and the number of jobs. The table begins with two words for
each job: its first block, and the offset of its record. That is the number of its routine, followed
by the routine's parameters.
"""

from __future__ import annotations

import pickle
from collections.abc import Sequence

from opsmith.backends.cuda import hardware
from opsmith.backends.cuda.hardware import Region
from opsmith.backends.cuda.program import BATCH, Program
from opsmith.backends.llvm import machine
from opsmith.backends.llvm.records import WORD
from opsmith.backends.llvm.values import Value, select


def generate(routines: Sequence[tuple[Program, str]], target: str) -> str:
    module = hardware.new_module(target)
    with hardware.kernel(module, BATCH, 2) as b:
        table, block = Region.at(b.args[0]), hardware.block_in_launch(b)

        def word(position: Value) -> Value:
            return table.load(position * WORD, unchanging=True)

        job, left = b.variable(0), b.variable(b.args[1])
        with b.loop() as bisecting:
            bisecting.leave_if(left.get() <= 1)
            middle = job.get() + (left.get() >> 1)
            job.set(select(word(2 * middle) <= block, middle, job.get()))
            left.set(left.get() - (left.get() >> 1))
        first, record = word(2 * job.get()), word(2 * job.get() + 1)
        for number, (program, name) in enumerate(routines):
            routine = pickle.loads(program.routines)[name]
            with b.when(word(record) == number):
                parameters = [word(record + 1 + n) for n in range(1 + len(routine.names))]
                routine.emit(b, parameters, block - first)
    return machine.assembly(module)
