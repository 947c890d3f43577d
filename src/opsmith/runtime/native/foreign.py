"""Calling a kernel on another library's tensors without running Python.

Each tensor is borrowed as a NumPy array whose base it is, the call goes on as usual, and the arrays
that it gives become tensors. Whatever is out of the ordinary is declined, and so left to Python.
"""

from __future__ import annotations

from collections.abc import Callable

from opsmith.backends.llvm.builder import Builder, Label, Module
from opsmith.backends.llvm.records import WORD, Field, Record
from opsmith.backends.llvm.values import Value, select
from opsmith.ir.dtypes import I32, I64
from opsmith.runtime.native import dlpack, objects
from opsmith.runtime.native.objects import Array, Object, is_a, numpy, release, retained, tuple_item

_MAX_NESTING = 4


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


def define(module: Module) -> None:
    module.storage("opsmith_libraries", WORD)  # A dictionary from types to `Library` records.
    functions: dict[str, tuple[int, Callable[..., None]]] = {
        "foreign.view": (2, _view),
        "foreign.borrow": (3, _borrow),
        "foreign.restore": (2, _restore),
        "opsmith_touch": (1, _touch),
        "opsmith_view": (2, _view_for_python),
        "opsmith_view_described": (3, _view_described),
        "opsmith_restore": (2, _restore_for_python),
    }
    for name, (count, generate) in functions.items():
        exported = name.startswith("opsmith")
        with module.function(name, [I64] * count, I64, exported=exported, inline=False) as b:
            generate(b, *b.args)


def borrow(arguments: Value, count: Value, declined: Label) -> tuple[Value, Value]:
    """A new tuple of the arguments with arrays for their tensors, and those tensors' library."""
    b = arguments.b
    declined.leave_if(b.load(b.symbol("opsmith_libraries")) == 0)
    b.store(met := b.stack(WORD), 0, 0)
    borrowed = _mapped(b.call("PyTuple_New", count), count, arguments, "foreign.borrow", met, 0)
    with b.block() as accepted:
        with b.block() as unusual:
            library = Library(b.load(met))
            unusual.leave_if((borrowed == 0) | (library.address == 0))
            with b.range(0, Object(library.modes).length) as position:
                mode = tuple_item(library.modes, position)
                unusual.leave_if(_answer(tuple_item(mode, 0)) != tuple_item(mode, 1))
            accepted.leave()
        release(borrowed)
        b.run("PyErr_Clear")
        declined.leave()
    return borrowed, library.address


def _library_of(value: Value) -> Library:
    """Its address is null if there is none."""
    b = value.b
    libraries, found = b.load(b.symbol("opsmith_libraries")), b.variable(0)
    with b.when((libraries != 0) & (value != 0)):
        found.set(b.call("PyDict_GetItem", libraries, Object(value).type))
    return Library(select(found.get() == 0, 0, objects.contents(found.get())))


def _answer(function: Value, argument: Value | None = None) -> Value:
    """The address of what a call gives, which is only good for comparing."""
    b, arguments = function.b, function.b.stack(WORD)
    if argument is not None:
        b.store(arguments, 0, argument)
    answer = b.call("PyObject_Vectorcall", function, arguments, int(argument is not None), 0)
    release(answer)
    return answer


def _items(sequence: Value) -> Value:
    is_list = is_a(sequence, "PyList_Type")
    items = sequence.b.variable(objects.tuple_items(sequence))
    with sequence.b.when(is_list):
        items.set(Object(sequence).items)
    return items.get()


def _mapped(made: Value, count: Value, items: Value, function: str, *more: Value | int) -> Value:
    """Fill a new tuple or list with a function of each item, or drop it if that gives null."""
    b = made.b
    result = b.variable(made)
    with b.when(made != 0), b.block() as failed, b.range(0, count) as position:
        item = b.call(function, b.load(items, position * WORD), *more)
        b.store(_items(made), position * WORD, item)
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


