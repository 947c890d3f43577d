"""Operators whose result, block by block, needs only the same block of each argument."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from opsmith.jit.kernel import Kernel


def premultiply_alpha(kernel: Kernel, dtype: np.dtype[Any], values: dict[str, Any]) -> Any:
    rgb, alpha = (da.asarray(values[name]) for name in ("rgb", "alpha"))
    alpha = alpha[..., None] if alpha.ndim in (0, rgb.ndim - 1) else alpha
    alpha = alpha[(None,) * (rgb.ndim - alpha.ndim)]
    function = partial(kernel, rounding=values["rounding"])
    return _broadcast(function, "premultiply_alpha", dtype, [rgb.rechunk({-1: -1}), alpha])


def for_each(kernel: Kernel, dtypes: list[np.dtype[Any]], values: dict[str, Any]) -> list[Any]:
    listed = [name for name, value in values.items() if isinstance(value, list | tuple)]
    results = []
    for position, dtype in enumerate(dtypes):
        call = values | {name: values[name][position] for name in listed}
        tensors = {name: x for name, x in call.items() if isinstance(x, da.Array | np.ndarray)}
        others = {name: x for name, x in call.items() if name not in tensors}
        function = partial(_at_one_position, kernel, listed, others, list(tensors))
        results.append(_broadcast(function, kernel.function.__name__, dtype, [*tensors.values()]))
    return results


def _at_one_position(
    kernel: Kernel, listed: list[str], others: dict[str, Any], names: list[str], *blocks: Any
) -> Any:
    call = others | dict(zip(names, blocks, strict=True))
    return kernel(**call | {name: [call[name]] for name in listed})[0]


def _broadcast(
    function: Callable[..., Any], name: str, dtype: np.dtype[Any], tensors: Sequence[Any]
) -> Any:
    axes = tuple(range(rank := max(tensor.ndim for tensor in tensors)))
    pairs = [(da.asarray(x), axes[rank - x.ndim :]) for x in tensors]
    meta, operands = np.empty((0,) * rank, dtype), (part for pair in pairs for part in pair)
    return da.blockwise(function, axes, *operands, token=f"opsmith-{name}", meta=meta)
