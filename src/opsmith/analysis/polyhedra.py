"""Exact reasoning about conditions on integers, with isl.

Whatever is not affine, or might wrap, becomes an unknown of its own, so every answer is safe.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable, Sequence, Set
from typing import Any

import islpy

from opsmith.analysis.call import Call
from opsmith.analysis.ranges import Ranges
from opsmith.ir.dtypes import BOOL, I64
from opsmith.ir.expressions import ZERO, Const, Expr, Op, Var, equal, every, some
from opsmith.ir.walk import is_stable, variables

isl: Any = islpy

_MAX_OPERATIONS = 200_000
_MAX_PIECES = 8
_MAX_FACTS = 24
_USEFUL_BOUND = 1 << 17
_MAX_COEFFICIENT = 1 << 12

_CONTEXT = isl.Context()
_CONTEXT.set_max_operations(_MAX_OPERATIONS)
_EVERYWHERE = isl.Set.universe(isl.Space.params_alloc(_CONTEXT, 0))
_BINARY = {"add": "add", "sub": "sub", "min": "min", "max": "max"}
_RELATIONS = {name: f"{name}_set" for name in ("lt", "le", "gt", "eq", "ne")}


class Question:
    """Conditions that are to hold together."""

    def __init__(self, ranges: Ranges, call: Call) -> None:
        _CONTEXT.reset_operations()
        self._ranges = ranges
        self._call = call
        self._unknowns: dict[object, tuple[str, Expr, Any]] = {}
        self._points = _EVERYWHERE
        self._primed: Set[Var] = frozenset()

    def given(
        self, facts: Sequence[Expr], about: Iterable[Expr], primed: Set[Var] = frozenset()
    ) -> None:
        """Add those facts that bear on some expressions. `primed` variables are a second copy."""
        relevant = self._moving(*about)
        chosen: list[Expr] = []
        for fact in reversed(facts):
            if len(chosen) == _MAX_FACTS:
                break
            if not (mentioned := self._moving(fact)) or mentioned & relevant:
                chosen.append(fact)
                relevant |= mentioned
        self._primed = primed
        self._restrict(lambda: map(self._truth, chosen))
        self._primed = frozenset()

    def require(self, condition: Expr) -> None:
        self._restrict(lambda: [self._truth(condition)])

    def relate(self, name: str, x: Expr, y: Expr, primed: Set[Var]) -> None:
        """Require a relation between x and the second copy of y."""

        def relation() -> list[Any]:
            first = self._value(x)
            self._primed = primed
            return [getattr(first, _RELATIONS[name])(self._value(y))]

        self._restrict(relation)
        self._primed = frozenset()

    def is_impossible(self) -> bool:
        try:
            return bool(self._points.is_empty())
        except isl.Error:
            return False

    def precondition(self) -> Expr | None:
        """A condition on the call that makes this impossible, if ordinary calls might meet it."""
        try:
            return self._precondition()
        except isl.Error:
            return None

    def _precondition(self) -> Expr | None:
        points, known, ordinary = self._points, {}, _EVERYWHERE
        for name, expr, value in self._unknowns.values():
            if expr.dtype is I64 and self._call.knows(expr) and self._ranges.is_small(expr):
                known[name] = expr
                if expr in self._call.extents:
                    ordinary &= value.ge_set(_number(2))
            elif (position := points.find_dim_by_name(isl.dim_type.param, name)) >= 0:
                points = points.project_out(isl.dim_type.param, position, 1)
        points = points.remove_divs().coalesce()
        if ordinary.is_subset(points):
            return None
        pieces = [piece.get_constraints() for piece in points.get_basic_sets()]
        conditions = [[_as_expr(each, known) for each in piece] for piece in pieces]
        return ~some(every(filter(None, piece)) for piece in conditions)

    def _restrict(self, sets: Any) -> None:
        try:
            for each in sets():
                self._points = self._points & each
        except isl.Error:  # Out of budget: leaving a condition out only makes more seem possible.
            _CONTEXT.reset_operations()

    def _moving(self, *exprs: Expr) -> set[Var]:
        found = {var for var in variables(*exprs) if not self._call.knows(var)}
        definitions = self._ranges.definitions
        pending = list(found)
        while pending and len(found) < _MAX_FACTS:
            if (definition := definitions.get(pending.pop())) is not None and is_stable(definition):
                new = {var for var in variables(definition) if not self._call.knows(var)} - found
                found |= new
                pending += new
        return found

    def _truth(self, condition: Expr) -> Any:
        match self._defined(condition):
            case Const(holds):
                return _EVERYWHERE if holds else _EVERYWHERE.complement()
            case Op("and", (x, y)):
                return self._truth(x) & self._truth(y)
            case Op("or", (x, y)):
                return (self._truth(x) | self._truth(y)).coalesce()
            case Op("not", (x,)):
                return self._truth(x).complement()
            case Op("within", (index, extent)):
                position, limit = self._value(index), self._value(extent)
                return position.ge_set(limit.neg()) & position.lt_set(limit)
            case Op(name, (x, y)) if name in _RELATIONS and x.dtype.is_integer:
                return getattr(self._value(x), _RELATIONS[name])(self._value(y))
            case Op("cast", (x,)) if x.dtype.is_integer:
                return self._value(x).ne_set(_number(0))
        return self._unknown(condition).ge_set(_number(1))

    def _defined(self, expr: Expr) -> Expr:
        definition = self._ranges.definitions.get(expr) if isinstance(expr, Var) else None
        cheap = definition is not None and len(self._unknowns) < _MAX_FACTS
        return definition if definition is not None and cheap and is_stable(definition) else expr

    def _value(self, expr: Expr) -> Any:
        definition = self._defined(expr)
        if isinstance(definition, Const):
            return _number(int(definition.value))
        affine = self._affine(definition) if self._ranges.is_exact(definition) else None
        return self._unknown(expr) if affine is None or affine.n_piece() > _MAX_PIECES else affine

    def _affine(self, expr: Expr) -> Any:
        match expr:
            case Op(name, (x, y)) if name in _BINARY:
                return getattr(self._value(x), name)(self._value(y))
            case Op("neg", (x,)):
                return self._value(x).neg()
            case Op("abs", (x,)):
                return self._value(x).max(self._value(x).neg())
            case Op("cast", (x,)) if x.dtype.is_integer:
                return self._value(x)
            case Op("mul", (x, Const(factor))):
                return self._value(x).mul(_number(int(factor)))
            case Op("floordiv", (x, Const(divisor))) if divisor > 0:
                return self._value(x).div(_number(int(divisor))).floor()
            case Op("mod", (x, Const(divisor))) if divisor > 0:
                return self._value(x).mod_val(isl.Val(str(divisor), _CONTEXT))
            case Op("select", (condition, x, y)):
                return _either(self._truth(condition), self._value(x), self._value(y))
            case Op("wrap", (index, extent)) if self._ranges.is_small(extent):
                position = self._value(index)
                negative = position.lt_set(_number(0))
                return _either(negative, position.add(self._value(extent)), position)
        return None

    def _unknown(self, expr: Expr) -> Any:
        key = (expr, bool(variables(expr) & self._primed)) if is_stable(expr) else object()
        if key not in self._unknowns:
            name = f"x{len(self._unknowns)}"
            value = isl.PwAff.param_on_domain_id(_EVERYWHERE, isl.Id(name, context=_CONTEXT))
            self._unknowns[key] = name, expr, value
            self._points = functools.reduce(operator.and_, self._limits(expr, value), self._points)
        return self._unknowns[key][2]

    def _limits(self, expr: Expr, value: Any) -> list[Any]:
        low, high = (0, 1) if expr.dtype is BOOL else self._ranges[expr]
        limits = [value.ge_set(_number(low))] if -low < _USEFUL_BOUND else []
        limits += [value.le_set(_number(high))] if high < _USEFUL_BOUND else []
        if isinstance(remainder := self._defined(expr), Op) and remainder.name == "mod":
            divisor = self._value(remainder.args[1])
            below = value.ge_set(_number(0)) & value.lt_set(divisor)
            limits.append(below | divisor.le_set(_number(0)))
        return limits


@functools.lru_cache(maxsize=256)
def _number(value: int) -> Any:
    return isl.PwAff.val_on_domain(_EVERYWHERE, isl.Val(str(value), _CONTEXT))


def _either(condition: Any, then: Any, otherwise: Any) -> Any:
    return then.intersect_params(condition).union_add(
        otherwise.intersect_params(condition.complement())
    )


def _as_expr(constraint: Any, known: dict[str, Expr]) -> Expr | None:
    """None for one that might overflow. Leaving it out makes a precondition stricter."""
    total: Expr = ZERO
    for name, value in constraint.get_coefficients_by_name().items():
        if abs(times := int(str(value))) > (1 << 56 if name == 1 else _MAX_COEFFICIENT):
            return None
        total += Const(times) if name == 1 else known[name] * times
    return equal(total, 0) if constraint.is_equality() else total >= 0
