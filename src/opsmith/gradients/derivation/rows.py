"""Give each iteration of a loop its own row of a scratch tensor, in place of the whole."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import repeat

from opsmith.analysis.nests import nested
from opsmith.gradients.derivation.effects import Accumulate, added
from opsmith.ir import walk
from opsmith.ir.expressions import ZERO, Expr, Load, Tensor, Var, const
from opsmith.ir.source import Span
from opsmith.ir.statements import Allocate, Assign, Body, For, If, Let, Stmt, Store

Ending = Callable[[Expr, tuple[Expr, ...]], Body]
"""What to do with the last value of a cell, given that and the cell's place in the whole tensor."""


def for_each_cell(shape: Sequence[Expr], spans: Iterable[Span], make: Callable[..., Body]) -> Body:
    pairs = zip(shape, spans, strict=False)
    loops = [For(Var("cell"), ZERO, extent, (), (span,)) for extent, span in pairs]
    return nested(loops, make(*(loop.var for loop in loops)))


def by_rows(body: Body, endings: Mapping[Tensor, Ending | None]) -> Body:
    """Narrow these tensors. An ending must do nothing for a zero, since some rows may never be."""
    done = [walk.map_bodies(stmt, lambda inner: by_rows(inner, endings)) for stmt in body]
    for position, stmt in reversed(list(enumerate(done))):
        if isinstance(stmt, Allocate) and stmt.tensor in endings:
            done[position:] = _sunk(stmt, tuple(done[position + 1 :]), endings[stmt.tensor], {})
    return tuple(done)


def _sunk(allocate: Allocate, body: Body, ending: Ending | None, fixed: dict[int, Var]) -> Body:
    tensor = allocate.tensor
    found = [[cell for cell in walk.cells([stmt]) if cell.tensor is tensor] for stmt in body]
    users = [position for position, cells in enumerate(found) if cells]
    if len(users) == 1 and isinstance(loop := body[users[0]], For) and not walk.escapes([loop]):
        cells = found[users[0]]
        for axis, extent in enumerate(allocate.shape):
            if axis not in fixed and all(cell.indices[axis] is loop.var for cell in cells):
                limited = ending and _within(ending, axis, loop, extent)
                inner = _sunk(allocate, loop.body, limited, {**fixed, axis: loop.var})
                return *body[: users[0]], replace(loop, body=inner), *body[users[0] + 1 :]
    return _narrowed(allocate, body, ending, fixed)


def _within(ending: Ending, axis: int, loop: For, extent: Expr) -> Ending:
    """A loop may run past the rows that exist, if it skips the accesses there."""
    if (loop.start, loop.stop) == (ZERO, extent):
        return ending
    return lambda value, at: (If((at[axis] >= 0) & (at[axis] < extent), ending(value, at)),)


def _narrowed(allocate: Allocate, body: Body, ending: Ending | None, fixed: dict[int, Var]) -> Body:
    tensor = allocate.tensor
    axes = [axis for axis in range(len(allocate.shape)) if axis not in fixed]
    shape = tuple(allocate.shape[axis] for axis in axes)
    row = replace(tensor) if axes else Var(tensor.name, tensor.dtype, mutable=True)

    def home(indices: Sequence[Expr]) -> Var | Load:
        return row if isinstance(row, Var) else Load(row, tuple(indices[axis] for axis in axes))

    def moved(expr: Expr) -> Expr:
        return home(expr.indices) if isinstance(expr, Load) and expr.tensor is tensor else expr

    def assigned(stmt: Stmt) -> Body:
        if not (isinstance(row, Var) and isinstance(stmt, Store) and stmt.tensor is tensor):
            return (stmt,)
        return ((added if isinstance(stmt, Accumulate) else Assign)(row, stmt.value),)

    def end(*counters: Expr) -> Body:
        place = {**fixed, **dict(zip(axes, counters, strict=True))}
        indices = tuple(place[axis] for axis in sorted(place))
        return ending(home(indices), indices) if ending else ()

    span = allocate.span
    start = Let(row, const(0, row.dtype)) if isinstance(row, Var) else Allocate(row, shape, span)
    last = for_each_cell(shape, repeat(span), end) if ending else ()
    return start, *walk.rewrite_all(walk.transform(body, assigned), moved), *last
