"""Faults that users of other kernel compilers have met."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from language.agreement import check, check_raises

from opsmith import kernel
from opsmith.language import output_tensor, parallel

REPEATS = [1, 259]


@pytest.mark.parametrize("repeats", REPEATS)
def test_no_race_on_a_shared_cell(repeats, thread_count):
    @kernel
    def histogram(k):
        h = output_tensor(2, "int64")
        for i in parallel(len(k)):
            h[k[i]] += 1
        return h

    check(histogram, np.tile([0, 1, 0, 0], repeats), gives=np.array([3, 1]) * repeats)


@kernel
def successor(d, s):
    for i in parallel(len(s)):
        d[i] = s[i] + 1


@pytest.mark.parametrize("n", [5, 1037])
def test_overlapping_arguments(n, thread_count):
    for run in (successor, successor.interpret):
        a = np.zeros(n, int)
        run(np.zeros(n - 1, int), a[:-1])
        run(a[1:], a[:-1])
        assert a.tolist() == list(range(n))
        run(a, a)
        run(a[:-1], a[1:])
        assert a.tolist() == [*range(3, n + 2), n]
        cell = np.lib.stride_tricks.as_strided(np.zeros(1, int), (n,), (0,))
        run(cell, cell)
        assert cell[0] == n


@pytest.mark.parametrize("repeats", REPEATS)
def test_an_error_on_a_worker_is_raised(repeats, thread_count):
    @kernel
    def gather(a, k):
        out = output_tensor(k.shape, a.dtype)
        for i in parallel(len(k)):
            out[i] = a[k[i]]
        return out

    k = np.array([0, 1, 2] * repeats + [3])
    check_raises(gather, np.ones(3), k, error=IndexError, match="index 3 ")
    k[len(k) // 2] = 7
    check_raises(gather, np.ones(3), k, error=IndexError, match="index 7 ")


@pytest.mark.parametrize("repeats", REPEATS)
def test_division_floors_and_bytes_wrap(repeats, thread_count):
    @kernel
    def compute(x, y, u):
        out = output_tensor((3, len(x)), x.dtype)
        for i in range(len(x)):
            out[0, i], out[1, i] = x[i] // y[i], x[i] % y[i]
            out[2, i] = u[i] * u[i ^ 1]
        return out

    x, y, u = (np.tile(v, repeats) for v in ([-7, 7], [2, -2], np.uint8([200, 130])))
    check(compute, x, y, u, gives=np.tile([[-4, -4], [1, -1], [144, 144]], repeats))


def test_offsets_beyond_32_bits():
    @kernel
    def mark(a, rows):
        for j in range(a.shape[1]):
            a[rows[0], j] += 1
        return a[-1, -1]

    a = np.zeros((50000, 50000), np.uint8)  # Pages that are never touched take no memory.
    assert (mark(a, np.int32([49999])), mark.interpret(a[:, :3], np.uint16([49999]))) == (1, 2)
    assert a.reshape(-1)[2499949999:2499950005].tolist() == [0, 2, 2, 2, 1, 1]


def test_an_accumulator_is_wide(thread_count):
    @kernel
    def total(image):
        s = 0
        for i in range(len(image)):
            s += image[i]
        return s

    check(total, np.full(1000, 200, np.uint8), gives=np.int64(200000))


def test_read_only_arguments():
    @kernel
    def both(first, second):
        first[0] = 1
        second[0] = 1

    fixed, free = np.frombuffer(bytes(8 * 37), int), np.zeros(37, int)
    check_raises(both, free, fixed, error=ValueError, match="second is read-only")
    assert not free.any()
    assert not fixed.any()
    successor(free, fixed)
    assert free.all()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_fork_and_concurrent_callers(thread_count):
    fresh, s = kernel(successor), np.arange(100_003)

    def right(_=None):
        fresh(d := np.zeros_like(s), s)
        return (d == s + 1).all()

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(right, range(40)))
    if (child := os.fork()) == 0:
        try:
            os._exit(0 if right() else 1)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
