"""Reverse mode, one body at a time.

A body is first run for the values that its derivatives need, and then its statements are undone
from last to first. Undoing a loop treats each iteration in the same way, so whatever belongs to an
iteration is computed again instead of being kept.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Set
from dataclasses import replace
from typing import NamedTuple

from opsmith.analysis.call import Call
from opsmith.gradients.derivation.effects import (
    Accumulate,
    Name,
    added,
    changes,
    pruned,
    reads,
    target,
    without_writes,
)
from opsmith.gradients.derivation.loss import LOSS
from opsmith.gradients.derivation.normal import EXTREMES
from opsmith.gradients.derivation.order import Order, accesses
from opsmith.gradients.derivation.rules import slopes, times
from opsmith.gradients.derivation.tapes import Replay
from opsmith.ir import walk
from opsmith.ir.dtypes import I64
from opsmith.ir.expressions import (
    TRUE,
    ZERO,
    Const,
    Expr,
    Load,
    Op,
    Tensor,
    Var,
    cast,
    const,
    equal,
    op,
    select,
    some,
)
from opsmith.ir.source import Span
from opsmith.ir.statements import Allocate, Assign, Body, For, If, Let, Reduce, Stmt, Store


class _Part(NamedTuple):
    """A term of an adjoint. It may be anything, even NaN, where it does not apply."""

    value: Expr
    applies: Expr = TRUE

    @property
    def masked(self) -> Expr:
        return select(self.applies, self.value, const(0, self.value.dtype))


class Reversal:
    """What is known of the whole kernel. An adjoint is the gradient of the loss for some name."""

    def __init__(self, body: Body, active: Set[Name], call: Call, span: Span) -> None:
        self.active, self.span, self.order = active, span, Order(body, call)
        found = list(walk.statements(body))
        self.definitions = {stmt.var: stmt.value for stmt in found if isinstance(stmt, Let)}
        self.any_order = {s.var for s in found if isinstance(s, For) and self._commutes(s)}
        self.variables: dict[Var, Var] = {}
        self.tensors: dict[Tensor, Tensor] = {}
        self.shares: dict[Var, tuple[Expr, Expr]] = {}
        """For a least or greatest value: the result, and the adjoint of each term equal to it."""

    def body(self, body: Body) -> Body:
        return _Sweep(self, body).run()

    def of_variable(self, var: Var) -> Var:
        return self.variables.setdefault(var, Var(f"d{var.name}", var.dtype.computed, True))

    def of_tensor(self, tensor: Tensor) -> Tensor:
        return self.tensors.setdefault(tensor, Tensor(f"d{tensor.name}", tensor.dtype.computed))

    def _commutes(self, loop: For) -> bool:
        """Whether the iterations can be undone in any order."""
        shared = changes((loop,)) & self.active
        assigned = {stmt.var for stmt in walk.statements([loop]) if isinstance(stmt, Assign)}
        if any(isinstance(name, Var) for name in shared & (assigned | reads([loop]))):
            return False
        found = [each for each in accesses((loop,)) if each.cell.tensor in shared]
        return not any(
            self.order.may_cross(loop, first, second)
            for first in found
            for second in found
            if first.cell.tensor is second.cell.tensor and (first.writes or second.writes)
            if not (isinstance(first.stmt, Accumulate) and isinstance(second.stmt, Accumulate))
        )


class _Sweep:
    def __init__(self, whole: Reversal, body: Body) -> None:
        self._whole, self._body = whole, body
        self._parts: dict[Var, list[_Part]] = {
            stmt.var: [] for stmt in body if isinstance(stmt, Let) and not stmt.var.mutable
        }
        declared = (target(stmt) for stmt in body if isinstance(stmt, Let | Allocate))
        self._owned = {name for name in declared if name and name not in self._parts}
        self._undoing: list[Stmt] = []

    def run(self) -> Body:
        forward: Body = ()
        backward: list[Stmt] = []
        adjoints: list[Stmt] = []
        live: set[Name] = set()
        for stmt in reversed(self._body):
            first = self._undo(stmt, forward, live)
            declared = tuple(self._declaring(stmt))
            undoing = self._needed()
            live |= reads((*undoing, *declared)) | self._waiting()
            forward = (*pruned(first, live), *forward)
            backward += undoing
            adjoints += declared
            self._undoing = []
        return *forward, *adjoints, *backward

    def _needed(self) -> Body:
        emitted = tuple(self._undoing)
        return pruned(emitted, changes(emitted) | self._waiting())

    def _waiting(self) -> set[Var]:
        return walk.variables(*(x for parts in self._parts.values() for p in parts for x in p))

    def _declaring(self, stmt: Stmt) -> Iterator[Stmt]:
        if isinstance(stmt, Let) and (adjoint := self._whole.variables.get(stmt.var)):
            yield Let(adjoint, const(0, adjoint.dtype))
        if isinstance(stmt, Allocate) and (tensor := self._whole.tensors.get(stmt.tensor)):
            yield Allocate(tensor, stmt.shape, stmt.span)

    def _undo(self, stmt: Stmt, later: Body, live: Set[Name]) -> Body:
        """Emit what undoes a statement. Returns what must have run in its place beforehand."""
        whole, changed = self._whole, changes((stmt,))
        if isinstance(stmt, For | If) and changed & whole.active:
            replay = Replay(stmt, self._owned, later, live, whole.order)
            self._undo_nested(replay.again)
            return replay.first(reads(self._needed()), whole.span)
        if isinstance(stmt, Let | Assign | Reduce | Store) and target(stmt) in whole.active:
            self._undo_simple(stmt)
        return without_writes((stmt,), changed - self._owned)

    def _undo_nested(self, stmt: Stmt) -> None:
        whole = self._whole
        if not isinstance(stmt, For):
            self._undoing += walk.clone((walk.map_bodies(stmt, whole.body),))
            return
        updates = (each for each in walk.statements([stmt]) if isinstance(each, Reduce))
        extremes = {each.var: each.op for each in updates if each.op in EXTREMES}
        for var, name in extremes.items():
            if var in self._owned and var in whole.active:
                self._share_out(stmt, var, name)
        counter = replace(stmt.var)
        step = counter if stmt.var in whole.any_order else stmt.start + stmt.stop - 1 - counter
        body = walk.clone(whole.body(stmt.body), {stmt.var: step})
        self._undoing.append(For(counter, stmt.start, stmt.stop, body, stmt.spans))

    def _share_out(self, loop: For, var: Var, name: str) -> None:
        """Divide the adjoint of a least or greatest value among the terms that equal it."""
        result, count = self._keep(var), Var("ties", mutable=True)

        def rule(stmt: Stmt) -> Body:
            if isinstance(stmt, Reduce) and stmt.var is var:
                return (Assign(count, count + cast(_ties(stmt.value, result, name), I64)),)
            return (stmt,)

        counting = without_writes(walk.transform([loop], rule), changes((loop,)))
        self._undoing += Let(count, ZERO), *walk.clone(counting)
        start, adjoint = self._whole.definitions[var], self._whole.of_variable(var)
        # An infinite start is usually no term, but a way to write that there is none yet.
        is_term = (op("abs", start) < math.inf) | equal(count, 0)
        starts = self._keep(_ties(start, result, name) & is_term)
        share = self._keep(op("div", adjoint, cast(count + cast(starts, I64), var.dtype)))
        self._undoing.append(Assign(adjoint, _Part(share, starts).masked))
        self._whole.shares[var] = result, share

    def _undo_simple(self, stmt: Let | Assign | Reduce | Store) -> None:
        whole = self._whole
        match stmt:
            case Reduce(var, "add", term):
                adjoint = const(1, term.dtype) if var is LOSS else whole.of_variable(var)
                self._give(term, _Part(self._keep(adjoint)))
            case Reduce(var, name, term):
                result, share = whole.shares[var]
                self._give(term, _Part(share, _ties(term, result, name)))
            case Assign(var, value):
                self._give(value, _Part(self._keep(adjoint := whole.of_variable(var))))
                self._undoing.append(Assign(adjoint, const(0, adjoint.dtype)))
            case Store(tensor, indices, value):
                self._give(value, _Part(self._keep(cell := Load(whole.of_tensor(tensor), indices))))
                if not isinstance(stmt, Accumulate):
                    self._undoing.append(Store(cell.tensor, indices, const(0, cell.dtype)))
            case Let(var) if part := self._total(var):
                self._pass_on(var, whole.definitions[var], part)

    def _total(self, var: Var) -> _Part | None:
        parts = self._parts.pop(var, [])
        if var in self._whole.variables:
            parts.append(_Part(self._keep(self._whole.variables[var])))
        if not parts:
            return None
        conditions = dict.fromkeys(part.applies for part in parts)
        terms = (part.value if len(conditions) == 1 else part.masked for part in parts)
        return _Part(
            self._keep(functools.reduce(Expr.__add__, terms)), self._keep(some(conditions))
        )

    def _pass_on(self, var: Var, value: Expr, part: _Part) -> None:
        if isinstance(value, Load):
            cell = Load(self._whole.of_tensor(value.tensor), value.indices)
            self._undoing.append(added(cell, part.masked))
        elif isinstance(value, Op):
            for arg, slope in zip(value.args, slopes(value, var, self._keep), strict=True):
                if slope and arg in self._whole.active:
                    term = times(part.value, slope.value)
                    self._give(arg, _Part(term, part.applies & slope.applies))
        else:
            self._give(value, part)

    def _give(self, operand: Expr, part: _Part) -> None:
        if not isinstance(operand, Var) or operand not in self._whole.active:
            return
        part = part._replace(value=cast(part.value, operand.dtype.computed))
        if operand in self._parts:
            self._parts[operand].append(_Part(*map(self._keep, part)))
        else:
            self._undoing.append(added(self._whole.of_variable(operand), part.masked))

    def _keep(self, value: Expr) -> Expr:
        if isinstance(value, Const) or (isinstance(value, Var) and not value.mutable):
            return value
        self._undoing.append(Let(var := Var("d", value.dtype), value))
        return var


def _ties(term: Expr, result: Expr, name: str) -> Expr:
    """Whether a term is the one that a reduction gave. Only `min` and `max` give NaN."""
    same = equal(term, result)
    return same | op("ne", term, term) if name in ("min", "max") else same
