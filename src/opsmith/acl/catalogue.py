"""Finding declarations: the library's, and those in users' files."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import os
import sys
from collections.abc import Iterable
from importlib.machinery import SourceFileLoader

from opsmith import operators
from opsmith.operators.aclnn import DECLARATIONS, Declaration
from opsmith.runtime.fingerprint import digest

LIBRARY = tuple(
    f"{operators.__name__}.{family}" for family in (*operators.FAMILIES, *operators.C_ONLY)
)


@functools.cache
def declared_in(source: str) -> list[Declaration]:
    """`source` is a module of the library, or the absolute path of a user's file."""
    if source in LIBRARY:
        importlib.import_module(source)
        return [each for each in DECLARATIONS.values() if each.module == source]
    name, before = f"_opsmith_with_{digest(os.fsencode(source))}", dict(DECLARATIONS)
    spec = importlib.util.spec_from_loader(name, loader := SourceFileLoader(name, source))
    assert spec
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    sys.path.append(os.path.dirname(source))  # For the modules beside it.
    loader.exec_module(module)
    new = (each for each in DECLARATIONS.values() if each is not before.get(each.name))
    return [each for each in new if each.module not in LIBRARY]


def everything(files: Iterable[str] = ()) -> dict[str, list[Declaration]]:
    return {source: declared_in(source) for source in (*LIBRARY, *files)}
