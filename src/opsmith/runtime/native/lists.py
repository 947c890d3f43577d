"""Calling a kernel once for each position of some lists, with one launch for all the work.

Every call is checked before any argument is written. If that cannot be arranged, if one call would
write what another touches, or if one fails, nothing is done, and Python makes the calls on copies,
where it can say which failed.
"""

from __future__ import annotations

from opsmith.backends.llvm.builder import Builder, Label, Module, Variable
from opsmith.backends.llvm.records import WORD, Field, Record
from opsmith.backends.llvm.values import Value, maximum, select
from opsmith.ir.dtypes import BOOL, I32, I64
from opsmith.runtime.cuda.records import Device, Stream
from opsmith.runtime.dispatch import MAX_PARAMETERS, Outcome
from opsmith.runtime.native import objects
from opsmith.runtime.native.arguments import Parameters
from opsmith.runtime.native.frames import pooling
from opsmith.runtime.native.objects import Array, Object, release, tuple_item
from opsmith.runtime.native.queue import Buffer, Queue, launch
from opsmith.runtime.native.system import status

_MANY = 8


class Stretch(Record):
    """The bytes that an array spans."""

    low = Field()
    high = Field()
    position = Field()
    written = Field()


def define(module: Module) -> None:
    with module.function("lists.order", [I64, I64], I32, exported=False) as b:
        first, second = (Stretch(address).low for address in b.args)
        b.ret((first > second).to(I32) - (first < second).to(I32))
    with module.function("lists.entangled", [I64], BOOL, exported=False) as b:
        _entangled(b, Buffer(b.args[0]))
    with module.function("lists.dispatch", [I64] * 5, I64, exported=False, inline=False) as b:
        _Calls(b, *b.args).run()


class _Calls:
    """Gives a list, null on an error, an `Outcome`, or ~n if no variant suits position n."""

    def __init__(self, b: Builder, table: Value, arguments: Value, *choices: Value) -> None:
        self._b, self._table, self._arguments, self._choices = b, table, arguments, choices
        self._stream = Stream(choices[-1])
        self._parameters = Parameters(objects.contents(table))
        self._lists, self._bound = (b.stack(MAX_PARAMETERS * WORD) for _ in range(2))
        self._queue, self._stretches = Queue(b.stack(Queue.size)), Buffer(b.stack(Buffer.size))
        self._count, self._writes = b.variable(0), b.variable(0)

    def run(self) -> None:
        b, queue, stretches, stream = self._b, self._queue, self._stretches, self._stream
        outcome, results = b.variable(Outcome.MISSED), b.variable(0)
        queue.start()
        stretches.start()
        b.call("memset", self._lists, 0, self._parameters.count * WORD)
        with b.block() as end:
            self._take_lists(outcome, end)
            outcome.set(0)
            results.set(b.call("PyList_New", self._count.get()))
            end.leave_if(results.get() == 0)
            with (
                pooling((self._count.get() >= _MANY) & (stream.allocator == 0)),
                b.block() as calls,
                b.range(0, self._count.get()) as position,
            ):
                result = self._call(position)
                with b.when(result == 0, likely=False):
                    ordinary = b.load(b.symbol("PyExc_Exception"))
                    with b.when(status(b, "PyErr_ExceptionMatches", ordinary) == 0):  # Ctrl-C.
                        queue.interrupted = 1
                    calls.leave_if(queue.interrupted != 0)
                    b.run("PyErr_Clear")
                with b.when(result <= max(Outcome), likely=False):
                    outcome.set(select(result == Outcome.MISSED, ~position, Outcome.READY))
                    calls.leave()
                b.store(Object(results.get()).items, position * WORD, result)
            end.leave_if((outcome.get() != 0) | (queue.interrupted != 0))
            with b.when((queue.jobs.capacity < 0) | (stretches.capacity < 0), likely=False):
                outcome.set(b.call("PyErr_NoMemory"))
                end.leave()
            outcome.set(Outcome.READY)
            end.leave_if(b.call("lists.entangled", stretches.address, returns=BOOL))
            outcome.set(0)
            with b.branch(stream.device == 0) as (on_cpu, on_gpu):
                with on_cpu:
                    launch(queue)
                with on_gpu:
                    flush = Device(stream.device).flush
                    end.leave_if(~b.call(flush, stream.address, queue.address, returns=BOOL))
            outcome.set(objects.retained(results.get()))
        release(results.get())
        with b.range(0, self._parameters.count) as number:
            release(b.load(self._lists, number * WORD))
        queue.jobs.free()
        stretches.free()
        b.ret(outcome.get())

    def _take_lists(self, outcome: Variable, end: Label) -> None:
        """As tuples, which keep the arrays alive whatever other threads do."""
        b = self._b
        with b.range(0, self._parameters.count) as number:
            argument, parameter = b.load(self._arguments, number * WORD), self._parameters[number]
            b.store(self._bound, number * WORD, argument)
            is_list = objects.is_sequence(argument)
            is_written = (parameter.output != 0) & (argument != objects.none(b))
            end.leave_if(((number == 0) | is_written) & ~is_list)
            self._writes.set(self._writes.get() | is_written.to(I64))
            with b.when(is_list & (parameter.constant == 0)):
                items = b.call("PySequence_Tuple", argument)
                b.store(self._lists, number * WORD, items)
                with b.when(items == 0, likely=False):
                    outcome.set(0)
                    end.leave()
                self._count.set(select(number == 0, Object(items).length, self._count.get()))
                end.leave_if(Object(items).length != self._count.get())

    def _call(self, position: Value) -> Value:
        b = self._b
        with b.range(0, self._parameters.count) as number:
            with b.when((items := b.load(self._lists, number * WORD)) != 0):
                b.store(self._bound, number * WORD, tuple_item(items, position))
            argument = b.load(self._bound, number * WORD)
            with b.when((self._writes.get() != 0) & objects.is_array(argument)):
                self._note(Array(argument), position, self._parameters[number].output)
        return b.call(
            "variants.dispatch", self._table, self._bound, *self._choices, self._queue.address
        )

    def _note(self, array: Array, position: Value, written: Value) -> None:
        b = self._b
        with b.block() as skipped:
            low, high = array.span(skipped)
            with b.when(self._stretches.used > 0):
                last = Stretch(self._stretches.data + self._stretches.used - Stretch.size)
                same = (last.low == low) & (last.high == high)
                with b.when(same & (last.position == position)):
                    last.written |= written
                    skipped.leave()
            new = Stretch(self._stretches.extend(Stretch.size))
            skipped.leave_if(new.address == 0)
            new.low, new.high, new.position, new.written = low, high, position, written


def _entangled(b: Builder, stretches: Buffer) -> None:
    """Whether some run of overlapping stretches is written, and belongs to several positions."""
    with b.when(stretches.used == 0):
        b.ret(False)
    start, size = stretches.data, Stretch.size
    b.run("qsort", start, stretches.used / size, size, b.symbol("lists.order"))
    high, owner, shared, written = (b.variable(0) for _ in range(4))
    with b.range(start, start + stretches.used, size) as address:
        stretch = Stretch(address)
        goes_on = stretch.low < high.get()
        shared.set(select(goes_on, shared.get() | (stretch.position != owner.get()).to(I64), 0))
        written.set(select(goes_on, written.get(), 0) | stretch.written)
        owner.set(stretch.position)
        high.set(maximum(high.get(), stretch.high))
        with b.when(shared.get() & written.get() != 0):
            b.ret(True)
    b.ret(False)
