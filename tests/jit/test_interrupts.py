import signal
import threading

import numpy as np
import pytest
from numpy._core.multiarray import get_handler_name

import opsmith
from opsmith.jit.lists import ListKernel


class Stop(Exception):
    pass


def endless(x):
    while x[0] >= 0:
        x[1] += 1


def endless_on_the_last_thread(x):
    for i in range(len(x)):
        while x[i] == len(x) - 1:
            x[i] = abs(x[i])


def long_sum(x):
    total = 0
    for i in range(len(x) << 50):
        total += i % 7
    return total


def long_recurrence(x):
    for _ in range(len(x) << 40):
        for i in range(1, len(x)):
            x[i] = x[i - 1] * 3 + 1


@pytest.fixture
def on_signal():
    """Have a function handle a signal that comes a moment after this is called."""
    before = signal.getsignal(signal.SIGUSR1)

    def arrange(handler):
        signal.signal(signal.SIGUSR1, lambda *_: handler())
        threading.Timer(0.05, signal.pthread_kill, (threading.get_ident(), signal.SIGUSR1)).start()

    yield arrange
    signal.signal(signal.SIGUSR1, before)


def stop():
    raise Stop


@pytest.mark.parametrize(
    "function", [endless, endless_on_the_last_thread, long_sum, long_recurrence]
)
def test_a_handler_that_raises_stops_the_kernel(function, thread_count, on_signal):
    kernel, x = opsmith.kernel(function), np.arange(1000)
    kernel.rehearse(x)
    on_signal(stop)
    with pytest.raises(Stop):
        kernel(x)
    assert opsmith.sum(np.ones(100_000, np.int64)) == 100_000


def test_a_call_on_lists_is_stopped_and_not_made_again(on_signal):
    kernel, x = ListKernel(long_sum), [np.arange(1000)] * 9
    kernel.rehearse(x)
    on_signal(stop)
    with pytest.raises(Stop):
        kernel(x)
    assert get_handler_name() == "default_allocator"


def test_a_handler_that_returns_lets_the_kernel_go_on(on_signal):
    kernel, x, seen = opsmith.kernel(long_recurrence), np.arange(1000), []
    kernel.rehearse(x)

    def first():
        seen.append(opsmith.sum(np.ones(1 << 22, np.int64)))
        on_signal(stop)

    on_signal(first)
    with pytest.raises(Stop):
        kernel(x)
    assert seen == [1 << 22]


@pytest.mark.parametrize("row", [(1,), (40,)])
def test_one_pass_through_a_huge_broadcast_is_stopped(row, on_signal):
    x = np.broadcast_to(np.ones(row, np.float32), (1 << 47, *row))
    opsmith.sum.rehearse(x, 0)
    on_signal(stop)
    with pytest.raises(Stop):
        opsmith.sum(x, 0)


def test_a_pass_that_is_cut_into_runs_is_whole():
    count = (1 << 27) + 5
    assert opsmith.sum(np.broadcast_to(np.int8(3), count)) == 3 * count
