"""Building a program from one C or C++ file, and keeping it in the cache."""

from __future__ import annotations

import os
import pickle
import re
from collections.abc import Sequence
from pathlib import Path

from opsmith.acl.sdk import toolchain
from opsmith.acl.sdk.library import FILE_NAME, identity, library
from opsmith.runtime import cache
from opsmith.runtime.fingerprint import digest

SUFFIXES = (".c", ".cpp", ".cc", ".cxx")


def place_program(source: Path, folder: Path, files: Sequence[str] = ()) -> Path:
    """Put the executable and the library in an empty folder."""
    source, is_cpp = source.absolute(), source.suffix != ".c"
    flags = toolchain.setting("CXXFLAGS" if is_cpp else "CFLAGS")
    command = [*toolchain.compiler(is_cpp), "-O2", *flags, str(source)]
    command += ["-pthread", "-lm", *toolchain.setting("LDFLAGS")]
    name = f"@executable_path/{FILE_NAME}" if toolchain.IS_MACOS else FILE_NAME
    (folder / FILE_NAME).write_bytes(library(name, files))
    key = repr(("a program", command, os.getcwd(), identity(files)))
    executable = folder / "program"
    for digests, image in map(pickle.loads, cache.load(key)):
        if digests == _digests(list(digests)):
            executable.write_bytes(image)
            executable.chmod(0o700)
            return executable
    from opsmith.acl.sdk.folder import write_headers

    write_headers(include := folder / "include", files)
    search = "-isystem", include, "-isystem", include / "aclnn"
    options = *search, "-MMD", "-MT", "program", "-MF", (rule := folder / "program.d")
    rpath = [] if toolchain.IS_MACOS else ["-Wl,-rpath,$ORIGIN"]
    toolchain.build([*command, *options, "-o", executable, folder / FILE_NAME, *rpath], source.name)
    # The libraries that LDFLAGS may name could change unseen.
    if not toolchain.setting("LDFLAGS"):
        digests = _digests([str(source), *_prerequisites(os.fsdecode(rule.read_bytes()))])
        if None not in digests.values():
            cache.store(key, pickle.dumps((digests, executable.read_bytes())))
    return executable


def _prerequisites(rule: str) -> list[str]:
    words = re.findall(r"(?:\\.|[^\s\\])+", rule.partition(":")[2])
    return [re.sub(r"\\([ #\t])|\$(\$)", r"\1\2", word) for word in words]


def _digests(paths: Sequence[str]) -> dict[str, str | None]:
    return {
        path: digest(Path(path).read_bytes()) if os.path.isfile(path) else None for path in paths
    }
