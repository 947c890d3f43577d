"""Statements and functions. A name is in scope from its definition to the end of its body."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

from opsmith.ir.dtypes import DType
from opsmith.ir.expressions import Const, Expr, Tensor, Var, equal, maximum, some
from opsmith.ir.source import Failure, Span


class Stmt:
    pass


Body: TypeAlias = tuple[Stmt, ...]


@dataclass(frozen=True)
class Let(Stmt):
    var: Var
    value: Expr


@dataclass(frozen=True)
class Assign(Stmt):
    var: Var
    value: Expr


@dataclass(frozen=True)
class Reduce(Stmt):
    """`var = op(var, value)`, in any order and grouping.

    A float64 sum may take float32 values. Up to `GROUP` of them may be added in float32 first.
    """

    var: Var
    op: str
    value: Expr


GROUP = 12
"""Each float32 addition errs by up to 6e-8, which leaves a sum within its promised 1e-6."""


@dataclass(frozen=True)
class Store(Stmt):
    tensor: Tensor
    indices: tuple[Expr, ...]
    value: Expr


@dataclass(frozen=True)
class StoreBits(Store):
    """Store `value` plus the position of each set bit of a uint64, from this cell on.

    The rest of the next 64 cells may be overwritten.
    """

    bits: Expr


@dataclass(frozen=True)
class Check(Stmt):
    """Fail unless the condition holds. `values` fill the message's placeholders."""

    condition: Expr
    failure: Failure
    values: tuple[Expr, ...] = ()


@dataclass(frozen=True)
class Allocate(Stmt):
    """A tensor of zeros, with no gaps between its cells.

    `written` has a (low, high) per axis: the cells in that box are stored before they are
    loaded, so they need not be cleared.
    """

    tensor: Tensor
    shape: tuple[Expr, ...]
    span: Span
    written: tuple[tuple[Expr, Expr], ...] | None = None
    like: Tensor | None = None
    """A tensor whose axes lie in memory in the order that this one's should."""
    order: tuple[int, ...] = ()
    """Once specialised, the axes from the longest stride to the shortest, if not in row order."""


@dataclass(frozen=True)
class If(Stmt):
    condition: Expr
    then: Body
    otherwise: Body = ()


class Schedule(NamedTuple):
    """What the passes have found out and decided about a loop."""

    obstacle: str | None = "it was not analysed"
    """Why the iterations must run in order. None if they share nothing but `Reduce`s."""
    vector: bool = False
    brief: bool = False
    """Whether it has too few iterations to be worth threads."""
    blocked: bool = False
    """Whether its lanes should fill the registers with subtotals."""
    transposes: bool = False
    """Whether it and the loop in it only copy cells, which lie along one and go along the other."""
    descends: bool = False
    """Whether it goes down a few rows of a tile, whose next rows are best asked for early."""
    fallback: bool = False
    """Whether another version of it runs for ordinary sizes."""
    notes: tuple[str, ...] = ()
    """What was done to the loop, for `explain`."""


@dataclass(frozen=True)
class For(Stmt):
    """Count from start up to stop, which are evaluated once."""

    var: Var
    start: Expr
    stop: Expr
    body: Body
    spans: tuple[Span, ...]
    """The source loops that this one stands for."""
    schedule: Schedule = Schedule()  # noqa: RUF009 (immutable)
    cost: Expr | None = None
    """For a loop over tiles, the work of all of it, as the loops that it replaced showed it."""

    @property
    def trips(self) -> Expr:
        return maximum(self.stop - self.start, 0)

    @property
    def independent(self) -> bool:
        return self.schedule.obstacle is None

    def noting(self, note: str, **changes: Any) -> For:
        """This loop with a changed schedule, and a note that says so."""
        notes = (*self.schedule.notes, note)
        return replace(self, schedule=self.schedule._replace(notes=notes, **changes))


@dataclass(frozen=True)
class Loop(Stmt):
    """Repeat until an `Exit` leaves."""

    body: Body
    span: Span


class Label:
    """The end of a `Block`."""


@dataclass(frozen=True)
class Block(Stmt):
    label: Label
    body: Body


@dataclass(frozen=True)
class Exit(Stmt):
    """Go to the end of an enclosing block: `break`, `continue` or a helper's `return`."""

    label: Label


@dataclass(frozen=True)
class Parallel(Stmt):
    """Run the body on any thread for each `var` below `count`. It assigns no outer variable."""

    var: Var
    count: Expr
    body: Body
    deferrable: Expr | None = None
    """Its cost, if the caller may run it after the kernel returns, along with other kernels'."""


@dataclass(frozen=True)
class Suffice(Stmt):
    """End this chunk of a `Parallel`, and say that later ones need not run."""


@dataclass(frozen=True)
class Ready(Stmt):
    """The checks that need no cells are over. A rehearsal stops here."""

    writes_at_once: bool
    """Whether arguments are written by work that cannot be deferred."""


GRAIN = Var("grain")
"""The least work that is worth a thread's while: a run-time setting, in scope everywhere."""


@dataclass(frozen=True, eq=False)
class Knob(Var):
    """A size that no result depends on. It is in scope everywhere, and fixed after the last pass.

    Whatever could regroup a sum must look at its usual value only.
    """

    choices: tuple[int, ...] = ()

    @property
    def usual(self) -> Const:
        return Const(self.choices[0])


THREADS = Knob("threads", choices=(8,))
"""The one knob that is read at run time."""


@dataclass(frozen=True)
class Unlock(Stmt):
    """Let other Python threads run, because long work follows."""


@dataclass(frozen=True)
class Poll(Stmt):
    """Fail if the user has interrupted the call."""


class ScalarResult(NamedTuple):
    """The next of a `Return`'s values, as a Python number if weak and a NumPy scalar if not."""

    weak: bool
    dtype: DType


class ArgumentResult(NamedTuple):
    """One of the caller's own arrays."""

    position: int


class TupleResult(NamedTuple):
    items: tuple[Result, ...]


Result: TypeAlias = "Tensor | ScalarResult | ArgumentResult | TupleResult | None"


@dataclass(frozen=True)
class Return(Stmt):
    result: Result
    values: tuple[Expr, ...] = ()


@dataclass(frozen=True)
class Argument:
    """A tensor that the caller provides. Strides are in bytes."""

    tensor: Tensor
    address: Var
    shape: tuple[Expr, ...]
    strides: tuple[Expr, ...]
    output: Span | None = None
    """Where it is declared `Output`. Other arguments then read as they did before the call."""
    order: tuple[int, ...] = ()
    """Once specialised, the axes from the longest stride to the shortest."""

    @property
    def is_empty(self) -> Expr:
        return some(equal(extent, 0) for extent in self.shape)


@dataclass(frozen=True)
class Function:
    """A kernel for one kind of arguments. It declines a call for which a guard is false."""

    name: str
    words: tuple[Var, ...]
    """The caller's description of its arguments, one variable for each 64-bit word."""
    arguments: tuple[Argument, ...]
    guards: tuple[Expr, ...]
    body: Body


MAX_EXTENT = 1 << 48
"""No axis is longer, so sums and small multiples of extents cannot overflow."""


def contiguous_strides(shape: tuple[Expr, ...], item: Expr) -> tuple[Expr, ...]:
    strides = []
    for extent in reversed(shape):
        strides.append(item)
        item = item * extent
    return tuple(reversed(strides))
