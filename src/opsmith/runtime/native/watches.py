"""Whether what a kernel captures is still what it was compiled for."""

from __future__ import annotations

from opsmith.backends.llvm.builder import Builder, Label, Module
from opsmith.backends.llvm.records import WORD, Field, Record
from opsmith.backends.llvm.values import Value
from opsmith.ir.dtypes import BOOL, I64
from opsmith.language.captures import Access
from opsmith.runtime.native.objects import Object, contents, release, retained, tuple_items


class Watch(Record):
    access = Field()
    holder = Field()
    key = Field()
    found = Field()


def define(module: Module) -> None:
    with module.function("watches.holds", [I64], BOOL, exported=False) as b:
        _holds(b, Watch(b.args[0]))
    with module.function("opsmith_holds", [I64], I64) as b:
        _all_hold(b, *b.args)


def leave_if_different(label: Label, first: Value, second: Value, count: Value) -> None:
    b = first.b
    with b.range(0, count) as position:
        label.leave_if(b.load(first, position * WORD) != b.load(second, position * WORD))


def _holds(b: Builder, watch: Watch) -> None:
    with b.when(watch.access == Access.KEY):
        b.ret(b.call("PyDict_GetItem", watch.holder, watch.key) == watch.found)
    with b.when(watch.access == Access.ATTRIBUTE):
        found = b.call("PyObject_GetAttr", watch.holder, watch.key)
        with b.when(found == 0):
            b.run("PyErr_Clear")
        release(found)
        b.ret(found == watch.found)
    with b.block() as changed:
        items, size = Object(watch.holder).items, Object(watch.holder).length
        changed.leave_if(size != Object(watch.found).length)
        leave_if_different(changed, items, tuple_items(watch.found), size)
        b.ret(True)
    b.ret(False)


def _all_hold(b: Builder, watches: Value) -> None:
    start = contents(watches)
    with (
        b.range(start, start + Object(watches).length, Watch.size) as watch,
        b.when(~b.call("watches.holds", watch, returns=BOOL)),
    ):
        b.ret(retained(b.symbol("_Py_FalseStruct")))
    b.ret(retained(b.symbol("_Py_TrueStruct")))
