"""The folder that builds take as ASCEND_TOOLKIT_HOME."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from opsmith.acl.catalogue import everything
from opsmith.acl.sdk.headers import headers
from opsmith.acl.sdk.library import FILE_NAME, library
from opsmith.acl.sdk.toolchain import SUFFIX, BuildError

_ALIASES = ("nnopbase", "opapi", "acl_op_compiler")
_MARK = "lib64/cmake/OpsmithACL/OpsmithACLConfig.cmake"
_CMAKE = f"""\
get_filename_component(_opsmith_root "${{CMAKE_CURRENT_LIST_DIR}}/../../.." ABSOLUTE)
if(NOT TARGET Opsmith::acl)
  add_library(Opsmith::acl SHARED IMPORTED)
  set_target_properties(Opsmith::acl PROPERTIES
    IMPORTED_LOCATION "${{_opsmith_root}}/lib64/{FILE_NAME}"
    INTERFACE_INCLUDE_DIRECTORIES "${{_opsmith_root}}/include")
endif()
unset(_opsmith_root)
"""
_PKG_CONFIG = """\
prefix={prefix}

Name: ascendcl
Description: Opsmith's ACL runtime and aclnn operators
Version: {version}
Cflags: -I${{prefix}}/include
Libs: -L${{prefix}}/lib64 -lascendcl
"""


def write_sdk(folder: Path, files: Sequence[str] = ()) -> None:
    """`files` are the absolute paths of Python files with more declarations."""
    folder = folder.absolute()
    ours = (folder / name for name in ("include/acl", "include/aclnnop", f"lib64/{FILE_NAME}"))
    if any(map(os.path.lexists, ours)) and not (folder / _MARK).exists():
        raise BuildError(
            f"{folder} holds a toolkit that Opsmith did not write: choose a new folder"
        )
    # With its absolute path for a name, it is found by programs that were linked with no rpath.
    image = library(str(folder / "lib64" / FILE_NAME), files)
    _write(folder / _MARK, _CMAKE.encode())
    _write(folder / "lib64" / FILE_NAME, image)
    write_headers(folder / "include", files)
    prefix = re.sub(r"""([\s\\'"#])""", r"\\\1", str(folder))
    text = _PKG_CONFIG.format(prefix=prefix, version=version("opsmith"))
    _write(folder / "lib64/pkgconfig/ascendcl.pc", os.fsencode(text))
    for name in _ALIASES:
        _link(folder / f"lib64/lib{name}{SUFFIX}", FILE_NAME)
    _link(folder / "acllib/include", "../include")
    _link(folder / "acllib/lib64", "../lib64")
    # On Debian, CMake does not look for packages in lib64.
    _link(folder / "lib/cmake/OpsmithACL", "../../lib64/cmake/OpsmithACL")


def write_headers(folder: Path, files: Sequence[str]) -> None:
    declarations = [each for found in everything(files).values() for each in found]
    for name, text in headers(declarations).items():
        _write(folder / name, text.encode())


def _write(path: Path, data: bytes) -> None:
    """Unchanged files keep their times, and a running program keeps the library that it mapped."""
    if not (path.exists() and path.read_bytes() == data):
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f"{path.name}.{os.getpid()}")
        draft.write_bytes(data)
        draft.replace(path)


def _link(path: Path, target: str) -> None:
    if not os.path.lexists(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(target)
