import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from runtime.bindings import SYMBOLS, for_each_chunk, parallel, prototype, word

from opsmith.backends.llvm import machine, target
from opsmith.backends.llvm.builder import Module
from opsmith.ir.dtypes import I64
from opsmith.runtime import library
from opsmith.runtime.native.threads import Seat

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@pytest.fixture(scope="module")
def jobs():
    module = Module(target.host())
    with module.function("count", [I64, I64], I64) as b:
        counts, chunk = b.args
        b.atomic("add", counts + 8 * chunk, 1)
        b.ret(0)
    with module.function("count_row", [I64, I64], I64) as b:
        counts, row = b.args
        b.run("opsmith_parallel", b.symbol("count"), counts + 8 * 16 * row, 16)
        b.ret(0)
    # Runs jobs of changing sizes back to back, and returns how many counts were wrong on return.
    with module.function("churn", [I64, I64], I64) as b:
        counts, rounds = b.args
        wrong = b.variable(0)
        with b.range(0, rounds) as step:
            chunks = step * 7 % 16
            b.run("opsmith_parallel", b.symbol("count"), counts, chunks)
            with b.range(0, 16) as chunk:
                ran = b.atomic("xchg", counts + 8 * chunk, 0)
                wrong.set(wrong.get() + (ran != (chunk < chunks).to(I64)).to(I64))
        b.ret(wrong.get())
    return machine.Library(machine.object_code(module), module.exports(), SYMBOLS)


def churn(jobs, rounds):
    counts = np.zeros(16, np.int64)
    return prototype(2)(jobs["churn"])(counts.ctypes.data, rounds)


def on_every_thread(function, count):
    """What `function` returns on each of `count` threads, which must all be in the job at once."""
    barrier = threading.Barrier(count, timeout=20)
    results = []

    def meet(chunk):
        barrier.wait()
        results.append(function())

    for_each_chunk(meet, count)
    assert len(results) == count
    return results


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)


def is_asleep(seat):
    return word(SYMBOLS["opsmith_seats"] + seat * Seat.size + Seat.offset_of("asleep")).value


@pytest.mark.parametrize("chunks", [-1, 0, 1, 2, 3, 7, 8, 1000, 100_003])
def test_every_chunk_runs_once(jobs, thread_count, chunks):
    counts = np.zeros(chunks + 10, np.int64)
    parallel(jobs["count"], counts.ctypes.data, chunks)
    np.testing.assert_array_equal(counts, np.arange(len(counts)) < chunks)


def test_a_job_is_complete_when_the_next_begins(jobs, thread_count):
    assert churn(jobs, 100_000) == 0


def test_workers_that_are_late_or_falling_asleep_all_join(thread_count):
    for pause in range(0, 300_000, 400):
        end = time.perf_counter_ns() + pause
        while time.perf_counter_ns() < end:
            pass
        on_every_thread(threading.get_ident, thread_count)


def test_all_threads_take_part_and_no_more(thread_count):
    team = set(on_every_thread(threading.get_ident, thread_count))
    assert len(team) == thread_count
    assert threading.get_ident() in team
    seen = set()
    for_each_chunk(lambda _: seen.add(threading.get_ident()), 500)
    assert seen <= team


@pytest.mark.parametrize("failing", [{0}, {99}, {50}, {13, 70}, set(range(40, 100))])
def test_chunks_up_to_the_first_failure_all_run(thread_count, failing):
    ran = []
    for_each_chunk(lambda chunk: ran.append(chunk) or chunk in failing, 100)
    assert len(ran) == len(set(ran))
    assert set(ran) >= set(range(min(failing) + 1))
    ran.clear()
    for_each_chunk(ran.append, 100)
    assert sorted(ran) == list(range(100))


def test_a_failure_cancels_later_chunks(thread_count):
    ran = []
    for_each_chunk(lambda chunk: ran.append(chunk) or True, 10_000)
    # After its first failure a thread can start only lower chunks: at most one from each share.
    assert 0 in ran
    assert len(ran) <= thread_count**2


