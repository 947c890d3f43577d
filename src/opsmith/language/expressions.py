"""Python expressions to values: numbers that hold IR, tensors, and constants."""

from __future__ import annotations

import ast
import inspect
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from opsmith.ir.expressions import FALSE, Const, Expr, Var
from opsmith.ir.source import Path
from opsmith.ir.statements import If, Stmt
from opsmith.language import operations, syntax
from opsmith.language.captures import is_debugging_aid
from opsmith.language.elements import ElementType
from opsmith.language.errors import KernelError, KernelTypeError
from opsmith.language.intrinsics import dtypes_of
from opsmith.language.junctions import Junction, Unusable
from opsmith.language.loops import unrolled
from opsmith.language.messages import Formatted, Text
from opsmith.language.outside import Captured, Helper, original, path_of
from opsmith.language.scalars import (
    Scalar,
    convert,
    describe,
    is_number,
    kind_of,
    subscript,
    weak,
    where,
)
from opsmith.language.scope import Closure, Scope
from opsmith.language.source import Definition, definition
from opsmith.language.views import NewTensor

OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operations.multiplied,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.LShift: operations.shifted,
    ast.RShift: operator.rshift,
    ast.Pow: operations.raised,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Not: operations.negated,
    ast.Eq: operations.equals,
    ast.NotEq: operations.differs,
    ast.Is: operations.identical,
    ast.IsNot: lambda x, y: operations.negated(operations.identical(x, y)),
    ast.In: lambda x, items: operations.contains(items, x),
    ast.NotIn: lambda x, items: operations.negated(operations.contains(items, x)),
}
_MAX_CALL_DEPTH = 40


@dataclass(frozen=True)
class Raised:
    """An exception that has been made, for a `raise` statement."""

    exception: type[BaseException] | Path
    text: Text

    description = "an exception"


def unsupported(node: ast.AST) -> KernelError:
    advice = {
        ast.Global: "kernels read globals without it, and cannot assign them",
        ast.Nonlocal: "return the new value instead",
        ast.Try: "test the condition with `if`",
        ast.Import: "import at the top of the module",
        ast.ImportFrom: "import at the top of the module",
        ast.NamedExpr: "assign on a line of its own",
        ast.Dict: "use a tuple or a tensor",
        ast.Set: "use a tuple",
        ast.Delete: "leave the name as it is",
        ast.Raise: "name the exception",
        ast.FunctionDef: "remove the decorator from this inner function",
        ast.Match: "use `if` and `elif`",
        ast.MatMult: "write the product as loops",
    }.get(type(node), "write it with loops, `if` and assignments")
    return KernelError(f"{type(node).__name__} syntax is not supported in a kernel: {advice}")


