"""Generators of the interface's machine code, which is cached like the rest of the runtime."""

from __future__ import annotations

from opsmith.acl.native import crossing, keys, shortcuts
from opsmith.backends.llvm.builder import Module


def define(module: Module) -> None:
    for part in (keys, shortcuts, crossing):
        part.define(module)
