"""Calling a kernel on another library's tensors without running Python.

Each tensor is borrowed as a NumPy array whose base it is, and the call goes on as usual. Its stream
makes the outputs as tensors if it can, and any arrays that it gives become tensors. Whatever is out
of the ordinary is declined, and so left to Python.
"""

from __future__ import annotations

from collections.abc import Callable

from opsmith.backends.llvm.builder import Builder, Label, Module
from opsmith.backends.llvm.records import WORD, Field, Record
from opsmith.backends.llvm.values import Value, select
from opsmith.ir.dtypes import I32, I64
from opsmith.runtime.cuda.records import Allocator
from opsmith.runtime.native import dlpack, objects
from opsmith.runtime.native.objects import (
    Array,
    Object,
    answer,
    is_a,
    is_array,
    numpy,
    release,
    retained,
    tuple_item,
)
from opsmith.runtime.native.streams import cpu_stream, open_stream

_MAX_NESTING = 4
_MANY = 4


class Library(Record):
    """`runtime.foreign.Library`, as words."""

    exchange = Field()
    wrapper = Field()
    slot = Field()
    modes = Field()
    is_lazy = Field()
    is_tracked = Field()
    is_tracking = Field()
    on_write = Field()
    describe = Field()
    allocator = Field()


class Origin(Record):
    """What all the tensors of a call share."""

    library = Field()
    device = Field()  # As DLPack has it.
    untracked = Field()  # A library that has said that it is recording nothing.
    count = Field()


def define(module: Module) -> None:
    module.storage("opsmith_libraries", WORD)  # A dictionary from types to `Library` records.
    functions: dict[str, tuple[int, Callable[..., None]]] = {
        "foreign.view": (3, _view),
        "foreign.borrow": (3, _borrow),
        "foreign.restore": (2, _restore),
        "opsmith_address": (1, _address),
        "opsmith_touch": (1, _touch_for_python),
        "opsmith_view": (2, _view_for_python),
        "opsmith_view_described": (3, _view_described),
        "opsmith_restore": (2, _restore_for_python),
    }
    for name, (count, generate) in functions.items():
        exported = name.startswith("opsmith")
        with module.function(name, [I64] * count, I64, exported=exported, inline=False) as b:
            generate(b, *b.args)


def leads(arguments: Value, count: Value) -> Value:
    """Whether the first argument, or the first item of that, is a library's tensor."""
    b = arguments.b
    first = b.variable(0)
    with b.when(count > 0), b.when(~is_array(argument := b.load(arguments)), likely=False):
        first.set(argument)
        with b.when(objects.is_sequence(argument)), b.when(Object(argument).length > 0):
            first.set(b.load(objects.items_of(argument)))
    return _library_of(first.get()).address != 0


def borrow(arguments: Value, count: Value, declined: Label) -> tuple[Value, Value, Value]:
    """A new tuple of the arguments with arrays for their tensors, their library and any stream."""
    b = arguments.b
    declined.leave_if(b.load(b.symbol("opsmith_libraries")) == 0)
    met, stream = Origin(b.stack(Origin.size)), b.variable(0)
    met.library = met.untracked = met.count = 0
    made = b.call("PyTuple_New", count)
    borrowed = _mapped(made, count, arguments, "foreign.borrow", met.address, 0)
    with b.block() as accepted:
        with b.block() as unusual:
            library = Library(met.library)
            unusual.leave_if((borrowed == 0) | (library.address == 0))
            with b.range(0, Object(library.modes).length) as position:
                mode = tuple_item(library.modes, position)
                unusual.leave_if(answer(tuple_item(mode, 0)) != tuple_item(mode, 1))
            stream.set(cpu_stream(library.exchange))
            with b.when(met.device.to(I32) == dlpack.CUDA):
                allocator = Allocator(library.allocator)
                stream.set(open_stream(allocator, met.device >> 32, unusual))
            accepted.leave()
        release(borrowed)
        b.run("PyErr_Clear")
        declined.leave()
    return borrowed, library.address, stream.get()


