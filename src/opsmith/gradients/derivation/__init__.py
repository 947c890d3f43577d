"""From a kernel's IR to that of its backward kernel. It is imported only when the cache misses."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from opsmith.analysis.call import Call
from opsmith.gradients.derivation import activity
from opsmith.gradients.derivation.effects import Name, pruned, underivable, with_sums, without_sums
from opsmith.gradients.derivation.gather import gathered
from opsmith.gradients.derivation.jumps import without_jumps
from opsmith.gradients.derivation.loss import LOSS, Results, with_outputs
from opsmith.gradients.derivation.normal import normalised
from opsmith.gradients.derivation.parameters import Parameters
from opsmith.gradients.derivation.reverse import Reversal
from opsmith.gradients.derivation.stores import delivered, with_first_stores, without_dead_stores
from opsmith.ir import walk
from opsmith.ir.expressions import Var, cast, const
from opsmith.ir.source import Span
from opsmith.ir.statements import (
    Allocate,
    Body,
    Check,
    For,
    Function,
    Let,
    Loop,
    Return,
    Stmt,
    Store,
)
from opsmith.language.signature import Signature
from opsmith.passes.bounds import remove_checks
from opsmith.passes.fills import skip_fills
from opsmith.passes.simplify import simplify
from opsmith.passes.simplify.branches import remove_exits


def derive(
    function: Function, signature: Signature, wanted: Sequence[bool], span: Span
) -> Function:
    """`function` is the kernel translated with the backward kernel's parameters."""
    _require_no_writes(function, span)
    parameters = Parameters(function, signature, wanted, span)
    inputs: list[Name] = [*(each.tensor for each in parameters.gradients), *parameters.numbers]
    # It knows no words, so the derivation assumes nothing and needs no guards.
    call = Call({}, {x for a in function.arguments for x in a.shape if isinstance(x, Var)})
    for step in (simplify, remove_checks, simplify, skip_fills):
        function = replace(function, body=step(function, call))

    results = Results(replace(function, body=with_sums(function.body)), parameters.cotangents, span)
    body = remove_exits(results.body)
    varied = activity.varied(body, [*inputs, LOSS])
    outputs = {tensor: given for tensor, given in results.outputs.items() if tensor in varied}
    body = normalised(with_outputs(without_jumps(body, varied), outputs, call))

    active = activity.varied(body, inputs) & activity.useful(body, LOSS)
    reversal = Reversal(body, active, call, span)
    adjoints = {reversal.of_tensor(a.tensor): result for a, result in parameters.gradients.items()}
    body = _reversed(body, reversal, parameters)

    kept: set[Name] = {*adjoints, *adjoints.values()}
    body = pruned(without_dead_stores(body, kept, call), kept)
    # Adjoints that are added to only once become plain values, which a gather can move.
    body = with_sums(simplify(replace(function, body=without_sums(body)), call))
    body, end = with_first_stores(gathered(body[:-1]), call), body[-1]
    for adjoint, result in adjoints.items():
        body = delivered(body, adjoint, result)
    return replace(function, name=f"{function.name}.backward", body=(*without_sums(body), end))


def _reversed(body: Body, reversal: Reversal, parameters: Parameters) -> Body:
    start: list[Stmt] = []
    for argument, gradient in parameters.gradients.items():
        start.append(Allocate(gradient, argument.shape, reversal.span, like=argument.tensor))
        start.append(Allocate(reversal.of_tensor(argument.tensor), argument.shape, reversal.span))
    totals = {reversal.of_variable(number): number.dtype for number in parameters.numbers}
    start += (Let(total, const(0, total.dtype)) for total in totals)
    end = Return(parameters.result, tuple(cast(*pair) for pair in totals.items()))
    return *start, *reversal.body(body), end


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
