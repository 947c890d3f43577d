"""Turn a stencil's scatter into a gather, so that each iteration has a cell of its own.

Undoing `y[i] = x[i - 1] + x[i + 1]` adds to two cells that other iterations add to as well. Here
each cell instead finds the iterations that would have added to it, and does their work again.
"""

from __future__ import annotations

from collections.abc import Set
from dataclasses import replace
from typing import NamedTuple

from opsmith.analysis.linear import is_invariant, terms, tidied
from opsmith.analysis.nests import nested
from opsmith.gradients.derivation.effects import Accumulate, added, changes, pruned, reads, target
from opsmith.gradients.derivation.rows import for_each_cell
from opsmith.ir import walk
from opsmith.ir.expressions import TRUE, Const, Expr, Load, Tensor, Var, const, every
from opsmith.ir.statements import Allocate, Body, Check, For, If, Let, Stmt
from opsmith.passes.cells import in_range

_MAX_TERMS = 32
_SHORT = 64


def gathered(body: Body) -> Body:
    shapes = {s.tensor: s.shape for s in walk.statements(body) if isinstance(s, Allocate)}

    def visit(statements: Body, around: dict[Tensor, Set[Var]]) -> Body:
        """`around` has the counters of the loops that began since each tensor was made."""
        done: list[Stmt] = []
        for stmt in statements:
            if isinstance(stmt, Allocate):
                around = around | {stmt.tensor: set()}
            done += split(stmt, around)
        return tuple(done)

    def split(stmt: Stmt, around: dict[Tensor, Set[Var]]) -> Body:
        if not isinstance(stmt, For):
            return (walk.map_bodies(stmt, lambda inner: visit(inner, around)),)
        for tensor, counters in around.items():
            if gather := _gather(stmt, tensor, shapes[tensor], counters):
                return *gather, *visit(pruned((stmt,), changes((stmt,)) - {tensor}), around)
        deeper: dict[Tensor, Set[Var]] = {t: {*each, stmt.var} for t, each in around.items()}
        return (replace(stmt, body=visit(stmt.body, deeper)),)

    return visit(body, {})


class _Term(NamedTuple):
    """One addition, with the nest that runs it and nothing else."""

    loops: list[For]
    body: Body
    addition: Accumulate
    solved: dict[int, For]
    """For each axis that moves, the loop whose counter follows from the cell."""

    @property
    def pays(self) -> Expr:
        """Whether most of the iterations that a cell tries do reach it."""
        return every(
            loop.trips <= chosen.trips
            for axis, chosen in self.solved.items()
            for loop in self.loops
            if loop.var in walk.variables(self.addition.indices[axis])
            if not (isinstance(loop.trips, Const) and loop.trips.value <= _SHORT)
        )

    def into(self, total: Var, cell: dict[int, Expr]) -> Body:
        indices, solved = self.addition.indices, self.solved
        values = {x.var: tidied(cell[axis] - indices[axis] + x.var) for axis, x in solved.items()}
        inside = every(
            (x.start <= values[x.var]) & (values[x.var] < x.stop) for x in solved.values()
        )
        adding = added(total, self.addition.value)
        body = walk.transform(self.body, lambda s: (adding if s is self.addition else s,))
        reaching = If(inside, walk.rewrite_all(walk.substitute_all(body, values), _tidied_cell))
        return walk.clone(nested([x for x in self.loops if x.var not in values], (reaching,)))


def _gather(loop: For, tensor: Tensor, shape: tuple[Expr, ...], around: Set[Var]) -> Body | None:
    writes = [stmt for stmt in walk.statements([loop]) if target(stmt) is tensor]
    additions = [stmt for stmt in writes if isinstance(stmt, Accumulate)]
    if not 0 < len(additions) == len(writes) <= _MAX_TERMS or tensor.dtype.is_half:
        return None
    local = walk.defined([loop])
    columns = [set(column) for column in zip(*(each.indices for each in additions), strict=True)]
    fixed = {
        axis: index
        for axis, (index, *others) in enumerate(columns)
        if not others and is_invariant(index, local)
    }
    overlaps = any(len(each) > 1 or len(walk.variables(*each) & local) > 1 for each in columns)
    # Every cell is visited, which is too much if that is repeated.
    if not overlaps or not around <= set(fixed.values()) or changes((loop,)) & reads([loop]):
        return None
    axes = [axis for axis in range(len(shape)) if axis not in fixed]
    found = [term for each in additions if (term := _term(loop, each, axes))]
    if len(found) < len(additions):
        return None

    def for_cell(*counters: Expr) -> Body:
        total, cell = Var("total", tensor.dtype, True), dict(zip(axes, counters, strict=True))
        indices = tuple((fixed | cell)[axis] for axis in range(len(shape)))
        adding = (stmt for term in found for stmt in term.into(total, cell))
        return Let(total, const(0, tensor.dtype)), *adding, added(Load(tensor, indices), total)

    spans = (found[0].solved[axis].spans[0] for axis in axes)
    gather = for_each_cell([shape[axis] for axis in axes], spans, for_cell)
    exists = in_range(fixed.values(), (shape[axis] for axis in fixed))
    if (suits := every([exists, *(term.pays for term in found)])) == TRUE:
        return gather
    return (If(suits, gather, walk.clone(_only(loop, tensor))),)


def _term(loop: For, addition: Accumulate, axes: list[int]) -> _Term | None:
    if not (body := _only(_without_others(loop, addition), addition.tensor)):
        return None
    loops: list[For] = []
    prefix: Body = ()
    local = walk.defined([loop])
    while isinstance(inner := body[-1], For) and all(map(_is_repeatable, body[:-1])):
        if not is_invariant(inner.start, local) or not is_invariant(inner.stop, local):
            break
        loops.append(inner)
        prefix, body = (*prefix, *body[:-1]), inner.body
    counters = {each.var: each for each in loops}
    solved: dict[int, For] = {}
    for axis in axes:
        parts = terms(addition.indices[axis])
        moving = {part: times for part, times in parts.items() if not is_invariant(part, local)}
        if (
            not moving
            or not moving.keys() <= counters.keys()
            or not set(moving.values()) <= {1, -1}
        ):
            return None
        elsewhere = walk.variables(*addition.indices[:axis], *addition.indices[axis + 1 :])
        choices = [x for x in loops if moving.get(x.var) == 1 and x.var not in elsewhere]
        if not choices:
            return None
        solved[axis] = choices[0]
    return _Term(loops, (*prefix, *body), addition, solved)


def _is_repeatable(stmt: Stmt) -> bool:
    return isinstance(stmt, Check) or (isinstance(stmt, Let) and not stmt.var.mutable)


def _without_others(loop: For, addition: Accumulate) -> Stmt:
    def rule(stmt: Stmt) -> Body:
        return () if target(stmt) is addition.tensor and stmt is not addition else (stmt,)

    return walk.transform([loop], rule)[0]


def _only(loop: Stmt, tensor: Tensor) -> Body:
    return pruned((loop,), {tensor})


def _tidied_cell(expr: Expr) -> Expr:
    return Load(expr.tensor, tuple(map(tidied, expr.indices))) if isinstance(expr, Load) else expr