def _library_of(value: Value) -> Library:
    """Its address is null if there is none."""
    b = value.b
    libraries, found = b.load(b.symbol("opsmith_libraries")), b.variable(0)
    with b.when((libraries != 0) & (value != 0)):
        found.set(b.call("PyDict_GetItem", libraries, Object(value).type))
    return Library(select(found.get() == 0, 0, objects.contents(found.get())))


def _mapped(made: Value, count: Value, items: Value, function: str, *more: Value | int) -> Value:
    """Fill a new tuple or list with a function of each item, or drop it if that gives null."""
    b = made.b
    result = b.variable(made)
    with b.when(made != 0), b.block() as failed, b.range(0, count) as position:
        item = b.call(function, b.load(items, position * WORD), *more)
        b.store(objects.items_of(made), position * WORD, item)
        with b.when(item == 0):
            release(made)
            result.set(0)
            failed.leave()
    return result.get()


def _return_mapped_if_sequence(value: Value, function: str, *more: Value) -> None:
    b = value.b
    for kind in ("PyTuple", "PyList"):
        with b.when(is_a(value, f"{kind}_Type")):
            items = b.call("PySequence_Tuple", value)  # Which no other thread can change.
            with b.when(items == 0):
                b.ret(0)
            count = Object(items).length
            made = b.call(f"{kind}_New", count)
            made = _mapped(made, count, objects.tuple_items(items), function, *more)
            release(items)
            b.ret(made)


def _is_literal(value: Value) -> Value:
    is_number = (
        is_a(value, "PyLong_Type") | is_a(value, "PyFloat_Type") | is_a(value, "PyBool_Type")
    )
    return is_number | (value == objects.none(value.b))


def _borrow(b: Builder, value: Value, origin: Value, depth: Value) -> None:
    # An array among the results must be either new or borrowed.
    with b.when((Object(value).type == numpy(b).array_type) | (depth > _MAX_NESTING)):
        b.ret(0)
    with b.when(_is_literal(value)):
        b.ret(retained(value))
    _return_mapped_if_sequence(value, "foreign.borrow", origin, depth + 1)
    library, false = _library_of(value), b.symbol("_Py_FalseStruct")
    with b.when(library.address == 0):
        b.ret(retained(value))
    with b.block() as declined:
        with b.when(library.is_lazy != 0):
            declined.leave_if(answer(library.is_lazy, value) != false)
        met, own = Origin(origin), Origin(b.stack(Origin.size))
        met.count += 1
        # With many tensors, one question about the library may spare one about each.
        with (
            b.when((met.count == _MANY) & (library.is_tracked != 0)),
            b.when(answer(library.is_tracking) == false),
        ):
            met.untracked = library.address
        may_track = (library.is_tracked != 0) & (met.untracked != library.address)
        with b.when(may_track), b.when(answer(library.is_tracked, value) != false):
            declined.leave_if(answer(library.is_tracking) != false)
            met.untracked = library.address
        array = b.call("foreign.view", value, library.address, own.address_of("device"))
        declined.leave_if(array == 0)
        is_alike = (met.library == library.address) & (met.device == own.device)
        is_reachable = (own.device.to(I32) == dlpack.CPU) | Array(array).is_aligned
        with b.when(((met.library == 0) | is_alike) & is_reachable, likely=True):
            met.library, met.device = library.address, own.device
            b.ret(array)
        release(array)
    b.ret(0)


def _view(b: Builder, value: Value, address: Value, device: Value) -> None:
    """Null if there can be none, with or without an error set."""
    library = Library(address)
    with b.block() as failed:
        with b.when(library.describe != 0):
            _return_as_described(value, library, device)
        with b.when(library.exchange == 0):
            array = Array(b.load(value, library.slot))
            failed.leave_if(array.address == 0)
            failed.leave_if(Object(array.address).type != numpy(b).array_type)
            b.store(device, 0, dlpack.CPU)
            layout = array.descriptor, array.rank, array.shape, array.strides, array.data
            b.ret(objects.new_view(numpy(b).array_type, *layout, array.writable, value))
        tensor = dlpack.Tensor(b.stack(dlpack.Tensor.size))
        describe = dlpack.Exchange(library.exchange).tensor_from_object
        failed.leave_if(b.call(describe, value, tensor.address, returns=I32) != 0)
        kind = tensor.device.to(I32)
        failed.leave_if((kind != dlpack.CPU) & (kind != dlpack.CUDA))
        b.store(device, 0, tensor.device)
        b.ret(b.call("dlpack.view", tensor.address, value, 1))
    b.ret(0)


