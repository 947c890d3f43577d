"""Work that kernels have put off, so that a whole list of calls takes one launch.

`opsmith_defer(queue, function, record, bytes, chunks, cost)` takes what `opsmith_parallel` would,
and copies the record. The launch is cut by cost, wherever the cuts fall among the jobs.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from opsmith.analysis.work import LONG, PER_GRAIN
from opsmith.backends.cpu.frame import BEYOND_CACHE, Environment
from opsmith.backends.llvm.builder import Builder, Module
from opsmith.backends.llvm.records import WORD, Field, Record
from opsmith.backends.llvm.values import Operand, Value, maximum, minimum
from opsmith.ir.dtypes import I64

_MAX_CUTS = 256
_FIRST_BYTES = 1024
_COST_OF_A_CALL = 256
_BEYOND_CACHE = 3 * BEYOND_CACHE
"""A simple map costs about three units for each byte that it stores."""


class Buffer(Record):
    """Bytes that grow. After a failure to grow, `capacity` is negative."""

    data = Field()
    used = Field()
    capacity = Field()

    def start(self) -> None:
        self.data = self.used = self.capacity = 0

    def extend(self, size: Operand) -> Value:
        """The address of some new bytes, or 0."""
        return self.address.b.call("opsmith_extend", self.address, size)

    def free(self) -> None:
        self.address.b.run("free", self.data)


class Queue(Record):
    _jobs = Field(Buffer.size // WORD)
    cost = Field()
    cost_per_cut = Field()
    interrupted = Field()  # Whether a call failed through no fault of its arguments.
    cuts = Field(_MAX_CUTS)  # The first job of each.

    @property
    def jobs(self) -> Buffer:
        return Buffer(self.address)

    def start(self) -> None:
        self.jobs.start()
        self.cost = self.interrupted = 0

    @contextmanager
    def each_job(self, first: Value) -> Iterator[Job]:
        b = first.b
        place = b.variable(first)
        with b.loop() as jobs:
            jobs.leave_if((job := Job(place.get())).address == self.jobs.data + self.jobs.used)
            yield job
            place.set(job.address + job.bytes)


class Job(Record):
    """Followed by the record that its function reads."""

    bytes = Field()
    function = Field()
    chunks = Field()
    cost_before = Field()
    cost_per_chunk = Field()

    @property
    def record(self) -> Value:
        return self.address + Job.size


def define(module: Module) -> None:
    with module.function("opsmith_extend", [I64, I64], I64) as b:
        _extend(b, Buffer(b.args[0]), b.args[1])
    with module.function("opsmith_defer", [I64] * 6) as b:
        _defer(b, Queue(b.args[0]), *b.args[1:])
    with module.function("queue.cut", [I64, I64], I64, exported=False) as b:
        _run_cut(b, Queue(b.args[0]), b.args[1])


def launch(queue: Queue) -> None:
    """Run the jobs, without Python's lock if they are long."""
    b = queue.address.b
    wanted = queue.cost / (b.load(b.symbol("opsmith_grain")) * PER_GRAIN)
    queue.cost_per_cut = queue.cost / minimum(maximum(wanted, 1), _MAX_CUTS) + 1
    place, count = b.variable(queue.jobs.data), b.variable(0)
    with b.loop() as cutting:
        cutting.leave_if(count.get() * queue.cost_per_cut >= queue.cost)
        job = Job(place.get())
        end = job.cost_before + job.chunks * job.cost_per_chunk
        with b.branch(count.get() * queue.cost_per_cut < end) as (inside, beyond):
            with inside:
                b.store(queue.address_of("cuts"), count.get() * WORD, job.address)
                count.set(count.get() + 1)
            with beyond:
                place.set(job.address + job.bytes)
    with b.when(queue.cost >= _BEYOND_CACHE), queue.each_job(queue.jobs.data) as job:
        Environment(job.record).is_long_launch = 1
    state = b.variable(0)
    with b.when(queue.cost >= LONG):
        state.set(b.call("PyEval_SaveThread"))
    b.run("opsmith_parallel", b.symbol("queue.cut"), queue.address, count.get())
    with b.when(state.get() != 0):
        b.run("PyEval_RestoreThread", state.get())


def _extend(b: Builder, buffer: Buffer, size: Value) -> None:
    needed = buffer.used + size
    with b.when(needed > buffer.capacity, likely=False):
        with b.when(buffer.capacity < 0):
            b.ret(0)
        buffer.capacity = maximum(needed * 4, _FIRST_BYTES)
        data = b.call("realloc", buffer.data, buffer.capacity)
        with b.when(data == 0):
            buffer.capacity = -1
            b.ret(0)
        buffer.data = data
    buffer.used = needed
    b.ret(buffer.data + needed - size)


def _defer(b: Builder, queue: Queue, function: Value, record: Value, *amounts: Value) -> None:
    size, chunks, cost = amounts
    job = Job(queue.jobs.extend(Job.size + size))
    with b.when(job.address != 0, likely=True):
        job.bytes, job.function, job.chunks = Job.size + size, function, chunks
        job.cost_before, job.cost_per_chunk = queue.cost, cost / chunks + _COST_OF_A_CALL
        queue.cost += job.cost_per_chunk * chunks
        b.call("memcpy", job.record, record, size)


def _run_cut(b: Builder, queue: Queue, cut: Value) -> None:
    """Run the chunks whose cost starts within the cut."""
    low, high = cut * queue.cost_per_cut, (cut + 1) * queue.cost_per_cut
    with b.block() as jobs, queue.each_job(b.load(queue.address_of("cuts"), cut * WORD)) as job:
        jobs.leave_if(job.cost_before >= high)
        each = job.cost_per_chunk
        first, last = ((maximum(x - job.cost_before, 0) + each - 1) / each for x in (low, high))
        with b.range(first, minimum(last, job.chunks)) as chunk:
            b.call(job.function, job.record, chunk)
    b.ret(0)
