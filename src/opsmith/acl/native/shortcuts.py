"""The usual case of each kind of `Shortcut`. What leaves `declined` has changed nothing."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from opsmith.acl.native import keys
from opsmith.acl.native.keys import found_in, is_null
from opsmith.acl.shortcuts import Destroying, Launch, Made, Making, Queueing
from opsmith.backends.llvm.builder import Label, Module, Variable
from opsmith.backends.llvm.records import WORD
from opsmith.backends.llvm.values import Value, select
from opsmith.ir.dtypes import BOOL, I64
from opsmith.runtime.native.objects import (
    Object,
    argument_count,
    called,
    caught,
    none,
    packed,
    pass_to_python,
    release,
    retained,
    throw,
    tuple_item,
    tuple_items,
    tuple_of,
)
from opsmith.runtime.native.system import status

_PARTS = 3 * WORD
_MAX_RECENT = 1024


class _Named:
    """The fields of a named tuple."""

    def __init__(self, pointer: Value, kind: Any) -> None:
        self._pointer, self._fields = pointer, kind._fields

    def __getattr__(self, name: str) -> Value:
        return tuple_item(self._pointer, self._fields.index(name))


def define(module: Module) -> None:
    cases: tuple[Callable[[Value, Value, Value, Label], None], ...]
    cases = _make, _destroy, _launch, _wait
    for case in cases:
        with module.function(f"opsmith_acl{case.__name__}", [I64] * 4, I64) as b:
            this, arguments, flagged, names = b.args
            with b.block() as declined:
                declined.leave_if(names != 0)
                case(this, arguments, argument_count(flagged), declined)
            pass_to_python(*b.args)
    with module.function("opsmith_acl_key", [I64] * 2, I64) as b:
        this, given = b.args
        with b.when((key := _key(this, tuple_items(given), Object(given).length)) != 0):
            b.ret(key)
        b.ret(retained(none(b)))


def _key(this: Value, arguments: Value, count: Value) -> Value:
    return keys.key(this, _Named(this.b.load(this, _PARTS), Making).arguments, arguments, count)


def _make(this: Value, arguments: Value, count: Value, declined: Label) -> None:
    b = this.b
    parts = _Named(b.load(this, _PARTS), Making)
    declined.leave_if((key := _key(this, arguments, count)) == 0)
    entry = b.call("PyDict_GetItem", parts.known, key)
    release(key)
    declined.leave_if(entry == 0)
    thing, size = (made := _Named(entry, Made)).thing, made.workspace_size
    with b.when(size == none(b)):
        b.ret(_added(parts, retained(thing)))
    # Making a tuple may collect garbage, and so run code that empties the memo.
    size, call = retained(size), retained(tuple_item(thing, 0))
    executor = packed(call, retained(none(b)), tuple_of(arguments, count))
    b.ret(packed(size, _added(parts, executor)))


def _added(parts: _Named, thing: Value) -> Value:
    """A new handle, or null. It takes over the reference, which may be null."""
    b, handle = thing.b, thing.b.variable(0)
    with b.when(thing != 0):
        handle.set(b.call("PyIter_Next", parts.handles))
    with (
        b.when(handle.get() != 0),
        b.when(status(b, "PyDict_SetItem", parts.table, handle.get(), thing) != 0),
    ):
        release(handle.get())
        handle.set(0)
    release(thing)
    return handle.get()


def _destroy(this: Value, arguments: Value, count: Value, declined: Label) -> None:
    b = this.b
    parts = _Named(b.load(this, _PARTS), Destroying)
    declined.leave_if(count != 1)
    with _locked(parts, declined) as (_, unusual):
        unusual.leave_if(~_removed(parts.table, b.load(arguments)))


def _removed(table: Value, handle: Value) -> Value:
    with table.b.when(is_live := found_in(table, handle) != 0):
        status(table.b, "PyDict_DelItem", table, handle)
    return is_live


def _launch(this: Value, arguments: Value, count: Value, declined: Label) -> None:
    """Work that Python has launched before runs at once, if no other stream is busy."""
    b = this.b
    parts = _Named(b.load(this, _PARTS), Queueing)
    declined.leave_if(count != 4)
    with _locked(parts, declined) as (is_raising, unusual):
        stream, recent = _stream(parts, b.load(arguments, 3 * WORD), unusual), parts.recent
        with b.when((busy := b.call("PyDict_Size", parts.busy)) > 0):
            unusual.leave_if((busy > 1) | (status(b, "PyDict_Contains", parts.busy, stream) != 1))
        unusual.leave_if(b.call("PyObject_Size", parts.jobs) > 0)
        unusual.leave_if(Object(recent).length > _MAX_RECENT)
        handle = b.load(arguments, 2 * WORD)
        unusual.leave_if((executor := found_in(parts.executors, handle)) == 0)
        call, repeatable, given = (tuple_item(executor, position) for position in range(3))
        unusual.leave_if((entry := b.call("PyDict_GetItem", parts.known, call)) == 0)
        launch = _Named(entry, Launch)
        unusual.leave_if(tuple_item(launch.work, 0) != parts.name)
        with b.when(Object(recent).length == 0):
            _append(recent, stream, unusual)
        _append(recent, launch.work, unusual)
        kept = retained(executor), retained(entry), retained(stream)
        named = Object(launch.keywords).length
        values = tuple_items(launch.values), Object(launch.values).length - named
        keywords = select(named > 0, launch.keywords, 0)
        result = b.variable(b.call("PyObject_Vectorcall", launch.kernel, *values, keywords))
        with b.when((result.get() != 0) & (launch.finish != none(b))):
            result.set(called(launch.finish, retained(stream), retained(given), result.get()))
        with b.when(result.get() == 0, likely=False):
            result.set(called(parts.failed, retained(stream), retained(parts.name), caught(b)))
        with b.when((result.get() != 0) & (repeatable == none(b))):
            _removed(parts.executors, handle)
        release(result.get())
        for each in kept:
            release(each)
        is_raising.set(result.get() == 0)


def _wait(this: Value, arguments: Value, count: Value, declined: Label) -> None:
    """Work that Python has not heard of, and now never needs to, is simply dropped."""
    b = this.b
    parts = _Named(b.load(this, _PARTS), Queueing)
    declined.leave_if(count != 1)
    with _locked(parts, declined) as (_, unusual):
        _stream(parts, b.load(arguments), unusual)
        unusual.leave_if(b.call("PyDict_Size", parts.busy) > 0)
        with b.loop() as emptied:  # The list keeps its storage.
            emptied.leave_if((recent := Object(parts.recent)).length == 0)
            recent.length -= 1
            release(b.load(recent.items, recent.length * WORD))


@contextmanager
def _locked(parts: _Named, declined: Label) -> Iterator[tuple[Variable, Label]]:
    """Returns None after the body, unless that says that it is raising, or leaves to decline."""
    b = parts.acquire.b
    with b.when((held := b.call("PyObject_CallNoArgs", parts.acquire)) == 0, likely=False):
        b.ret(0)
    release(held)
    is_raising = b.variable(b.value(False, BOOL))
    with b.block() as unusual:
        yield is_raising, unusual
        with b.when(~is_raising.get(), likely=True):
            b.ret(b.call("PyObject_CallNoArgs", parts.release))
        error = caught(b)
        release(b.call("PyObject_CallNoArgs", parts.release))
        throw(error)
        b.ret(0)
    release(b.call("PyObject_CallNoArgs", parts.release))
    declined.leave()


def _stream(parts: _Named, handle: Value, unusual: Label) -> Value:
    """A borrowed reference to the stream, which no other may share the recent work with."""
    b = handle.b
    stream = b.variable(found_in(parts.streams, handle))
    with b.when(stream.get() == 0):
        unusual.leave_if(~is_null(handle))
        stream.set(b.call("PyObject_GetAttr", parts.thread, parts.attribute))
        _leave_if_failed(stream.get() == 0, unusual)
        release(stream.get())
    with b.when(Object(parts.recent).length > 0):
        unusual.leave_if(b.load(Object(parts.recent).items) != stream.get())
    return stream.get()


def _append(items: Value, item: Value, unusual: Label) -> None:
    _leave_if_failed(status(items.b, "PyList_Append", items, item) != 0, unusual)


def _leave_if_failed(condition: Value, label: Label) -> None:
    b = condition.b
    with b.when(condition, likely=False):
        b.run("PyErr_Clear")
        label.leave()
