"""The library: each operator is a kernel and a declaration, in the file of its family."""

from __future__ import annotations

import importlib
from typing import Any

FAMILIES = {
    "reductions": ("sum", "mean", "prod", "max", "min", "all", "any"),
    "searching": ("nonzero",),
    "images": ("premultiply_alpha",),
    "foreach": ("foreach",),
}
"""What each file adds to `opsmith`. One that gives its own name is a namespace there."""

HOMES = {name: family for family, names in FAMILIES.items() for name in names}


def load(name: str) -> Any:
    module = importlib.import_module(f"{__name__}.{HOMES[name]}")
    return module if name == HOMES[name] else getattr(module, name)
