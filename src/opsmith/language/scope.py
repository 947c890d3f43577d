"""The state of a translation: of all of it, and of each call that is being inlined."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from opsmith.ir.expressions import Tensor
from opsmith.ir.source import Span
from opsmith.language import syntax
from opsmith.language.code import Code, as_local
from opsmith.language.elements import ElementType
from opsmith.language.errors import KernelError, KernelIndexError, KernelNameError, KernelTypeError
from opsmith.language.junctions import Junction, Unset, Unusable, Values, assignments
from opsmith.language.loops import Space
from opsmith.language.messages import Text
from opsmith.language.outside import Captured, Helper
from opsmith.language.scalars import Scalar, scalar, truth
from opsmith.language.source import Definition
from opsmith.language.syntax import Place
from opsmith.language.views import View

MAX_LOOP_DEPTH = 80


class NeedsFlag(Exception):
    """A name that may be unset was read: translate again, tracking whether it is set."""


@dataclass
class Translation:
    code: Code
    interpreting: bool
    flagged: set[tuple[Definition, str]]
    tensors: list[Tensor] = field(default_factory=list)
    """Those that are passed, and then those that are captured."""
    place: Place = ()
    depth: int = 0
    """How many loops are around the code being translated."""
    merges: dict[Place, Values] = field(default_factory=dict)
    """The types that values take where paths meet, which the interpreter must also give them."""
    loops: dict[Span, None] = field(default_factory=dict)

    @contextmanager
    def inside(self, *step: Any) -> Iterator[None]:
        outer, self.place = self.place, (*self.place, step)
        try:
            yield
        finally:
            self.place = outer

    @contextmanager
    def deeper(self, loops: int) -> Iterator[None]:
        if self.depth + loops > MAX_LOOP_DEPTH:
            raise KernelError(
                f"loops are nested more than {MAX_LOOP_DEPTH} deep, counting each axis of a grid"
            )
        self.depth += loops
        try:
            yield
        finally:
            self.depth -= loops

    def record(self, node: ast.expr | ast.stmt, point: str, kinds: Values) -> None:
        self.merges[(*self.place, (syntax.position(node), point))] = kinds


class Targets(NamedTuple):
    broken: Junction
    continued: Junction


@dataclass
class Scope:
    translation: Translation
    helper: Helper
    definition: Definition
    locals: set[str]
    parent: Scope | None = None
    returned: Junction | None = None
    """Where `return` goes; None in the kernel's own function."""
    values: Values = field(default_factory=dict)
    homes: Values = field(default_factory=dict)
    """The mutable variables of the names that enclosing loops carry."""
    targets: Targets | None = None

    @property
    def code(self) -> Code:
        return self.translation.code

    def span(self, node: ast.expr | ast.stmt) -> Span:
        return syntax.span(self.helper.function.__code__.co_filename, node)

    @contextmanager
    def at(self, node: ast.expr | ast.stmt) -> Iterator[None]:
        """Give checks and mistakes the position of a node."""
        outer, self.code.span = self.code.span, self.span(node)
        try:
            yield
        except KernelError as error:
            raise (error if error.spans else error.at(self.code.span)) from None
        finally:
            self.code.span = outer

    @contextmanager
    def as_python(self) -> Iterator[None]:
        """Run an operation on the user's values, whose failure is the user's to see."""
        try:
            yield
        except KernelError:
            raise
        except (TypeError, AttributeError) as error:
            raise KernelTypeError(_in_users_words(str(error))) from None
        except LookupError as error:
            raise KernelIndexError(str(error)) from None
        except (ArithmeticError, ValueError) as error:
            self.code.check(truth(False), type(error), Text(error))

    def enter(self, arguments: Values) -> None:
        for definition, name in self.translation.flagged:
            if definition is self.definition:
                self.values |= {name: scalar(False), flag(name): scalar(False)}
        for name, value in arguments.items():
            self.bind(name, value)

    def read(self, name: str) -> Any:
        if name not in self.locals:
            return self.parent.read(name) if self.parent else self.helper.look_up(name)
        if name not in self.values:
            raise KernelNameError(f"{name} is read before it is assigned: give it a value first")
        value = self.values[name]
        if isinstance(value, Unusable):
            raise KernelTypeError(f"{name} {value.problem}")
        if isinstance(value, Unset):
            raise NeedsFlag(self.definition, name)
        if flag(name) in self.values:
            text = Text(f"{name} is read before it is assigned")
            self.code.check(truth(self.values[flag(name)]), UnboundLocalError, text)
        return value

    def bind(self, name: str, value: Any) -> None:
        if flag(name) in self.values:
            self.bind(flag(name), True)
        value, home = as_local(value), self.homes.get(name)
        if isinstance(home, Scalar) and isinstance(value, Scalar) and home.kind == value.kind:
            self.code.emit(*assignments(home, value))
            self.values[name] = home
        else:
            self.values[name] = self.code.kept(value, name)


def _in_users_words(message: str) -> str:
    for kind in (Scalar, View, Space, Text, ElementType, Captured, Closure):
        message = re.sub(rf"['\"]?\b{kind.__name__}\b['\"]?( object)?", kind.description, message)
    return message


def flag(name: str) -> str:
    """The pseudo-name that tells whether `name` is set."""
    return f"{name} is set"


@dataclass(frozen=True, eq=False)
class Closure:
    """A function defined inside a kernel."""

    definition: Definition
    scope: Scope
    defaults: Values

    description = "a function"
