"""From C's arguments to Python's, and back from Python's results.

A C function puts each argument in a word, and calls `opsmith_acl_cross` with its `Export`.
"""

from __future__ import annotations

from opsmith.acl.sdk.bridge import MAX_LENGTH, Kind
from opsmith.backends.llvm.builder import Builder, Module
from opsmith.backends.llvm.records import WORD, Field, Record
from opsmith.backends.llvm.values import Value, select
from opsmith.ir.dtypes import F32, F64, I32, I64, U8
from opsmith.runtime.dispatch import MAX_PARAMETERS
from opsmith.runtime.native.objects import (
    called,
    caught,
    is_a,
    none,
    release,
    retained,
    tuple_item,
    tuple_items,
)


class Export(Record):
    """Followed by a `Slot` for each argument that Python takes, and then for each result."""

    cross = Field()
    function = Field()
    failed = Field()  # Takes an exception, or the position of a bad word and the word.
    arguments = Field()
    results = Field()

    def slot(self, number: Value) -> Slot:
        return Slot(self.address + Export.size + number * Slot.size)


class Slot(Record):
    position = Field()
    kind = Field()
    bytes = Field()  # Of an array's item, or of a result.
    length = Field()  # The position of an array's length, or -1.


def define(module: Module) -> None:
    with module.function("crossing.object", [I64] * 2, I64, exported=False) as b:
        _object(b, *b.args)
    with module.function("crossing.argument", [I64] * 2, I64, exported=False) as b:
        _argument(b, Slot(b.args[0]), b.args[1])
    with module.function("crossing.call", [I64] * 2, I64, exported=False) as b:
        _call(b, Export(b.args[0]), b.args[1])
    with module.function("opsmith_acl_cross", [I64] * 2, I64) as b:
        state = b.call("PyGILState_Ensure", returns=I32)
        result, word = b.call("crossing.call", *b.args), b.variable(0)
        with b.when(result == 0, likely=False):  # Even the report of an error failed.
            b.run("PyErr_WriteUnraisable", Export(b.args[0]).function)
            word.set(-1)
        with b.when((result != 0) & (result != none(b))):
            word.set(_word(result))
        release(result)
        b.run("PyGILState_Release", state)
        b.ret(word.get())


def _call(b: Builder, export: Export, words: Value) -> None:
    """Gives what C is to return, as an integer or None."""
    with b.range(0, export.arguments + export.results) as number:
        slot, is_result = export.slot(number), number >= export.arguments
        with b.when(is_result | (slot.length >= 0)):
            word = b.load(words, (position := select(is_result, slot.position, slot.length)) * WORD)
            with b.when(select(is_result, word == 0, (word < 0) | (word > MAX_LENGTH))):
                numbers = (b.call("PyLong_FromUnsignedLongLong", x) for x in (position, word))
                b.ret(called(export.failed, *numbers))
    arguments, made, result = b.stack(MAX_PARAMETERS * WORD), b.variable(0), b.variable(0)
    with b.block() as failed:
        with b.range(0, export.arguments) as number:
            argument = b.call("crossing.argument", export.slot(number).address, words)
            failed.leave_if(argument == 0)
            b.store(arguments, number * WORD, argument)
            made.set(number + 1)
        result.set(b.call("PyObject_Vectorcall", export.function, arguments, made.get(), 0))
    with b.range(0, made.get()) as number:
        release(b.load(arguments, number * WORD))
    with b.when(result.get() == 0, likely=False):
        b.ret(called(export.failed, caught(b)))
    with b.when(export.results == 0):
        b.ret(result.get())
    with b.range(0, export.results) as number:
        slot, value = export.slot(export.arguments + number), b.variable(result.get())
        with b.when(is_a(result.get(), "PyTuple_Type")):
            value.set(tuple_item(result.get(), number))
        place, word = b.load(words, slot.position * WORD), _word(value.get())
        with b.branch(slot.bytes == WORD) as (whole, half):
            with whole:
                b.store(place, 0, word)
            with half:
                b.store(place, 0, word.to(I32))
    release(result.get())
    b.ret(retained(none(b)))


def _argument(b: Builder, slot: Slot, words: Value) -> None:
    place = words + slot.position * WORD
    with b.when(slot.length < 0):
        b.ret(b.call("crossing.object", slot.kind, place))
    start, length = b.load(place), b.load(words, slot.length * WORD)
    with b.when((start == 0) & (length > 0)):
        b.ret(retained(none(b)))
    with b.when((items := b.call("PyTuple_New", length)) == 0):
        b.ret(0)
    with b.range(0, length) as position:
        item = b.call("crossing.object", slot.kind, start + position * slot.bytes)
        with b.when(item == 0, likely=False):
            release(items)
            b.ret(0)
        b.store(tuple_items(items), position * WORD, item)
    b.ret(items)


def _object(b: Builder, kind: Value, place: Value) -> None:
    with b.when(kind == Kind.UNSIGNED):
        b.ret(b.call("PyLong_FromUnsignedLongLong", b.load(place)))
    with b.when(kind == Kind.SIGNED):
        b.ret(b.call("PyLong_FromLongLong", b.load(place)))
    with b.when(kind == Kind.BOOL):
        b.ret(b.call("PyBool_FromLong", b.load(place, 0, U8).to(I64)))
    for code, dtype in ((Kind.FLOAT, F32), (Kind.DOUBLE, F64)):
        with b.when(kind == code):
            b.ret(b.call("PyFloat_FromDouble", b.load(place, 0, dtype).to(F64)))
    with b.when((string := b.load(place)) == 0):
        b.ret(retained(none(b)))
    b.ret(b.call("PyUnicode_DecodeFSDefault", string))


def _word(number: Value) -> Value:
    return number.b.call("PyLong_AsUnsignedLongLongMask", number)
