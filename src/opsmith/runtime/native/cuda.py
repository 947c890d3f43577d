"""What a program's host code asks of a GPU. This is a library of its own, made when one is met.

Each function takes the call's frame. One that fails gives false or null, and leaves in the frame
any error but the lack of memory. Work goes in the frame's queue if it has one, as a job whose
record begins with its stage: the number of jobs that the same call has queued before it.
"""

from __future__ import annotations

from collections.abc import Callable

from opsmith.backends.cpu.frame import MAX_VALUES, Frame
from opsmith.backends.cuda.program import PARAMETER_WORDS, PIECE_BITS, PIECES, report_words
from opsmith.backends.llvm.builder import Builder, Module
from opsmith.backends.llvm.records import WORD
from opsmith.backends.llvm.values import Operand, Value, select
from opsmith.ir.dtypes import BOOL, I32, I64, U8, DType
from opsmith.ir.gpu import BLOCK
from opsmith.runtime.cuda.driver import CAPTURE_UNSUPPORTED
from opsmith.runtime.cuda.records import Allocator, Device, Stream
from opsmith.runtime.native import frames, interrupts, objects
from opsmith.runtime.native.objects import release, retained, text, tuple_item
from opsmith.runtime.native.queue import Job, Queue
from opsmith.runtime.native.system import status

_MAX_BLOCKS = (1 << 31) - 1
_CLEARING = 0
"""In a job, in place of a kernel. Its chunks are bytes."""


def define(module: Module) -> None:
    functions: dict[str, tuple[int, DType, Callable[..., None]]] = {
        "cuda.empty": (6, I64, _empty),
        "opsmith_cuda_output": (7, I64, _output),
        "opsmith_cuda_scratch": (2, I64, _scratch),
        "opsmith_cuda_clear": (4, BOOL, _clear),
        "opsmith_cuda_launch": (5, BOOL, _launch),
        "opsmith_cuda_batch": (5, BOOL, _batch),
        "opsmith_cuda_read": (4, BOOL, _read),
        "opsmith_cuda_check": (3, BOOL, _check),
    }
    with module.function("opsmith_cuda_flush", [I64] * 2, BOOL) as b:
        _flush(b, Stream(b.args[0]), Queue(b.args[1]))
    for name, (count, returns, generate) in functions.items():
        exported = name.startswith("opsmith")
        with module.function(name, [I64] * count, returns, exported=exported, inline=False) as b:
            generate(b, Frame(b.args[0]), *b.args[1:])


# The driver


def _drive(stream: Stream, name: str, *arguments: Operand) -> Value:
    """Whether it succeeded. Any call may block, so other threads get Python's lock meanwhile."""
    b = stream.address.b
    state = b.call("PyEval_SaveThread")
    code = b.call(getattr(Device(stream.device), name), *arguments, returns=I32)
    b.run("PyEval_RestoreThread", state)
    return _accepted(stream, name, code.to(I64))


def _accepted(stream: Stream, name: str, code: Value) -> Value:
    b = code.b
    with b.when(code != 0, likely=False):
        parts = b.call("PyUnicode_FromString", text(b, name)), b.call("PyLong_FromLongLong", code)
        release(objects.called(Device(stream.device).refuse, *parts))
    return code == 0


def _set(stream: Stream, address: Value, size: Value) -> Value:
    return _drive(stream, "cuMemsetD8Async", address, size.b.value(0, I32), size, stream.handle)


def _start(stream: Stream, kernel: Value, blocks: Value, words: Value, count: Operand) -> Value:
    """Each of the kernel's parameters begins at one of the words."""
    b = kernel.b
    pointers = b.stack(PARAMETER_WORDS * WORD)
    with b.range(0, count) as position:
        b.store(pointers, position * WORD, words + position * WORD)
    sizes = blocks.to(I32), *(b.value(n, I32) for n in (1, 1, BLOCK, 1, 1, 0))
    return _drive(stream, "cuLaunchKernel", kernel, *sizes, stream.handle, pointers, 0)


def _fail_unless(frame: Frame, succeeded: Value, failed: Operand = False) -> None:
    with succeeded.b.when(~succeeded, likely=False):
        interrupts.take_error(frame)
        succeeded.b.ret(failed)


