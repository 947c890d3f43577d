"""Make a launch of each outermost nest of parallel loops."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from opsmith.analysis.call import Call
from opsmith.analysis.layouts import Layouts
from opsmith.analysis.linear import is_invariant
from opsmith.analysis.reductions import outer_totals
from opsmith.ir import walk
from opsmith.ir.expressions import (
    ONE,
    ZERO,
    Const,
    Expr,
    Var,
    ceil_div,
    maximum,
    minimum,
    op,
    product,
    select,
)
from opsmith.ir.gpu import BLOCK, WARP, Launch
from opsmith.ir.statements import Body, For, Function, If, Let
from opsmith.passes.gpu.items import Items
from opsmith.passes.gpu.packets import Memory
from opsmith.passes.gpu.parallelism import map_parallel
from opsmith.passes.gpu.private import Private
from opsmith.passes.gpu.teams import (
    Team,
    share_of,
    shared_nests,
    wants_teams,
    whole_nest,
)

WHOLE_BLOCK = Const(BLOCK.bit_length() - 1)
_MAX_TEAMS = 1 << 30
_FILLS_A_BLOCK = 128
"""From this many threads' worth of work, a team is a block and not a warp."""


def launch_nests(function: Function, call: Call) -> Body:
    memory = Memory.of(function)

    def launched(loop: For) -> Body:
        if outer_totals(loop):  # It merges partial totals, which one block does.
            return (loop,)
        nest = whole_nest(loop)
        in_teams = wants_teams(nest, nest[-1].body, memory.layouts)
        private = Private(nest[-1].body, in_teams=in_teams)
        if not in_teams:
            items = Items(nest, private.body, None if private.tensors else memory)
            return launch(items, ZERO, Var("lane"), private)
        shift, lane = Var("shift"), Var("lane")
        grown = replace(function, body=(*function.body, *private.allocations))
        team = Team(lane, shift, Memory.of(grown) if private.tensors else memory)
        body = team.running(private.body)
        width = Let(shift, _shift(nest, memory.layouts))
        return width, *launch(Items(nest, body, None), shift, lane, private)

    return map_parallel(function.body, launched)


def single_launch(body: Body, memory: Memory) -> Body:
    """For serial code: one thread, or one block if there are loops to share."""
    lane, shift = Var("lane"), ZERO
    if wants_teams([], body, memory.layouts):
        body = Team(lane, shift := WHOLE_BLOCK, memory).running(body)
    return launch(Items([], body, None), shift, lane)


def launch(items: Items, shift: Expr, lane: Var, private: Private | None = None) -> Body:
    """Each team of `1 << shift` threads takes an item, and more if there are too many."""
    private = private or Private((), in_teams=False)
    thread, rounds, blocks, width = map(Var, ("thread", "rounds", "blocks", "width"))
    team, teams = private.slot, private.slots
    working = items.loop(team, teams, rounds, "threaded")
    body = (
        Let(team, op("shr", thread, shift)),
        Let(lane, thread & width - 1),
        If(team < teams, (working,)),
    )
    return (
        *items.sizing,
        Let(width, op("shl", ONE, shift)),
        Let(teams, minimum(items.count, minimum(private.most, _MAX_TEAMS))),
        Let(rounds, ceil_div(items.count, maximum(teams, 1))),
        Let(blocks, ceil_div(teams * width, BLOCK)),
        *private.allocations,
        Launch(thread, blocks, body, width=width, item=items.var),
    )


def _shift(nest: Sequence[For], layouts: Layouts) -> Expr:
    """The logarithm of a team's width, which suits the longest of the loops that it shares."""
    local, body = walk.defined(nest), nest[-1].body
    middle = {loop.var: loop.start + (loop.trips - 1) // 2 for loop in nest}
    threads = ONE
    for inner in shared_nests(body, layouts):
        trips = walk.substitute(product(loop.trips for loop in inner), middle)
        wanted = ceil_div(trips, share_of(inner)) if is_invariant(trips, local) else Const(WARP)
        threads = maximum(threads, wanted)
    doublings = (select(threads > 1 << n, ONE, ZERO) for n in range(WARP.bit_length() - 1))
    return select(threads >= _FILLS_A_BLOCK, WHOLE_BLOCK, sum(doublings, ZERO))