def _return_as_described(value: Value, library: Library, device: Value) -> None:
    b, size = value.b, dlpack.MAX_RANK * WORD
    with b.when((found := objects.called(library.describe, retained(value))) == 0):
        b.ret(0)
    number, address, descriptor, *axes = (tuple_item(found, n) for n in range(5))
    rank, layout, array = Object(axes[0]).length, [b.stack(size) for _ in axes], b.variable(0)
    with b.when(rank <= dlpack.MAX_RANK):
        for numbers, words in zip(axes, layout, strict=True):
            with b.range(0, rank) as axis:
                b.store(words, axis * WORD, b.call("PyLong_AsLongLong", tuple_item(numbers, axis)))
        b.store(device, 0, b.call("PyLong_AsLongLong", number) << 32 | dlpack.CUDA)
        data = b.call("PyLong_AsVoidPtr", address)
        memory = select(data == 0, value, data), b.value(1), value  # An empty tensor has none.
        array.set(objects.new_view(numpy(b).device_array_type, descriptor, rank, *layout, *memory))
    release(found)
    b.ret(array.get())


def _address(b: Builder, tensor: Value) -> None:
    """Of the first cell of an array, or of a library's tensor. It is null only after an error."""
    with b.when(is_array(tensor)):
        b.ret(Array(tensor).data)
    array = b.call("foreign.view", tensor, _library_of(tensor).address, b.stack(WORD))
    with b.when(array == 0, likely=False):
        b.ret(0)
    data = Array(array).data
    release(array)
    b.ret(data)


def _restore(b: Builder, value: Value, address: Value) -> None:
    """A kernel's result with a tensor for each array and number, or null with an error set."""
    library = Library(address)
    with b.when((Object(value).type == library.wrapper) | (value == objects.none(b))):
        b.ret(retained(value))
    _return_mapped_if_sequence(value, "foreign.restore", address)
    with b.when(~is_array(value)):
        array = numpy(b).call("PyArray_FromAny", value, 0, *[b.value(0, I32)] * 3, 0)
        with b.when(array == 0):
            b.ret(0)
        restored = b.call("foreign.restore", array, address)
        release(array)
        b.ret(restored)
    with b.when(_library_of(Array(value).base).address == address):
        b.ret(retained(Array(value).base))
    with b.when(library.exchange != 0):
        b.ret(dlpack.export(library.exchange, Array(value)))
    wrapper = b.call("PyType_GenericAlloc", library.wrapper, 0)
    with b.when(wrapper != 0):
        b.store(wrapper, library.slot, retained(value))
    b.ret(wrapper)


def touch(array: Value) -> None:
    """If the array was borrowed, tell its library that it has been written."""
    b, library = array.b, _library_of(tensor := Array(array).base)
    with b.when(library.address != 0), b.when(library.on_write != 0):
        release(objects.called(library.on_write, objects.packed(retained(tensor))))
        b.run("PyErr_Clear")


def _touch_for_python(b: Builder, array: Value) -> None:
    touch(array)
    b.ret(retained(objects.none(b)))


def _view_for_python(b: Builder, value: Value, record: Value) -> None:
    _return_or_none(b.call("foreign.view", value, objects.contents(record), b.stack(WORD)))


def _view_described(b: Builder, address: Value, owner: Value, writable: Value) -> None:
    numbers = (b.call("PyLong_AsLongLong", number) for number in (address, writable))
    _return_or_none(b.call("dlpack.view", next(numbers), owner, next(numbers)))


def _restore_for_python(b: Builder, value: Value, record: Value) -> None:
    b.ret(b.call("foreign.restore", value, objects.contents(record)))


def _return_or_none(value: Value) -> None:
    b = value.b
    with b.when(value == 0):
        b.run("PyErr_Clear")
        b.ret(retained(objects.none(b)))
    b.ret(value)
