"""Running Python's signal handlers during a long kernel, so that Ctrl-C stops it.

While the main thread is in such a kernel, a clock sets `opsmith_tick` ten times a second. Long
loops look at it, and call `opsmith_poll(frame)` when it is set. The main thread then runs any
handlers. Only if one raises does the kernel fail, so a handler that returns loses no work.
"""

from __future__ import annotations

from opsmith.backends.cpu.frame import INTERRUPTED, REHEARSAL, Frame
from opsmith.backends.llvm.builder import Builder, Module
from opsmith.backends.llvm.records import WORD, Field, Record
from opsmith.backends.llvm.values import Value
from opsmith.ir.dtypes import BOOL, I32, I64
from opsmith.runtime.native import system
from opsmith.runtime.native.queue import Queue
from opsmith.runtime.native.system import status

_TICK_MICROSECONDS = 100_000


class Clock(Record):
    main_thread = Field()  # Python writes this first word.
    frame = Field()  # Of the kernel that the main thread is running without Python's lock.
    wanted = Field()
    asleep = Field()
    started = Field()


def define(module: Module) -> None:
    module.storage("opsmith_clock", Clock.size)
    module.storage("opsmith_tick", WORD)
    with module.function("interrupts.tick", [I64], I64, exported=False) as b:
        _tick(b)
    with module.function("interrupts.watch", [I64], exported=False, inline=False) as b:
        _watch(b, Frame(b.args[0]))
    with module.function("opsmith_poll", [I64], BOOL, inline=False) as b:
        _poll(b, Frame(b.args[0]))
    with module.function("interrupts.forget", [], exported=False) as b:
        clock = _clock(b)
        clock.main_thread = b.call("pthread_self")
        clock.frame = clock.asleep = clock.started = 0
    with module.function("opsmith_initialise_interrupts", []) as b:
        system.at_fork(b, child=b.symbol("interrupts.forget"))


def unlock(frame: Frame) -> None:
    b = frame.address.b
    frame.thread_state = b.call("PyEval_SaveThread")
    with b.when(_is_main(b)):
        b.run("interrupts.watch", frame.address)


def relock(frame: Frame) -> None:
    b = frame.address.b
    with b.when(frame.thread_state != 0, likely=False):
        with b.when(_clock(b).frame == frame.address):
            _clock(b).frame = 0
        b.run("PyEval_RestoreThread", frame.thread_state)
        frame.thread_state = 0


def take_error(frame: Frame) -> None:
    """Fail with the error that Python has set, whatever else fails."""
    b = frame.address.b
    b.run("PyErr_Fetch", *(frame.address_of("raised") + n * WORD for n in range(3)))
    b.run("opsmith_fail", frame.address, -1, INTERRUPTED, frame.address, 0)


def reraise(frame: Frame) -> None:
    b = frame.address.b
    with b.when(frame.failure == INTERRUPTED, likely=False):
        parts = (b.load(frame.address_of("raised"), n * WORD) for n in range(3))
        b.run("PyErr_Restore", *parts)
        with b.when(frame.queue > REHEARSAL):
            Queue(frame.queue).interrupted = 1


def poll_while_waiting(b: Builder) -> None:
    """For a caller that waits for the pool, and so runs no loop of its own."""
    with b.when(_is_main(b) & (_clock(b).frame != 0)):
        b.call("opsmith_poll", _clock(b).frame, returns=BOOL)


def _watch(b: Builder, frame: Frame) -> None:
    clock = _clock(b)
    clock.frame = frame.address
    b.release(b.symbol("opsmith_tick"), 0)
    b.atomic("xchg", clock.address_of("wanted"), 1)
    system.wake_if_set(b, clock.address_of("asleep"))
    with b.when(clock.started == 0, likely=False):
        clock.started = system.start_thread(b, b.symbol("interrupts.tick"), 0).to(I64)


def _tick(b: Builder) -> None:
    """The clock sleeps for good once a tick has passed with no long kernel."""
    clock = _clock(b)
    wanted, asleep = clock.address_of("wanted"), clock.address_of("asleep")
    with b.loop():
        status(b, "usleep", b.value(_TICK_MICROSECONDS, I32))
        is_watching = b.acquire(clock.address_of("frame")) != 0
        b.release(b.symbol("opsmith_tick"), is_watching.to(I64))
        b.fence()
        with b.when(is_watching):
            b.run("threads.wake", 0)
        with b.when((b.atomic("xchg", wanted, 0) == 0) & ~is_watching):
            b.atomic("xchg", asleep, 1)
            with b.when(b.acquire(wanted) == 0):
                system.sleep_while_set(b, asleep)
            b.release(asleep, 0)


def _poll(b: Builder, frame: Frame) -> None:
    """Whether to stop. The frame of deferred work is gone, so only the watched one is read."""
    watched = b.acquire(_clock(b).address_of("frame"))
    with b.when(watched == 0):
        b.release(b.symbol("opsmith_tick"), 0)
    with b.when(watched != frame.address):
        b.ret(False)
    with b.when(_is_main(b) & (frame.failure != INTERRUPTED)):
        relock(frame)
        raised = status(b, "PyErr_CheckSignals") != 0
        with b.when(raised):
            take_error(frame)
        unlock(frame)
        b.release(b.symbol("opsmith_tick"), raised.to(I64))
    b.ret(b.acquire(frame.address_of("failure")) == INTERRUPTED)


def _is_main(b: Builder) -> Value:
    return b.call("pthread_self") == _clock(b).main_thread


def _clock(b: Builder) -> Clock:
    return Clock(b.symbol("opsmith_clock"))
