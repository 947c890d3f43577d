"""Everything besides a kernel itself that can change the code generated for it."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import os
import sys
from _blake2 import blake2b  # The same as hashlib's, which spends 3 ms loading OpenSSL.

_PACKAGE = os.path.dirname(os.path.dirname(__file__))


def digest(*parts: bytes) -> str:
    """32 hexadecimal digits that identify a sequence of byte strings."""
    state = blake2b(digest_size=16)
    for part in parts:
        state.update(len(part).to_bytes(8))
        state.update(part)
    return state.hexdigest()


@functools.cache
def fingerprint() -> bytes:
    import llvmlite.binding
    import numpy as np

    from opsmith.backends.llvm.target import host

    python = sys.version, sys.abiflags
    llvm = llvmlite.__version__, llvmlite.binding.llvm_version_info
    return repr((_SOURCES, python, llvm, np.__version__, _version("islpy"), host())).encode()


def is_current() -> bool:
    """Whether Opsmith's files are still those that the fingerprint describes.

    The compiler is imported late, so after an upgrade or an edit it may not be the one described.
    """
    return _sources() == _SOURCES


def _sources() -> str:
    """A digest of Opsmith's source text, which unlike file times survives a reinstall."""
    parts = []
    for folder, folders, names in os.walk(_PACKAGE):
        folders[:] = sorted(name for name in folders if name != "__pycache__")
        for path in sorted(os.path.join(folder, name) for name in names if name.endswith(".py")):
            with contextlib.suppress(OSError), open(path, "rb", buffering=0) as file:
                parts += [os.fsencode(path.removeprefix(_PACKAGE)), file.readall()]
    # Frozen and zipped programs have no source to vouch for an entry, so nothing matches theirs.
    return digest(*parts or [os.urandom(16)])


def _version(package: str) -> str:
    """What tells releases of a package apart, without importing it or importlib.metadata."""
    spec = importlib.util.find_spec(package)
    if spec is None or spec.origin is None:
        return ""
    with contextlib.suppress(OSError):
        neighbours = os.listdir(os.path.dirname(os.path.dirname(spec.origin)))
        records = sorted(name for name in neighbours if name.startswith(f"{package}-"))
        return repr(records or os.stat(spec.origin).st_mtime_ns)
    return spec.origin


_SOURCES = _sources()
