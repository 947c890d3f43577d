"""Turning a call's arguments into its key, which picks the code, and the words that code reads."""

from __future__ import annotations

from opsmith.backends.llvm.builder import Builder, Module
from opsmith.backends.llvm.records import WORD, Field, Record
from opsmith.backends.llvm.values import Operand, Value, select
from opsmith.ir.dtypes import BOOL, F64, I32, I64
from opsmith.ir.statements import MAX_EXTENT
from opsmith.runtime.dispatch import MAX_KEY_WORDS, MAX_WORDS, Tag
from opsmith.runtime.native import objects
from opsmith.runtime.native.objects import Array, Object, is_a, numpy

_MOST_PER_ARGUMENT = 2 + 2 * 64


class Parameters(Record):
    """Followed by a `Parameter` for each."""

    count = Field()
    unnamed = Field()  # How many cannot be passed by keyword.
    positional = Field()  # How many can be passed by position; -1 leaves all binding to Python.
    takes_lists = Field()

    def __getitem__(self, position: Value) -> Parameter:
        return Parameter(self.address + Parameters.size + position * Parameter.size)


class Parameter(Record):
    name = Field()
    default = Field()
    constant = Field()
    output = Field()


class Unpacked(Record):
    key_count = Field()
    word_count = Field()
    array_count = Field()
    key = Field(MAX_KEY_WORDS + 2)
    arrays = Field(MAX_KEY_WORDS + 1)
    words = Field(MAX_WORDS + _MOST_PER_ARGUMENT)

    def append(self, part: str, *values: Operand) -> None:
        b, counter = self.address.b, f"{part.removesuffix('s')}_count"
        count = getattr(self, counter)
        for position, value in enumerate(values):
            b.store(self.address_of(part), (count + position) * WORD, value)
        setattr(self, counter, count + len(values))

    @property
    def is_full(self) -> Value:
        return (self.key_count > MAX_KEY_WORDS) | (self.word_count > MAX_WORDS)


def define(module: Module) -> None:
    """Each function tells whether it succeeded."""
    with module.function("arguments.array", [I64, I64], BOOL, exported=False) as b:
        _array(b, Unpacked(b.args[0]), Array(b.args[1]))
    with module.function("arguments.other", [I64] * 3, BOOL, exported=False) as b:
        _other(b, Unpacked(b.args[0]), *b.args[1:])


def unpack(into: Unpacked, parameters: Parameters, arguments: Value, failed: Operand) -> None:
    """Return `failed` from the current function if the arguments pass a limit."""
    b = arguments.b
    into.key_count = into.word_count = into.array_count = 0
    with b.range(0, parameters.count) as position:
        argument = b.load(arguments, position * WORD)
        with b.when(~_one(into, argument, parameters[position].constant), likely=False):
            b.ret(failed)


def unpack_arrays(into: Unpacked, arrays: Value, count: Value) -> Value:
    b = arrays.b
    succeeded = b.variable(b.value(True, BOOL))
    with b.range(0, count) as position, b.when(succeeded.get()):
        array = b.load(arrays, position * WORD)
        succeeded.set(b.call("arguments.array", into.address, array, returns=BOOL))
    return succeeded.get()


def _one(into: Unpacked, argument: Value, constant: Value) -> Value:
    b = argument.b
    succeeded = b.variable(b.value(True, BOOL))
    with b.branch(objects.is_array(argument)) as (array, other):
        with array:
            succeeded.set(b.call("arguments.array", into.address, argument, returns=BOOL))
        with other:
            succeeded.set(b.call("arguments.other", into.address, argument, constant, returns=BOOL))
    return succeeded.get()


def _array(b: Builder, into: Unpacked, array: Array) -> None:
    dtype, rank = array.dtype, array.rank
    with b.when(into.is_full, likely=False):
        b.ret(False)
    swapped = objects.is_big_endian(array.descriptor).to(I64)
    into.append("key", Tag.ARRAY | dtype << 8 | rank << 16 | swapped << 24)
    into.append("arrays", array.address)
    into.append("words", array.data, array.writable)
    shape, count = into.address_of("words") + into.word_count * WORD, into.word_count
    with b.range(0, rank) as axis:
        extent = b.load(array.shape, axis * WORD)
        with b.when(extent > MAX_EXTENT, likely=False):
            b.ret(False)
        b.store(shape, axis * WORD, extent)
        b.store(shape, (rank + axis) * WORD, b.load(array.strides, axis * WORD))
    into.word_count = count + 2 * rank
    b.ret(dtype != 0)


def _other(b: Builder, into: Unpacked, argument: Value, constant: Value) -> None:
    def number(fixed: Tag, dtype: int, bits: Value) -> None:
        with b.when(constant != 0):
            into.append("key", fixed, bits)
            b.ret(True)
        into.append("key", Tag.WEAK | dtype << 8)
        into.append("words", bits)
        b.ret(True)

    def by_identity() -> None:
        into.append("key", Tag.OBJECT, argument)
        b.ret(True)

    with b.when(into.is_full):
        b.ret(False)
    with b.when(is_a(argument, "PyFloat_Type")):
        number(Tag.FLOAT, F64, Object(argument).length)
    with b.when(is_a(argument, "PyLong_Type")):
        value = b.call("PyLong_AsLongLongAndOverflow", argument, overflow := b.stack(WORD))
        with b.when(b.load(overflow, 0, I32) != 0):
            by_identity()
        number(Tag.INTEGER, I64, value)
    with b.when(is_a(argument, "PyTuple_Type")):
        into.append("key", Tag.TUPLE | Object(argument).length << 8)
        with b.range(0, Object(argument).length) as position:
            item = objects.tuple_item(argument, position)
            with b.when(~_one(into, item, constant)):
                b.ret(False)
        b.ret(True)
    with b.when(is_a(argument, "PyBool_Type") | (argument == objects.none(b))):
        by_identity()
    with b.range(0, select(constant == 0, numpy(b).scalar_count, 0)) as position:
        pair = numpy(b).address_of("scalars") + position * 2 * WORD
        with b.when(b.load(pair) == Object(argument).type):
            into.append("key", Tag.STRONG | b.load(pair, WORD) << 8)
            into.append("words", Object(argument).length)
            b.ret(True)
    by_identity()
