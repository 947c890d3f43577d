"""The call that a kernel is being compiled for, and what the compiler assumes of later ones."""

from __future__ import annotations

from collections.abc import Mapping

from opsmith.ir.expressions import Const, Expr, Var, equal, some
from opsmith.ir.walk import is_stable, substitute, variables


class Call:
    """Answers questions about the arguments' words. Each answer becomes a guard.

    A "no" is guarded as a "yes" is, so exactly one variant suits any call, and what a call does
    never depends on the calls before it.
    """

    def __init__(self, words: Mapping[Var, int], extents: set[Var], pairs: bool = False) -> None:
        self._words = {var: Const(value) for var, value in words.items()}
        self._guards: dict[Expr, None] = {}
        self.extents = extents
        self.pairs = pairs
        """Whether the processor multiplies pairs of bfloat16s."""

    @property
    def guards(self) -> tuple[Expr, ...]:
        return tuple(self._guards)

    def knows(self, expr: Expr) -> bool:
        return is_stable(expr) and variables(expr) <= self._words.keys()

    def assume(self, condition: Expr) -> bool:
        answer = substitute(condition, self._words)
        assert isinstance(answer, Const)
        if not isinstance(condition, Const):
            self._guards[condition if answer.value else ~condition] = None
        return bool(answer.value)

    def choose(self, expr: Expr, values: range | tuple[int, ...]) -> int | None:
        """The expression's value, if it is one of these."""
        value = substitute(expr, self._words)
        assert isinstance(value, Const)
        if value.value in values:
            self.assume(equal(expr, value))
            return int(value.value)
        self.assume(some(equal(expr, option) for option in values))
        return None
