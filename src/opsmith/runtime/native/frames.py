"""What a running kernel asks of its Python caller, and the making of its result."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from opsmith.backends.cpu.frame import Frame, Item
from opsmith.backends.llvm.builder import Builder, Module
from opsmith.backends.llvm.records import WORD
from opsmith.backends.llvm.values import Operand, Value, select
from opsmith.ir.dtypes import BOOL, F64, I32, I64, U8
from opsmith.runtime.cuda.records import Stream
from opsmith.runtime.native import dlpack, objects, system
from opsmith.runtime.native.interrupts import relock, unlock
from opsmith.runtime.native.memory import LARGE
from opsmith.runtime.native.objects import Array, NumPy, numpy, release, retained


def define(module: Module) -> None:
    module.storage("opsmith_numpy", NumPy.size)
    with module.function("opsmith_connect_numpy", [I64] * 2) as b:
        numpy(b).device_array_type = b.args[1]
        table = numpy(b).api = b.call("PyCapsule_GetPointer", b.args[0], 0)
        numpy(b).array_type = b.load(table, objects.ARRAY_TYPE_INDEX * WORD)
    with module.function("opsmith_register", [I64] * 3) as b:
        _register(b, *b.args)
    with module.function("opsmith_unlock", [I64]) as b, b.when(Frame(b.args[0]).thread_state == 0):
        unlock(Frame(b.args[0]))
    with module.function("opsmith_fail", [I64] * 5) as b:
        _fail(b, Frame(b.args[0]), *b.args[1:])
    with module.function("opsmith_new_output", [I64] * 7, I64) as b:
        _new_output(b, Frame(b.args[0]), *b.args[1:])
    with module.function("frames.result", [I64] * 3, I64, exported=False) as b:
        _result(b, Frame(b.args[0]), *b.args[1:])


def begin(frame: Frame, queue: Operand) -> None:
    frame.queue = queue
    frame.thread_state = frame.output_count = frame.mutex = 0
    frame.failure = -1


def result(frame: Frame, arrays: Value) -> Value:
    """A new reference to what the kernel returned, given the arrays that it was passed."""
    b = arrays.b
    b.store(cursor := b.stack(WORD), 0, frame.address_of("values"))
    return b.call("frames.result", frame.address, arrays, cursor)


@contextmanager
def pooling(wanted: Value) -> Iterator[None]:
    """Have NumPy allocate from the pool meanwhile, which costs too much for one small array."""
    b, known = wanted.b, numpy(wanted.b)
    handler = b.variable(0)
    with b.when(wanted):
        handler.set(known.call("PyDataMem_SetHandler", b.load(b.symbol("opsmith_memory_handler"))))
    yield
    with b.when(handler.get() != 0):
        release(known.call("PyDataMem_SetHandler", handler.get()))
        release(handler.get())


def keep(frame: Frame, slot: Value, output: Value) -> None:
    """Give the frame a new output, or null, in place of any that the slot has."""
    b, outputs = slot.b, frame.address_of("outputs")
    with b.when(slot < frame.output_count, likely=False):
        release(b.load(outputs, slot * WORD))
    with b.range(frame.output_count, slot + 1) as skipped:
        b.store(outputs, skipped * WORD, 0)
        frame.output_count = skipped + 1
    b.store(outputs, slot * WORD, output)


def end(frame: Frame) -> None:
    b = frame.address.b
    with b.range(0, frame.output_count) as slot:
        release(b.load(frame.address_of("outputs"), slot * WORD))


def _register(b: Builder, dtype: Value, descriptor: Value, scalar_type: Value) -> None:
    known, number = numpy(b), objects.type_number(descriptor)
    with b.when(number < objects.MAX_TYPE_NUMBER):
        b.store(known.address_of("dtypes"), number, dtype.to(U8))
    b.store(known.address_of("descriptors"), dtype * WORD, retained(descriptor))
    with b.when(known.scalar_count < objects.MAX_SCALAR_TYPES):
        pair = known.address_of("scalars") + known.scalar_count * 2 * WORD
        b.store(pair, 0, retained(scalar_type))
        b.store(pair, WORD, dtype)
        known.scalar_count += 1


def _fail(
    b: Builder, frame: Frame, chunk: Value, number: Value, values: Value, count: Value
) -> None:
    """Of the chunks that fail, the first is reported, as it would be by one thread."""
    with b.loop() as waiting:
        waiting.leave_if(b.atomic("xchg", frame.address_of("mutex"), 1) == 0)
        system.pause(b)
    with b.when((frame.failure < 0) | (chunk < frame.failed_chunk)):
        frame.failure, frame.failed_chunk = number, chunk
        b.call("memcpy", frame.address_of("values"), values, count * WORD)
    b.release(frame.address_of("mutex"), 0)


def _new_output(b: Builder, frame: Frame, slot: Value, dtype: Value, *description: Value) -> None:
    rank, shape, strides, size = description
    relock(frame)
    with b.when((exchange := Stream(frame.stream).allocator) != 0):
        tensor, data = dlpack.new(exchange, dtype, *description)
        with b.when(tensor == 0, likely=False):
            b.run("PyErr_Clear")
        keep(frame, slot, tensor)
        b.ret(select(tensor == 0, 0, data))
    known = numpy(b)
    layout = retained(known.descriptor(dtype)), rank.to(I32), shape, strides, 0, b.value(0, I32), 0
    with pooling(size >= LARGE):
        array = known.call("PyArray_NewFromDescr", known.array_type, *layout)
        with b.when(array == 0, likely=False):
            b.run("PyErr_Clear")  # The kernel reports this itself, with its line.
    keep(frame, slot, array)
    with b.when(array == 0, likely=False):
        b.ret(0)
    b.ret(Array(array).data)


def _result(b: Builder, frame: Frame, arrays: Value, cursor: Value) -> None:
    item = b.load(cursor)
    b.store(cursor, 0, item + 2 * WORD)
    kind, dtype, payload = b.load(item) & 0xFF, b.load(item) >> 8, b.load(item, WORD)
    for which, table in ((Item.OUTPUT, frame.address_of("outputs")), (Item.ARGUMENT, arrays)):
        with b.when(kind == which):
            b.ret(retained(b.load(table, payload * WORD)))
    stream, is_number = Stream(frame.stream), (kind == Item.STRONG) | (kind == Item.WEAK)
    with b.when(is_number & (stream.device == 0) & (stream.allocator != 0)):
        tensor, data = dlpack.new(stream.allocator, dtype, *map(b.value, (0, 0, 0, WORD)))
        with b.when(tensor != 0):
            b.store(data, 0, payload)
        b.ret(tensor)
    with b.when(kind == Item.STRONG):
        b.ret(numpy(b).call("PyArray_Scalar", item + WORD, numpy(b).descriptor(dtype), 0))
    with b.when(kind == Item.WEAK):
        with b.when(dtype == F64):
            b.ret(b.call("PyFloat_FromDouble", payload.view(F64)))
        with b.when(dtype == BOOL):
            truth = select(payload != 0, b.symbol("_Py_TrueStruct"), b.symbol("_Py_FalseStruct"))
            b.ret(retained(truth))
        b.ret(b.call("PyLong_FromLongLong", payload))
    with b.when(kind == Item.NONE):
        b.ret(retained(objects.none(b)))
    made = b.call("PyTuple_New", payload)
    with b.when(made != 0), b.range(0, payload) as position:
        part = b.call("frames.result", frame.address, arrays, cursor)
        with b.when(part == 0):
            release(made)
            b.ret(0)
        b.store(objects.tuple_items(made), position * WORD, part)
    b.ret(made)
