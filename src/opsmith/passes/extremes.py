"""Find where the greatest or least of some terms lies, with vectors and in about one pass.

A loop that keeps the best term so far becomes two reductions: of the value, then of its place.
The first of two such keeps the peak of each block, so that the second can pass over most blocks.
"""

from __future__ import annotations

from collections.abc import Set
from dataclasses import replace
from typing import NamedTuple

from opsmith.analysis.call import Call
from opsmith.analysis.layouts import Layouts
from opsmith.analysis.linear import is_invariant
from opsmith.analysis.nests import nest_from
from opsmith.analysis.operands import written_out
from opsmith.analysis.reductions import identity
from opsmith.analysis.work import work
from opsmith.ir import walk
from opsmith.ir.dtypes import I64
from opsmith.ir.expressions import (
    Const,
    Expr,
    Load,
    Op,
    Tensor,
    Var,
    ceil_div,
    equal,
    every,
    maximum,
    op,
    product,
    select,
)
from opsmith.ir.statements import (
    Assign,
    Body,
    For,
    Function,
    If,
    Let,
    Reduce,
    Schedule,
    Stmt,
    Store,
)
from opsmith.passes.strips import Strip, fallback, scratch

_FEWEST_TERMS = 32
_TERMS_IN_A_BLOCK = 1024
_MAX_BLOCKS = 256
_SEARCH = Schedule("few of its iterations have any work", brief=True)


class _Change(NamedTuple):
    """Replaces the first `length` statements of a body."""

    length: int
    body: Body
    pays: Expr


def split_extremes(function: Function, call: Call) -> Body:
    layouts = Layouts(function)

    def first_change(body: Body) -> _Change | None:
        loop = body[0]
        if not isinstance(loop, For) or not loop.spans:
            return None
        change = _in_two(loop) or _skipping(loop, body[1:])
        return change if change and _is_along_memory(loop, layouts) else None

    def changed(body: Body, local: Set[Var], conditions: list[Expr]) -> Body:
        """With the changes whose worth shows before the `local` variables exist."""
        done, position = list[Stmt](), 0
        while rest := body[position:]:
            if (change := first_change(rest)) and is_invariant(change.pays, local):
                conditions.append(change.pays)
                done, position = [*done, *change.body], position + change.length
            else:
                done.append(walk.map_bodies(rest[0], lambda x: changed(x, local, conditions)))
                position += 1
        return tuple(done)

    def visit(body: Body) -> Body:
        """Each choice is made outside the loops, which short rows may want as their lanes."""
        done, position = list[Stmt](), 0
        while rest := body[position:]:
            old = rest[: change.length if (change := first_change(rest)) else 1]
            position += len(old)
            lets = [stmt for stmt in old if isinstance(stmt, Let)]
            loops, conditions = tuple(x for x in old if not isinstance(x, Let)), list[Expr]()
            new = changed(loops, walk.defined(loops), conditions)
            if conditions and isinstance(loops[0], For):
                done += *lets, If(every(conditions), walk.clone(new), fallback(*loops))
            else:
                done += (walk.map_bodies(stmt, visit) for stmt in old)
        return tuple(done)

    return visit(function.body)


def _is_along_memory(loop: For, layouts: Layouts) -> bool:
    inner = nest_from(loop)[-1]
    local = walk.defined(inner.body)
    return {layouts.step(cell, inner.var, local) for cell in walk.cells(inner.body)} - {0} == {1}


