"""Make the kernel add up each result times its cotangent: the gradient of that sum is wanted."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import repeat

from opsmith.analysis.call import Call
from opsmith.gradients.derivation.effects import Accumulate
from opsmith.gradients.derivation.order import Order, accesses
from opsmith.gradients.derivation.rows import Ending, by_rows, for_each_cell
from opsmith.ir import walk
from opsmith.ir.dtypes import F64
from opsmith.ir.expressions import FALSE, Const, Expr, Load, Tensor, Var, cast, equal, every
from opsmith.ir.source import Failure, Span
from opsmith.ir.statements import (
    Allocate,
    Argument,
    ArgumentResult,
    Block,
    Body,
    Check,
    Exit,
    Function,
    Label,
    Reduce,
    Result,
    Return,
    ScalarResult,
    Stmt,
    Store,
    TupleResult,
)
from opsmith.language.messages import Text
from opsmith.language.scalars import weak

LOSS = Var("loss", F64, mutable=True)

Cotangent = Argument | Var | None


class Results:
    """Replaces each `Return`, but for the `outputs`: those that all of them give in one place."""

    def __init__(self, function: Function, cotangents: Sequence[Cotangent], span: Span) -> None:
        self._arguments, self._cotangents, self._span = function.arguments, cotangents, span
        made = (s for s in walk.statements(function.body) if isinstance(s, Allocate))
        self._shapes = {each.tensor: each.shape for each in made}
        self._shapes |= {each.tensor: each.shape for each in function.arguments}
        self._end = Label()
        self.outputs: dict[Tensor, list[Cotangent]] = {}
        self.body: Body = (Block(self._end, self._visit(function.body)),)

    def _visit(self, body: Body) -> Body:
        done: list[Stmt] = []
        for position, stmt in enumerate(body):
            if isinstance(stmt, Return):
                done += *self._returning(stmt), Exit(self._end)
                continue
            done.append(walk.map_bodies(stmt, self._visit))
            if isinstance(stmt, Allocate) and (given := self._always(stmt, body[position:])):
                self.outputs[stmt.tensor] = [each for each in given if _fits(each, stmt.shape)]
                done += (self._requiring(each, stmt.shape) for each in given)
        return tuple(done)

    def _always(self, allocate: Allocate, scope: Body) -> list[Cotangent]:
        """The cotangents of a tensor that is certainly returned, and always in the same places."""
        ways = {
            tuple(given for leaf, given in self._pairs(stmt) or () if leaf is allocate.tensor)
            for stmt in walk.statements(scope)
            if isinstance(stmt, Return)
        }
        certain = len(ways) == 1 and walk.terminates(scope) and not walk.exits(scope)
        return list(ways.pop()) if certain else []

    def _pairs(self, stmt: Return) -> list[tuple[Tensor | Expr, Cotangent]] | None:
        """The float results that have cotangents. None if the counts differ."""
        leaves = list(self._leaves(stmt.result, iter(stmt.values)))
        if len(leaves) != len(self._cotangents):  # Some frameworks count None as a leaf, some not.
            leaves = [leaf for leaf in leaves if leaf]
        if len(leaves) != len(self._cotangents):
            return None
        pairs = zip(leaves, self._cotangents, strict=True)
        return [(leaf, given) for leaf, given in pairs if leaf and given and leaf.dtype.is_float]

    def _leaves(self, result: Result, values: Iterator[Expr]) -> Iterator[Tensor | Expr | None]:
        match result:
            case TupleResult(items):
                for item in items:
                    yield from self._leaves(item, values)
            case ScalarResult():
                yield next(values)
            case ArgumentResult(position):
                yield self._arguments[position].tensor
            case _:
                yield result

    def _returning(self, stmt: Return) -> Iterator[Stmt]:
        if (pairs := self._pairs(stmt)) is None:
            count = len(list(self._leaves(stmt.result, iter(stmt.values))))
            text = f"each result needs a cotangent or None: {count}, not {len(self._cotangents)}"
            yield Check(FALSE, Failure(ValueError, (text,), self._span))
        for leaf, given in pairs or ():
            if leaf not in self.outputs:
                yield from self._weighing(leaf, given)

    def _weighing(self, leaf: Tensor | Expr, given: Cotangent) -> Body:
        def term(*at: Expr) -> Body:
            return _terms([given], leaf if isinstance(leaf, Expr) else Load(leaf, at), at)

        shape = () if isinstance(leaf, Expr) else self._shapes[leaf]
        terms = for_each_cell(shape, repeat(self._span), term) if _fits(given, shape) else ()
        return self._requiring(given, shape), *terms

    def _requiring(self, given: Cotangent, shape: tuple[Expr, ...]) -> Check:
        shown = (tuple(map(weak, each)) for each in (_shape(given), shape))
        text = Text("a cotangent has shape ", next(shown), ", but its result has ", next(shown))
        same = every(map(equal, _shape(given), shape)) if _fits(given, shape) else FALSE
        return Check(same, Failure(ValueError, text.message, self._span), text.values)


def with_outputs(body: Body, outputs: Mapping[Tensor, list[Cotangent]], call: Call) -> Body:
    """Add the outputs' terms, after which they are scratch tensors like any other.

    Where nothing stored is overwritten, each store adds its own term, and no cotangent is copied.
    """
    order = Order(body, call)
    writes = [each for each in accesses(body) if each.writes and each.cell.tensor in outputs]
    stores = [each for each in writes if not isinstance(each.stmt, Accumulate)]
    overwritten = {
        each.cell.tensor
        for each in writes
        if _counts(each.stmt) and order.any_follows(each, stores)
    }

    def rule(stmt: Stmt) -> Body:
        if isinstance(stmt, Store) and _counts(stmt) and stmt.tensor not in overwritten:
            return *_terms(outputs.get(stmt.tensor, []), stmt.value, stmt.indices), stmt
        return (stmt,)

    endings: dict[Tensor, Ending | None] = dict.fromkeys(walk.allocated(body))
    endings |= {tensor: partial(_terms, outputs[tensor]) for tensor in overwritten}
    return by_rows(walk.transform(body, rule), endings)


def _counts(stmt: Stmt) -> bool:
    return isinstance(stmt, Store) and not isinstance(stmt.value, Const)


def _terms(cotangents: Sequence[Cotangent], value: Expr, at: tuple[Expr, ...]) -> Body:
    dtype = value.dtype.computed
    weights = (Load(c.tensor, at) if isinstance(c, Argument) else c for c in cotangents)
    return tuple(Reduce(LOSS, "add", cast(value, dtype) * cast(w, dtype)) for w in weights if w)


def _shape(given: Cotangent) -> tuple[Expr, ...]:
    return given.shape if isinstance(given, Argument) else ()


def _fits(given: Cotangent, shape: tuple[Expr, ...]) -> bool:
    return len(_shape(given)) == len(shape)