def _conclude(frame: Frame, succeeded: Value) -> None:
    """A host's loop may launch for ever, so this is where Ctrl-C stops it."""
    _fail_unless(frame, succeeded)
    _fail_unless(frame, status(succeeded.b, "PyErr_CheckSignals") == 0)
    succeeded.b.ret(True)


# Memory


def _integers(values: Value, count: Value, unit: Operand = 1) -> Value:
    """A new tuple, or null."""
    b = values.b
    made = b.variable(b.call("PyTuple_New", count))
    with b.range(0, count) as position, b.when(made.get() != 0):
        item = b.call("PyLong_FromLongLong", b.load(values, position * WORD) / unit)
        b.store(objects.tuple_items(made.get()), position * WORD, item)
        with b.when(item == 0, likely=False):
            release(made.get())
            made.set(0)
    return made.get()


def _empty(b: Builder, frame: Frame, dtype: Value, rank: Value, *layout: Value) -> None:
    shape, strides, unit = layout
    allocator = Allocator(Stream(frame.stream).allocator)
    description = _integers(shape, rank), _integers(strides, rank, unit)
    kind = retained(tuple_item(allocator.dtypes, dtype))
    made = objects.called(allocator.empty, *description, kind)
    with b.when(made == 0), b.when(status(b, "PyErr_ExceptionMatches", allocator.exhausted) != 0):
        b.run("PyErr_Clear")
        b.ret(0)
    _fail_unless(frame, made != 0, 0)
    b.ret(made)


def _hold(frame: Frame, tensor: Value) -> None:
    """Takes over the reference."""
    b = tensor.b
    is_held = status(b, "PyList_Append", Stream(frame.stream).held, tensor) == 0
    release(tensor)
    _fail_unless(frame, is_held, 0)


def _return_address(frame: Frame, tensor: Value) -> None:
    address = tensor.b.call("opsmith_address", tensor)
    _fail_unless(frame, address != 0, 0)
    tensor.b.ret(address)


def _output(b: Builder, frame: Frame, slot: Value, *description: Value) -> None:
    frames.keep(frame, slot, made := b.call("cuda.empty", frame.address, *description))
    with b.when(made == 0, likely=False):
        b.ret(0)
    with b.when(frame.queue != 0):  # Another may take its slot before the jobs have run.
        _hold(frame, retained(made))
    _return_address(frame, made)


def _scratch(b: Builder, frame: Frame, size: Value) -> None:
    b.store(layout := b.stack(2 * WORD), 0, size)
    b.store(layout, WORD, 1)
    made = b.call("cuda.empty", frame.address, int(U8), 1, layout, layout + WORD, 1)
    with b.when(made == 0, likely=False):
        b.ret(0)
    _hold(frame, made)
    _return_address(frame, made)


def _clear(b: Builder, frame: Frame, stage: Value, address: Value, size: Value) -> None:
    b.store(record := b.stack(2 * WORD), 0, stage)
    b.store(record, WORD, address)
    with b.when(size == 0):
        b.ret(True)
    _defer_if_queued(frame, b.value(_CLEARING), record, 2, size)
    _conclude(frame, _set(Stream(frame.stream), address, size))


# Launches. A record has the stage, then the parameters.


def _launch(b: Builder, frame: Frame, number: Value, blocks: Value, *record: Value) -> None:
    (words, count), kernel = record, b.load(frame.launches, number * WORD)
    _conclude(frame, _start(Stream(frame.stream), kernel, blocks, words + WORD, count - 1))


def _batch(b: Builder, frame: Frame, number: Value, blocks: Value, *record: Value) -> None:
    """For a kernel that takes a table of jobs."""
    (words, count), kernel = record, b.load(frame.launches, number * WORD)
    _defer_if_queued(frame, kernel, words, count, blocks)
    table = _Table(b, Stream(frame.stream))
    table.add(words, count * WORD, blocks)
    _conclude(frame, table.start(kernel))


def _defer_if_queued(frame: Frame, kernel: Value, words: Value, *amounts: Operand) -> None:
    b, (count, blocks) = kernel.b, amounts
    with b.when(frame.queue != 0):
        b.run("opsmith_defer", frame.queue, kernel, words, b.value(count) * WORD, blocks, 0)
        b.ret(True)


