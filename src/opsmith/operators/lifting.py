"""From a function of numbers to a kernel over tensors, with the same parameters."""

from __future__ import annotations

import inspect
import keyword
import linecache
from collections.abc import Callable, Mapping, Sequence
from inspect import Parameter
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, overload

import numpy as np

from opsmith.jit.kernel import is_annotated
from opsmith.operators import pointwise
from opsmith.operators.declaration import ANY, DTypes, Operator

_P = ParamSpec("_P")
_RESERVED = "_apply", "_formula", "_dtypes"


def lifted(
    formula: Callable[..., Any],
    name: str,
    module: str,
    into: Sequence[str] = ("out",),
    dtypes: Sequence[Any] | None = None,
    renamed: Mapping[str, str] = {},
) -> Callable[..., Any]:
    """A function to compile, which stores the formula's results in the parameters named by `into`.

    Those that the formula lacks are added, and are optional. The function is one line of text, as a
    dataclass's `__init__` is, because kernels bind their arguments by the parameters in the source.
    """
    given = inspect.signature(formula, follow_wrapped=False).parameters.values()
    if any(p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in given) or not given:
        raise TypeError(f"{name} must have parameters, and no *args or **kwargs")
    inputs = [_parameter(p, renamed.get(p.name, p.name), into) for p in given]
    names = tuple(p.name for p in inputs)
    for word in (*names, *into):
        if not word.isidentifier() or keyword.iskeyword(word) or word in _RESERVED:
            raise ValueError(f"{word!r} cannot be the name of a parameter")
    if not into or len(set(into)) < len(into):
        raise ValueError(f"into is {into}, but must name each result once")
    kind = Parameter.POSITIONAL_OR_KEYWORD
    added = [Parameter(x, kind, default=None, annotation="Output") for x in into if x not in names]
    parameters = sorted([*inputs, *added], key=lambda p: p.kind)
    heading = inspect.Signature([p.replace(default=p.empty) for p in parameters])
    listed, outs = (", ".join(words) for words in (names, into))
    passed = ", ".join(p.name if p.kind is kind else f"{p.name}={p.name}" for p in inputs)
    text = (
        f"def lifted{heading}:\n"
        f"    return _apply(lambda {listed}: _formula({passed}), "
        f"{names}, ({listed},), {tuple(into)}, ({outs},), _dtypes)\n"
    )
    file = f"<{name}({listed}) into {outs}>"
    linecache.cache[file] = len(text), None, text.splitlines(keepends=True), file
    scope = {"__name__": module, "_apply": pointwise.apply, "_formula": formula, "_dtypes": dtypes}
    exec(compile(text, file, "exec", dont_inherit=True), scope)
    function: Any = scope.pop("lifted")
    optional = [p for p in parameters if p.default is not p.empty]
    function.__defaults__ = tuple(p.default for p in optional if p.kind is kind)
    function.__kwdefaults__ = {p.name: p.default for p in optional if p.kind is not kind}
    function.__name__, function.__qualname__, function.__doc__ = name, name, formula.__doc__
    return function  # type: ignore[no-any-return]


def _parameter(p: Parameter, name: str, into: Sequence[str]) -> Parameter:
    mark = "Output" if name in into else "Constant" if is_annotated(p, "Constant") else p.empty
    return Parameter(name, max(p.kind, p.POSITIONAL_OR_KEYWORD), default=p.default, annotation=mark)


class Lifted(Operator):
    """An operator made by `lifted`. Each operand may be a tensor or a number."""

    _numbers = (int, float, np.number, np.bool_)

    def __init__(self, function: Callable[..., Any], dtypes: DTypes = ANY) -> None:
        """`dtypes` are those of the first operand."""
        super().__init__(function)
        first, *others = self._names
        operands = [p.name for p in others if not (p.output or isinstance(p.default, str))]
        self.dtypes = {first.name: dtypes, **dict.fromkeys(operands, ANY)}


if TYPE_CHECKING:
    # This lets an editor show the formula's parameters.
    class LiftedOf(Operator, Generic[_P]):
        @overload
        def __call__(self, /, *args: _P.args, **kwargs: _P.kwargs) -> Any: ...
        @overload
        def __call__(self, /, *args: Any, **kwargs: Any) -> Any: ...
        def __call__(self, /, *args: Any, **kwargs: Any) -> Any: ...
