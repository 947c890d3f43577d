"""Take a contraction's bfloat16 products two at a time, for processors that multiply such pairs.

Their instruction treats subnormals as zeros, so it gets only operands that cannot lead to one.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from opsmith.analysis.nests import nested
from opsmith.analysis.operands import Movers
from opsmith.analysis.tiling import Contraction
from opsmith.ir import walk
from opsmith.ir.dtypes import BF16, F32, U32
from opsmith.ir.expressions import (
    ZERO,
    Const,
    Expr,
    Load,
    Op,
    Var,
    const,
    equal,
    op,
    product,
)
from opsmith.ir.statements import Allocate, Assign, Body, For, If, Let, Reduce, Stmt, Store
from opsmith.passes.packing import Pack
from opsmith.passes.strips import PLANNED

_BOTH = 0x1_0001
_LEAST = (127 - 56) << 7
"""The bits of 2**-56. From there up, all products and their sums are multiples of 2**-126."""


class Pairs:
    """A nest whose first summed loop takes a term from each of its halves in a step."""

    def __init__(self, nest: Contraction, reduces: Sequence[Reduce]) -> None:
        loop, *inner = nest.summed
        shift = loop.trips // 2
        (first, early), (second, late) = (_factors(nest.term, loop.var, x) for x in (ZERO, shift))
        sums = (
            replace(stmt, value=op("dot", *map(partial(op, "pair"), *factors)))
            for stmt, *factors in zip(reduces, early, late, strict=True)
        )
        summed = [replace(loop, stop=loop.stop - shift), *inner]
        summed[-1] = replace(summed[-1], body=(*first, *second, *sums))
        self.nest, self._whole = nest._replace(summed=summed), loop
        self._seen = Var("tiny", U32, mutable=True)
        self.start = Let(self._seen, const(0, U32))
        self.are_ordinary = equal(self._seen & 0x8000 * _BOTH, 0)
        """Whether none that a tile has packed is near the subnormals."""

    @classmethod
    def of(cls, nest: Contraction) -> Pairs | None:
        reduces = [stmt for stmt in walk.statements(nest.term) if isinstance(stmt, Reduce)]
        suits = all(stmt in nest.term and _can_be_paired(stmt, nest) for stmt in reduces)
        return cls(nest, reduces) if suits else None

    def finishing(self, pack: Pack, *, negative: bool) -> Body:
        """If the length is odd the halves share a term. In the second it becomes -0.0 times 0.0."""
        cells, (first, *others) = pack.cells.values(), pack.loops
        zeros = (Store(x.tensor, x.indices, x & 0xFFFF_0000 | negative << 15) for x in cells)
        is_shared = equal(first.start, self._whole.start) & equal(self._whole.trips % 2, 1)
        mending = nested([replace(first, stop=first.start + 1), *others], tuple(zeros))
        rooms = (x for x in pack.allocations() if any(x.tensor is cell.tensor for cell in cells))
        return If(is_shared, walk.clone(mending)), *map(self._screening, rooms)

    def _screening(self, packed: Allocate) -> Stmt:
        """The top bit of each half says whether it is nonzero, and whether it is large."""
        index = Var("cell")
        sizes = Load(packed.tensor, (*[ZERO] * (len(packed.shape) - 1), index)) & 0x7FFF * _BOTH
        tiny = op("xor", sizes + 0x7FFF * _BOTH, sizes + (0x8000 - _LEAST) * _BOTH)
        body = (Reduce(self._seen, "or", tiny),)
        return For(index, ZERO, product(packed.shape), body, (), PLANNED._replace(vector=True))


def flushing(term: Body) -> Body:
    def rule(expr: Expr) -> Expr:
        return (
            op("flushing_dot", *expr.args) if isinstance(expr, Op) and expr.name == "dot" else expr
        )

    return walk.rewrite_all(term, rule)


def _factors(term: Body, counter: Var, shift: Expr) -> tuple[Body, list[tuple[Expr, ...]]]:
    """What computes each sum's two factors some steps further on, and those."""
    body, factors = list[Stmt](), []
    for stmt in walk.clone(term, {counter: counter + shift}):
        if isinstance(stmt, Reduce):
            factors.append(names := (Var("factor", F32), Var("factor", F32)))
            body += map(Let, names, walk.operands(stmt.value))
        else:
            body.append(stmt)
    return tuple(body), [*factors]


def _can_be_paired(stmt: Reduce, nest: Contraction) -> bool:
    """Whether it sums products of a row's bfloat16 and a column's."""
    if stmt.op != "add" or not isinstance(stmt.value, Op) or stmt.value.name != "mul":
        return False
    counter = nest.summed[0].var
    rows, columns = ({x.var for x in side} for side in (nest.all_rows, nest.all_columns))
    movers = Movers((*nest.before, *nest.term), {counter, *rows, *columns})
    moved = [movers.of(factor) for factor in stmt.value.args]
    sides = {(bool(each & rows), bool(each & columns)) for each in moved if counter in each}
    exact = all(_is_bfloat16(factor, nest.term) for factor in stmt.value.args)
    return exact and sides == {(True, False), (False, True)}


def _is_bfloat16(value: Expr, body: Body) -> bool:
    """Whether a float32 is certainly one that was widened."""
    match value:
        case Const(0):
            return value.dtype is F32
        case Op("cast", (narrow,)):
            return (narrow.dtype, value.dtype) == (BF16, F32)
        case Op("select", (_, *choices)):
            return all(_is_bfloat16(each, body) for each in choices)
        case Var():
            found = [x for x in walk.statements(body) if isinstance(x, Let | Assign)]
            others = tuple(x for x in found if x.var is not value)
            values = [x.value for x in found if x.var is value]
            return bool(values) and all(_is_bfloat16(each, others) for each in values)
    return False