class Evaluator:
    """Evaluates the expressions of one scope. Statements, and so calls, are a subclass's."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.code = scope.code

    def inline(self, scope: Scope, arguments: dict[str, Any]) -> Any:
        raise NotImplementedError

    def assign(self, target: ast.expr, value: Any) -> None:
        raise NotImplementedError

    def evaluate(self, node: ast.expr, *, indexing: bool = False, name: str = "tensor") -> Any:
        """With `indexing`, the expression is a subscript. `name` is for a tensor it makes."""
        with self.scope.at(node):
            value = self._evaluate(node, indexing)
            return value.made_in(self.code, name) if isinstance(value, NewTensor) else value

    def index(self, node: ast.expr) -> Any:
        if isinstance(node, ast.List | ast.ListComp):  # NumPy would pick several rows.
            raise KernelTypeError("a list cannot be a subscript: use a tuple, or loop over it")
        return self.evaluate(node, indexing=True)

    def test(self, node: ast.expr) -> Expr:
        with self.scope.at(node):
            return operations.condition(self.evaluate(node))

    def apply(self, function: Callable[..., Any], *arguments: Any) -> Any:
        with self.scope.as_python():
            result = function(*arguments)
        return self.code.settled(result)

    def operate(self, op: ast.AST, *operands: Any) -> Any:
        if type(op) not in OPERATORS:
            raise unsupported(op)
        if isinstance(op, ast.Pow):
            operands = self.code.kept(operands)
        return self.apply(OPERATORS[type(op)], *operands)

    def _evaluate(self, node: ast.expr, indexing: bool) -> Any:
        def part(child: ast.expr) -> Any:
            value = self.evaluate(child, indexing=indexing)
            return subscript(value) if indexing else value

        match node:
            case ast.Constant(complex() | bytes()):
                raise KernelTypeError(f"{describe(node.value)} is not supported in a kernel")
            case ast.Constant(value):
                return value
            case ast.Name(name):
                return self.scope.read(name)
            case ast.Tuple(items) | ast.List(items):
                return tuple(self._spread(items, indexing))
            case ast.BinOp(left, op, right):
                return self.operate(op, part(left), part(right))
            case ast.UnaryOp(op, operand):
                return self.operate(op, part(operand))
            case ast.Slice(lower, upper, step):
                return slice(*(child and part(child) for child in (lower, upper, step)))
            case ast.Subscript(base, key):
                value, index = self.evaluate(base), self.index(key)
                return self.apply(operations.item, self.code, value, index)
            case ast.Attribute(base, name):
                return self.apply(operations.attribute, self.evaluate(base), name)
            case ast.Compare(left, ops, rights):
                return self._compare(node, self.evaluate(left), list(zip(ops, rights, strict=True)))
            case ast.BoolOp(_, operands):
                return self._short_circuit(node, operands)
            case ast.IfExp(test, body, orelse):
                arms = (partial(self.evaluate, arm, indexing=indexing) for arm in (body, orelse))
                return self._either(node, self.test(test), *arms)
            case ast.Call():
                return self._call(node, indexing)
            case ast.Lambda():
                return self.closure(node)
            case ast.ListComp(element, generators) | ast.GeneratorExp(element, generators):
                names = set(syntax.bound_names(*(clause.target for clause in generators)))
                inner = replace(self.scope, locals=names, parent=self.scope, values={}, homes={})
                return tuple(type(self)(inner)._comprehend(element, generators))
            case ast.JoinedStr(parts):
                return Text(*map(self.evaluate, parts)).simplest()
            case ast.FormattedValue(inner_node, _, spec_node):
                value = self.code.kept(self.evaluate(inner_node))
                spec = self.evaluate(spec_node) if spec_node else ""
                if isinstance(value, Scalar):
                    self.apply(format, convert(0, value.kind), spec)
                    return Text(Formatted(value, spec))
                return self.apply(format, value, spec) if spec else Text(value)
        raise unsupported(node)

    def _spread(self, nodes: Sequence[ast.expr], indexing: bool = False) -> Iterator[Any]:
        for node in nodes:
            if isinstance(node, ast.Starred):
                yield from self.apply(unrolled, self.evaluate(node.value))
            else:
                yield self.evaluate(node, indexing=indexing)

    def _comprehend(self, element: ast.expr, clauses: Sequence[ast.comprehension]) -> list[Any]:
        if not clauses:
            return [self.code.kept(self.evaluate(element))]
        clause, items = clauses[0], []
        for count, value in enumerate(self.apply(unrolled, self.evaluate(clause.iter))):
            with self.scope.translation.inside(syntax.position(clause.iter), count):
                self.code.count()
                self.assign(clause.target, value)
                if all(map(self._constant_test, clause.ifs)):
                    items += self._comprehend(element, clauses[1:])
        return items

    def _constant_test(self, node: ast.expr) -> bool:
        with self.scope.at(node):
            return bool(weak(self.test(node)))

    # Conditional evaluation

    def _compare(self, node: ast.expr, left: Any, rest: list[tuple[ast.cmpop, ast.expr]]) -> Any:
        (op, right_node), *rest = rest
        right = self.evaluate(right_node)
        if not rest:
            return self.operate(op, left, right)
        right = self.code.kept(right)
        held = self.code.kept(self.operate(op, left, right))
        arms = (lambda: self._compare(node, right, rest)), (lambda: held)
        return self._either(node, operations.condition(held), *arms)

    def _short_circuit(self, node: ast.BoolOp, operands: Sequence[ast.expr]) -> Any:
        first = self.evaluate(operands[0])
        if len(operands) == 1:
            return first
        first = self.code.kept(first)
        arms = (lambda: self._short_circuit(node, operands[1:])), (lambda: first)
        test = operations.condition(first)
        return self._either(node, test, *(arms if isinstance(node.op, ast.And) else arms[::-1]))

    def _either(
        self, node: ast.expr, test: Expr, then: Callable[[], Any], otherwise: Callable[[], Any]
    ) -> Any:
        if isinstance(test, Const):
            return then() if test.value else otherwise()
        test = self.code.stable(test)
        junction, bodies = Junction(self.code), list[list[Stmt]]()
        for arm in (then, otherwise):
            with self.code.nested() as body:
                junction.arrive({"value": arm()})
            bodies.append(body)
        values = [edge["value"] for edge in junction.edges.values()]
        plain = [len(body) == 1 for body in bodies]
        if len(values) == 2 and all(map(is_number, values)) and all(plain):
            self.scope.translation.record(node, "value", {"value": kind_of(*values)})
            return where(weak(test), *values)
        merged, kinds = junction.close(self.branched(junction, test, *bodies), {})
        self.scope.translation.record(node, "value", kinds)
        result = merged["value"]
        if isinstance(result, Unusable):
            raise KernelTypeError(f"this value {result.problem}")
        if len(values) == 2 and is_number(result) and any(plain):
            # Naming the test in the value lets `i > 0 and a[i - 1]` tell later code that i > 0.
            arms = (x if simple else result for x, simple in zip(values, plain, strict=True))
            return where(weak(test), *arms)
        return result

    def branched(
        self, junction: Junction, test: Expr, then: list[Stmt], otherwise: list[Stmt]
    ) -> list[Stmt]:
        """An `If`. When only one arm goes on, its definitions stay in scope after it."""
        if not junction.is_reached_from(then):
            return [If(test, tuple(then)), *otherwise]
        if not junction.is_reached_from(otherwise):
            return [If(~test, tuple(otherwise)), *then]
        return [If(test, tuple(then), tuple(otherwise))]

    # Calls

    def closure(self, node: Definition) -> Closure:
        defaults = syntax.default_nodes(node.args)
        values = {name: self.code.kept(self.evaluate(x)) for name, x in defaults.items()}
        return Closure(node, self.scope, values)

    def _call(self, node: ast.Call, indexing: bool) -> Any:
        callee = self.evaluate(node.func)
        if is_debugging_aid(callee):
            if self.scope.translation.interpreting:
                return None
            raise KernelError(f"{ast.unparse(node.func)} works only under kernel.interpret(...)")
        arguments, keywords = list(self._spread(node.args, indexing)), dict[str, Any]()
        for keyword in node.keywords:
            value = self.evaluate(keyword.value)
            if not (keyword.arg or isinstance(value, dict)):
                raise KernelTypeError(f"`**` takes a helper's own **kwargs, not {describe(value)}")
            keywords |= {keyword.arg: value} if keyword.arg else value
        if exception := self.exception(callee):
            if keywords:
                raise KernelTypeError("an exception in a kernel takes a message and no keywords")
            return Raised(exception, Text(*arguments if len(arguments) < 2 else [tuple(arguments)]))
        if callee is str and len(arguments) < 2 and not keywords:
            return Text(*self.code.kept(tuple(arguments))).simplest()
        if isinstance(callee, Closure | Captured):
            return self._call_helper(node, callee, arguments, keywords)
        if callee is dtypes_of and arguments and isinstance(arguments[0], Closure | Captured):
            return self._dtypes_of(node, *arguments)
        if (function := operations.intrinsic(callee)) is None:
            raise KernelTypeError(f"{ast.unparse(node.func)} cannot be called in a kernel")
        if inspect.isfunction(function):
            name = ast.unparse(node.func)
            operations.check_arguments(name, inspect.signature(function), arguments, keywords)
        keywords = {name: self.code.kept(value) for name, value in keywords.items()}
        return self.apply(partial(function, **keywords), *self.code.kept((*arguments,)))

    def _dtypes_of(self, node: ast.Call, function: Closure | Captured, *given: Any) -> Any:
        """Translate the call on unknown numbers, and drop its code."""
        unknown = [Scalar(Var("any", x.code)) if isinstance(x, ElementType) else x for x in given]
        with self.code.nested():
            result = self._call_helper(node, function, unknown, {})
            results = result if isinstance(result, tuple) else (result,)
            dtypes = tuple(ElementType(kind_of(x).dtype) for x in results)
            self.scope.translation.record(node, "dtypes", {"dtypes": dtypes})
            return dtypes
        return self._call_helper(node, function, operations.examples(given), {})

    def exception(self, value: Any) -> type[BaseException] | Path | None:
        kind = original(value) if isinstance(value, Captured) else value
        if not (isinstance(kind, type) and issubclass(kind, BaseException)):
            return None
        return path_of(value) if isinstance(value, Captured) else kind

    def _call_helper(
        self, node: ast.Call, callee: Closure | Captured, values: list[Any], named: dict[str, Any]
    ) -> Any:
        translation = self.scope.translation
        if len(translation.place) > _MAX_CALL_DEPTH:
            raise KernelError("calls are inlined, so they cannot recurse: use a loop")
        if isinstance(callee, Closure):
            helper, tree, parent = callee.scope.helper, callee.definition, callee.scope
            defaults = callee.defaults
        else:
            helper, parent = Helper(callee), None
            tree, defaults = definition(helper.function), helper.defaults()
        signature = syntax.signature(tree.args, defaults)
        bound = operations.check_arguments(ast.unparse(node.func), signature, values, named)
        bound.apply_defaults()
        names = {*bound.arguments, *syntax.bound_names(*syntax.body_of(tree))}
        scope = Scope(translation, helper, tree, names, parent, Junction(self.code))
        try:
            with translation.inside(syntax.position(node)):
                return self.inline(scope, dict(bound.arguments))
        except KernelError as error:
            here = self.scope.span(node)
            raise (error if here in error.spans else error.at(here)) from None

    def fail(self, raised: Any) -> None:
        if exception := self.exception(raised):
            raised = Raised(exception, Text())
        if not isinstance(raised, Raised):
            raise KernelTypeError(f"only an exception can be raised, not {describe(raised)}")
        self.code.check(FALSE, raised.exception, raised.text)
