"""Cut nests of independent loops into chunks for threads.

Chunks depend on extents and the grain alone. Each has partial totals of its own, merged in a fixed
order, so the number of threads never changes a result.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from opsmith.analysis.call import Call
from opsmith.analysis.nests import nest_from, nested
from opsmith.analysis.reductions import identity, settled
from opsmith.analysis.work import PER_GRAIN, work
from opsmith.ir import walk
from opsmith.ir.expressions import (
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
    select,
)
from opsmith.ir.statements import (
    GRAIN,
    Allocate,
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
from opsmith.passes.knobs import untuned

_MAX_CHUNKS = 256
_FEW = 16
"""A nest with fewer iterations than this leaves the threads to long loops inside it."""
_FINENESS = Knob("chunks for each 16 grains of work", choices=(16, 1, 4, 64))
_ALIGNMENT = 64
_LEAST_CONSTANT_WORK = 1 << 12


def thread(function: Function, call: Call) -> Body:
    return _visit(function.body, untuned(function.body))


def _visit(body: Body, usual: Callable[[Expr], Expr]) -> Body:
    return tuple(new for stmt in body for new in _threaded(stmt, usual))


def _threaded(stmt: Stmt, usual: Callable[[Expr], Expr]) -> Body:
    if isinstance(stmt, For) and stmt.schedule.brief:
        return (stmt,)
    if not isinstance(stmt, For) or not stmt.independent:
        return (walk.map_bodies(stmt, lambda body: _visit(body, usual)),)
    nest = nest_from(stmt, independent=True)
    vectors = [position for position, loop in enumerate(nest) if loop.schedule.vector]
    nest = nest[: vectors[0] + 1] if vectors else nest
    total = usual(work((stmt,)))
    if isinstance(total, Const) and total.value < _LEAST_CONSTANT_WORK:
        return (stmt,)
    wanted = Var("wanted")
    choice = Let(wanted, total // (GRAIN * PER_GRAIN))
    sums = walk.assigned([stmt]) - walk.defined([stmt])
    chunks = wanted if sums else wanted * _FINENESS // _FINENESS.usual
    outer = _in_chunks(nest, minimum(maximum(chunks, 1), _MAX_CHUNKS))
    inner = nest[-1].body if vectors else _visit(nest[-1].body, usual)
    if not walk.contains(inner, Parallel):
        return (choice, *outer)
    iterations = usual(product(loop.trips for loop in nest))
    few = (iterations < _FEW) & (wanted > 4 * _FEW)
    return choice, If(few, walk.clone(nested(nest, inner)), outer)


def _in_chunks(nest: list[For], wanted: Expr) -> Body:
    chunk, count = Var("chunk"), Var("count")
    outside: list[Stmt] = []
    inside: list[Stmt] = []

    def named(name: str, value: Expr, lets: list[Stmt]) -> Var:
        lets.append(Let(var := Var(name), value))
        return var

    cuts = []
    for loop in nest:
        wanted = named("wanted", wanted, outside)
        trips = named("trips", loop.trips, outside)
        unit = _ALIGNMENT if loop.schedule.vector else 1
        share = ceil_div(ceil_div(trips, unit), wanted) * unit
        size = named("size", maximum(select(wanted > 1, share, trips), 1), outside)
        pieces = named("pieces", maximum(ceil_div(trips, size), 1), outside)
        cuts.append((loop, size, pieces))
        wanted = wanted // pieces
    loops, index = list[For](), chunk + 0
    for loop, size, pieces in reversed(cuts):
        piece = index if loop is nest[0] else index % pieces
        start = named("start", loop.start + piece * size, inside)
        stop = named("stop", start + minimum(size, loop.stop - start), inside)
        loops.insert(0, replace(loop, start=start, stop=stop).noting("threaded"))
        index = named("rest", index // pieces, inside) if loop is not nest[0] else index
    outside.append(Let(count, product(pieces for *_, pieces in cuts)))
    return (
        *outside,
        *_with_partials(Parallel(chunk, count, (*inside, *nested(loops, nest[-1].body))), nest[0]),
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
