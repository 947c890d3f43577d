"""The key of a call: bytes that are equal only if its arguments describe the same things.

No Python runs while a key is written, so one buffer serves every thread. Each function here returns
0 for a handle that is not live, and for a value that is unusual.
"""

from __future__ import annotations

import enum

from opsmith.backends.llvm.builder import Builder, Module
from opsmith.backends.llvm.records import WORD
from opsmith.backends.llvm.values import Operand, Value, select
from opsmith.ir.dtypes import I32, I64
from opsmith.runtime.native.objects import (
    INT_SUBCLASS,
    TUPLE_SUBCLASS,
    Object,
    has_flag,
    is_a,
    is_sequence,
    items_of,
    none,
    tuple_item,
    tuple_items,
)
from opsmith.runtime.native.queue import Buffer


class _Tag(enum.IntEnum):
    """The low byte of a value's first word."""

    NULL = 0
    INTEGER = 1  # The value follows.
    BOOL = 2
    FLOAT = 3
    TEXT = 4  # Higher bytes: the length. The items follow.
    SEQUENCE = 5
    TENSOR = 6  # Higher bytes: its serial number.


def define(module: Module) -> None:
    module.storage("opsmith_acl_key_buffer", Buffer.size)
    for name, count, generate in (
        ("scalar", 1, _scalar),
        ("value", 1, _value),
        ("handle", 2, _handle),
    ):
        with module.function(f"keys.{name}", [I64] * count, I64, exported=False) as b:
            generate(b, *b.args)
            b.ret(1)
    with module.function("keys.key", [I64] * 4, I64, exported=False, inline=False) as b:
        _key(b, *b.args)


def key(owner: Value, tables: Value, arguments: Value, count: Value) -> Value:
    """A new bytes object, or null. Arguments past the end of `tables` are values."""
    return owner.b.call("keys.key", owner, tables, arguments, count)


def found_in(table: Value, handle: Value) -> Value:
    """A borrowed reference, or null."""
    b, found = table.b, table.b.variable(0)
    with b.when(is_a(handle, "PyLong_Type")):
        found.set(b.call("PyDict_GetItem", table, handle))
    return found.get()


def is_null(handle: Value) -> Value:
    b, answer = handle.b, handle.b.variable(handle == none(handle.b))
    with b.when(is_a(handle, "PyLong_Type")):
        answer.set(b.call("PyObject_Not", handle, returns=I32) == 1)
    return answer.get()


def _key(b: Builder, owner: Value, tables: Value, arguments: Value, count: Value) -> None:
    _buffer(b).used = 0
    _put(b, owner)
    with b.range(0, count) as position, b.block() as written:
        argument = b.load(arguments, position * WORD)
        with b.when(position < Object(tables).length):
            own = tuple_item(tables, position)
            with (
                b.when(Object(own).length == 2),
                b.when((items := found_in(tuple_item(own, 0), argument)) != 0),
            ):
                _write_items(tuple_items(items), Object(items).length, tuple_item(own, 1))
                written.leave()
            with b.when(Object(own).length > 0):
                _write("handle", argument, tuple_item(own, 0))
                written.leave()
        _write("value", argument)
    made = b.call("PyBytes_FromStringAndSize", _buffer(b).data, _buffer(b).used)
    with b.when(made == 0, likely=False):
        b.run("PyErr_Clear")
    b.ret(made)


def _handle(b: Builder, handle: Value, table: Value) -> None:
    """A table holds numbers, plain tuples of them, or `Tensor`s, which start with a serial."""
    with b.when((found := found_in(table, handle)) == 0):
        _require(is_null(handle))
        _put(b, _Tag.NULL)
        b.ret(1)
    with b.when(is_a(found, "PyTuple_Type") | ~has_flag(found, TUPLE_SUBCLASS)):
        b.ret(b.call("keys.value", found))
    _put(b, b.call("PyLong_AsLong", tuple_item(found, 0)) << 8 | _Tag.TENSOR)


def _value(b: Builder, value: Value) -> None:
    with b.when(is_sequence(value)):
        _write_items(items_of(value), Object(value).length)
        b.ret(1)
    with b.when(is_a(value, "PyUnicode_Type")):
        _put(b, (length := b.call("PyUnicode_GetLength", value)) << 8 | _Tag.TEXT)
        with b.range(0, length) as position:
            _put(b, b.call("PyUnicode_ReadChar", value, position, returns=I32).to(I64))
        b.ret(1)
    _write("scalar", value)


def _scalar(b: Builder, value: Value) -> None:
    with b.when(has_flag(value, INT_SUBCLASS)):
        number = b.call("PyLong_AsLongLongAndOverflow", value, overflow := b.stack(WORD))
        _require(b.load(overflow, 0, I32) == 0)
        _put(b, select(is_a(value, "PyBool_Type"), _Tag.BOOL, _Tag.INTEGER), number)
        b.ret(1)
    with b.when(is_a(value, "PyFloat_Type")):
        _put(b, _Tag.FLOAT, Object(value).length)
        b.ret(1)
    _require(value == none(b))
    _put(b, _Tag.NULL)


def _write_items(start: Value, count: Value, *table: Value) -> None:
    """Handles if there is a table, and otherwise numbers."""
    b = start.b
    _put(b, count << 8 | _Tag.SEQUENCE)
    with b.range(0, count) as position:
        _write("handle" if table else "scalar", b.load(start, position * WORD), *table)


def _write(kind: str, *arguments: Value) -> None:
    _require(arguments[0].b.call(f"keys.{kind}", *arguments) != 0)


def _put(b: Builder, *words: Operand) -> None:
    _require((place := _buffer(b).extend(len(words) * WORD)) != 0)
    for position, word in enumerate(words):
        b.store(place, position * WORD, word)


def _require(condition: Value) -> None:
    with condition.b.when(~condition, likely=False):
        condition.b.ret(0)


def _buffer(b: Builder) -> Buffer:
    return Buffer(b.symbol("opsmith_acl_key_buffer"))