class _Table:
    """The parameter of a kernel from `backends.cuda.batches`."""

    def __init__(self, b: Builder, stream: Stream) -> None:
        self._b, self._stream, self._start = b, stream, b.stack(PARAMETER_WORDS * WORD)
        self._used, self._blocks = b.variable(WORD), b.variable(0)
        b.store(self._start, 0, 0)

    def has_room(self, size: Value, blocks: Value) -> Value:
        fits = self._used.get() + size <= PARAMETER_WORDS * WORD
        return fits & (self._blocks.get() + blocks <= _MAX_BLOCKS)

    def add(self, record: Value, size: Value, blocks: Value) -> None:
        b, place = self._b, self._start + self._used.get()
        b.call("memcpy", place, record, size)
        b.store(place, 0, self._blocks.get())
        b.store(self._start, 0, b.load(self._start) + 1)
        self._used.set(self._used.get() + size)
        self._blocks.set(self._blocks.get() + blocks)

    def start(self, kernel: Value) -> Value:
        return _start(self._stream, kernel, self._blocks.get(), self._start, 1)


def _flush(b: Builder, stream: Stream, queue: Queue) -> None:
    """Do the jobs a stage at a time, those of one kernel together. False if an error is set."""
    stage, left = b.variable(0), b.variable(queue.jobs.used)

    def is_due(job: Job) -> Value:
        return (job.chunks != 0) & (b.load(job.record) == stage.get())

    def take(job: Job) -> None:
        job.chunks = 0
        left.set(left.get() - job.bytes)

    with b.loop() as stages:
        stages.leave_if(left.get() == 0)
        with queue.each_job(queue.jobs.data) as first, b.when(is_due(first)), b.block() as done:
            with b.when(first.function == _CLEARING):
                with b.when(~_set(stream, b.load(first.record, WORD), first.chunks)):
                    b.ret(False)
                take(first)
                done.leave()
            table, size = _Table(b, stream), first.bytes - Job.size
            with (
                b.block() as full,
                queue.each_job(first.address) as job,
                b.when(is_due(job) & (job.function == first.function)),
            ):
                full.leave_if((job.address != first.address) & ~table.has_room(size, job.chunks))
                table.add(job.record, size, job.chunks)
                take(job)
            with b.when(~table.start(first.function)):
                b.ret(False)
        stage.set(stage.get() + 1)
    b.ret(True)


# Waiting for the device


def _read(b: Builder, frame: Frame, target: Value, address: Value, size: Value) -> None:
    stream, capture = Stream(frame.stream), b.stack(WORD)
    _fail_unless(frame, _drive(stream, "cuStreamIsCapturing", stream.handle, capture))
    code = select(b.load(capture, 0, I32) != 0, CAPTURE_UNSUPPORTED, 0)
    _fail_unless(frame, _accepted(stream, "cuMemcpyDtoHAsync", code))
    _fail_unless(frame, _drive(stream, "cuMemcpyDtoHAsync", target, address, size, stream.handle))
    _conclude(frame, _drive(stream, "cuStreamSynchronize", stream.handle))


def _check(b: Builder, frame: Frame, report: Value, count: Value) -> None:
    """Fail as a launch's report says, if it says anything."""
    words, values = b.stack(report_words(MAX_VALUES) * WORD), b.stack(MAX_VALUES * WORD)
    reading = frame.address, words, report, report_words(count) * WORD
    with b.when(~b.call("opsmith_cuda_read", *reading, returns=BOOL)):
        b.ret(False)
    with b.when(b.load(words) == 0, likely=True):
        b.ret(True)
    mask = (1 << PIECE_BITS) - 1
    with b.range(0, count) as position:
        pieces = (b.load(words, (1 + position * PIECES + n) * WORD) & mask for n in range(PIECES))
        b.store(values, position * WORD, sum(x << n * PIECE_BITS for n, x in enumerate(pieces)))
    b.run("opsmith_fail", frame.address, 0, b.load(words) & mask, values, count)
    b.ret(False)
