"""How many processors and how much memory this process may use, in a container too."""

from __future__ import annotations

import math
import os
import re
import sys
from collections.abc import Iterator


def processors(root: str = "/") -> int:
    """The processors that may run this process, or its CPU quota rounded up if that is less."""
    count = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    for group in _control_groups("cpu", root):
        match _numbers(group, "cpu.max") or _numbers(
            group, "cpu.cfs_quota_us", "cpu.cfs_period_us"
        ):
            case [quota, period]:
                count = min(count, math.ceil(quota / period))
    return count


def memory(root: str = "/") -> int:
    """The bytes of physical memory, or the limit on this process's if that is less."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for group in _control_groups("memory", root):
        limits += _numbers(group, "memory.max", "memory.high", "memory.limit_in_bytes")
    return min(limits)


def setting(name: str) -> int | None:
    """The number that starts another library's environment variable. Errors are its to report."""
    first = os.environ.get(name, "").partition(",")[0].strip()
    return int(first) if first.isdecimal() else None


def _control_groups(controller: str, root: str) -> Iterator[str]:
    """The folders of this process's cgroups and of their visible ancestors, whose limits all apply.

    The formats are in cgroups(7) and proc_pid_mountinfo(5).
    """
    paths = {}
    for line in _text(root, "proc/self/cgroup").splitlines():
        controllers, _, path = line.partition(":")[2].partition(":")
        if not controllers:
            paths["cgroup2"] = path
        elif controller in controllers.split(","):
            paths["cgroup"] = path
    for line in _text(root, "proc/self/mountinfo").splitlines() if paths else ():
        mount, _, source = line.partition(" - ")
        kind, options = source.partition(" ")[0], source.rpartition(" ")[2].split(",")
        if kind in paths and (kind == "cgroup2" or controller in options):
            top, mount_point = map(_unescaped, mount.split()[3:5])
            steps = os.path.relpath(paths[kind], top).split("/")
            # A group outside the mounted tree can be judged only by the top of that tree.
            for depth in range(1 if steps[0] in (".", "..") else len(steps) + 1):
                yield os.path.join(root, mount_point.lstrip("/"), *steps[:depth])


def _unescaped(path: str) -> str:
    return (
        re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), path) if "\\" in path else path
    )


def _numbers(folder: str, *names: str) -> list[int]:
    """The positive numbers in some files. The absence of a limit is spelled `max` or `-1`."""
    words = [word for name in names for word in _text(folder, name).split()]
    return [int(word) for word in words if word.isdecimal() and int(word)]


def _text(folder: str, name: str) -> str:
    try:
        with open(os.path.join(folder, name), "rb") as file:
            return os.fsdecode(file.read())
    except OSError:
        return ""
