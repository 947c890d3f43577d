"""Where each of a long list of arrays goes, when they are laid end to end along an axis."""

from __future__ import annotations

from opsmith.backends.llvm.builder import Builder, Module
from opsmith.backends.llvm.records import WORD
from opsmith.backends.llvm.values import Value, select
from opsmith.ir.dtypes import I64
from opsmith.ir.statements import MAX_EXTENT
from opsmith.runtime.native import objects
from opsmith.runtime.native.objects import Array, Object, is_array, release, retained, tuple_item
from opsmith.runtime.native.system import status


def define(module: Module) -> None:
    with module.function("opsmith_end_to_end", [I64] * 3, I64) as b:
        _end_to_end(b, b.args[0], b.call("PyLong_AsLongLong", b.args[1]), Array(b.args[2]))


def _end_to_end(b: Builder, arrays: Value, axis: Value, out: Array) -> None:
    """As `dispatch.end_to_end` describes."""
    count, first = Object(arrays).length, Array(tuple_item(arrays, 0))
    starts, kinds = b.call("PyList_New", count + 1), b.call("PyList_New", 0)
    total, seen, overlaps = (b.variable(0) for _ in range(3))
    with b.block() as unusual:
        unusual.leave_if((b.call("PyErr_Occurred") != 0) | ~is_array(first.address))
        joined = select(axis < 0, axis + first.rank, axis)
        unusual.leave_if((joined < 0) | (joined >= first.rank))
        with b.range(0, count + 1) as position:
            unusual.leave_if((start := b.call("PyLong_FromLongLong", total.get())) == 0)
            b.store(Object(starts).items, position * WORD, start)
            with b.when(position == count):
                b.ret(objects.packed(starts, kinds, b.call("PyBool_FromLong", overlaps.get())))
            unusual.leave_if(~is_array((array := Array(tuple_item(arrays, position))).address))
            unusual.leave_if(array.rank != first.rank)
            with b.range(0, first.rank) as d:
                extent, wanted = (b.load(x.shape, d * WORD) for x in (array, first))
                unusual.leave_if((d != joined) & (extent != wanted))
            total.set(total.get() + b.load(array.shape, joined * WORD))
            unusual.leave_if((total.get() < 0) | (total.get() > MAX_EXTENT))
            with b.when(is_array(out.address)), b.block() as empty:
                (low, high), (out_low, out_high) = array.span(empty), out.span(empty)
                overlaps.set(overlaps.get() | ((low < out_high) & (out_low < high)).to(I64))
            with b.when(seen.get() & (bit := 1 << array.dtype) == 0):
                unusual.leave_if(array.dtype == 0)
                seen.set(seen.get() | bit)
                unusual.leave_if(status(b, "PyList_Append", kinds, array.address) != 0)
    b.run("PyErr_Clear")
    release(starts)
    release(kinds)
    b.ret(retained(objects.none(b)))
