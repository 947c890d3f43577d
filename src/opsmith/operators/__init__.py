"""The library: each operator is a kernel and a declaration, in the file of its family."""

from __future__ import annotations

import ast
import functools
import importlib
import importlib.util
from typing import Any

FAMILIES = (
    *("elementwise", "reductions", "ranking", "searching", "norms", "indexing", "copies"),
    *("joining", "padding", "images", "products", "convolutions", "pooling", "transformers"),
    "foreach",
)
"""The files whose `__all__` is in `opsmith`, in the order of the manual."""
NAMESPACES = ("foreach",)
"""The families that are themselves in `opsmith`, in place of their operators."""
C_ONLY = ("foreach_aclnn",)
"""The files that only declare `aclnn` operators."""


@functools.cache
def names(family: str) -> list[str]:
    """What a family adds to `opsmith`. Its text is read, as that is far quicker than an import."""
    if family in NAMESPACES:
        return [family]
    spec: Any = importlib.util.find_spec(f"{__name__}.{family}")
    listed = spec.loader.get_source(spec.name).partition("\n__all__ = ")[2].partition("]")[0]
    return list(ast.literal_eval(f"{listed}]"))


def load(name: str) -> Any:
    """An operator or a namespace, or None."""
    for family in FAMILIES:
        if name in names(family):
            module = importlib.import_module(f"{__name__}.{family}")
            return module if family in NAMESPACES else getattr(module, name)
    return None
