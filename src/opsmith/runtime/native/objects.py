"""The parts of CPython's and NumPy's binary interfaces that generated code reads directly."""

from __future__ import annotations

import functools
import operator

import numpy as np

from opsmith.backends.llvm.builder import Builder, Label
from opsmith.backends.llvm.records import WORD, Field, Record
from opsmith.backends.llvm.values import Operand, Value, maximum, minimum, select
from opsmith.ir.dtypes import I32, I64, U8, DType
from opsmith.runtime.dispatch import BYTES_CONTENTS, TUPLE_ITEMS, TYPE_FLAGS

NUMPY_FUNCTIONS = {
    "PyArray_Scalar": 60,
    "PyArray_FromAny": 69,
    "PyArray_NewFromDescr": 94,
    "PyDataMem_SetHandler": 304,
}
ARRAY_TYPE_INDEX = 2
MAX_TYPE_NUMBER = 1024
MAX_SCALAR_TYPES = 32

INT_SUBCLASS, TUPLE_SUBCLASS = 1 << 24, 1 << 26

_ALIGNED, _WRITEABLE = 0x100, 0x400


class Object(Record):
    references = Field()
    type = Field()
    length = Field()  # Of a tuple, list or bytes; the value, for a float or a NumPy scalar.
    items = Field()  # A list points to its items, and a tuple's start here.


class Array(Record):
    _head = Field(2)
    data = Field()
    _rank = Field()
    shape = Field()
    strides = Field()
    base = Field()
    descriptor = Field()
    _flags = Field()

    @property
    def rank(self) -> Value:
        return self._rank.to(I32).to(I64)

    @property
    def dtype(self) -> Value:
        """A `DType`, or 0 if it is none that has been registered."""
        b, number = self.address.b, type_number(self.descriptor)
        is_listed = (number >= 0) & (number < MAX_TYPE_NUMBER)
        found = b.load(numpy(b).address_of("dtypes"), select(is_listed, number, 0), U8)
        return select(is_listed, found.to(I64), 0)

    @property
    def item_size(self) -> Value:
        # NumPy 2 moved and widened this field of a descriptor.
        offset = 32 if np.__version__.startswith("1.") else 40
        return self.address.b.load(self.descriptor, offset, I32).to(I64)

    def span(self, empty: Label) -> tuple[Value, Value]:
        """The address of its lowest byte, and that after its highest."""
        b = self.address.b
        low, high = b.variable(self.data), b.variable(self.data + self.item_size)
        with b.range(0, self.rank) as axis:
            extent = b.load(self.shape, axis * WORD)
            empty.leave_if(extent == 0)
            reach = (extent - 1) * b.load(self.strides, axis * WORD)
            low.set(low.get() + minimum(reach, 0))
            high.set(high.get() + maximum(reach, 0))
        return low.get(), high.get()

    @property
    def writable(self) -> Value:
        return self._flags & _WRITEABLE

    @property
    def is_aligned(self) -> Value:
        return self._flags & _ALIGNED != 0


