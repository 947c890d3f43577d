"""A nest's iterations as numbered items, so that adjacent threads can take adjacent ones."""

from __future__ import annotations

from collections.abc import Sequence

from opsmith.ir import walk
from opsmith.ir.expressions import ONE, ZERO, Expr, Var, ceil_div, product, quotient, select
from opsmith.ir.statements import Assign, Body, For, If, Let, Stmt
from opsmith.passes.gpu.packets import Memory, Packet
from opsmith.passes.strips import PLANNED


class Items:
    """An item is one iteration or, given `memory`, a packet of them where that pays."""

    def __init__(self, nest: Sequence[For], body: Body, memory: Memory | None) -> None:
        self._nest, self._body = nest, body
        self._packet = Packet.of(nest, body, memory) if memory and nest else None
        self.var, self.count = Var("item"), Var("items")
        self._size: Expr = ONE
        lets: list[Stmt] = []
        if packet := self._packet:
            lets.append(Let(packet.aligned, packet.alignment))
            # Single cells are better than packets that cannot move whole, but would regroup a sum.
            size = ONE * packet.size
            size = size if packet.reduces else select(packet.aligned, size, ONE)
            self._size = _named("size", size, lets)
        trips = [loop.trips for loop in nest]
        trips[-1:] = [ceil_div(last, self._size) for last in trips[-1:]]
        self._lengths = [_named("length", each, lets) for each in trips]
        self.sizing: Body = (*lets, Let(self.count, product(self._lengths)))

    def loop(self, first: Expr, step: Expr, rounds: Expr, note: str) -> For:
        """What one thread does: the items `first`, `first + step` and so on."""
        turn, spans = Var("round"), tuple(span for loop in self._nest for span in loop.spans)
        body = Let(self.var, first + turn * step), If(self.var < self.count, self._item())
        notes = [x for loop in self._nest for x in loop.schedule.notes] + [note]
        notes += [f"{self._packet.size} iterations to a thread"] if self._packet else []
        fallback = any(loop.schedule.fallback for loop in self._nest)
        schedule = PLANNED._replace(notes=tuple(notes), fallback=fallback)
        return For(turn, ZERO, rounds, body, spans, schedule)

    def _item(self) -> Body:
        lets, offsets = counters_of(self.var, self._lengths)
        offsets[-1:] = [last * self._size for last in offsets[-1:]]
        counters = [Let(x.var, x.start + n) for x, n in zip(self._nest, offsets, strict=True)]
        body = self._packet.body(self._size) if self._packet else self._body
        return *lets, *counters, *body


def counters_of(number: Expr, lengths: Sequence[Expr]) -> tuple[Body, list[Expr]]:
    """The counters, from zero, of a nest's iteration. Division is slow, and often not needed."""
    done: list[Stmt] = []
    counters: list[Expr] = []
    for length in lengths[:0:-1]:
        carry = Var("carry", mutable=True)
        done += Let(carry, ZERO), If(number >= length, (Assign(carry, quotient(number, length)),))
        rest = _named("rest", carry, done)
        counters.append(number - rest * length)
        number = rest
    return tuple(done), [number, *counters[::-1]][: len(lengths)]


def _named(name: str, value: Expr, lets: list[Stmt]) -> Expr:
    if not walk.variables(value):
        return value
    lets.append(Let(var := Var(name), value))
    return var
