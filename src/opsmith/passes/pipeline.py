"""The passes in order."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from opsmith.analysis.call import Call
from opsmith.ir.expressions import Var
from opsmith.ir.statements import Body, Function
from opsmith.ir.verify import verify
from opsmith.ir.walk import length
from opsmith.passes.abreast import run_abreast
from opsmith.passes.block import block
from opsmith.passes.bounds import remove_checks
from opsmith.passes.carry import carry
from opsmith.passes.cells import promote_cells
from opsmith.passes.collapse import collapse
from opsmith.passes.compact import compact
from opsmith.passes.crowds import split_crowds
from opsmith.passes.defer import mark_deferrable
from opsmith.passes.distribute import distribute
from opsmith.passes.extremes import split_extremes
from opsmith.passes.fills import skip_fills
from opsmith.passes.fission import split_sums
from opsmith.passes.fuse import fuse
from opsmith.passes.groups import group_rows
from opsmith.passes.hits import expand_hits
from opsmith.passes.hoist import hoist
from opsmith.passes.independence import mark_independent
from opsmith.passes.interchange import interchange
from opsmith.passes.jam import jam
from opsmith.passes.kept import move_kept_loops_out
from opsmith.passes.narrow import narrow
from opsmith.passes.order import order_by_stride
from opsmith.passes.overlaps import resolve_overlaps
from opsmith.passes.owners import share_by_owner
from opsmith.passes.partition import partition
from opsmith.passes.pivots import split_at_pivots
from opsmith.passes.polls import add_polls
from opsmith.passes.quotients import split_quotients
from opsmith.passes.recompute import recompute
from opsmith.passes.reductions import recognise_reductions
from opsmith.passes.shadows import add_shadows
from opsmith.passes.shrink import shrink
from opsmith.passes.simplify import simplify
from opsmith.passes.specialise import specialise
from opsmith.passes.threads import thread
from opsmith.passes.tiles import tile
from opsmith.passes.transpose import transpose
from opsmith.passes.turning import turn_results
from opsmith.passes.unlock import unlock
from opsmith.passes.unroll import unroll
from opsmith.passes.vectorise import vectorise

Pass = Callable[[Function, Call], Body]

PROVING: tuple[Pass, ...] = (
    simplify,
    # Before anything copies a check, and because a check is an obstacle to most that follows.
    remove_checks,
    simplify,
)
NORMALISING: tuple[Pass, ...] = (
    # While the loops still look as they were written.
    skip_fills,
    unroll,
    simplify,
    # Reductions into cells become reductions into variables, with the summed loops innermost.
    split_sums,
    move_kept_loops_out,
    promote_cells,
    simplify,
    recognise_reductions,
)
"""These two stages serve a GPU too, whose other passes are in `passes.gpu`."""

PASSES: tuple[Pass, ...] = (
    *PROVING,
    # What is compacted is then a plain loop over the hits, whose subscripts can be proved too.
    compact,
    *NORMALISING,
    split_crowds,
    split_extremes,
    recompute,
    # What is still accumulated in memory. Before fusion, which would hide it among other work.
    add_shadows,
    fuse,
    shrink,
    interchange,
    # A subscript that may wrap looks like a dependence until its edge cases are split off.
    partition,
    carry,
    mark_independent,
    # These keep the marks true, though subscripts may no longer show it.
    expand_hits,
    split_at_pivots,
    share_by_owner,
    split_quotients,
    distribute,
    block,
    order_by_stride,
    turn_results,
    jam,
    collapse,
    hoist,
    vectorise,
    narrow,
    run_abreast,
    transpose,
    tile,
    group_rows,
    hoist,
    # Last, since chunks are sized by the cost of the final code.
    unlock,
    thread,
    mark_deferrable,
    add_polls,
)

_OPTIONAL = (
    *(split_extremes, recompute, fuse, shrink, interchange),
    *(distribute, block, turn_results, run_abreast, transpose, tile, group_rows),
)
_BUDGET = 1500
"""A function of more statements than this does without the passes that copy or compare loops."""


def optimise(
    function: Function,
    words: Mapping[Var, int],
    passes: Sequence[Pass] = PASSES,
    *,
    checked: bool = False,
    pairs: bool = False,
) -> Function:
    """Schedule a function for calls like the one that has these int64 words."""
    extents = {x for argument in function.arguments for x in argument.shape if isinstance(x, Var)}
    call = Call(words, extents, pairs)
    function = resolve_overlaps(specialise(function, call), call)
    for step in passes:
        if checked:
            verify(function)
        if step not in _OPTIONAL or length(function.body) <= _BUDGET:
            function = replace(function, body=step(function, call))
    function = replace(function, guards=call.guards)
    verify(function)
    return function