class NumPy(Record):
    """What the runtime has been told about NumPy."""

    api = Field()
    array_type = Field()
    device_array_type = Field()
    descriptors = Field(len(DType) + 1)
    scalar_count = Field()
    scalars = Field(2 * MAX_SCALAR_TYPES)  # Pairs of a type and its dtype.
    dtypes = Field(MAX_TYPE_NUMBER // WORD)  # A byte for each of NumPy's type numbers.

    def descriptor(self, dtype: Value) -> Value:
        return dtype.b.load(self.address_of("descriptors"), dtype * WORD)

    def call(self, name: str, *arguments: Operand) -> Value:
        b = self.address.b
        return b.call(b.load(self.api, NUMPY_FUNCTIONS[name] * WORD), *arguments)


def numpy(b: Builder) -> NumPy:
    return NumPy(b.symbol("opsmith_numpy"))


def is_array(pointer: Value) -> Value:
    kind, known = Object(pointer).type, numpy(pointer.b)
    return (kind == known.array_type) | (kind == known.device_array_type)


def new_view(kind: Value, descriptor: Value, rank: Value, *memory: Value) -> Value:
    """An array, or null, from a shape, strides, an address, whether it is writable, an owner."""
    b, (*layout, writable, owner) = rank.b, memory
    known, flags = numpy(b), select(writable != 0, _WRITEABLE, 0).to(I32)
    head = kind, retained(descriptor), rank.to(I32)
    array = known.call("PyArray_NewFromDescr", *head, *layout, flags, 0)
    with b.when(array != 0):
        Array(array).base = retained(owner)
    return array


def type_number(descriptor: Value) -> Value:
    return descriptor.b.load(descriptor, 28, I32).to(I64)


def is_big_endian(descriptor: Value) -> Value:
    return descriptor.b.load(descriptor, 26, U8) == ord(">")


def tuple_items(pointer: Value) -> Value:
    return pointer + TUPLE_ITEMS


def tuple_item(pointer: Value, position: Operand) -> Value:
    return pointer.b.load(tuple_items(pointer), position * WORD)


def contents(data: Value) -> Value:
    """The address of a bytes object's first byte."""
    return data + BYTES_CONTENTS


def items_of(sequence: Value) -> Value:
    """The address of a list's or a tuple's first item."""
    items = sequence.b.variable(tuple_items(sequence))
    with sequence.b.when(is_a(sequence, "PyList_Type")):
        items.set(Object(sequence).items)
    return items.get()


def is_sequence(pointer: Value) -> Value:
    return is_a(pointer, "PyList_Type") | is_a(pointer, "PyTuple_Type")


def is_a(pointer: Value, type_symbol: str) -> Value:
    return Object(pointer).type == pointer.b.symbol(type_symbol)


def has_flag(pointer: Value, flag: int) -> Value:
    """Whether an object's type has it."""
    return pointer.b.load(Object(pointer).type, TYPE_FLAGS) & flag != 0


def none(b: Builder) -> Value:
    return b.symbol("_Py_NoneStruct")


def retained(pointer: Value) -> Value:
    pointer.b.run("Py_IncRef", pointer)
    return pointer


def release(pointer: Value) -> None:
    """Drop a reference, unless the pointer is null."""
    pointer.b.run("Py_DecRef", pointer)


def answer(function: Value, argument: Value | None = None) -> Value:
    """The address of what a call gives, which is only good for comparing."""
    b, arguments = function.b, function.b.stack(WORD)
    if argument is not None:
        b.store(arguments, 0, argument)
    found = b.call("PyObject_Vectorcall", function, arguments, int(argument is not None), 0)
    release(found)
    return found


def called(function: Value, *arguments: Value) -> Value:
    """Takes over the arguments' references. Gives null if the call fails, or anything is null."""
    b = function.b
    result, words, is_whole = b.variable(0), b.stack(len(arguments) * WORD), function != 0
    for position, argument in enumerate(arguments):
        b.store(words, position * WORD, argument)
        is_whole &= argument != 0
    with b.when(is_whole):
        result.set(b.call("PyObject_Vectorcall", function, words, len(arguments), 0))
    for argument in arguments:
        release(argument)
    return result.get()


def packed(*items: Value) -> Value:
    """A tuple that takes over the references, or null if anything is."""
    b = items[0].b
    made = b.variable(0)
    with b.when(functools.reduce(operator.and_, (item != 0 for item in items))):
        made.set(b.call("PyTuple_New", len(items)))
    for position, item in enumerate(items):
        with b.branch(made.get() != 0, likely=True) as (kept, dropped):
            with kept:
                b.store(tuple_items(made.get()), position * WORD, item)
            with dropped:
                release(item)
    return made.get()


def tuple_of(start: Value, count: Value) -> Value:
    """A new tuple of the objects at an address, or null."""
    b = start.b
    with b.when((made := b.call("PyTuple_New", count)) != 0), b.range(0, count) as position:
        b.store(tuple_items(made), position * WORD, retained(b.load(start, position * WORD)))
    return made


def caught(b: Builder) -> Value:
    """A new reference to the exception that is being raised, which no longer is."""
    places = [b.stack(WORD) for _ in range(3)]
    b.run("PyErr_Fetch", *places)
    b.run("PyErr_NormalizeException", *places)
    kind, error, traceback = map(b.load, places)
    with b.when(traceback != 0):
        b.call("PyException_SetTraceback", error, traceback, returns=I32)
    release(kind)
    release(traceback)
    return error


def throw(error: Value) -> None:
    """Raise an exception, taking over the reference."""
    error.b.run("PyErr_SetObject", Object(error).type, error)
    release(error)


def argument_count(flagged: Value) -> Value:
    """A vectorcall's count has a flag in its top bit."""
    return flagged & (1 << 63) - 1


def pass_to_python(this: Value, *vectorcall: Value) -> None:
    """Return what the object's `__call__` gives for the same arguments."""
    b = this.b
    method = b.call("PyObject_GetAttrString", this, text(b, "__call__"))
    with b.when(method == 0):
        b.ret(0)
    result = b.call("PyObject_Vectorcall", method, *vectorcall)
    release(method)
    b.ret(result)


def text(b: Builder, string: str) -> Value:
    return b.symbol(b.module.constant(string.encode() + b"\0"))
