"""Python statements to IR."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from typing import Any

from opsmith.ir.expressions import TRUE, Const, Expr, Load, Var, equal
from opsmith.ir.statements import (
    ArgumentResult,
    For,
    If,
    Loop,
    Result,
    Return,
    ScalarResult,
    Stmt,
    TupleResult,
)
from opsmith.language import operations, syntax
from opsmith.language.code import Unreachable
from opsmith.language.errors import KernelError, KernelTypeError
from opsmith.language.expressions import Evaluator, Raised, unsupported
from opsmith.language.intrinsics import Hint
from opsmith.language.junctions import (
    Junction,
    Unset,
    Unusable,
    Values,
    assignments,
    common_kinds,
    declare,
    joined,
)
from opsmith.language.loops import Space, iterable, unrolled
from opsmith.language.messages import Text
from opsmith.language.scalars import describe, is_number, scalar, weak
from opsmith.language.scope import Scope, Targets, flag
from opsmith.language.views import Unboxed, View


class Translator(Evaluator):
    def run_function(self, arguments: Values) -> None:
        self.scope.enter(arguments)
        self.run(syntax.body_of(self.scope.definition))
        self._return(None)

    def inline(self, scope: Scope, arguments: Values) -> Any:
        assert scope.returned
        with self.code.nested() as body:
            Translator(scope).run_function(arguments)
        values, kinds = scope.returned.close(body, {})
        scope.translation.merges[scope.translation.place] = kinds
        if isinstance(values["result"], Unusable):
            raise KernelTypeError(
                f"the result of this call {Unusable.problem}. Does every path end in a `return`?"
            )
        return values["result"]

    def run(self, body: Sequence[ast.stmt]) -> None:
        for node in body:
            with self.scope.at(node):
                self._run(node)

    def _run(self, node: ast.stmt) -> None:
        scope = self.scope
        match node:
            case ast.Pass() | ast.AnnAssign(value=None):
                pass
            case ast.Expr(value):
                self.evaluate(value)
            case ast.Assign([ast.Tuple(names) as target], ast.Tuple(values)) if _pair(
                names, values
            ):
                named = zip(values, (getattr(x, "id", "tensor") for x in names), strict=True)
                self.assign(target, tuple(self.evaluate(x, name=name) for x, name in named))
            case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
                self.assign(target, self.evaluate(value, name=getattr(target, "id", "tensor")))
            case ast.Assign(targets, value):
                result = self.code.kept(self.evaluate(value))
                for target in targets:
                    self.assign(target, result)
            case ast.AugAssign():
                self._update(node)
            case ast.If(test, body, orelse):
                self._branch(
                    node, self.test(test), lambda: self.run(body), lambda: self.run(orelse)
                )
            case ast.For():
                self._for(node)
            case ast.While():
                self._repeat(node)
            case ast.Break() | ast.Continue():
                assert scope.targets
                scope.targets[isinstance(node, ast.Continue)].arrive(scope.values)
            case ast.Return(value):
                self._return(value and self.evaluate(value))
            case ast.Raise(ast.expr() as exception):
                self.fail(self.evaluate(exception))
            case ast.Assert(test, message):
                self._branch(node, self.test(test), lambda: None, lambda: self._deny(message))
            case ast.With(items, body):
                for item in items:
                    if item.optional_vars or not isinstance(self.evaluate(item.context_expr), Hint):
                        raise KernelError("`with` takes only attr(...) and block_realize(...)")
                self.run(body)
            case ast.FunctionDef(name, decorator_list=[]):
                scope.bind(name, self.closure(node))
            case _:
                raise unsupported(node)

    # Assignment

    def assign(self, target: ast.expr, value: Any) -> None:
        with self.scope.at(target):
            match target:
                case ast.Name(name):
                    self.scope.bind(name, value)
                case ast.Tuple(targets) | ast.List(targets):
                    items = self.code.kept(self.apply(self._items, value, targets))
                    for part, item in zip(targets, _unpacked(targets, items), strict=True):
                        self.assign(part.value if isinstance(part, ast.Starred) else part, item)
                case ast.Subscript(base, key):
                    view, index = self.evaluate(base), self.index(key)
                    self.apply(operations.store, view, index, value)
                case _:
                    raise KernelError("only names and the cells of tensors can be assigned")

    def _items(self, value: Any, targets: Sequence[ast.expr]) -> tuple[Any, ...]:
        """The names tell the length of a row, as in `r, g, b = image[i, j]`."""
        if is_number(value):
            raise KernelTypeError(f"cannot unpack a single {describe(value)} into several names")
        items, count = iterable(value), len(targets)
        if isinstance(items, tuple) or any(isinstance(x, ast.Starred) for x in targets):
            return unrolled(items)
        text = Text("cannot unpack ", weak(items.count), f" values into {count} names")
        self.code.check(equal(items.count, count), ValueError, text)
        return tuple(items.nth(Const(position)) for position in range(count))

    def _update(self, node: ast.AugAssign) -> None:
        if not isinstance(target := node.target, ast.Subscript):
            if isinstance(old := self.evaluate(target), View):
                raise KernelTypeError("a tensor is updated one cell at a time: give a subscript")
            self.assign(target, self.operate(node.op, old, self.evaluate(node.value)))
            return
        view = self.evaluate(target.value)
        index = self.code.kept(self.index(target.slice))
        with self.scope.at(target):
            old = self.apply(operations.item, self.code, view, index)
        new = self.operate(node.op, old, self.evaluate(node.value))
        with self.scope.at(target):
            self.apply(operations.store, view, index, new)

    # Leaving

    def _return(self, value: Any) -> None:
        if self.scope.returned:
            self.scope.returned.arrive({"result": value})
        numbers: list[Expr] = []
        self.code.emit(Return(self._result(value, numbers), tuple(numbers)))
        raise Unreachable

    def _result(self, value: Any, numbers: list[Expr]) -> Result:
        if isinstance(value, tuple):
            return TupleResult(tuple(self._result(item, numbers) for item in value))
        if is_number(value):
            numbers.append((number := scalar(value)).expr)
            return ScalarResult(number.weak, number.expr.dtype)
        if isinstance(value, Unboxed):
            numbers.append(cell := self.code.load(Load(value.view.tensor, ())))
            return ScalarResult(False, cell.dtype)
        if isinstance(value, View) and value.whole:
            passed = self.scope.translation.tensors
            is_new = value.tensor not in passed
            return value.tensor if is_new else ArgumentResult(passed.index(value.tensor))
        if isinstance(value, View):
            raise KernelTypeError("part of a tensor cannot be returned: copy it to an output")
        if value is not None:
            raise KernelTypeError(f"a kernel returns tensors and numbers, not {describe(value)}")
        return None

    def _deny(self, message: ast.expr | None) -> None:
        self.fail(Raised(AssertionError, Text(self.evaluate(message)) if message else Text()))

    # Branches

    def _branch(self, node: ast.stmt, test: Expr, *arms: Callable[[], None]) -> None:
        if isinstance(test, Const):
            arms[not test.value]()
            return
        junction, before, bodies = Junction(self.code), self.scope.values, list[list[Stmt]]()
        for arm in arms:
            self.scope.values = dict(before)
            with self.code.nested() as body:
                arm()
                junction.arrive(self.scope.values)
            bodies.append(body)
        self._join(node, "end", junction, self.branched(junction, test, *bodies))

    def _join(self, node: ast.stmt, point: str, junction: Junction, body: list[Stmt]) -> None:
        self.scope.values, kinds = junction.close(body, self.scope.homes)
        self.scope.translation.record(node, point, kinds)

    # Loops

    def _for(self, node: ast.For) -> None:
        with self.scope.at(node.iter):
            items = self.apply(iterable, self.evaluate(node.iter))
        rolled = isinstance(items, Space) and bool(items.bounds)
        self.scope.translation.record(node.iter, "loop", {"unrolled": False})
        if not (rolled and self._try_to_repeat(node, items)):
            self.scope.translation.record(node.iter, "loop", {"unrolled": True})
            self._unroll(node, self.code.kept(unrolled(items)))

    def _try_to_repeat(self, node: ast.For, space: Space) -> bool:
        """A short constant range is unrolled instead if its body needs a constant counter."""
        scope = self.scope
        before = dict(scope.values), scope.homes
        try:
            self._repeat(node, space)
        except KernelError:
            if not space.is_short:
                raise
            scope.values, scope.homes = before
            scope.translation.loops.pop(scope.span(node), None)
            return False
        return True

    def _unroll(self, node: ast.For, items: tuple[Any, ...]) -> None:
        broken = Junction(self.code)
        with self.code.nested() as whole:
            for count, item in enumerate(items):
                with self.scope.translation.inside(syntax.position(node.iter), count):
                    continued = Junction(self.code)
                    with self.code.nested() as body:
                        self.assign(node.target, item)
                        self._iterate(node, Targets(broken, continued))
                    self._join(node, "next", continued, body)
            self._finish(node, broken)
        self._join(node, "end", broken, whole)

    def _repeat(self, node: ast.For | ast.While, space: Space | None = None) -> None:
        """Translate a loop again and again, until the types that it carries stop widening."""
        scope, span = self.scope, self.scope.span(node)
        scope.translation.loops[span] = None
        before, outer_homes = scope.values, scope.homes
        names = syntax.bound_names(
            *([node.target] if isinstance(node, ast.For) else []), *node.body
        )
        names += [flag(name) for name in names if flag(name) in before]
        counters = [Var(next(iter(names), "i")) for _ in space.bounds] if space is not None else []
        lost = {name: _after_loop(before.get(name, Unset())) for name in names}
        found: Values = {name: common_kinds([before.get(name)]) for name in names}
        kinds: Values | None = None
        while found != kinds:
            found = kinds = {name: kind for name, kind in found.items() if kind is not None}
            targets = Targets(Junction(self.code), Junction(self.code))
            with self.code.nested() as setup:
                homes = {name: self._home(name, before[name], kinds[name]) for name in kinds}
            scope.values, scope.homes = before | lost | homes, outer_homes | homes
            with scope.translation.deeper(len(counters) or 1), self.code.nested() as body:
                if isinstance(node, ast.While):
                    self._leave_unless(node, targets.broken)
                elif space is not None:
                    self.assign(node.target, space.item(*counters, *space.terms))
                self._iterate(node, targets)
            scope.homes = outer_homes
            for edge in targets.continued.edges.values():
                found = {name: joined(found[name], common_kinds([edge[name]])) for name in kinds}
        scope.translation.record(node, "head", found)
        loop: Stmt = targets.continued.leading_to(body, homes)
        with self.code.nested() as rest:
            if space is None:
                self.code.emit(Loop((loop,), span))
                raise Unreachable
            for counter, (start, stop) in zip(counters[::-1], space.bounds[::-1], strict=True):
                loop = For(counter, start, stop, (loop,), (span,))
            self.code.emit(loop)
            scope.values = before | lost | homes
            self._finish(node, targets.broken)
        self._join(node, "end", targets.broken, setup + rest)

    def _leave_unless(self, node: ast.While, broken: Junction) -> None:
        if (test := self.test(node.test)) != TRUE:
            before = self.scope.values
            self.scope.values = dict(before)
            with self.code.nested() as leaving:
                self._finish(node, broken)
            self.code.emit(If(~test, tuple(leaving)))
            self.scope.values = before

    def _iterate(self, node: ast.For | ast.While, targets: Targets) -> None:
        outer, self.scope.targets = self.scope.targets, targets
        try:
            self.run(node.body)
            targets.continued.arrive(self.scope.values)
        finally:
            self.scope.targets = outer

    def _finish(self, node: ast.For | ast.While, broken: Junction) -> None:
        self.run(node.orelse)
        broken.arrive(self.scope.values)

    def _home(self, name: str, value: Any, kinds: operations.Kinds) -> Any:
        """Variables that hold a name's value. Sharing an outer loop's keeps a sum recognisable."""
        home = self.scope.homes.get(name)
        if common_kinds([home]) != kinds:
            home = declare(self.code, name, kinds)
        self.code.emit(*assignments(home, value))
        return home


def _pair(targets: Sequence[ast.expr], values: Sequence[ast.expr]) -> bool:
    starred = any(isinstance(node, ast.Starred) for node in (*targets, *values))
    return len(targets) == len(values) and not starred


def _after_loop(value: Any) -> Unset | Unusable:
    return value if isinstance(value, Unset) else Unusable()


def _unpacked(targets: Sequence[ast.expr], items: tuple[Any, ...]) -> Sequence[Any]:
    star = next((n for n, target in enumerate(targets) if isinstance(target, ast.Starred)), None)
    spare = len(items) - len(targets)
    if spare == 0 if star is None else spare >= -1:
        end = (star or 0) + spare + 1
        return items if star is None else (*items[:star], items[star:end], *items[end:])
    raise KernelTypeError(f"cannot unpack {len(items)} values into {len(targets)} names")
