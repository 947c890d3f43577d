"""The IR as Python-like text."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator

from opsmith.ir import statements as s
from opsmith.ir.expressions import Const, Expr, Load, Op, Tensor, Var
from opsmith.ir.walk import bodies, cell_of

_SYMBOLS = {
    "add": "+",
    "sub": "-",
    "mul": "*",
    "div": "/",
    "floordiv": "//",
    "mod": "%",
    "lt": "<",
    "le": "<=",
    "eq": "==",
    "ne": "!=",
    "and": "&",
    "or": "|",
    "xor": "^",
    "shl": "<<",
    "shr": ">>",
}


def show(node: s.Function | s.Body | Expr) -> str:
    printer = _Printer()
    if isinstance(node, Expr):
        return printer.expr(node)
    if isinstance(node, tuple):
        return "\n".join(printer.body(node, ""))
    tensors = (
        f"{printer.name(a.tensor)}: {a.tensor.dtype}[{printer.exprs(a.shape)}]"
        for a in node.arguments
    )
    heading = f"def {node.name}({', '.join(tensors)}):"
    guards = [f"    guard {printer.expr(guard)}" for guard in node.guards]
    return "\n".join([heading, *guards, *printer.body(node.body, "    ")])


class _Printer:
    def __init__(self) -> None:
        self._names: dict[object, str] = {}
        self._counts: Counter[str] = Counter()

    def name(self, thing: Var | Tensor | s.Label) -> str:
        """Its own name, numbered if something else has that name already."""
        if thing not in self._names:
            base = "label" if isinstance(thing, s.Label) else thing.name
            self._counts[base] += 1
            count = self._counts[base]
            self._names[thing] = base if count == 1 else f"{base}'{count}"
        return self._names[thing]

    def exprs(self, exprs: Iterable[Expr]) -> str:
        return ", ".join(map(self.expr, exprs))

    def expr(self, expr: Expr, *, nested: bool = False) -> str:
        match expr:
            case Const(value):
                return repr(value)
            case Var():
                return self.name(expr)
            case Load(tensor, indices):
                return f"{self.name(tensor)}[{self.exprs(indices)}]"
            case Op(name, args) if name in _SYMBOLS:
                text = f" {_SYMBOLS[name]} ".join(self.expr(arg, nested=True) for arg in args)
                return f"({text})" if nested else text
            case Op(name, args):
                return f"{expr.dtype if name == 'cast' else name}({self.exprs(args)})"
        raise AssertionError(expr)

    def body(self, body: s.Body, indent: str) -> Iterator[str]:
        for stmt in body:
            yield indent + self._line(stmt)
            for position, inner in enumerate(bodies(stmt)):
                if position and inner:
                    yield f"{indent}else:"
                yield from self.body(inner, f"{indent}    ")

    def _line(self, stmt: s.Stmt) -> str:
        match stmt:
            case s.Let(var, value):
                keyword = "var" if var.mutable else "let"
                return f"{keyword} {self.name(var)}: {var.dtype} = {self.expr(value)}"
            case s.Assign(var, value):
                return f"{self.name(var)} = {self.expr(value)}"
            case s.Reduce(var, name, value):
                return f"reduce {self.name(var)} {name} {self.expr(value)}"
            case s.StoreBits(value=value, bits=bits):
                return (
                    f"{self.expr(cell_of(stmt))}... = {self.expr(value)} + bits({self.expr(bits)})"
                )
            case s.Store():
                return f"{self.expr(cell_of(stmt))} = {self.expr(stmt.value)}"
            case s.Check(condition, failure):
                return f"check {self.expr(condition)}  # line {failure.span.line}"
            case s.Allocate(tensor, shape, _, written):
                box = ", ".join(":".join(map(self.expr, bounds)) for bounds in written or ())
                fill = "" if written is None else f" written [{box}]"
                return f"allocate {self.name(tensor)}: {tensor.dtype}[{self.exprs(shape)}]{fill}"
            case s.If(condition):
                return f"if {self.expr(condition)}:"
            case s.For(var, start, stop, schedule=schedule):
                kind = "vector" if schedule.vector else "range"
                return f"for {self.name(var)} in {kind}({self.exprs([start, stop])}):"
            case s.Parallel(var, count):
                return f"for {self.name(var)} in parallel({self.expr(count)}):"
            case s.Loop():
                return "loop:"
            case s.Block(label):
                return f"block {self.name(label)}:"
            case s.Exit(label):
                return f"exit {self.name(label)}"
            case s.Return(result, values):
                return f"return {self._result(result, iter(values))}"
        return type(stmt).__name__.lower()

    def _result(self, result: s.Result, values: Iterator[Expr]) -> str:
        if isinstance(result, s.ScalarResult):
            return self.expr(next(values))
        if isinstance(result, s.ArgumentResult):
            return f"argument {result.position}"
        if isinstance(result, s.TupleResult):
            return f"({', '.join(self._result(part, values) for part in result.items)})"
        return "None" if result is None else self.name(result)
