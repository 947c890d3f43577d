"""What `opsmith info` reports."""

from __future__ import annotations

import platform
from collections.abc import Iterator
from importlib.metadata import version

import llvmlite.binding as llvm

from opsmith.backends.llvm.target import host
from opsmith.runtime import cache
from opsmith.runtime.threads import get_num_threads


def facts() -> Iterator[tuple[str, str]]:
    yield "opsmith", version("opsmith")
    yield "python", platform.python_version()
    for package in ("numpy", "islpy", "llvmlite"):
        yield package, version(package)
    yield "llvm", ".".join(map(str, llvm.llvm_version_info))
    yield "target", f"{host().cpu} ({host().triple})"
    yield "vectors", f"{host().vector_bits} bits"
    yield "threads", str(get_num_threads())
    try:
        yield "cache", str(cache.directory())
    except OSError as error:
        yield "cache", f"off, as {error}"
    else:
        used = cache.usage()
        yield "entries", f"{used.entries} ({used.bytes / 2**20:.1f} of {cache.MAX_BYTES >> 20} MiB)"
