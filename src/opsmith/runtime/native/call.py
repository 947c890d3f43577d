"""Where a call enters native code: its arguments are bound, and given the forms that run."""

from __future__ import annotations

from opsmith.backends.cpu.frame import REHEARSAL
from opsmith.backends.llvm.builder import Builder, Label, Module
from opsmith.backends.llvm.records import WORD, Field, Record
from opsmith.backends.llvm.values import Value, select
from opsmith.ir.dtypes import BOOL, I64
from opsmith.runtime.cuda.records import Stream
from opsmith.runtime.dispatch import LONG_LIST, MAX_PARAMETERS, Mode, Outcome
from opsmith.runtime.native import foreign, objects
from opsmith.runtime.native.arguments import Parameters
from opsmith.runtime.native.objects import (
    Object,
    contents,
    pass_to_python,
    release,
    retained,
    tuple_item,
    tuple_items,
)
from opsmith.runtime.native.streams import close_stream, numpy_stream


class Dispatcher(Record):
    _head = Field(3)
    on_long_list = Field()
    parameters = Field()
    variants = Field()


def define(module: Module) -> None:
    with module.function("call.attempt", [I64] * 3, I64, exported=False) as b:
        _attempt(b, Dispatcher(b.args[0]), *b.args[1:])
    with module.function("call.as_tuples", [I64] * 3, I64, exported=False, inline=False) as b:
        _as_tuples(b, Dispatcher(b.args[0]), *b.args[1:])
    with module.function("call.borrowing", [I64] * 2, I64, exported=False, inline=False) as b:
        _borrowing(b, Dispatcher(b.args[0]), b.args[1])
    with module.function("opsmith_borrowing", [I64] * 2, I64) as b:
        _return_to_python(b.call("call.borrowing", b.args[0], tuple_items(b.args[1])))
    with module.function("opsmith_vectorcall", [I64] * 4, I64) as b:
        _vectorcall(b, *b.args)
    with module.function("opsmith_invoke", [I64] * 5, I64) as b:
        table, arguments, variants, mode, record = b.args
        stream = select(record == objects.none(b), numpy_stream(b), contents(record))
        mode = b.call("PyLong_AsLong", mode)
        _return_to_python(_run(b, table, tuple_items(arguments), variants, mode, stream))


def _return_to_python(result: Value) -> None:
    b = result.b
    with b.when(result == Outcome.MISSED):
        b.ret(retained(_not_implemented(b)))
    with b.when(_is_outcome(result)):
        b.ret(b.call("PyLong_FromLongLong", result))
    b.ret(result)


def _vectorcall(b: Builder, this: Value, arguments: Value, flagged: Value, names: Value) -> None:
    dispatcher, given = Dispatcher(this), objects.argument_count(flagged)
    parameters = Parameters(contents(dispatcher.parameters))
    with b.block() as slowly:
        slowly.leave_if(given > parameters.positional)
        bound = b.variable(arguments)
        with b.when((given != parameters.count) | (names != 0)):
            bound.set(_bind(b, parameters, arguments, given, names, slowly))
        with b.when(~foreign.leads(bound.get(), parameters.count), likely=True):
            result = b.call("call.attempt", this, bound.get(), numpy_stream(b))
            with b.when(~_is_outcome(result), likely=True):
                b.ret(result)
        result = b.call("call.borrowing", this, bound.get())
        slowly.leave_if(result == Outcome.MISSED)
        b.ret(result)
    pass_to_python(this, arguments, flagged, names)


def _borrowing(b: Builder, dispatcher: Dispatcher, arguments: Value) -> None:
    """A call on another library's tensors. It is MISSED if Python has to see to it."""
    parameters = Parameters(contents(dispatcher.parameters))
    with b.block() as missed:
        borrowed, library, stream = foreign.borrow(arguments, parameters.count, missed)
        result = b.call("call.attempt", dispatcher.address, tuple_items(borrowed), stream)
        close_stream(Stream(stream))
        release(borrowed)
        missed.leave_if(_is_outcome(result))
        with b.when(result == 0):
            b.ret(0)
        restored = b.call("foreign.restore", result, library)
        release(result)
        b.ret(restored)
    b.ret(Outcome.MISSED)


