"""Where cells lie in memory, and how a loop moves through them."""

from __future__ import annotations

import copy
from collections.abc import Sequence, Set
from dataclasses import replace

from opsmith.analysis.linear import constant, slope
from opsmith.ir.expressions import ONE, ZERO, Const, Expr, Load, Tensor, Var, product
from opsmith.ir.statements import Allocate, Body, For, Function, Let, contiguous_strides
from opsmith.ir.walk import statements, variables

MAX_INTERLEAVE = 4
"""Cells up to this many apart are reached by shuffling whole vectors."""


class Layouts:
    def __init__(self, function: Function) -> None:
        self.shapes = {argument.tensor: argument.shape for argument in function.arguments}
        self.strides = {argument.tensor: argument.strides for argument in function.arguments}
        self.orders = {argument.tensor: argument.order for argument in function.arguments}
        self._offsets: dict[Load, Expr] = {}
        for stmt in statements(function.body):
            if isinstance(stmt, Allocate):
                self._add(stmt)

    def _add(self, stmt: Allocate) -> None:
        tensor, order = stmt.tensor, stmt.order or tuple(range(len(stmt.shape)))
        self.shapes[tensor], self.orders[tensor] = stmt.shape, order
        self.strides[tensor] = strides_in_order(stmt.shape, order, tensor.dtype.size)

    def with_scratch(self, *allocations: Allocate) -> Layouts:
        other = copy.copy(self)
        other.shapes, other.strides = {**self.shapes}, {**self.strides}
        other.orders, other._offsets = {**self.orders}, {}
        for stmt in allocations:
            other._add(stmt)
        return other

    def with_rows(self, body: Body) -> Layouts:
        """As they would be if what a body allocates had one more axis in front."""
        found = (stmt for stmt in body if isinstance(stmt, Allocate))
        return self.with_scratch(*(replace(x, shape=(ONE, *x.shape), order=()) for x in found))

    def size(self, tensor: Tensor) -> Expr:
        """In bytes."""
        return product(self.shapes[tensor]) * tensor.dtype.size

    def offset(self, cell: Load) -> Expr:
        """In bytes."""
        if cell not in self._offsets:
            pairs = zip(cell.indices, self.strides[cell.tensor], strict=True)
            self._offsets[cell] = sum((index * stride for index, stride in pairs), ZERO)
        return self._offsets[cell]

    def step(self, cell: Load, var: Var, varying: Set[Var]) -> int | None:
        """How many cells further an access is in the next iteration, if that is a constant."""
        distance = slope(self.offset(cell), var, varying)
        size = None if distance is None else constant(distance)
        return None if size is None or size % cell.dtype.size else size // cell.dtype.size


def strides_in_order(shape: Sequence[Expr], order: Sequence[int], size: int) -> tuple[Expr, ...]:
    """Of a tensor with no gaps, whose axes lie in memory in that order."""
    dense = contiguous_strides(tuple(shape[axis] for axis in order), Const(size))
    return tuple(dense[order.index(axis)] for axis in range(len(shape)))


def varying_in(loop: For) -> set[Var]:
    """The variables that may differ between lanes, if the loop's iterations run in step."""
    varying = {loop.var}
    for stmt in statements(loop.body):
        if isinstance(stmt, Let) and (stmt.var.mutable or variables(stmt.value) & varying):
            varying.add(stmt.var)
    return varying
