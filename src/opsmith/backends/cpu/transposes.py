"""Copying a tile whose rows become columns, a square of registers at a time."""

from __future__ import annotations

from dataclasses import replace

from opsmith.backends.cpu.access import Place
from opsmith.backends.cpu.lanes import Lanes
from opsmith.backends.llvm.values import Value, maximum, minimum, select
from opsmith.ir import walk
from opsmith.ir.dtypes import integer
from opsmith.ir.expressions import Load
from opsmith.ir.statements import For, Store

_MAX_SIDE = 16
_EDGE_SIDE = 4


def copy_transposed(outer: For, lanes: Lanes) -> None:
    """The source's cells are adjacent along the outer loop, and the target's along the inner."""
    b, (inner,) = lanes.b, outer.body
    (store,) = walk.bodies(inner)[0]
    assert isinstance(inner, For) and isinstance(store, Store)
    (source,) = walk.loads(store.value)
    dtype = integer(source.dtype.bits)
    side = min(b.module.target.vector_bits // dtype.bits, _MAX_SIDE)

    def place(cell: Load, x: Value, y: Value) -> Place:
        return replace(lanes, names=lanes.names | {outer.var: x, inner.var: y}).place(cell)

    def copy(x: Value, y: Value, count: int) -> None:
        places = (place(source, x, y + n) for n in range(count))
        rows = _turned([b.load(each.base, each.offset, dtype, count) for each in places])
        for n, row in enumerate(rows):
            target = place(walk.cell_of(store), x + n, y)
            b.store(target.base, target.offset, row)

    (left, right), (top, bottom) = (
        (lanes.value(x.start), lanes.value(x.stop)) for x in (outer, inner)
    )
    x_end, y_end = (
        low + (maximum(high - low, 0) & -side) for low, high in ((left, right), (top, bottom))
    )
    with b.range(top, y_end, side) as y, b.range(left, x_end, side) as x:
        copy(x, y, side)

    def rest(count: int) -> None:
        """The last of these squares overlap those before them."""
        with b.range(top, bottom, count) as y:
            start = select(y < y_end, x_end, left)
            with b.range(start, right, count) as x:
                copy(minimum(x, right - count), minimum(y, bottom - count), count)

    small = min(side, _EDGE_SIDE)
    with b.branch(minimum(right - left, bottom - top) >= small) as (wide, narrow):
        with wide:
            rest(small)
        with narrow:
            rest(1)


def _turned(rows: list[Value]) -> list[Value]:
    """Interleaving the halves of the rows, once for each bit of their count, transposes them."""
    count, half = len(rows), len(rows) // 2
    picks = [[start + n // 2 + n % 2 * count for n in range(count)] for start in (0, half)]
    for _ in range(count.bit_length() - 1):
        rows = [rows[n].shuffle(each, rows[n + half]) for n in range(half) for each in picks]
    return rows
