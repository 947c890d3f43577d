"""The emulator notices the mistakes that it is there to notice."""

from array import array

import numpy as np
import pytest
from cuda import emulator

from opsmith.backends.cuda import hardware
from opsmith.backends.cuda.hardware import Region
from opsmith.backends.cuda.program import Program
from opsmith.backends.llvm import machine
from opsmith.ir.dtypes import U32
from opsmith.ir.gpu import BLOCK
from opsmith.runtime.cuda import driver


def data_race(b, cells, thread):
    cells.store(thread * 8, cells.load((thread ^ 1) * 8))


def out_of_bounds(b, cells, thread):
    cells.store(thread * 8 + 8, thread)


def misaligned(b, cells, thread):
    cells.store(4, thread)


def unset_shared_memory(b, cells, thread):
    cells.store(thread * 8, Region.shared(b, 8).load(0))


def deadlock(b, cells, thread):
    with b.when(thread != 7):
        hardware.wait_for_block(b)


def bad_lanes(b, cells, thread):
    hardware.exchange((1 << thread % 32).to(U32), thread.to(U32), 1)


def test_faults(emulated):
    mistakes = data_race, out_of_bounds, misaligned, unset_shared_memory, deadlock, bad_lanes
    module, memory, device = hardware.new_module("sm_90"), emulator.Memory(2048), driver.device(0)
    for mistake in mistakes:
        with hardware.kernel(module, mistake.__name__, 1) as b:
            mistake(b, Region.at(b.args[0]), hardware.thread_in_block(b))
    program = Program(machine.assembly(module), tuple(each.__name__ for each in mistakes))
    parameter = np.int64([memory.address])
    pointers = np.int64([parameter.ctypes.data])
    with device:
        for name, kernel in zip(program.launches, array("q", device.load(program)), strict=True):
            with pytest.raises(AssertionError, match=name.upper()):
                launch = kernel, 1, 1, 1, BLOCK, 1, 1, 0, 0, pointers.ctypes.data, 0
                emulated.bindings.cuLaunchKernel(*launch)
