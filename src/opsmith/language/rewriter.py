"""A function's source, changed just enough for Python to run it by a kernel's rules.

Lines and local names are kept, so that `pdb` and `print` work as usual. The changed code calls
the methods of the interpreter, which it finds under the name `RUN`.
"""

from __future__ import annotations

import ast
import copy
from collections.abc import Sequence
from types import CodeType
from typing import Any

from opsmith.language import syntax
from opsmith.language.errors import within_python_depth
from opsmith.language.source import Definition

RUN = "__interpreter__"


@within_python_depth()
def rewritten(tree: Definition, file: str) -> CodeType:
    """The code of a function that has no defaults, annotations or free variables."""
    function = _as_function(copy.deepcopy(tree))
    function.args.defaults = []
    function.args.kw_defaults = [None] * len(function.args.kwonlyargs)
    module = ast.fix_missing_locations(ast.Module([_Rewriter().visit(function)], []))
    constants = compile(module, file, "exec", dont_inherit=True).co_consts
    return next(constant for constant in constants if isinstance(constant, CodeType))


def _as_function(tree: Definition) -> ast.FunctionDef:
    function = ast.parse("def f(): pass").body[0]
    assert isinstance(function, ast.FunctionDef)
    function.name = getattr(tree, "name", "<lambda>")
    function.args, function.body = tree.args, syntax.body_of(tree)
    return ast.copy_location(function, tree)


def _call(method: str, *arguments: Any) -> ast.Call:
    nodes = [x if isinstance(x, ast.expr) else ast.Constant(x) for x in arguments]
    return ast.Call(ast.Attribute(ast.Name(RUN, ast.Load()), method, ast.Load()), nodes, [])


def _is_inserted(node: ast.Call) -> bool:
    return isinstance(node.func, ast.Attribute) and getattr(node.func.value, "id", None) == RUN


def _on_line_of(node: ast.expr | ast.stmt, value: ast.expr) -> ast.Expr:
    line = {"lineno": node.lineno, "end_lineno": node.lineno, "col_offset": 0, "end_col_offset": 0}
    return ast.Expr(value, **line)


def _naming(names: list[str]) -> ast.Tuple:
    """An expression that turns literals into what a local holds."""
    steps: list[ast.expr] = [
        ast.NamedExpr(ast.Name(name, ast.Store()), _call("local", ast.Name(name, ast.Load())))
        for name in names
    ]
    return ast.Tuple(steps, ast.Load())


def _merging(node: ast.stmt, point: str, names: list[str]) -> ast.Tuple:
    """An expression that gives locals the types that they have in compiled code here."""
    where = syntax.position(node), point
    steps: list[ast.expr] = [
        ast.IfExp(
            _call("merges", where, name, _call("locals")),
            ast.NamedExpr(
                ast.Name(name, ast.Store()),
                _call("merged", where, name, ast.Name(name, ast.Load())),
            ),
            ast.Constant(None),
        )
        for name in names
    ]
    return ast.Tuple(steps, ast.Load())


def _parameters(arguments: ast.arguments) -> list[str]:
    return list(syntax.signature(arguments, {}).parameters)


def _last(first: ast.expr, second: ast.expr) -> ast.expr:
    pair = ast.Tuple([first, second], ast.Load())
    return ast.copy_location(ast.Subscript(pair, ast.Constant(1), ast.Load()), second)


def _merged(node: ast.expr, value: ast.expr) -> ast.expr:
    return _call("merged", (syntax.position(node), "value"), "value", value)


def _name(operator: ast.AST) -> str:
    return type(operator).__name__


def _deferred(value: ast.expr, *parameters: str) -> ast.expr:
    names = [ast.arg(name) for name in parameters]
    return ast.Lambda(ast.arguments([], names, None, [], [], None, []), value)


