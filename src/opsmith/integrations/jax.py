"""JAX: arrays, `jit`, `grad` and `vmap`."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental.buffer_callback import buffer_callback

from opsmith.integrations.plans import plan
from opsmith.integrations.steps import Step, backward, on_views
from opsmith.jit.frameworks import Call, Framework, require_host
from opsmith.language.elements import dtype_named_by
from opsmith.language.errors import KernelError
from opsmith.runtime.foreign import unreadable

Array = np.ndarray[Any, Any]
_DLPACK = Framework()


class _Jax(Framework):
    def device(self, tensor: Any) -> str:
        """A tracer's is not known until its program runs."""
        return "cpu" if _is_traced([tensor]) else str(next(iter(tensor.devices())).platform)

    def on_gpu(self, tensor: Any) -> None:
        """JAX gives no memory that a kernel may write its results to."""

    def view(self, name: str, tensor: Any) -> Array:
        self.stand_in(name, tensor)
        return np.asarray(tensor)  # Which is read-only.

    def stand_in(self, name: str, tensor: Any) -> Array:
        if not dtype_named_by(tensor.dtype):
            raise unreadable(name, tensor.dtype)
        return np.empty((0,) * tensor.ndim, tensor.dtype)

    def wrap(self, array: Array, like: Any) -> Any:
        held = _narrowed(array, jax.dtypes.canonicalize_dtype(array.dtype))
        device = next(iter(like.devices())) if isinstance(like, jax.Array) else None
        return jax.device_put(held, None if device == jax.devices()[0] else device)

    def intercepts(self, call: Call, tensors: list[Any]) -> bool:
        return _is_traced(tensors)

    def call(self, call: Call) -> Any:
        found, leaves = plan(call)
        for n in found.written:
            raise ValueError(
                f"{found.name} writes {found.name_of(n)}, but what JAX traces is read-only: "
                "return a new tensor"
            )
        return found.finish(leaves, _apply(found, leaves))


FRAMEWORK = _Jax()


def _is_traced(leaves: Sequence[Any]) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in leaves)


def _apply(step: Step, leaves: Sequence[Any]) -> Sequence[Any]:
    """JAX sees only its own arrays, because it would narrow the other leaves to 32 bits."""
    others = tuple(None if isinstance(leaf, jax.Array) else leaf for leaf in leaves)
    arrays = [leaf if isinstance(leaf, jax.Array) else None for leaf in leaves]
    outputs: Sequence[Any] = _differentiable(step, _Others(others), arrays)
    return outputs


class _Others:
    """The leaves that are not JAX's, with None in place of those that are."""

    def __init__(self, leaves: Sequence[Any]) -> None:
        self._leaves = leaves

    def with_arrays(self, arrays: Sequence[Any]) -> list[Any]:
        return [y if x is None else x for x, y in zip(arrays, self._leaves, strict=True)]


@functools.partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _differentiable(step: Step, others: _Others, arrays: list[Any]) -> list[Any]:
    leaves = others.with_arrays(arrays)
    if not _is_traced(arrays):
        like = next(array for array in arrays if array is not None)
        return [FRAMEWORK.wrap(array, like) for array in on_views(step, leaves)]
    shapes = step.shapes(leaves)
    if any(extent is None for shape in shapes for extent in shape):
        raise KernelError(
            f"the shape of {step.name}'s result depends on traced values, which JAX does not "
            "allow: call it outside jit and vmap, or make those arguments static"
        )
    dtypes = map(jax.dtypes.canonicalize_dtype, step.dtypes)
    results = list(map(jax.ShapeDtypeStruct, shapes, dtypes))
    callback: Any = functools.partial(_run_on_buffers, step, others)
    return list(buffer_callback(callback, results, vmap_method="sequential")(arrays))


def _run_on_buffers(
    step: Step, others: _Others, context: Any, outputs: list[Any], buffers: list[Any]
) -> None:
    arrays = [None if buffer is None else _memory(step, buffer) for buffer in buffers]
    for array in (array for array in arrays if array is not None):
        array.flags.writeable = False
    for buffer, result in zip(outputs, on_views(step, others.with_arrays(arrays)), strict=True):
        output = _memory(step, buffer)
        if output.shape != result.shape:
            raise ValueError(f"{step.name} gives another shape than when it was traced")
        output[...] = _narrowed(result, output.dtype)


def _memory(step: Step, buffer: Any) -> Array:
    require_host(f"an argument of {step.name}", _DLPACK.device(buffer))
    return np.asarray(buffer)


def _forward(step: Step, others: _Others, primals: list[Any]) -> tuple[Any, Any]:
    arrays = [primal and primal.value for primal in primals]
    # Kept in the structure of the residuals, which unlike their leaves is not traced.
    wanted = [() if primal and primal.perturbed else None for primal in primals]
    return _differentiable(step, others, arrays), (arrays, wanted)


def _backward(step: Step, others: _Others, saved: Any, cotangents: Sequence[Any]) -> tuple[Any]:
    arrays, marks = saved
    zero = jax.custom_derivatives.SymbolicZero
    given = [None if isinstance(x, zero) or x.dtype == jax.dtypes.float0 else x for x in cotangents]
    wanted = [mark is not None for mark in marks]
    return (backward(step, others.with_arrays(arrays), wanted, given, _apply),)


_differentiable.defvjp(_forward, _backward, symbolic_zeros=True)


def _narrowed(array: Array, dtype: np.dtype[Any]) -> Array:
    """With x64 off, JAX holds 32 bits. Floats are rounded, but nothing may wrap or overflow."""
    if array.dtype == dtype:
        return array
    with np.errstate(over="ignore"):
        held = array.astype(dtype)
    lost = np.isinf(held) != np.isinf(array) if dtype.kind == "f" else held != array
    if lost.any():
        raise OverflowError(
            f"the {array.dtype} result {array[lost].flat[0]} does not fit in {dtype}, which is the "
            'most that JAX holds: call jax.config.update("jax_enable_x64", True)'
        )
    return held
