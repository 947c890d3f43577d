"""From a kernel's IR to that of its backward kernel. It is imported only when the cache misses."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from opsmith.analysis.call import Call
from opsmith.gradients.derivation import activity
from opsmith.gradients.derivation.effects import Name, underivable, with_sums, without_sums
from opsmith.gradients.derivation.jumps import without_jumps
from opsmith.gradients.derivation.loss import LOSS, Cotangent, Results, with_outputs
from opsmith.gradients.derivation.normal import normalised
from opsmith.gradients.derivation.reverse import Reversal
from opsmith.gradients.derivation.stores import rounded, with_fewer_stores
from opsmith.ir import walk
from opsmith.ir.expressions import Tensor, Var, cast, const
from opsmith.ir.source import Span
from opsmith.ir.statements import (
    Allocate,
    Argument,
    Body,
    Check,
    For,
    Function,
    Let,
    Loop,
    Result,
    Return,
    ScalarResult,
    Stmt,
    Store,
    TupleResult,
)
from opsmith.language.promotion import Kind
from opsmith.language.signature import ArgumentType, ArrayType, Signature, TupleType
from opsmith.passes.bounds import remove_checks
from opsmith.passes.fills import skip_fills
from opsmith.passes.simplify import simplify
from opsmith.passes.simplify.branches import remove_exits


def derive(
    function: Function, signature: Signature, wanted: Sequence[bool], span: Span
) -> Function:
    """The arguments are one for each of `wanted`, then the cotangents, then one that is ignored."""
    _require_no_writes(function, span)
    leaves = _Leaves(function)
    pairs = zip(signature, wanted, strict=False)
    result = TupleResult(tuple(leaves.gradient(*pair) for pair in pairs))
    cotangents = [leaves.take(kind) for kind in signature[len(wanted) : -1]]
    # It knows no words, so the derivation assumes nothing and needs no guards.
    call = Call({}, {x for a in function.arguments for x in a.shape if isinstance(x, Var)})
    for step in (simplify, remove_checks, simplify, skip_fills):
        function = replace(function, body=step(function, call))
    inputs: list[Name] = [*(argument.tensor for argument in leaves.gradients), *leaves.numbers]
    results = Results(replace(function, body=with_sums(function.body)), cotangents, span)
    body = remove_exits(results.body)
    body = without_jumps(body, activity.varied(body, inputs))
    body = normalised(with_outputs(body, results.outputs, call))
    active = activity.varied(body, inputs) & activity.useful(body, LOSS)
    body = _with_gradients(Reversal(body, active, call, span), body, leaves, result, call)
    return replace(function, name=f"{function.name}.backward", body=without_sums(body))


def _with_gradients(
    reversal: Reversal, forward: Body, leaves: _Leaves, result: Result, call: Call
) -> Body:
    start: list[Stmt] = []
    halves: dict[Tensor, Tensor] = {}
    for argument, gradient in leaves.gradients.items():
        start.append(Allocate(gradient, argument.shape, reversal.span, like=argument.tensor))
        if gradient.dtype.is_half:
            halves[total := reversal.of_tensor(argument.tensor)] = gradient
            start.append(Allocate(total, argument.shape, reversal.span))
        else:
            reversal.tensors[argument.tensor] = gradient
    totals = {reversal.of_variable(number): number.dtype for number in leaves.numbers}
    start += (Let(total, const(0, total.dtype)) for total in totals)
    end = Return(result, tuple(cast(*pair) for pair in totals.items()))
    body = (*start, *reversal.body(forward), end)
    *body_, end_ = with_fewer_stores(body, {*leaves.gradients.values(), *halves}, call)
    return *rounded(tuple(body_), halves), end_


class _Leaves:
    """Finds what the arrays and numbers of a signature have become, one after another."""

    def __init__(self, function: Function) -> None:
        self._words: Iterator[Var] = iter(function.words)
        self._arguments = iter(function.arguments)
        self.gradients: dict[Argument, Tensor] = {}
        self.numbers: list[Var] = []

    def take(self, kind: ArgumentType) -> Cotangent:
        if isinstance(kind, ArrayType):
            for _ in range(2 + 2 * kind.rank):
                next(self._words)
            return next(self._arguments)
        return next(self._words) if isinstance(kind, Kind) else None

    def gradient(self, kind: ArgumentType, wanted: bool) -> Result:
        if isinstance(kind, TupleType):
            items = tuple(self.gradient(item, wanted) for item in kind.items)
            return TupleResult(items) if wanted else None
        match self.take(kind):
            case Argument(tensor) as argument if wanted and tensor.dtype.is_float:
                self.gradients[argument] = Tensor(f"d{tensor.name}", tensor.dtype)
                return self.gradients[argument]
            case Var() as number if wanted and number.dtype.is_float:
                self.numbers.append(number)
                return ScalarResult(isinstance(kind, Kind) and kind.weak, number.dtype)
        return None


def _require_no_writes(function: Function, span: Span) -> None:
    """A store has no position of its own, but the check of its subscript comes just before it."""
    given = {argument.tensor for argument in function.arguments}
    for stmt in walk.statements(function.body):
        match stmt:
            case Check(failure=failure):
                span = failure.span
            case For(spans=(span, *_)) | Loop(span=span):
                pass
            case Store(tensor) if tensor in given:
                raise underivable(f"the kernel writes to {tensor.name}, which it was given", span)