class _Rewriter(ast.NodeTransformer):
    def __init__(self, ending: Sequence[ast.stmt] = ()) -> None:
        """`ending` ends an iteration of the innermost loop."""
        self._ending = ending

    def visit(self, node: ast.AST) -> Any:
        new = super().visit(node)
        return ast.copy_location(new, node) if isinstance(new, ast.expr) else new

    # Statements

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        node.returns = None
        self.generic_visit(node)
        node.body.insert(0, _on_line_of(node, _naming(_parameters(node.args))))
        return node

    def visit_arg(self, node: ast.arg) -> ast.AST:
        node.annotation = None
        return node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> Any:
        plain = ast.Assign([node.target], node.value) if node.value else ast.Pass()
        return self.visit(ast.copy_location(plain, node))

    def visit_Assign(self, node: ast.Assign) -> Any:
        target, names = node.targets[0], syntax.bound_names(*node.targets)
        accumulates = _accumulates(target, node.value)
        self.generic_visit(node)
        if isinstance(target, ast.Name):
            node.value = _call("named", node.value, target.id)
        if accumulates:
            node.value = _last(_call("accumulate", syntax.position(node)), node.value)
        return [node, _on_line_of(node, _naming(names))] if names else node

    def visit_AugAssign(self, node: ast.AugAssign) -> Any:
        accumulates = _accumulates(node.target, ast.BinOp(node.target, node.op, node.value))
        self.generic_visit(node)
        if accumulates:
            return [_on_line_of(node, _call("accumulate", syntax.position(node))), node]
        return node

    def visit_If(self, node: ast.If) -> Any:
        names = syntax.bound_names(node)
        return [self.generic_visit(node), _on_line_of(node, _merging(node, "end", names))]

    def visit_For(self, node: ast.For) -> Any:
        names, own = syntax.bound_names(node), syntax.bound_names(node.target)
        where = syntax.position(node.iter)
        ending = [_on_line_of(node, _merging(node, point, names)) for point in ("next", "head")]
        self._visit_loop(node, ending)
        node.iter = ast.copy_location(_call("each", where, node.iter), node.iter)
        node.body = [_on_line_of(node, _naming(own)), *node.body, *ending]
        head, end = (_merging(node, point, names) for point in ("head", "end"))
        node.iter = ast.Subscript(
            ast.Tuple([node.iter, head], ast.Load()), ast.Constant(0), ast.Load()
        )
        return [node, _on_line_of(node, end)]

    def visit_While(self, node: ast.While) -> Any:
        names = syntax.bound_names(node)
        self._visit_loop(node, [])
        node.test = _last(_merging(node, "head", names), node.test)
        return [node, _on_line_of(node, _merging(node, "end", names))]

    def _visit_loop(self, node: ast.For | ast.While, ending: Sequence[ast.stmt]) -> None:
        """A `continue` in the `else` belongs to the loop around this one."""
        after, node.orelse = ast.Module(node.orelse, []), []
        _Rewriter(ending).generic_visit(node)
        self.generic_visit(after)
        node.orelse = after.body

    def visit_Continue(self, node: ast.Continue) -> Any:
        return [*self._ending, node]

    def visit_Assert(self, node: ast.Assert) -> Any:
        """A kernel's assertions hold under `python -O` too."""
        self.generic_visit(node)
        failure = ast.copy_location(ast.Expr(_call("deny", *filter(None, [node.msg]))), node)
        return ast.copy_location(ast.If(node.test, [ast.Pass()], [failure]), node)

    # Expressions

    def visit_Lambda(self, node: ast.Lambda) -> ast.AST:
        self.generic_visit(node)
        # `:=` is not allowed everywhere that a lambda is, so an inner lambda renames.
        names = _parameters(node.args)
        values: list[ast.expr] = [_call("local", ast.Name(name, ast.Load())) for name in names]
        node.body = ast.Call(_deferred(node.body, *names), values, [])
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if not _is_inserted(node):
            node.func = _call("callee", syntax.position(node), node.func)
        return node

    def visit_List(self, node: ast.List) -> ast.AST:
        return self.generic_visit(ast.Tuple(node.elts, node.ctx))

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        guarded = isinstance(node.op, ast.Pow | ast.LShift)
        return _call("operate", _name(node.op), node.left, node.right) if guarded else node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        return _call("operate", "Not", node.operand) if isinstance(node.op, ast.Not) else node

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        """A chain stops at the first false link, so its operands are evaluated on demand."""
        self.generic_visit(node)
        if len(node.ops) == 1:
            return _call("operate", _name(node.ops[0]), node.left, *node.comparators)
        links = [
            ast.Tuple([ast.Constant(_name(op)), _deferred(operand)], ast.Load())
            for op, operand in zip(node.ops, node.comparators, strict=True)
        ]
        return _merged(node, _call("compare", node.left, *links))

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        node.slice = _widened(node.slice)
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Load):
            node.value = _call("indexable", node.value)
        return node

    def _conditional(self, node: ast.expr) -> ast.AST:
        self.generic_visit(node)
        return _merged(node, node)

    visit_IfExp = visit_BoolOp = _conditional

    def _comprehension(self, node: ast.ListComp | ast.GeneratorExp) -> ast.AST:
        places = [syntax.position(clause.iter) for clause in node.generators]
        self.generic_visit(node)
        clauses = []
        for clause, where in zip(node.generators, places, strict=True):
            items = _call("unrolling", where, clause.iter)
            clauses.append(ast.comprehension(clause.target, items, [], 0))
            # `:=` cannot rebind a comprehension's names, but a further clause can.
            for name in syntax.bound_names(clause.target):
                value = ast.Tuple([_call("local", ast.Name(name, ast.Load()))], ast.Load())
                clauses.append(ast.comprehension(ast.Name(name, ast.Store()), value, [], 0))
            clauses[-1].ifs = clause.ifs
        node.generators = clauses
        return _call("collect", node)

    visit_ListComp = visit_GeneratorExp = _comprehension


def _widened(node: ast.expr) -> ast.expr:
    """Make the operands of a subscript's arithmetic int64."""

    def operand(child: ast.expr) -> ast.expr:
        return ast.copy_location(_call("subscript", _widened(child)), child)

    match node:
        case ast.BinOp():
            node.left, node.right = operand(node.left), operand(node.right)
        case ast.UnaryOp():
            node.operand = operand(node.operand)
        case ast.Tuple() | ast.List():
            node.elts = [_widened(child) for child in node.elts]
        case ast.Slice():
            parts = node.lower, node.upper, node.step
            node.lower, node.upper, node.step = (child and _widened(child) for child in parts)
        case ast.IfExp():
            node.body, node.orelse = _widened(node.body), _widened(node.orelse)
        case ast.Call() if not _is_inserted(node):
            node.args = [_widened(child) for child in node.args]
    return node


def _accumulates(target: ast.expr, value: ast.expr) -> bool:
    """Whether assigning the value is like `c[i] = c[i] + x`: a step of a sum or a product."""
    cell = ast.unparse(target)

    def is_term(node: ast.expr, kinds: tuple[type, ...]) -> bool:
        if isinstance(node, ast.BinOp) and isinstance(node.op, kinds):
            sides = [node.left] if isinstance(node.op, ast.Sub) else [node.left, node.right]
            return any(is_term(side, kinds) for side in sides)
        return ast.unparse(node) == cell

    uses = sum(isinstance(x, ast.Subscript) and ast.unparse(x) == cell for x in ast.walk(value))
    return uses == 1 and (is_term(value, (ast.Add, ast.Sub)) or is_term(value, (ast.Mult,)))
