"""The decorator of Hybrid kernels, under the three names it has had."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from opsmith.jit.kernel import Kernel


def kernel(
    fn: Callable[..., Any] | None = None,
    reg_info: object = None,
    compile_attrs: dict[str, Any] | None = None,
) -> Any:
    """`opsmith.kernel`, bare or with arguments. `compile_attrs` is kept, and changes nothing."""
    if not isinstance(compile_attrs, dict | None):
        raise TypeError(f"compile_attrs must be a dict, not {compile_attrs!r}")
    if fn is None:
        return functools.partial(kernel, reg_info=reg_info, compile_attrs=compile_attrs)
    compiled = Kernel(fn)
    compiled.reg_info = reg_info or getattr(fn, "reg_info", None)
    compiled.compile_attrs = compile_attrs or {}
    return compiled


ms_kernel = ms_hybrid = kernel
