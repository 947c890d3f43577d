"""An emulated GPU's threads and memory, as native code.

Blocks run one after another. A team runs as far as it can before the next one starts, which is as
far out of step as a GPU may be. Every access is checked for bounds, alignment and data races.
"""

import ctypes
import enum
import functools

from opsmith.backends.llvm import machine
from opsmith.backends.llvm.builder import Module
from opsmith.backends.llvm.records import WORD, Field, Record
from opsmith.backends.llvm.target import host
from opsmith.backends.llvm.values import intrinsic, select, trailing_zeros
from opsmith.ir.dtypes import I64, U8
from opsmith.ir.gpu import BLOCK, WARP

FRAME_BYTES = 1 << 16
SLOTS = 1 << 16
OFFSET_BITS = 36
BASE = 1 << 60
"""Addresses have this, a region's slot and an offset. The host would fault on them."""
DONE = -1
_THREAD_BITS = 24


class Fault(enum.IntEnum):
    OUT_OF_BOUNDS = 1
    MISALIGNED = 2
    DATA_RACE = 3
    UNSET_SHARED_MEMORY = 4
    DEADLOCK = 5
    BAD_LANES = 6


class Access(enum.IntEnum):
    LOAD = 0
    STORE = 1
    ATOMIC = 2


class Region(Record):
    data = Field()
    length = Field()
    stamps = Field()  # For each byte, when and by whom it was last stored, and last loaded.
    is_shared = Field()


class Thread(Record):
    site = Field()  # Where it waits, or DONE.
    mask = Field()  # The lanes that it waits for, or 0 for the block.
    distance = Field()  # Of a shuffle, or 0 for a barrier.
    value = Field()
    result = Field()
    met_block = Field()  # The clock at its last barrier of each kind.
    met_lanes = Field()
    lanes_met = Field()


