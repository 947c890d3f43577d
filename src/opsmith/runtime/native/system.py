"""The services that Linux and macOS, or x86-64 and AArch64, spell differently."""

from __future__ import annotations

import signal
import time

from opsmith.backends.llvm.builder import Builder
from opsmith.backends.llvm.values import Operand, Value
from opsmith.ir.dtypes import I32

_FUTEX_WAIT_PRIVATE, _FUTEX_WAKE_PRIVATE = 128, 129
_UL_COMPARE_AND_WAIT = 1
_MADV_HUGEPAGE = 14
_HUGE_PAGE = 2 << 20
_STACK_BYTES = 8 << 20
_OPAQUE_BYTES = 128  # Room for a pthread_attr_t or a sigset_t.


def status(b: Builder, name: str, *arguments: Operand) -> Value:
    """Call a C function that returns an `int`."""
    return b.call(name, *arguments, returns=I32)


def nanoseconds(b: Builder) -> Value:
    timespec = b.stack(16)
    status(b, "clock_gettime", time.CLOCK_MONOTONIC, timespec)
    return b.load(timespec) * 1_000_000_000 + b.load(timespec, 8)


def pause(b: Builder) -> None:
    """Tell the processor that this is a spin loop."""
    if b.module.target.is_x86:
        b.run("llvm.x86.sse2.pause")
    else:
        b.run("llvm.aarch64.hint", b.value(1, I32))


def sleep_while_set(b: Builder, flag: Value) -> None:
    """Sleep until `wake_if_set`, unless the word at `flag` is no longer 1. May return early.

    Unlike a condition variable, this has no lock for a descheduled thread to hold, or for a fork
    to copy.
    """
    if _is_linux(b):
        _futex(b, flag, _FUTEX_WAIT_PRIVATE)
    else:
        status(b, "__ulock_wait", _UL_COMPARE_AND_WAIT, flag, 1, 0)


def wake_if_set(b: Builder, flag: Value) -> None:
    """Clear a sleeper's flag. Of several threads that do, one makes the system call."""
    with b.when(b.acquire(flag) != 0), b.when(b.atomic("xchg", flag, 0) != 0):
        if _is_linux(b):
            _futex(b, flag, _FUTEX_WAKE_PRIVATE)
        else:
            status(b, "__ulock_wake", _UL_COMPARE_AND_WAIT, flag, 0)


def start_thread(b: Builder, function: Value, argument: Operand) -> Value:
    """Whether the system allowed it. The thread leaves signals to the others."""
    attributes, blocked, previous, thread = (b.stack(_OPAQUE_BYTES, 16) for _ in range(4))
    status(b, "pthread_attr_init", attributes)
    status(b, "pthread_attr_setstacksize", attributes, _STACK_BYTES)
    # It inherits this mask. Faults stay unblocked so that crash handlers still run.
    status(b, "sigfillset", blocked)
    for fault in (signal.SIGSEGV, signal.SIGBUS):
        status(b, "sigdelset", blocked, fault)
    status(b, "pthread_sigmask", signal.SIG_SETMASK, blocked, previous)
    started = status(b, "pthread_create", thread, attributes, function, argument) == 0
    status(b, "pthread_sigmask", signal.SIG_SETMASK, previous, 0)
    status(b, "pthread_attr_destroy", attributes)
    return started


def at_fork(b: Builder, *, before: Operand = 0, parent: Operand = 0, child: Operand = 0) -> None:
    """Have functions called around every fork, from Python or from C."""
    if "gnu" in b.module.target.triple:
        # glibc's pthread_atfork is a statically linked wrapper around this.
        status(b, "__register_atfork", before, parent, child, 0)
    else:
        status(b, "pthread_atfork", before, parent, child)


def prefer_huge_pages(b: Builder, address: Value, size: Value) -> None:
    """Ask for huge pages, where a block spans at least two."""
    if _is_linux(b):
        with b.when(size >= 2 * _HUGE_PAGE):
            start = (address + (_HUGE_PAGE - 1)) & -_HUGE_PAGE
            status(b, "madvise", start, address + size - start, _MADV_HUGEPAGE)


def _futex(b: Builder, flag: Value, operation: int) -> None:
    b.call("syscall", 202 if b.module.target.is_x86 else 98, flag, operation, 1, 0)


def _is_linux(b: Builder) -> bool:
    return "linux" in b.module.target.triple
