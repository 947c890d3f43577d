"""Ascend's runtime and two-phase operators, under their C names.

A function returns what C would receive through pointers, and raises `AclError` for a status other
than ACL_SUCCESS. An array and its length are one sequence. Handles and addresses are integers.
"""

from __future__ import annotations

import atexit
from typing import Any

from opsmith.acl import allocation, catalogue, leaks, mapping, phases, transfers, weights  # noqa: F401
from opsmith.acl.constants import ENUMS
from opsmith.acl.findings import AclError
from opsmith.acl.functions import PUBLIC
from opsmith.operators.aclnn import DECLARATIONS, Declaration

__all__ = ["AclError"]

globals().update(PUBLIC, **ENUMS)
for _enum in ENUMS.values():
    globals().update(_enum.__members__)
atexit.register(leaks.finish)

_entries: dict[str, tuple[Declaration, Any]] = {}


def __getattr__(name: str) -> Any:
    """The phases of operators. One that is declared again, as in a notebook, is made again."""
    declaration, entry = _entries.get(name, (None, None))
    if declaration and DECLARATIONS[declaration.name] is declaration:
        return entry
    if name.startswith("aclnn"):
        catalogue.everything()
        for each in DECLARATIONS.values():
            if name in (each.name, *each.planners):
                for function in phases.phases(each):
                    _entries[function.name] = each, function.body
                return _entries[name][1]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
