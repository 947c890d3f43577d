"""Cut nests of independent loops into chunks for threads.

Chunks depend on extents and the grain alone. Each has partial totals of its own, merged in a fixed
order, so the number of threads never changes a result.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from opsmith.analysis.call import Call
from opsmith.analysis.nests import nest_from, nested, perfected
from opsmith.analysis.reductions import identity, settled
from opsmith.analysis.work import PER_GRAIN, work
from opsmith.ir import walk
from opsmith.ir.expressions import (
    ONE,
    ZERO,
    Const,
    Expr,
    Load,
    Tensor,
    Var,
    ceil_div,
    maximum,
    minimum,
    product,
    quotient,
    select,
)
from opsmith.ir.statements import (
    GRAIN,
    Allocate,
    Assign,
    Body,
    For,
    Function,
    If,
    Knob,
    Let,
    Parallel,
    Reduce,
    Schedule,
    Stmt,
    Store,
    Suffice,
)
from opsmith.passes.strips import PLANNED

_MAX_CHUNKS = 256
_FEW = 16
"""A nest with fewer iterations than this leaves the threads to long loops inside it."""
_FINENESS = Knob("chunks for each 16 grains of work", choices=(16, 1, 4, 64))
_ALIGNMENT = 64
_LEAST_CONSTANT_WORK = 1 << 12


def thread(function: Function, call: Call) -> Body:
    def visit(body: Body, *, in_tile: bool) -> Body:
        return tuple(new for stmt in body for new in threaded(stmt, in_tile=in_tile))

    def threaded(stmt: Stmt, *, in_tile: bool) -> Body:
        if isinstance(stmt, For) and stmt.schedule.brief:
            return (stmt,)
        if not isinstance(stmt, For) or not stmt.independent:
            return (walk.map_bodies(stmt, partial(visit, in_tile=in_tile)),)
        nest = nest_from(perfected(stmt) if _is_tile(stmt.body) else stmt, independent=True)
        vectors = [position for position, loop in enumerate(nest) if loop.schedule.vector]
        nest = nest[: vectors[0] + 1] if vectors else nest
        total, body = work((stmt,)), nest[-1].body
        if isinstance(total, Const) and total.value < _LEAST_CONSTANT_WORK:
            return (stmt,)
        is_tile = _is_tile(body)
        inner = body if vectors or (in_tile and not is_tile) else visit(body, in_tile=is_tile)
        wanted = Var("wanted")
        choice = Let(wanted, quotient(total, GRAIN * PER_GRAIN))
        sums = walk.assigned([stmt]) - walk.defined([stmt])
        chunks = wanted if sums else wanted * _FINENESS // _FINENESS.usual
        chunks = minimum(maximum(chunks, 1), _MAX_CHUNKS)
        if not walk.contains(inner, Parallel):
            return choice, *_in_chunks(nest, chunks, body)
        iterations = product(loop.trips for loop in nest)
        few = (iterations < _FEW) & (wanted > 4 * _FEW)
        if is_tile:  # Its loops are long enough to bear being cut up, so one version serves.
            return choice, *_in_chunks(nest, select(few, ONE, chunks), inner)
        return choice, If(few, walk.clone(nested(nest, inner)), _in_chunks(nest, chunks, body))

    return visit(function.body, in_tile=False)


def _is_tile(body: Body) -> bool:
    loops = (stmt for stmt in walk.statements(body) if isinstance(stmt, For))
    return any(loop.schedule.obstacle == PLANNED.obstacle for loop in loops) and walk.contains(
        body, Allocate
    )


def _in_chunks(nest: list[For], wanted: Expr, body: Body) -> Body:
    chunk, count = Var("chunk"), Var("count")
    outside: list[Stmt] = []
    inside: list[Stmt] = []

    def named(name: str, value: Expr, lets: list[Stmt]) -> Var:
        lets.append(Let(var := Var(name), value))
        return var

    cuts, left = [], Var("wanted", mutable=True)
    outside.append(Let(left, wanted))
    for loop in nest:
        trips = named("trips", loop.trips, outside)
        size, pieces = Var("size", mutable=True), Var("pieces", mutable=True)
        unit = _ALIGNMENT if loop.schedule.vector else 1
        # Small work, which stays whole, does not wait for these divisions.
        dividing = (
            Assign(size, maximum(ceil_div(ceil_div(trips, unit), left) * unit, 1)),
            Assign(pieces, maximum(ceil_div(trips, size), 1)),
            Assign(left, quotient(left, pieces)),
        )
        outside += Let(size, trips), Let(pieces, ONE), If(left > 1, dividing)
        cuts.append((loop, named("size", size, outside), named("pieces", pieces, outside)))
    loops, index = list[For](), chunk + 0
    for loop, size, pieces in reversed(cuts):
        rest = ZERO if loop is nest[0] else named("rest", quotient(index, pieces), inside)
        piece, index = index - rest * pieces, rest
        start = named("start", loop.start + piece * size, inside)
        stop = named("stop", start + minimum(size, loop.stop - start), inside)
        loops.insert(0, replace(loop, start=start, stop=stop, cost=None).noting("threaded"))
    outside.append(Let(count, product(pieces for *_, pieces in cuts)))
    return (
        *outside,
        *_with_partials(Parallel(chunk, count, (*inside, *nested(loops, body))), nest[0]),
    )


def _with_partials(parallel: Parallel, loop: For) -> Body:
    local = walk.defined(parallel.body)
    reduces = (stmt for stmt in walk.statements(parallel.body) if isinstance(stmt, Reduce))
    operations = {stmt.var: stmt.op for stmt in reduces if stmt.var not in local}
    if not operations:
        return (parallel,)
    own = {var: replace(var) for var in operations}
    partials = {var: Tensor(var.name, var.dtype) for var in operations}
    body = (
        *(Let(own[var], identity(name, var.dtype)) for var, name in operations.items()),
        *walk.substitute_all(parallel.body, own),
        *(Store(partials[var], (parallel.var,), own[var]) for var in operations),
        # The merge below then stops before it reaches the chunks that were skipped.
        *([If(walk.substitute(known, own), (Suffice(),))] if (known := settled(loop)) else []),
    )
    chunk, slots = Var("chunk"), Const(_MAX_CHUNKS)
    merging = (Reduce(var, name, Load(partials[var], (chunk,))) for var, name in operations.items())
    return (
        *(Allocate(each, (slots,), loop.spans[0], ((ZERO, slots),)) for each in partials.values()),
        replace(parallel, body=body),
        For(chunk, ZERO, parallel.count, tuple(merging), (), Schedule(None)),
    )
