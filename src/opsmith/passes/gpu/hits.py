"""Compaction as count, scan and ordered fill.

Each hit is found by bisection, so the loop over the hits stays a plain parallel loop, and
its stores are adjacent.
"""

from __future__ import annotations

from dataclasses import replace

from opsmith.analysis.call import Call
from opsmith.analysis.layouts import Layouts
from opsmith.ir import walk
from opsmith.ir.dtypes import I64, U64
from opsmith.ir.expressions import (
    ZERO,
    Const,
    Expr,
    Hit,
    Load,
    Tensor,
    Var,
    cast,
    ceil_div,
    const,
    maximum,
    minimum,
    op,
    product,
    select,
)
from opsmith.ir.source import Span
from opsmith.ir.statements import (
    Assign,
    Block,
    Body,
    Exit,
    For,
    Function,
    If,
    Label,
    Let,
    Loop,
    Stmt,
    Store,
)
from opsmith.passes.compact import Filter, compact
from opsmith.passes.gpu.items import counters_of
from opsmith.passes.hits import WORD_BITS
from opsmith.passes.strips import INDEPENDENT, scratch

_MAX_CHUNKS = 4096
_LEAST_WORDS = 16


def compact_and_search(function: Function, call: Call) -> Body:
    return walk.transform(compact(function, call, _Scanned), _searching)


class _Scanned(Filter):
    """Here `starts` has the number of hits before each word."""

    def _marking(self, layouts: Layouts, origin: For) -> Body:
        total, span = product(self._lengths), origin.spans[0]
        words, index, word = ceil_div(total, WORD_BITS), Var("index"), Var("word", U64, True)
        first = index * WORD_BITS
        per_word = (
            Let(word, const(0, U64)),
            self._packing(word, first, minimum(first + WORD_BITS, total), layouts, origin),
            Store(self._bits, (index,), word),
        )
        return (
            scratch(self._bits, (words,), span),
            scratch(self._starts, (words,), span),
            For(index, ZERO, words, per_word, origin.spans).noting("tested once, into bits"),
            *self._scanning(words, span),
        )

    def _scanning(self, words: Expr, span: Span) -> Body:
        sums, bases = Tensor("sums", I64), Tensor("bases", I64)
        size, chunks = Var("size"), Var("chunks")
        chunk, index, count = Var("chunk"), Var("index"), Var("count", mutable=True)
        adding = Assign(count, count + _bit_count(Load(self._bits, (index,))))

        def for_chunks(stop: Expr, *body: Stmt) -> Body:
            return walk.clone((For(chunk, ZERO, stop, body, (), INDEPENDENT),))

        def for_words(*body: Stmt) -> For:
            return For(index, chunk * size, minimum(chunk * size + size, words), body, ())

        earlier = For(index, ZERO, chunk, (Assign(count, count + Load(sums, (index,))),), ())
        listing = for_words(Store(self._starts, (index,), count), adding)
        return (
            Let(size, maximum(ceil_div(words, _MAX_CHUNKS), _LEAST_WORDS)),
            Let(chunks, ceil_div(words, size)),
            scratch(sums, (chunks,), span),
            scratch(bases, (chunks + 1,), span),
            *for_chunks(chunks, Let(count, ZERO), for_words(adding), Store(sums, (chunk,), count)),
            *for_chunks(chunks + 1, Let(count, ZERO), earlier, Store(bases, (chunk,), count)),
            *for_chunks(chunks, Let(count, Load(bases, (chunk,))), listing),
            Let(self._hits, Load(bases, (chunks,))),
        )


def _searching(loop: Stmt) -> Body:
    if not isinstance(loop, For):
        return (loop,)
    found = (x for x in walk.nodes(*walk.all_exprs(loop.body)) if isinstance(x, Hit))
    if not (hit := next((x for x in found if x.args[0] is loop.var), None)):
        return (loop,)
    lengths, index, number = hit.args[2:], Var("index"), Var("number")
    finding, position = _nth_bit(Load(hit.bits, (index,)), loop.var - Load(hit.starts, (index,)))
    lets, counters = counters_of(number, lengths)

    def rule(expr: Expr) -> Expr:
        match expr:
            case Hit(_, (loop.var, Const(depth), *_)):
                return counters[int(depth)]
        return expr

    words = ceil_div(product(lengths), WORD_BITS)
    body = (
        *_bisecting(index, hit.starts, words, loop.var, loop.spans[0]),
        *finding,
        Let(number, index * WORD_BITS + position),
        *lets,
        *walk.rewrite_all(loop.body, rule),
    )
    return (replace(loop, body=body),)


def _bisecting(index: Var, starts: Tensor, words: Expr, nth: Expr, span: Span) -> Body:
    """Define `index` as the last word that starts no later than the nth hit."""
    low, left = Var("low", mutable=True), Var("left", mutable=True)
    half, middle, found = Var("half"), Var("middle"), Label()
    step = (
        If(left <= 1, (Exit(found),)),
        Let(half, op("shr", left, 1)),
        Let(middle, low + half),
        Assign(low, select(Load(starts, (middle,)) <= nth, middle, low)),
        Assign(left, left - half),
    )
    return Let(low, ZERO), Let(left, words), Block(found, (Loop(step, span),)), Let(index, low)


def _nth_bit(word: Expr, nth: Expr) -> tuple[Body, Expr]:
    lets: list[Stmt] = [Let(bits := Var("bits", U64), word), Let(rank := Var("rank"), nth)]
    position = ZERO
    for half in (32, 16, 8, 4, 2, 1):
        below, rest, further = Var("below"), Var("rank"), Var("position")
        lower = op("shr", bits, cast(position, U64)) & (1 << half) - 1
        lets += (
            Let(below, _bit_count(lower)),
            Let(further, select(rank < below, position, position + half)),
            Let(rest, select(rank < below, rank, rank - below)),
        )
        position, rank = further, rest
    return tuple(lets), position


def _bit_count(word: Expr) -> Expr:
    return cast(op("bit_count", word), I64)
