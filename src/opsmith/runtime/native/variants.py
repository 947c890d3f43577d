"""Finding a variant that suits some bound arguments, and running it."""

from __future__ import annotations

from opsmith.backends.cpu.frame import INTERRUPTED, MAX_VALUES, Frame, Status
from opsmith.backends.llvm.builder import Builder, Module
from opsmith.backends.llvm.records import WORD, Field, Record
from opsmith.backends.llvm.values import Value, select
from opsmith.ir.dtypes import BOOL, I64
from opsmith.runtime.cuda.records import Stream
from opsmith.runtime.dispatch import Outcome
from opsmith.runtime.native import foreign, frames, interrupts, objects
from opsmith.runtime.native.arguments import Parameters, Unpacked, unpack, unpack_arrays
from opsmith.runtime.native.objects import (
    Object,
    called,
    contents,
    packed,
    release,
    retained,
    text,
    tuple_item,
    tuple_items,
)
from opsmith.runtime.native.watches import Watch, leave_if_different


class Variant(Record):
    """Followed by the key, the captured arrays, the watches and the written arrays' positions."""

    entry = Field()
    device = Field()  # Null for the CPU.
    launches = Field()
    passed_sum = Field()  # Of the part of the key that the passed arguments give.
    key_count = Field()
    array_count = Field()
    watch_count = Field()
    written_count = Field()

    @property
    def key(self) -> Value:
        return self.address + Variant.size

    @property
    def arrays(self) -> Value:
        return self.key + self.key_count * WORD

    def watch(self, position: Value) -> Watch:
        return Watch(self.arrays + self.array_count * WORD + position * Watch.size)

    def written(self, number: Value) -> Value:
        return number.b.load(self.watch(self.watch_count).address, number * WORD)


def define(module: Module) -> None:
    with module.function("variants.dispatch", [I64] * 6, I64, exported=False, inline=False) as b:
        _dispatch(b, Parameters(contents(b.args[0])), *b.args[1:])
    with module.function("opsmith_describe", [I64] * 3, I64) as b:
        _describe(b, *b.args)


def _dispatch(
    b: Builder, parameters: Parameters, arguments: Value, variants: Value, *manner: Value
) -> None:
    watching, stream, queue = manner
    device = Stream(stream).device
    call, frame = Unpacked(b.stack(Unpacked.size)), Frame(b.stack(Frame.size))
    unpack(call, parameters, arguments, Outcome.MISSED)
    counts, total = (call.key_count, call.word_count, call.array_count), b.variable(0)
    with b.range(0, call.key_count) as position:
        total.set(
            total.get() + b.load(call.address_of("key"), position * WORD) * (2 * position + 1)
        )
    with b.range(0, Object(variants).length) as position, b.block() as unsuited:
        pair = tuple_item(variants, position)
        variant = Variant(contents(tuple_item(pair, 0)))
        unsuited.leave_if((variant.passed_sum != total.get()) | (variant.device != device))
        with b.range(0, variant.watch_count * watching) as each:
            unsuited.leave_if(~b.call("watches.holds", variant.watch(each).address, returns=BOOL))
        call.key_count, call.word_count, call.array_count = counts
        unsuited.leave_if(~unpack_arrays(call, variant.arrays, variant.array_count))
        unsuited.leave_if(call.key_count != variant.key_count)
        leave_if_different(unsuited, call.address_of("key"), variant.key, variant.key_count)
        frames.begin(frame, queue)
        frame.stream, frame.launches = stream, variant.launches
        status = b.call(variant.entry, call.address_of("words"), frame.address)
        unsuited.leave_if(status == Status.DECLINED)
        interrupts.relock(frame)
        arrays = call.address_of("arrays")
        with b.range(0, select(status == Status.READY, 0, variant.written_count)) as number:
            foreign.touch(b.load(arrays, variant.written(number) * WORD))
        b.ret(_conclude(b, frame, status, arrays, tuple_item(pair, 1)))
    b.ret(Outcome.MISSED)


def _conclude(b: Builder, frame: Frame, status: Value, arrays: Value, owner: Value) -> Value:
    result = b.variable(select(status == Status.READY, Outcome.READY, 0))
    # An interrupt may also come while the kernel waits for its memory to be cleared.
    with b.when((status == Status.DONE) & (frame.failure != INTERRUPTED), likely=True):
        result.set(frames.result(frame, arrays))
    frames.end(frame)
    interrupts.reraise(frame)
    with b.when((status == Status.FAILED) & (frame.failure != INTERRUPTED), likely=False):
        method = b.call("PyObject_GetAttrString", owner, text(b, "exception"))
        values = b.call("PyBytes_FromStringAndSize", frame.address_of("values"), MAX_VALUES * WORD)
        error = called(method, b.call("PyLong_FromLongLong", frame.failure), values)
        release(method)
        with b.when(error != 0):
            objects.throw(error)
    return result.get()


def _describe(b: Builder, table: Value, arguments: Value, arrays: Value) -> None:
    call, failed = Unpacked(b.stack(Unpacked.size)), retained(objects.none(b))
    unpack(call, Parameters(contents(table)), tuple_items(arguments), failed)
    with b.when(~unpack_arrays(call, tuple_items(arrays), Object(arrays).length)):
        b.ret(failed)
    release(failed)
    parts = ("key", call.key_count), ("words", call.word_count)
    key, words = (
        b.call("PyBytes_FromStringAndSize", call.address_of(n), c * WORD) for n, c in parts
    )
    b.ret(packed(key, words))
