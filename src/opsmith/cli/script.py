"""Running a program as `python FILE` would."""

from __future__ import annotations

import builtins
import os
import sys
from collections.abc import Sequence
from importlib.machinery import SourceFileLoader
from types import ModuleType

from opsmith.mindspore import aliases


def run_script(file: str, arguments: Sequence[str]) -> None:
    # runpy would make `__file__` and `sys.argv[0]` equal, and drop `__main__` before atexit runs.
    path = os.path.join(os.getcwd(), file)
    loader = SourceFileLoader("__main__", path)
    module = sys.modules["__main__"] = ModuleType("__main__")
    vars(module).update(
        __file__=path, __loader__=loader, __cached__=None, __builtins__=builtins, __annotations__={}
    )
    sys.argv = [file, *arguments]
    if not sys.flags.safe_path:
        sys.path[0] = os.path.dirname(os.path.realpath(path))
    aliases.install()
    try:
        exec(compile(loader.get_data(path), path, "exec", dont_inherit=True), vars(module))
    except SystemExit:
        raise
    except BaseException as error:
        # Python still reports the error and picks the exit status, but without our frames.
        report, frames = sys.excepthook, error.__traceback__ and error.__traceback__.tb_next
        sys.excepthook = lambda kind, value, _: report(kind, value.with_traceback(frames), frames)
        raise