def test_nested_calls(jobs, thread_count):
    counts = np.zeros((50, 16), np.int64)
    parallel(jobs["count_row"], counts.ctypes.data, len(counts))
    assert (counts == 1).all()


def test_concurrent_callers(jobs, thread_count):
    with ThreadPoolExecutor(4) as callers:
        assert list(callers.map(lambda _: churn(jobs, 30_000), range(4))) == [0] * 4


def test_the_thread_count_may_change_during_jobs(jobs, thread_settings):
    rng = np.random.default_rng(0)
    with ThreadPoolExecutor(1) as caller:
        wrong = caller.submit(churn, jobs, 100_000)
        while not wrong.done():
            thread_settings.set_num_threads(rng.integers(1, 9))
            time.sleep(0.0002)
    assert wrong.result() == 0


def test_the_caller_sleeps_until_a_slow_worker_finishes(thread_settings):
    thread_settings.set_num_threads(2)
    caller = threading.get_ident()
    on_every_thread(lambda: threading.get_ident() == caller or eventually(lambda: is_asleep(0)), 2)


@linux_only
def test_idle_workers_sleep(thread_settings):
    def state(thread):
        with open(f"/proc/self/task/{thread}/stat") as file:
            return file.read().rpartition(")")[2].split()[0]

    thread_settings.set_num_threads(7)
    workers = set(on_every_thread(threading.get_native_id, 7)) - {threading.get_native_id()}
    eventually(lambda: all(map(is_asleep, range(1, 7))))
    eventually(lambda: all(state(worker) == "S" for worker in workers))
    assert workers < set(on_every_thread(threading.get_native_id, 7))


def test_signals_go_to_the_caller(thread_settings):
    thread_settings.set_num_threads(3)
    masks = on_every_thread(lambda: signal.pthread_sigmask(signal.SIG_BLOCK, []), 3)
    assert sorted(signal.SIGINT in mask for mask in masks) == [False, True, True]
    assert not any(signal.SIGSEGV in mask for mask in masks)


def test_a_forked_child_has_a_pool_of_its_own(run_python):
    source = """
        import os, signal, threading
        from runtime.bindings import allocate, for_each_chunk, free

        def use_every_thread():
            barrier, met = threading.Barrier(3, timeout=20), []
            for_each_chunk(lambda _: met.append(barrier.wait()), 3)
            free(allocate(1 << 20))
            assert len(met) == 3

        def fork(generations):
            if not (child := os.fork()):
                signal.alarm(30)
                use_every_thread()
                if generations > 1:
                    fork(generations - 1)
                os._exit(0)
            assert os.waitpid(child, 0)[1] == 0

        fork(1)  # Before there are workers.
        use_every_thread()
        fork(2)

        inside, finish = threading.Barrier(4), threading.Event()
        hold = lambda _: (inside.wait(), finish.wait())
        caller = threading.Thread(target=for_each_chunk, args=(hold, 3), daemon=True)
        caller.start()
        inside.wait()
        fork(1)  # While another thread's job is under way.
        finish.set()
        caller.join()
        use_every_thread()
    """
    run_python(source, OPSMITH_NUM_THREADS="3")


@linux_only
def test_jobs_finish_when_no_thread_can_be_started(run_python):
    source = """
        import resource, threading
        from runtime.bindings import for_each_chunk

        with open("/proc/self/statm") as file:
            mapped = int(file.read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (mapped + (4 << 20),) * 2)  # Less than a stack.
        ran = []
        for _ in range(2):
            for_each_chunk(ran.append, 5)
        print(*sorted(ran))
    """
    assert run_python(source, OPSMITH_NUM_THREADS="4") == "0 0 1 1 2 2 3 3 4 4"


@pytest.mark.parametrize(
    ("triple", "sleep"),
    [("aarch64-unknown-linux-gnu", "syscall"), ("arm64-apple-darwin", "__ulock_wait")],
)
def test_the_library_compiles_for_other_systems(triple, sleep):
    assert sleep in machine.assembly(library.generate(target.Target(triple, "generic", "+neon")))