def _in_two(loop: For) -> _Change | None:
    """For `if term > best: best, place = term, counter` and its kin."""
    assigns = tuple(stmt for stmt in loop.body if isinstance(stmt, Assign))
    lets, carried = loop.body[: len(loop.body) - len(assigns)], walk.assigned(assigns)
    choices: dict[Expr, Expr] = {}
    tests = set()
    for stmt in assigns:
        match written_out(lets, stmt.value):
            case Op("select", (test, new, old)) if old is stmt.var and old not in choices:
                choices[old] = new
                tests.add(test)
            case _:
                return None
    if len(tests) != 1 or carried & (walk.variables(*choices.values()) | walk.defined(lets)):
        return None
    match tests.pop():
        case Op("lt" | "le" as order, (x, y)) if choices.get(x) == y or choices.get(y) == x:
            name, term = ("greater", y) if choices.get(x) == y else ("lesser", x)
        case _:
            return None
    picking = "min" if order == "lt" else "max"
    peak, place = Var("peak", term.dtype, mutable=True), Var("place", mutable=True)
    found, nowhere = Var("found"), identity(picking, I64)
    first = replace(loop, body=(Reduce(peak, name, term),)).noting("split into value and place")
    looking = Reduce(place, picking, select(equal(term, peak), loop.var, nowhere))
    if not (both := _skipping(first, walk.clone((replace(loop, body=(looking,)),)))):
        return None
    # The winning iteration runs as it was written, against the best from before the loop.
    winning = If(op("ne", found, nowhere), walk.clone(loop.body, {loop.var: found}))
    starts = Let(peak, identity(name, term.dtype)), Let(place, nowhere)
    return _Change(
        1, (*starts, *both.body, Let(found, place), winning), loop.trips >= _FEWEST_TERMS
    )


def _skipping(first: For, later: Body) -> _Change | None:
    """For a reduction to a peak, followed by one of something at the terms that equal it."""
    lets = later[:1] if later and isinstance(later[0], Let) else ()
    if len(later) == len(lets) or not isinstance(second := later[len(lets)], For):
        return None
    nest, other = nest_from(first), nest_from(second)
    (*before, peak), (*again, use) = nest[-1].body, other[-1].body
    bounds = [[x for loop in each for x in (loop.start, loop.stop)] for each in (nest, other)]
    if not isinstance(peak, Reduce) or not isinstance(use, Reduce) or bounds[0] != bounds[1]:
        return None
    if not walk.is_stable(*bounds[0]) or peak.var in walk.variables(*walk.all_exprs(lets)):
        return None
    term, chosen = written_out(before, peak.value), written_out(again, use.value)
    if term is None or not isinstance(chosen, Op) or chosen.name != "select":
        return None
    term = walk.substitute(term, {x.var: y.var for x, y in zip(nest, other, strict=True)})
    test, _, otherwise = chosen.args
    if otherwise != identity(use.op, use.var.dtype) or test not in _matches(term, peak):
        return None
    inside = maximum(product(loop.trips for loop in nest[1:]), 1)
    size = maximum(ceil_div(first.trips, _MAX_BLOCKS), ceil_div(Const(_TERMS_IN_A_BLOCK), inside))
    blocks, own = Strip(first, maximum(size, 1)), replace(peak.var)
    kept = Load(Tensor(own.name, own.dtype), (blocks.number,))
    keeping = (
        Let(own, identity(peak.op, own.dtype)),
        blocks.inner(walk.substitute_all(first.body, {peak.var: own}), Schedule(brief=True)),
        Store(kept.tensor, kept.indices, own),
        replace(peak, value=own),
    )
    searching = replace(second, start=blocks.low, stop=blocks.high, schedule=Schedule(brief=True))
    looking = If(walk.rewrite(test, lambda x: kept if x == term else x), (searching,))
    cost = work((first,), in_vectors=True)
    body = (
        *lets,
        *blocks.sizing,
        scratch(kept.tensor, (Const(_MAX_BLOCKS),), first.spans[0]),
        *walk.clone((replace(blocks.outer((*blocks.bounds, *keeping), Schedule()), cost=cost),)),
        blocks.outer((*blocks.bounds, looking), _SEARCH).noting("blocks without the peak skipped"),
    )
    pays = (first.trips >= 4) & (first.trips * inside >= 4 * _TERMS_IN_A_BLOCK)
    return _Change(2 + len(lets), body, pays)


def _matches(term: Expr, peak: Reduce) -> list[Expr]:
    """The tests that hold for a block's peak whenever they hold for one of its terms."""
    if peak.op not in ("min", "max", "lesser", "greater"):
        return []
    same = [equal(term, peak.var), equal(peak.var, term)]
    keeps_nan = peak.op in ("min", "max")
    return same + [each | op("ne", term, term) for each in same if keeps_nan]
