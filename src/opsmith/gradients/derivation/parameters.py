"""What the arrays and numbers of a backward kernel's signature are for."""

from __future__ import annotations

from collections.abc import Sequence

from opsmith.gradients.derivation.loss import Cotangent
from opsmith.ir.expressions import Tensor, Var
from opsmith.ir.source import Span
from opsmith.ir.statements import Argument, Function, Result, ScalarResult, TupleResult
from opsmith.language.errors import KernelTypeError
from opsmith.language.promotion import Kind
from opsmith.language.signature import ArgumentType, ArrayType, Signature, Static, TupleType


class Parameters:
    """The signature has an item for each of `wanted`, then the cotangents, then one more."""

    def __init__(
        self, function: Function, signature: Signature, wanted: Sequence[bool], span: Span
    ) -> None:
        self._words, self._arguments = iter(function.words), iter(function.arguments)
        self._span = span
        self.gradients: dict[Argument, Tensor] = {}
        self.numbers: list[Var] = []
        """The floats whose gradients are wanted."""
        self.result = TupleResult(tuple(map(self._gradient, signature, wanted)))
        self.cotangents = [self._cotangent(kind) for kind in signature[len(wanted) : -1]]

    def _take(self, kind: ArgumentType) -> Argument | Var | None:
        if isinstance(kind, ArrayType):
            argument = next(self._arguments)
            for _ in range(2 + len(argument.shape) + len(argument.strides)):
                next(self._words)
            return argument
        return next(self._words) if isinstance(kind, Kind) else None

    def _gradient(self, kind: ArgumentType, wanted: bool) -> Result:
        if isinstance(kind, TupleType):
            items = tuple(self._gradient(item, wanted) for item in kind.items)
            return TupleResult(items) if wanted else None
        if wanted and isinstance(kind, Static) and isinstance(kind.value, float):
            raise KernelTypeError("a Constant has no gradient: remove the annotation", self._span)
        match self._take(kind):
            case Argument(tensor) as argument if wanted and tensor.dtype.is_float:
                self.gradients[argument] = Tensor(f"d{tensor.name}", tensor.dtype)
                return self.gradients[argument]
            case Var() as number if wanted and number.dtype.is_float:
                self.numbers.append(number)
                return ScalarResult(isinstance(kind, Kind) and kind.weak, number.dtype)
        return None

    def _cotangent(self, kind: ArgumentType) -> Cotangent:
        if isinstance(kind, TupleType) or (isinstance(kind, Static) and kind.value is not None):
            raise KernelTypeError("a cotangent is an array, a number or None", self._span)
        return self._take(kind)
