"""The thread pool.

`opsmith_parallel(function, env, chunks)` calls `function(env, chunk)` for each chunk below `chunks`
(less than 2**31), and returns when all have finished. Once a chunk returns nonzero, higher ones
that have not started are skipped, and lower ones still run.

Each thread has a seat, the caller's being the first. The caller deals every seat a contiguous share
of the chunks. A thread claims chunks from its own seat and then from the others. Claiming is the
only way to join a job, so the caller never waits for a thread that holds no chunk. Shares bear
their job's number: a thread that is late for one job must not slip into the next without first
waking the threads that depend on it.
"""

from __future__ import annotations

from opsmith.backends.llvm.builder import Builder, Module
from opsmith.backends.llvm.records import WORD, Field, Record
from opsmith.backends.llvm.values import Operand, Value, minimum, select
from opsmith.ir.dtypes import BOOL, I64
from opsmith.runtime.native import interrupts, system
from opsmith.runtime.native.system import status
from opsmith.runtime.threads import MAX_THREADS

_SPIN_NANOSECONDS = 100_000
_GREEDY_NANOSECONDS = 10_000
_RETRY_NANOSECONDS = 1_000_000_000
_PAUSES_PER_CLOCK_READING = 64
_NO_FAILURE = 1 << 62
_LOW_HALF = 0xFFFF_FFFF


class Pool(Record):
    # Only the caller that holds `busy` touches this cache line.
    busy = Field()
    workers = Field()
    jobs = Field()
    retry_time = Field(13)
    # Every thread reads this one, and it is written only after a failure.
    first_failure = Field(16)


class Seat(Record):
    # One cache line brings a spinning worker all that it needs to start.
    share = Field()  # The job's number in the high half, and the chunks left in the low.
    end = Field()
    function = Field()
    env = Field()
    team = Field()
    # What the thread waits on: a worker's latest job, or the chunks that others ran for the caller.
    news = Field(3)
    asleep = Field(8)


def define(module: Module) -> None:
    module.storage("opsmith_thread_count", WORD)
    module.storage("opsmith_grain", WORD)
    module.storage("opsmith_pool", Pool.size)
    module.storage("opsmith_seats", MAX_THREADS * Seat.size)
    with module.function("threads.wait", [I64, I64], I64, exported=False, inline=False) as b:
        _wait(b, *b.args)
    with module.function("threads.wake", [I64], exported=False, inline=False) as b:
        _wake(b, *b.args)
    with module.function("threads.work", [I64, I64], I64, exported=False, inline=False) as b:
        _work(b, *b.args)
    with module.function("threads.serve", [I64], I64, exported=False) as b:
        _serve(b, *b.args)
    with module.function("threads.hire", [I64], exported=False, inline=False) as b:
        _hire(b, *b.args)
    with module.function("opsmith_parallel", [I64, I64, I64], inline=False) as b:
        _parallel(b, *b.args)
    with module.function("threads.forget", [], exported=False) as b:
        _forget(b)
    with module.function("opsmith_initialise_threads", []) as b:
        system.at_fork(b, child=b.symbol("threads.forget"))


def _parallel(b: Builder, function: Value, env: Value, chunks: Value) -> None:
    pool = _pool(b)
    wanted = minimum(_thread_count(b), chunks)
    with b.block() as alone:
        alone.leave_if(wanted < 2)
        alone.leave_if(b.atomic("xchg", pool.address_of("busy"), 1) != 0)
        with b.when(pool.workers + 1 < wanted, likely=False):
            b.run("threads.hire", wanted - 1)
        with b.when(pool.first_failure != _NO_FAILURE, likely=False):
            pool.first_failure = _NO_FAILURE
        news = b.variable(b.acquire(_seat(b, 0).address_of("news")))
        goal = news.get() + chunks
        pool.jobs = job = pool.jobs + 1
        _deal(b, job, function, env, chunks, minimum(wanted, pool.workers + 1))
        goal -= b.call("threads.work", 0, job)
        with b.loop() as waiting:
            waiting.leave_if(news.get() == goal)
            news.set(b.call("threads.wait", 0, news.get()))
        b.release(pool.address_of("busy"), 0)
        b.ret()
    with b.range(0, chunks) as chunk, b.when(b.call(function, env, chunk) != 0):
        b.ret()


def _deal(b: Builder, job: Value, function: Value, env: Value, chunks: Value, team: Value) -> None:
    """Fill the seats from the last, so that those a thread will wake are ready before its own."""
    with b.range(0, team) as step:
        index = team - 1 - step
        seat = _seat(b, index)
        seat.function, seat.env = function, env
        b.release(seat.address_of("team"), team)
        start, end = chunks * index / team, chunks * (index + 1) / team
        seat.end = end
        b.release(seat.address_of("share"), job << 32 | end - start)
        with b.when(index != 0):
            b.release(seat.address_of("news"), job)


