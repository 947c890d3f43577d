"""The stream for a call on a library's tensors, found without running Python."""

from __future__ import annotations

from opsmith.backends.llvm.builder import Builder, Label, Module
from opsmith.backends.llvm.records import WORD
from opsmith.backends.llvm.values import Value
from opsmith.ir.dtypes import I32
from opsmith.runtime.cuda.records import Allocator, Device, Stream
from opsmith.runtime.native.objects import answer, called, contents, release, retained, tuple_item


def define(module: Module) -> None:
    # A dictionary from a GPU's number to its `Device` record and that record's owner.
    module.storage("opsmith_devices", WORD)
    module.storage("opsmith_numpy_stream", Stream.size)


def numpy_stream(b: Builder) -> Value:
    return b.symbol("opsmith_numpy_stream")


def cpu_stream(exchange: Value) -> Value:
    stream = Stream(exchange.b.stack(Stream.size))
    stream.device, stream.allocator = 0, exchange
    return stream.address


def open_stream(allocator: Allocator, number: Value, declined: Label) -> Value:
    """Python has to see to a GPU that is new, or is not this thread's current one."""
    b = number.b
    devices, found = b.load(b.symbol("opsmith_devices")), b.stack(WORD)
    declined.leave_if((devices == 0) | (allocator.address == 0))
    release(key := b.call("PyLong_FromLongLong", number))  # CPython keeps small integers.
    declined.leave_if((pair := b.call("PyDict_GetItem", devices, key)) == 0)
    device = Device(contents(tuple_item(pair, 0)))
    declined.leave_if(b.call(device.cuCtxGetCurrent, found, returns=I32) != 0)
    declined.leave_if((b.load(found) != device.context) | (answer(allocator.device) != key))
    declined.leave_if((handle := called(allocator.stream, retained(key))) == 0)
    stream = Stream(b.stack(Stream.size))
    stream.device, stream.allocator = device.address, allocator.address
    stream.handle = b.call("PyLong_AsVoidPtr", handle)
    release(handle)
    stream.held = b.call("PyList_New", 0)
    declined.leave_if(stream.held == 0)
    return stream.address


def close_stream(stream: Stream) -> None:
    with stream.address.b.when(stream.device != 0):
        release(stream.held)
