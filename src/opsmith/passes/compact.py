"""Loops that write only where a condition holds, at a position that they count up as they go.

The condition is first evaluated everywhere, into one bit per iteration. What it guarded then
becomes a loop over the hits, in which the position is the counter. An earlier loop that only
counts the hits, as one must to size the output, is replaced by that first part.
"""

from __future__ import annotations

from collections.abc import Sequence, Set
from dataclasses import replace
from itertools import pairwise

from opsmith.analysis.call import Call
from opsmith.analysis.layouts import Layouts
from opsmith.analysis.linear import is_invariant, tidied
from opsmith.analysis.nests import continues, nest_from, unravelled
from opsmith.analysis.operands import written_out
from opsmith.analysis.reductions import Update, as_update
from opsmith.ir import walk
from opsmith.ir.dtypes import BOOL, I64, U64
from opsmith.ir.expressions import (
    FALSE,
    ZERO,
    Const,
    Expr,
    Hit,
    Load,
    Op,
    Tensor,
    Var,
    cast,
    ceil_div,
    const,
    every,
    maximum,
    minimum,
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
    Schedule,
    Stmt,
    Store,
)
from opsmith.passes.bounds import remove_checks
from opsmith.passes.hits import BLOCK_WORDS, WORD_BITS
from opsmith.passes.simplify import simplify
from opsmith.passes.strips import scratch

_BRIEF = Schedule(brief=True)


def compact(function: Function, call: Call, kind: type[Filter] | None = None) -> Body:
    """`kind` is for a processor that counts the hits in another way."""
    layouts = Layouts(function)

    def visit(body: Body) -> Body:
        done: list[Stmt] = []
        for stmt in body:
            if isinstance(stmt, For) and (found := (kind or Filter).of(stmt)):
                done = found.after(done, layouts)
            else:
                done.append(walk.map_bodies(stmt, visit) if isinstance(stmt, If) else stmt)
        return tuple(done)

    if (body := visit(function.body)) == function.body:
        return body
    for step in (simplify, remove_checks, simplify):
        body = step(replace(function, body=body), call)
    return body


