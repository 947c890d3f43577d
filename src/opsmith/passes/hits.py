"""Spell out a loop over the hits that `compact` marked, block by block."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from opsmith.analysis.call import Call
from opsmith.analysis.nests import unravelled
from opsmith.ir import walk
from opsmith.ir.dtypes import F32, I32, I64, U16, U64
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
    maximum,
    minimum,
    op,
    product,
)
from opsmith.ir.source import Span
from opsmith.ir.statements import (
    Assign,
    Body,
    For,
    Function,
    If,
    Let,
    Schedule,
    Stmt,
    StoreBits,
)
from opsmith.passes.strips import scratch

WORD_BITS = 64
BLOCK_WORDS = 128
_BLOCK = WORD_BITS * BLOCK_WORDS


def expand_hits(function: Function, call: Call) -> Body:
    def rule(stmt: Stmt) -> Body:
        if not isinstance(stmt, For):
            return (stmt,)
        found = (node for node in walk.nodes(*walk.all_exprs(stmt.body)) if isinstance(node, Hit))
        hit = next((hit for hit in found if hit.args[0] is stmt.var), None)
        return (stmt,) if hit is None else (_by_blocks(stmt, hit),)

    return walk.transform(function.body, rule)


def _by_blocks(loop: For, hit: Hit) -> For:
    lengths = hit.args[2:]
    words = ceil_div(product(lengths), WORD_BITS)
    block, base, low, high = map(Var, ("block", "base", "low", "high"))
    places = Tensor("places", U16)
    origin = [Var("origin") for _ in lengths]
    lets, counters = _advanced(origin, cast(Load(places, (loop.var - base,)), I32), lengths)

    def rule(expr: Expr) -> Expr:
        match expr:
            case Hit(_, (loop.var, Const(depth), *_)):
                return counters[int(depth)]
        return expr

    body = (*lets, *walk.rewrite_all(loop.body, rule))
    acting = (
        *_listing(places, hit.bits, block, words, loop.spans[0]),
        *map(Let, origin, unravelled(block * _BLOCK, lengths)),
        replace(loop, start=low, stop=high, body=body, schedule=loop.schedule._replace(brief=True)),
    )
    per_block = (
        Let(base, Load(hit.starts, (block,))),
        Let(low, maximum(base, loop.start)),
        Let(high, minimum(Load(hit.starts, (block + 1,)), loop.stop)),
        If(low < high, acting),
    )
    return replace(loop, var=block, start=ZERO, stop=ceil_div(words, BLOCK_WORDS), body=per_block)


def _listing(places: Tensor, bits: Tensor, block: Var, words: Expr, span: Span) -> Body:
    """Write down how far into a block each of its hits is."""
    index, word, at, count = Var("index"), Var("word", U64), Var("at"), Var("count", mutable=True)
    first, room = block * BLOCK_WORDS, Const(_BLOCK + WORD_BITS)
    body = (
        Let(word, Load(bits, (first + index,))),
        Let(at, count),
        StoreBits(places, (at,), cast(index * WORD_BITS, U16), word),
        Assign(count, at + cast(op("bit_count", word), I64)),
    )
    return (
        scratch(places, (room,), span),
        Let(count, ZERO),
        For(index, ZERO, minimum(words - first, BLOCK_WORDS), body, (), Schedule(brief=True)),
    )


def _advanced(
    origin: Sequence[Var], steps: Expr, lengths: Sequence[Expr]
) -> tuple[Body, list[Expr]]:
    """The counters some steps, fewer than a block, after `origin`.

    Vectors cannot divide integers, so each carry is found among numbers that float32 holds with
    room to spare: a long axis is cut down to its last two blocks, where alone it can carry.
    """
    lets: list[Stmt] = [Let(carry := Var("carry", I32), steps)]
    counters: list[Expr] = []
    for start, length in zip(origin[:0:-1], lengths[:0:-1], strict=True):
        short = minimum(length, 2 * _BLOCK)
        near = cast(maximum(start - (length - short), 0), F32) + 0.5
        quotient = (cast(carry, F32) + near) * op("div", 1, cast(short, F32))
        lets.append(Let(over := Var("carry", I32), cast(quotient, I32)))
        lets.append(
            Let(counter := Var("counter"), start + cast(carry, I64) - cast(over, I64) * length)
        )
        counters.append(counter)
        carry = over
    lets.append(Let(counter := Var("counter"), origin[0] + cast(carry, I64)))
    return tuple(lets), [counter, *counters[::-1]]