class State(Record):
    fault = Field()
    clock = Field()
    launch_start = Field()
    block_start = Field()
    block = Field()
    spare = Field(4)  # What a faulty access reaches instead.
    threads = Field(BLOCK * Thread.size // WORD)
    regions = Field(SLOTS * Region.size // WORD)

    def thread(self, number):
        return Thread(self.address_of("threads") + number * Thread.size)

    def require(self, holds, fault):
        with holds.b.when(~holds & (self.fault == 0)):
            self.fault = int(fault)


@functools.cache
def library():
    module = Module(host())
    module.storage("state", State.size)
    module.storage("incoming", 16)  # What a store is about to write.
    module.storage("frames", BLOCK * FRAME_BYTES)
    for function, parameters in [(reach, 4), (wait, 5), (received, 1), (launch, 5)]:
        with module.function(function.__name__, [I64] * parameters, I64) as b:
            function(b, State(b.symbol("state")), *b.args)
            b.ret(0)
    return machine.Library(machine.object_code(module), module.exports(), {})


def set_region(slot, *fields):
    address = library()["state"] + State.offset_of("regions") + slot * Region.size
    (ctypes.c_int64 * len(fields)).from_address(address)[:] = fields


def run(kernel, resume, parameters, blocks, backwards):
    """The first fault, if there was one."""
    call = ctypes.PYFUNCTYPE(None, *[ctypes.c_int64] * 5)(library()["launch"])
    call(kernel, resume, parameters, blocks, backwards)
    fault = ctypes.c_int64.from_address(library()["state"]).value
    return Fault(fault) if fault else None


def reach(b, state, number, address, size, access):
    """The host's address for a thread's access."""
    slot, offset = address - BASE >> OFFSET_BITS, address & (1 << OFFSET_BITS) - 1
    region = Region(state.address_of("regions") + (slot & SLOTS - 1) * Region.size)
    inside = (slot >= 0) & (slot < SLOTS) & (offset + size <= region.length)
    state.require(inside, Fault.OUT_OF_BOUNDS)
    state.require(offset % size == 0, Fault.MISALIGNED)
    with b.when(state.fault != 0):
        b.ret(state.address_of("spare"))
    own, me = state.thread(number), state.block * BLOCK + number & (1 << _THREAD_BITS) - 1
    start = select(region.is_shared == 0, state.launch_start, state.block_start)

    def is_ordered(stamp):
        time, other = stamp >> _THREAD_BITS, stamp & (1 << _THREAD_BITS) - 1
        in_block = (other / BLOCK == me / BLOCK) & (time < own.met_block)
        in_team = (other / WARP == me / WARP) & (own.lanes_met >> other % WARP & 1 != 0)
        return (time < start) | (other == me) | in_block | (in_team & (time < own.met_lanes))

    with b.when(access != Access.ATOMIC), b.range(offset, offset + size) as byte:
        stamps, is_load = region.stamps + byte * 2 * WORD, access == Access.LOAD
        stored, loaded = b.load(stamps), b.load(stamps, WORD)
        # Several threads may set a flag to one value.
        old, new = b.load(region.data, byte, U8), b.load(b.symbol("incoming"), byte - offset, U8)
        is_safe = is_ordered(stored) | (~is_load & (old == new))
        state.require(is_safe & (is_load | is_ordered(loaded)), Fault.DATA_RACE)
        is_set = (region.is_shared == 0) | ~is_load | (stored >> _THREAD_BITS >= start)
        state.require(is_set, Fault.UNSET_SHARED_MEMORY)
        # Another thread's load is the one to remember, until a barrier has ordered it.
        with b.when(~is_load | is_ordered(loaded)):
            b.store(stamps, is_load.to(I64) * WORD, state.clock << _THREAD_BITS | me)
    b.ret(region.data + offset)


def wait(b, state, number, *what):
    thread = state.thread(number)
    thread.site, thread.mask, thread.value, thread.distance = what


def received(b, state, number):
    b.ret(state.thread(number).result)


def launch(b, state, kernel, resume, parameters, blocks, backwards):
    def ordered(count, step):
        return select(backwards == 0, step, count - 1 - step)

    def frame(number):
        return b.symbol("frames") + number * FRAME_BYTES

    def tick():
        state.clock += 1
        return state.clock

    state.fault, state.launch_start = 0, tick()
    with b.range(0, blocks) as block, b.when(state.fault == 0):
        state.block, state.block_start = ordered(blocks, block), tick()
        with b.range(0, BLOCK) as step:
            number = ordered(BLOCK, step)
            b.call(kernel, parameters, frame(number), number, state.block)
        with b.loop() as running:
            moved, waiting = b.variable(0), b.variable(0)
            with b.range(0, BLOCK) as step, b.loop() as stuck:
                first = ordered(BLOCK, step)
                stuck.leave_if((state.thread(first).site == DONE) | (state.fault != 0))
                waiting.set(1)
                count = _party(b, state, first, stuck)
                _release(b, state, first, count, tick())
                with b.range(0, count) as member:
                    b.run(resume, frame(first + ordered(count, member)))
                moved.set(1)
            state.require((moved.get() != 0) | (waiting.get() == 0), Fault.DEADLOCK)
            running.leave_if(moved.get() == 0)


def _party(b, state, first, stuck):
    """How many threads, from this one on, wait for each other at one site."""
    leader = state.thread(first)
    site, mask = leader.site, leader.mask
    count = select(mask == 0, BLOCK, intrinsic("ctpop", mask))
    state.require((mask == 0) | (mask >> first % WARP & 1 != 0), Fault.BAD_LANES)
    stuck.leave_if(select(mask == 0, first != 0, trailing_zeros(mask) != first % WARP))
    with b.range(first, first + count) as number:
        stuck.leave_if((state.thread(number).site != site) | (state.thread(number).mask != mask))
    return count


def _release(b, state, first, count, time):
    with b.range(first, first + count) as number:
        thread = state.thread(number)
        source = number ^ thread.distance
        state.require((source >= first) & (source < first + count), Fault.BAD_LANES)
        thread.result = state.thread(source).value
        with b.when(thread.mask == 0):
            thread.met_block = time
        with b.when((thread.mask != 0) & (thread.distance == 0)):
            thread.met_lanes, thread.lanes_met = time, thread.mask