class Filter:
    def __init__(
        self, nest: list[For], before: Body, branch: If, position: Var, step: Expr
    ) -> None:
        self._nest, self._before, self._branch, self._position = nest, before, branch, position
        self._step = step
        self._lengths = tuple(loop.trips for loop in nest)
        self._tested = (*before, Let(Var("test", BOOL), branch.condition))
        self._bits, self._starts, self._hits = (
            Tensor("bits", U64),
            Tensor("starts", I64),
            Var("hits"),
        )

    @classmethod
    def of(cls, loop: For) -> Filter | None:
        nest = nest_from(loop)
        *before, branch = nest[-1].body
        if not isinstance(branch, If) or branch.otherwise or walk.escapes([loop]):
            return None
        if not all(isinstance(stmt, Let | Assign | If) for stmt in walk.statements(before)):
            return None
        local, tested = walk.defined([loop]), [*walk.all_exprs(before), branch.condition]
        if walk.assigned(before) - local or walk.variables(*tested) & walk.assigned(branch.then):
            return None
        if walk.may_change(branch.then, tested):
            return None
        used = walk.variables(
            *(s.value for s in walk.statements(branch.then) if isinstance(s, Let))
        )
        for var in (stmt.var for stmt in branch.then if isinstance(stmt, Assign)):
            if var in used - local and (step := _advance(var, branch.then, local)):
                return cls(nest, tuple(before), branch, var, step)
        return None

    def after(self, earlier: list[Stmt], layouts: Layouts) -> list[Stmt]:
        """The earlier statements and then this loop, transformed."""
        for place, stmt in reversed(list(enumerate(earlier))):
            if isinstance(stmt, For) and (count := self._counted_by(stmt)):
                marking = (*self._marking(layouts, stmt), Assign(count, count + self._hits))
                return [*earlier[:place], *marking, *earlier[place + 1 :], *self._acting()]
            if walk.may_change((stmt,), walk.all_exprs(self._tested)):
                break
        return [*earlier, *self._marking(layouts, self._nest[0]), *self._acting()]

    def _counted_by(self, loop: For) -> Var | None:
        """The variable to which a loop does nothing but add the number of hits."""
        nest = nest_from(loop)
        *before, last = nest[-1].body
        if [(x.start, x.stop) for x in nest] != [(x.start, x.stop) for x in self._nest]:
            return None
        if not isinstance(last, Assign) or last.var.dtype is not I64:
            return None
        match as_update(last.var, last.value):
            case Update("add", Op("select", (test, Const(1), Const(0))) | Op("cast", (test,))):
                counters = {x.var: y.var for x, y in zip(nest, self._nest, strict=True)}
                theirs, ours = (
                    _expanded(before, test),
                    _expanded(self._before, self._branch.condition),
                )
                same = theirs is not None and walk.substitute(theirs, counters) == ours
                return last.var if same and last.var not in walk.variables(test) else None
        return None

    def _marking(self, layouts: Layouts, origin: For) -> Body:
        bits, starts, total = self._bits, self._starts, product(self._lengths)
        words = ceil_div(total, WORD_BITS)
        blocks = ceil_div(words, BLOCK_WORDS)
        block, index, earlier = Var("block"), Var("index"), Var("block")
        count, word = Var("count", mutable=True), Var("word", U64, mutable=True)
        first = index * WORD_BITS
        per_word = (
            Let(word, const(0, U64)),
            self._packing(word, first, minimum(first + WORD_BITS, total), layouts, origin),
            Store(bits, (index,), word),
            Assign(count, count + cast(op("bit_count", word), I64)),
        )
        stop = minimum(words, block * BLOCK_WORDS + BLOCK_WORDS)
        per_block = (
            Let(count, ZERO),
            For(index, block * BLOCK_WORDS, stop, per_word, (), _BRIEF),
            Store(starts, (block + 1,), count),
        )
        running = Load(starts, (earlier,)) + Load(starts, (earlier + 1,))
        return (
            scratch(bits, (words,), origin.spans[0]),
            scratch(starts, (blocks + 1,), origin.spans[0]),
            Store(starts, (ZERO,), ZERO),
            For(block, ZERO, blocks, per_block, origin.spans).noting("tested once, into bits"),
            For(earlier, ZERO, blocks, (Store(starts, (earlier + 1,), running),), ()),
            Let(self._hits, Load(starts, (blocks,))),
        )

    def _packing(self, word: Var, first: Expr, stop: Expr, layouts: Layouts, origin: For) -> Stmt:
        """Set a word's bits from the iterations that are numbered from `first` up to `stop`."""
        length = self._lengths[-1]

        def along(row: Expr, start: Expr, end: Expr) -> For:
            column = Var("column")
            bit = op("shl", 1, cast(row * length + column - first, U64))
            setting = Assign(word, word | select(self._branch.condition, bit, const(0, U64)))
            offsets = (*unravelled(row, self._lengths[:-1]), column)
            body = walk.clone((*self._before, setting), self._counters(offsets))
            return For(column, start, end, body, origin.spans, _BRIEF)

        row = Var("row")
        part = along(row, maximum(first - row * length, 0), minimum(stop - row * length, length))
        by_rows = For(row, first // length, (stop - 1) // length + 1, (part,), (), _BRIEF)
        joins = (continues(*pair, self._tested, layouts) or FALSE for pair in pairwise(self._nest))
        return If(every(joins), (along(ZERO, first, stop),), (by_rows,))

    def _acting(self) -> Body:
        nth, start, position = Var("nth"), Var("start"), replace(self._position)
        offsets = [
            Hit("hit", (nth, Const(depth), *self._lengths), I64, self._bits, self._starts)
            for depth in range(len(self._nest))
        ]
        body = walk.substitute_all(
            (*self._before, *self._branch.then),
            {**self._counters(offsets), self._position: position},
        )
        spans = tuple(span for loop in self._nest for span in loop.spans)
        return (
            Let(start, self._position),
            For(
                nth, ZERO, self._hits, (Let(position, start + nth * self._step), *body), spans
            ).noting("compacted"),
            Assign(self._position, start + self._hits * self._step),
        )

    def _counters(self, offsets: Sequence[Expr]) -> dict[Var, Expr]:
        return {
            loop.var: loop.start + offset for loop, offset in zip(self._nest, offsets, strict=True)
        }


def _advance(var: Var, body: Body, local: Set[Var]) -> Expr | None:
    """What a body adds to an int64, if that is the same every time."""
    if var.dtype is not I64 or var in walk.assigned(s for s in body if walk.bodies(s)):
        return None
    changes = [tidied(s.value - var) for s in body if isinstance(s, Assign) and s.var is var]
    return sum(changes, ZERO) if all(is_invariant(x, local) for x in changes) else None


def _expanded(lets: Sequence[Stmt], test: Expr) -> Expr | None:
    """A condition in one standard spelling, with the definitions before it written out."""
    whole = written_out(lets, test)
    if isinstance(whole, Op) and whole.name == "cast":
        return op("ne", whole.args[0], 0)
    return whole if test.dtype is BOOL else None