def _work(b: Builder, index: Value, job: Value) -> None:
    """Run a job's chunks until none is left to claim. For the caller, returns how many it ran."""
    team = b.acquire(_seat(b, index).address_of("team"))
    # Waking takes a system call, so the threads wake each other as a binary tree.
    b.fence()
    with b.range(2 * index + 1, minimum(2 * index + 3, team)) as child:
        b.run("threads.wake", child)
    total = b.variable(0)
    with b.range(index, index + team) as position:
        count = _drain(b, _seat(b, select(position < team, position, position - team)), job)
        total.set(total.get() + count)
        with b.when((index != 0) & (count != 0)):
            b.atomic("add", _seat(b, 0).address_of("news"), count)
            b.fence()
            b.run("threads.wake", 0)
    b.ret(total.get())


def _drain(b: Builder, seat: Seat, job: Value) -> Value:
    """Claim and run what is left of a share, and count the chunks claimed."""
    first_failure = _pool(b).address_of("first_failure")
    count = b.variable(0)
    with b.loop() as claiming:
        share = b.acquire(seat.address_of("share"))
        left = share & _LOW_HALF
        claiming.leave_if((left == 0) | (share - left != job << 32))
        with b.when(_replace(b, seat.address_of("share"), share, share - 1), likely=True):
            # The job cannot end before this chunk is counted, so the seat now holds still.
            chunk = seat.end - left
            with (
                b.when(chunk < b.acquire(first_failure)),
                b.when(b.call(seat.function, seat.env, chunk) != 0, likely=False),
            ):
                b.atomic("min", first_failure, chunk)
            count.set(count.get() + 1)
            claiming.leave_if(left == 1)
    return count.get()


def _serve(b: Builder, index: Value) -> None:
    """A worker's life."""
    seen = b.variable(0)
    with b.loop():
        seen.set(b.call("threads.wait", index, seen.get()))
        # The pool may have shrunk since this worker was called.
        with b.when(index < _thread_count(b)):
            b.call("threads.work", index, seen.get())


def _wait(b: Builder, index: Value, seen: Value) -> None:
    """Spin and then sleep until a seat's news differs from `seen`, and return it."""
    seat = _seat(b, index)

    def return_any_news() -> None:
        news = b.acquire(seat.address_of("news"))
        with b.when(news != seen):
            b.ret(news)

    began = b.variable(0)
    with b.loop() as spinning:
        with b.range(0, _PAUSES_PER_CLOCK_READING):
            return_any_news()
            system.pause(b)
        now = system.nanoseconds(b)
        began.set(select(began.get() == 0, now, began.get()))
        spinning.leave_if(now - began.get() > _SPIN_NANOSECONDS)
        # An idle worker gives way to whoever shares its processor. The caller has a result to
        # deliver, and yielding could cost it a whole time slice.
        with b.when((index != 0) & (now - began.get() > _GREEDY_NANOSECONDS)):
            status(b, "sched_yield")
    asleep = seat.address_of("asleep")
    with b.loop():
        # With a fence on each side, either this thread sees the news or the waker sees the flag.
        b.release(asleep, 1)
        b.fence()
        with b.when(b.acquire(seat.address_of("news")) == seen):
            system.sleep_while_set(b, asleep)
        b.release(asleep, 0)
        return_any_news()
        interrupts.poll_while_waiting(b)


def _wake(b: Builder, index: Value) -> None:
    """Wake a seat's thread if it sleeps. A fence must separate this from the news."""
    system.wake_if_set(b, _seat(b, index).address_of("asleep"))


def _hire(b: Builder, workers: Value) -> None:
    """Start workers until there are enough. If the system refuses, do without for a while."""
    pool = _pool(b)
    now = system.nanoseconds(b)
    with b.when(now < pool.retry_time):
        b.ret()
    with b.block() as hiring, b.range(pool.workers + 1, workers + 1) as index:
        with b.when(~system.start_thread(b, b.symbol("threads.serve"), index)):
            pool.retry_time = now + _RETRY_NANOSECONDS
            hiring.leave()
        pool.workers = index


def _forget(b: Builder) -> None:
    """A forked child has none of the workers, nor the caller of any job under way."""
    pool = _pool(b)
    b.call("memset", _seat(b, 0).address, 0, (pool.workers + 1) * Seat.size)
    b.call("memset", pool.address, 0, Pool.size)


def _pool(b: Builder) -> Pool:
    return Pool(b.symbol("opsmith_pool"))


def _seat(b: Builder, index: Operand) -> Seat:
    return Seat(b.symbol("opsmith_seats") + index * Seat.size)


def _thread_count(b: Builder) -> Value:
    return b.acquire(b.symbol("opsmith_thread_count"))


def _replace(b: Builder, address: Value, old: Value, new: Value) -> Value:
    """In one step, write `new` to a word if it still holds `old`, and tell whether it did."""
    outcome = b.raw.cmpxchg(b.pointer(address), old.raw, new.raw, "seq_cst")
    return Value(b, b.raw.extract_value(outcome, 1), BOOL)
