"""The C compiler, and the parts of Python that a C library needs."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Sequence
from pathlib import Path

IS_MACOS = sys.platform == "darwin"
SUFFIX = ".dylib" if IS_MACOS else ".so"


class BuildError(Exception):
    """The text gives the cause and the remedy."""


def setting(name: str, default: str = "") -> list[str]:
    try:
        return shlex.split(os.environ.get(name, "")) or default.split()
    except ValueError as error:
        raise BuildError(f"{name} cannot be split into words: {error}") from None


def compiler(is_cpp: bool) -> list[str]:
    name, language, default = ("CXX", "C++", "c++") if is_cpp else ("CC", "C", "cc")
    command = setting(name, default)
    if not shutil.which(command[0]):
        raise BuildError(
            f"there is no {language} compiler called {command[0]}: install one (`apt install g++`, "
            f"`dnf install gcc-c++` or `xcode-select --install`), or set {name}"
        )
    return command


def build(command: Sequence[str | Path], what: str) -> None:
    """The compiler's own messages go to stderr."""
    if subprocess.run(command, stdin=subprocess.DEVNULL, check=False).returncode:
        raise BuildError(f"{what} could not be built")


def python_headers() -> Path:
    folder = Path(sysconfig.get_path("include"))
    if not (folder / "Python.h").exists():
        raise BuildError(
            f"Python.h is not in {folder}: install Python's development files "
            "(`apt install python3-dev` or `dnf install python3-devel`)"
        )
    return folder


def python_library() -> Path:
    variable = sysconfig.get_config_var
    names = variable("INSTSONAME") or "", f"libpython{variable('LDVERSION')}{SUFFIX}"
    # A relocated Python still reports the folders in which it was built.
    folders = Path(sys.base_prefix, "lib"), variable("LIBDIR"), variable("PYTHONFRAMEWORKPREFIX")
    for path in (Path(folder, name) for folder in folders if folder for name in names):
        if path.suffix != ".a" and path.is_file():
            return path
    raise BuildError(
        f"{sys.executable} has no shared {names[1]}: install it (`apt install python3-dev` or "
        "`dnf install python3-devel`), or use a Python that was configured with --enable-shared"
    )
