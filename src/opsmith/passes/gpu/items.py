"""A nest's iterations as numbered items, so that adjacent threads can take adjacent ones."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from opsmith.ir import walk
from opsmith.ir.expressions import ONE, ZERO, Expr, Var, ceil_div, op, product, quotient, select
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
        turn = Var("round")
        body = Let(self.var, first + turn * step), If(self.var < self.count, self._item())
        return self._noting(For(turn, ZERO, rounds, body, ()), note)

    def shared(self, lane: Var, shift: Expr) -> Body:
        """The same for a thread in a team of `1 << shift`.

        No test comes between the whole packets of a row, so that several can be loading at once.
        """
        width, note = op("shl", ONE, shift), "shared by a team of threads"

        def rounds(count: Expr) -> Expr:
            return op("shr", count - lane + width - 1, shift)

        def loop(start: Expr, stop: Expr, whole: bool | None) -> For:
            turn = Var("round")
            body = Let(self.var, lane + turn * width), *self._item(whole)
            return For(turn, start, stop, walk.clone(body), (), PLANNED)

        if not (packet := self._packet) or len(self._nest) > 1:
            return (self._noting(loop(ZERO, rounds(self.count), None), note),)
        full = Var("full")
        return (
            Let(full, rounds(select(packet.aligned, self._nest[0].trips // packet.size, ZERO))),
            self._noting(loop(ZERO, full, True), note),
            loop(full, rounds(self.count), False),
        )

    def _noting(self, loop: For, note: str) -> For:
        notes = [x for each in self._nest for x in each.schedule.notes] + [note]
        notes += [f"{self._packet.size} iterations to a thread"] if self._packet else []
        fallback = any(each.schedule.fallback for each in self._nest)
        spans = tuple(span for each in self._nest for span in each.spans)
        schedule = PLANNED._replace(notes=tuple(notes), fallback=fallback)
        return replace(loop, spans=spans, schedule=schedule)

    def _item(self, whole: bool | None = None) -> Body:
        lets, offsets = counters_of(self.var, self._lengths)
        size = ONE * self._packet.size if self._packet and whole else self._size
        offsets[-1:] = [last * size for last in offsets[-1:]]
        counters = [Let(x.var, x.start + n) for x, n in zip(self._nest, offsets, strict=True)]
        body = self._packet.body(size, whole=whole) if self._packet else self._body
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
