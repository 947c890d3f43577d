"""Remove values that nothing reads, and make variables local to loops that do not carry them."""

from __future__ import annotations

from dataclasses import replace

from opsmith.ir import walk
from opsmith.ir.expressions import Var, const
from opsmith.ir.statements import (
    Assign,
    Block,
    Body,
    Exit,
    For,
    If,
    Label,
    Let,
    Loop,
    Reduce,
    Return,
    Stmt,
)


def remove_dead_code(body: Body) -> Body:
    return _Liveness().body(body, set())


class _Liveness:
    """Each method updates `live` from the variables read after its code to those read before."""

    def __init__(self) -> None:
        self._at_labels: dict[Label, set[Var]] = {}
        self._assigned: set[Var] = set()
        self._effects: dict[int, tuple[set[Var], set[Label]]] = {}
        """What each loop changes and where it exits, since it is visited for each one around it."""

    def body(self, body: Body, live: set[Var]) -> Body:
        kept = []
        for stmt in reversed(body):
            if new := self._statement(stmt, live):
                live |= walk.variables(*walk.own_exprs(new))
                kept.append(new)
        return tuple(reversed(kept))

    def _statement(self, stmt: Stmt, live: set[Var]) -> Stmt | None:
        match stmt:
            case Let(var) if var not in live:
                return Let(var, const(0, var.dtype)) if var in self._assigned else None
            case Assign(var) | Reduce(var) if var not in live:
                return None
            case Let(var):
                live.discard(var)
            case Assign(var) | Reduce(var):
                self._assigned.add(var)
                live -= {var} if isinstance(stmt, Assign) else set()
            case Exit() | Return():
                live.clear()
                live |= self._at_labels[stmt.label] if isinstance(stmt, Exit) else set()
            case Block(label, inner):
                self._at_labels[label] = set(live)
                return Block(label, self.body(inner, live))
            case If(condition, then, otherwise):
                other = set(live)
                then, otherwise = self.body(then, live), self.body(otherwise, other)
                live |= other
                if not then:
                    return If(~condition, otherwise) if otherwise else None
                return If(condition, then, otherwise)
            case For() | Loop():
                return self._loop(stmt, live)
        return stmt

    def _loop(self, loop: For | Loop, live: set[Var]) -> Stmt | None:
        if id(loop) not in self._effects:
            changed = walk.assigned(loop.body) - walk.defined(loop.body)
            self._effects[id(loop)] = changed, walk.exits(loop.body)
        changed, exits = self._effects[id(loop)]
        after = live.union(*(self._at_labels[label] for label in exits))
        while True:
            at_start = set(live)
            body = self.body(loop.body, at_start)
            settled = at_start & changed <= live
            live |= at_start
            if settled:
                break
        unread = changed - live - after
        private = {var: replace(var) for var in unread & walk.assigned(body)} if unread else {}
        if private:
            lets = (Let(var, const(0, var.dtype)) for var in sorted(private.values(), key=str))
            body = (*lets, *walk.substitute_all(body, private))
            self._assigned |= set(private.values())
        return replace(loop, body=body) if body or isinstance(loop, Loop) else None
