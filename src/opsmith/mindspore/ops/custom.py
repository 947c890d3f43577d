"""`ops.Custom`: a kernel or a Python function as an operator on tensors."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterator
from itertools import takewhile
from typing import Any, Self

import numpy as np

from opsmith.jit.kernel import Kernel
from opsmith.jit.nesting import flat, mapped
from opsmith.mindspore.common.tensor import Tensor, unwrap, wrap
from opsmith.mindspore.common.traced import Traced, record, untraced
from opsmith.mindspore.ops.declared import check_dtypes, check_shapes, outputs
from opsmith.mindspore.ops.op_info_register import attribute_defaults

# Programs often make the operator anew for each call, which should not load its code again.
_kernel_of = functools.lru_cache(Kernel)


class Custom:
    """An operator. `out_shape` and `out_dtype` are optional, and are checked against the result.

    Each is a value, a sequence with one for each output, or a function that gives those from the
    shapes or the dtypes of the arguments.
    """

    def __init__(
        self,
        func: Callable[..., Any],
        out_shape: Any = None,
        out_dtype: Any = None,
        func_type: str = "hybrid",
        bprop: Callable[..., Any] | None = None,
        reg_info: object = None,
    ) -> None:
        if func_type not in ("hybrid", "akg", "pyfunc"):
            raise ValueError(
                f'Opsmith runs the func_type "hybrid", "akg" and "pyfunc", not {func_type!r}'
            )
        if not callable(func):
            raise TypeError(f"func must be a function, not {func!r}")
        self.func, self.func_type, self.bprop = func, func_type, bprop
        self.out_shape, self.out_dtype = out_shape, out_dtype
        self.reg_info = reg_info or getattr(func, "reg_info", None)
        self.attrs: dict[str, Any] = {}
        self._name = getattr(func, "__name__", repr(func))
        self._run: Callable[..., Any] = func
        if func_type == "pyfunc":
            self._run = lambda *arguments: _tensors(func(*arguments), Tensor)
        elif not isinstance(func, Kernel):
            self._run = _kernel_of(func)
        if defaults := attribute_defaults(self.reg_info):
            self._run = _with_defaults(self._run, inspect.signature(func), defaults)

    def __call__(self, *args: Any) -> Any:
        # A small kernel takes less time than a few Python calls, so the usual case makes none.
        arguments = []
        for x in args:
            if type(x) is Tensor:
                arguments.append(x._array)
            elif type(x) is float or type(x) is int or not _is_traced(x):
                arguments.append(unwrap(x))
            elif self.bprop:
                return self._with_bprop(self.bprop, args)
            elif self.func_type == "pyfunc":
                raise TypeError(f"{self._name} is a pyfunc, so its gradient needs a bprop")
            else:
                arguments = [*args]  # The kernel records the call for `grad`.
                break
        result = self._run(*arguments)
        if type(result) is np.ndarray:
            output = object.__new__(Tensor)
            output._array = result
        else:
            output = _tensors(result, wrap)
        if self.out_shape is not None:
            check_shapes(self._name, self.out_shape, args, output)
        if self.out_dtype is not None:
            check_dtypes(self._name, self.out_dtype, args, output)
        return output

    def add_prim_attr(self, name: str, value: object) -> Self:
        """Keep an attribute meant for MindSpore's own compiler."""
        self.attrs[name] = value
        return self

    def _with_bprop(self, bprop: Callable[..., Any], args: tuple[Any, ...]) -> Any:
        inputs = untraced(args)
        output = self(*inputs)
        arrays = [tensor.asnumpy() for tensor in outputs(output)]

        def pull(*cotangents: Any) -> list[Any]:
            pairs = zip(arrays, cotangents, strict=True)
            douts = (wrap(np.zeros_like(array) if d is None else d) for array, d in pairs)
            found = flat(bprop(*inputs, output, _in_form_of(output, douts)))
            if any(map(_is_traced, leaves[len(found) :])) or len(found) > len(leaves):
                raise ValueError(f"the bprop of {self._name} must give a gradient for each input")
            return found + [None] * (len(leaves) - len(found))

        leaves = flat(args)
        return _in_form_of(output, iter(record(leaves, arrays, pull)))


def _with_defaults(
    run: Callable[..., Any], signature: inspect.Signature, defaults: dict[str, Any]
) -> Callable[..., Any]:
    values = [defaults.get(name, p.default) for name, p in signature.parameters.items()]

    def complete(*arguments: Any) -> Any:
        rest = values[len(arguments) :]
        return run(*arguments, *takewhile(lambda x: x is not signature.empty, rest))

    return complete


def _tensors(result: Any, convert: Callable[[Any], Tensor]) -> Any:
    if isinstance(result, tuple | list):
        return tuple(_tensors(each, convert) for each in result)
    return result if result is None or isinstance(result, Tensor) else convert(result)


def _is_traced(value: Any) -> bool:
    return any(isinstance(item, Traced) for item in flat(value))


def _in_form_of(output: Any, tensors: Iterator[Tensor]) -> Any:
    return mapped(lambda x: None if x is None else next(tensors), output)