def _borrow(b: Builder, value: Value, met: Value, depth: Value) -> None:
    # An array among the results must be either new or borrowed.
    with b.when((Object(value).type == numpy(b).array_type) | (depth > _MAX_NESTING)):
        b.ret(0)
    _return_mapped_if_sequence(value, "foreign.borrow", met, depth + 1)
    library, false = _library_of(value), b.symbol("_Py_FalseStruct")
    with b.when(library.address == 0):
        b.ret(retained(value))
    with b.block() as declined:
        declined.leave_if((b.load(met) != 0) & (b.load(met) != library.address))
        b.store(met, 0, library.address)
        with b.when(library.is_lazy != 0):
            declined.leave_if(_answer(library.is_lazy, value) != false)
        with b.when(library.is_tracked != 0), b.when(_answer(library.is_tracked, value) != false):
            declined.leave_if(_answer(library.is_tracking) != false)
        b.ret(b.call("foreign.view", value, library.address))
    b.ret(0)


def _view(b: Builder, value: Value, address: Value) -> None:
    """Null if there can be none, with or without an error set."""
    library = Library(address)
    with b.block() as failed:
        with b.when(library.exchange == 0):
            array = Array(b.load(value, library.slot))
            failed.leave_if(array.address == 0)
            failed.leave_if(Object(array.address).type != numpy(b).array_type)
            layout = array.rank, array.shape, array.strides
            b.ret(objects.new_view(array.descriptor, *layout, array.data, array.writable, value))
        tensor = dlpack.Tensor(b.stack(dlpack.Tensor.size))
        describe = dlpack.Exchange(library.exchange).tensor_from_object
        failed.leave_if(b.call(describe, value, tensor.address, returns=I32) != 0)
        failed.leave_if(~dlpack.is_on_the_host(tensor))
        b.ret(b.call("dlpack.view", tensor.address, value, 1))
    b.ret(0)


def _restore(b: Builder, value: Value, address: Value) -> None:
    """A kernel's result with a tensor for each array and number, or null with an error set."""
    library = Library(address)
    with b.when(value == b.symbol("_Py_NoneStruct")):
        b.ret(retained(value))
    _return_mapped_if_sequence(value, "foreign.restore", address)
    with b.when(Object(value).type != numpy(b).array_type):
        array = numpy(b).call("PyArray_FromAny", value, 0, *[b.value(0, I32)] * 3, 0)
        with b.when(array == 0):
            b.ret(0)
        restored = b.call("foreign.restore", array, address)
        release(array)
        b.ret(restored)
    with b.when(_library_of(Array(value).base).address == address):
        b.ret(retained(Array(value).base))
    with b.when(library.exchange != 0):
        b.ret(b.call("dlpack.export", library.exchange, value))
    wrapper = b.call("PyType_GenericAlloc", library.wrapper, 0)
    with b.when(wrapper != 0):
        b.store(wrapper, library.slot, retained(value))
    b.ret(wrapper)


def _touch(b: Builder, array: Value) -> None:
    """If the array was borrowed, tell its library that it has been written."""
    library = _library_of(tensor := Array(array).base)
    with b.when(library.address != 0), b.when(library.on_write != 0):
        with b.when((tensors := b.call("PyTuple_New", 1)) != 0):
            b.store(objects.tuple_items(tensors), 0, retained(tensor))
            _answer(library.on_write, tensors)
            release(tensors)
        b.run("PyErr_Clear")
    b.ret(retained(b.symbol("_Py_NoneStruct")))


def _view_for_python(b: Builder, value: Value, record: Value) -> None:
    _return_or_none(b.call("foreign.view", value, objects.contents(record)))


def _view_described(b: Builder, address: Value, owner: Value, writable: Value) -> None:
    numbers = (b.call("PyLong_AsLongLong", number) for number in (address, writable))
    _return_or_none(b.call("dlpack.view", next(numbers), owner, next(numbers)))


def _restore_for_python(b: Builder, value: Value, record: Value) -> None:
    b.ret(b.call("foreign.restore", value, objects.contents(record)))


def _return_or_none(value: Value) -> None:
    b = value.b
    with b.when(value == 0):
        b.run("PyErr_Clear")
        b.ret(retained(b.symbol("_Py_NoneStruct")))
    b.ret(value)
