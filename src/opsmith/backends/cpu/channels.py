"""The same formula for each channel of a pixel, computed with the channels left interleaved.

Lanes then run along memory, and nothing is pulled apart only to be put together again.
"""

from __future__ import annotations

from collections.abc import Sequence

from opsmith.analysis.layouts import MAX_INTERLEAVE
from opsmith.analysis.linear import constant
from opsmith.backends.cpu import access
from opsmith.backends.cpu.lanes import Lanes
from opsmith.backends.llvm.values import Value, concatenate
from opsmith.ir import walk
from opsmith.ir.expressions import Const, Expr, Load, Op
from opsmith.ir.statements import Body, Store


def leading_channels(body: Body, lanes: Lanes) -> list[Store]:
    """The first statements, if they store every channel of a cell by one formula."""
    if lanes.counter is None or not isinstance(first := body[0], Store):
        return []
    count = lanes.layouts.step(walk.cell_of(first), lanes.counter, lanes.varying) or 0
    stores = [stmt for stmt in body[:count] if isinstance(stmt, Store)]
    targets = [walk.cell_of(store) for store in stores]
    if not 1 < count == len(stores) <= MAX_INTERLEAVE or _gaps(targets, lanes) != [*range(count)]:
        return []
    for store, target in zip(stores, targets, strict=True):
        if any(x != target and x.tensor.may_alias(target.tensor) for x in walk.loads(store.value)):
            return []
    return stores if _are_alike([store.value for store in stores], lanes) else []


def store_channels(stores: Sequence[Store], lanes: Lanes) -> None:
    lanes.release_stores()
    count, place = len(stores), lanes.target(walk.cell_of(stores[0]))
    starts = range(0, count * lanes.count, lanes.count)
    pieces = [_Piece(lanes, [divmod(x + n, count) for n in range(lanes.count)]) for x in starts]
    values = [piece.value([store.value for store in stores]) for piece in pieces]
    for start, piece, value in zip(starts, pieces, values, strict=True):
        mask = None if lanes.mask is None else lanes.mask.shuffle(piece.owners)
        access.store(place.moved(start, lanes.count), [value], mask)


def _gaps(cells: Sequence[Expr], lanes: Lanes) -> list[int] | None:
    """How many cells each load lies after the first, if they are all within one step of it."""
    first = cells[0]
    if not isinstance(first, Load) or lanes.counter is None:
        return None
    step, size = lanes.layouts.step(first, lanes.counter, lanes.varying) or 0, first.dtype.size
    alike = [cell for cell in cells if isinstance(cell, Load) and cell.tensor is first.tensor]
    gaps = [constant(lanes.layouts.offset(x) - lanes.layouts.offset(first)) for x in alike]
    near = [gap // size for gap in gaps if gap is not None and gap % size == 0]
    fits = len(set(near)) == len(cells) and max(near) - min(near) < step <= MAX_INTERLEAVE
    return near if fits else None


def _operands(exprs: Sequence[Expr]) -> list[tuple[Expr, ...]] | None:
    """For one operation that is applied in each channel, each operand's value in each."""
    shapes = {(x.name, x.dtype, x.args[0].dtype) if isinstance(x, Op) else None for x in exprs}
    if len(shapes) != 1 or None in shapes:
        return None
    columns = list(zip(*map(walk.operands, exprs), strict=True))
    by_constants = any(isinstance(x, Const) for x in columns[-1]) and len(set(columns[-1])) > 1
    is_division = isinstance(exprs[0], Op) and exprs[0].name in ("floordiv", "mod")
    return None if by_constants and is_division else columns


def _is_shared(exprs: Sequence[Expr], lanes: Lanes) -> bool:
    return len(set(exprs)) == 1 or not lanes.varying & walk.variables(*exprs)


def _are_alike(exprs: Sequence[Expr], lanes: Lanes) -> bool:
    if _is_shared(exprs, lanes) or _gaps(exprs, lanes):
        return True
    columns = _operands(exprs)
    return columns is not None and all(_are_alike(column, lanes) for column in columns)


class _Piece:
    """One vector of the cells that are stored: for each lane, its iteration and its channel."""

    def __init__(self, lanes: Lanes, places: list[tuple[int, int]]) -> None:
        self._lanes, self._places = lanes, places
        self.owners = [owner for owner, _ in places]

    def value(self, exprs: Sequence[Expr]) -> Value:
        lanes, first = self._lanes, exprs[0]
        if len(set(exprs)) == 1:
            value = lanes.value(first)
            return value if value.lanes == 1 else value.shuffle(self.owners)
        if _is_shared(exprs, lanes):
            each = concatenate([lanes.value(expr).broadcast(2) for expr in exprs])
            return each.shuffle([2 * channel for _, channel in self._places])
        if isinstance(first, Load) and (gaps := _gaps(exprs, lanes)):
            place = lanes.place(first)
            cells = [owner * (place.step or 0) + gaps[channel] for owner, channel in self._places]
            return access.load_scattered(place, cells, self.owners, lanes.mask)
        assert isinstance(first, Op)
        columns = iter(_operands(exprs) or ())
        return lanes.operation(first, lambda _: self.value(next(columns)))