def _attempt(b: Builder, dispatcher: Dispatcher, arguments: Value, stream: Value) -> None:
    """A call on arrays, with no help from the adapter. It gives a result or an `Outcome`."""
    parameters = Parameters(contents(dispatcher.parameters))
    with b.when(dispatcher.on_long_list != 0, likely=False), b.block() as short:
        short.leave_if((Stream(stream).device != 0) | ~_holds_arrays(first := b.load(arguments)))
        short.leave_if(Object(first).length < LONG_LIST)
        call = dispatcher.on_long_list, arguments, parameters.count, 0
        with b.when((result := b.call("PyObject_Vectorcall", *call)) != _not_implemented(b)):
            b.ret(result)
        release(result)
        b.ret(Outcome.MISSED)
    mode = parameters.takes_lists * Mode.LISTS | Mode.WATCH
    result = _run(b, dispatcher.parameters, arguments, dispatcher.variants, mode, stream)
    with b.when((result == Outcome.MISSED) & (parameters.takes_lists == 0), likely=False):
        b.ret(b.call("call.as_tuples", dispatcher.address, arguments, stream))
    b.ret(result)


def _as_tuples(b: Builder, dispatcher: Dispatcher, arguments: Value, stream: Value) -> None:
    """Try again with a tuple for a list of arrays or of constants, as the adapter would give."""
    parameters = Parameters(contents(dispatcher.parameters))
    with b.range(0, parameters.count) as position, b.block() as other:
        other.leave_if(~objects.is_a(given := b.load(arguments, position * WORD), "PyList_Type"))
        other.leave_if((parameters[position].constant == 0) & ~_holds_arrays(given))
        with b.when((items := b.call("PyList_AsTuple", given)) == 0):
            b.ret(0)
        bound = b.stack(MAX_PARAMETERS * WORD)
        b.call("memcpy", bound, arguments, parameters.count * WORD)
        b.store(bound, position * WORD, items)
        result = b.call("call.attempt", dispatcher.address, bound, stream)
        release(items)
        b.ret(result)
    b.ret(Outcome.MISSED)


def _holds_arrays(value: Value) -> Value:
    """Whether it is a list or a tuple that starts with an array."""
    b = value.b
    found = b.variable(b.value(False, BOOL))
    with b.when(objects.is_sequence(value)), b.when(Object(value).length > 0):
        found.set(objects.is_array(b.load(objects.items_of(value))))
    return found.get()


def _not_implemented(b: Builder) -> Value:
    return b.symbol("_Py_NotImplementedStruct")


def _run(
    b: Builder, table: Value, arguments: Value, variants: Value, mode: Value, stream: Value
) -> Value:
    result, call = b.variable(0), (table, arguments, variants, mode & Mode.WATCH, stream)
    # Another thread may replace the variants while one of them runs.
    retained(variants)
    with b.branch(mode & Mode.LISTS == 0) as (once, for_each):
        with once:
            queue = select(mode & Mode.REHEARSE == 0, 0, REHEARSAL)
            result.set(b.call("variants.dispatch", *call, queue))
        with for_each:
            result.set(b.call("lists.dispatch", *call))
    release(variants)
    return result.get()


def _is_outcome(result: Value) -> Value:
    return (result != 0) & (result <= max(Outcome))


def _bind(
    b: Builder, parameters: Parameters, arguments: Value, given: Value, names: Value, failed: Label
) -> Value:
    """An argument for each parameter. Names are interned as a rule, so addresses are compared."""
    bound, unused = b.stack(MAX_PARAMETERS * WORD), b.variable(0)
    with b.when(names != 0):
        unused.set(Object(names).length)
    keywords = unused.get()
    with b.range(0, parameters.count) as position:
        value = b.variable(parameters[position].default)
        with b.when(position < given):
            value.set(b.load(arguments, position * WORD))
        with (
            b.when((position >= given) & (position >= parameters.unnamed)),
            b.range(0, keywords) as keyword,
            b.when(tuple_item(names, keyword) == parameters[position].name),
        ):
            value.set(b.load(arguments, (given + keyword) * WORD))
            unused.set(unused.get() - 1)
        failed.leave_if(value.get() == 0)
        b.store(bound, position * WORD, value.get())
    failed.leave_if(unused.get() != 0)
    return bound
