"""The time from starting a process to its first result, against Numba with threads and a cache."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROUNDS = 5
HEADINGS = {
    "Opsmith": "from opsmith import kernel as compiled\nouter = range",
    "Numba": "from numba import njit, prange as outer\ncompiled = njit(parallel=True, cache=True)",
}
PROGRAM = """
import os, sys
import numpy as np
{heading}

@compiled
def {name}(a, b):
    c = np.empty_like(a)
    for i in outer(a.shape[0]):
        for j in range(a.shape[1]):
            c[i, j] = a[i, j] + b[i, j] * {factor}
    return c

a = np.ones((int(sys.argv[1]), 1000), np.float32)
assert {name}(a, a)[-1, -1] == 1 + {factor}
os._exit(0)
"""
# What each run is, which kernel it calls, and on how many rows. They share a cache, in this order.
RUNS = [
    ("first ever run", 1, 100),
    ("new kernel", 2, 100),
    ("cached kernel", 2, 100),
    ("cached kernel, new shape", 2, 333),
]


def runs(heading, folder):
    """The seconds that each run takes, and whether it compiled anything."""
    cache = folder / "cache"
    environment = os.environ | {"OPSMITH_CACHE_DIR": str(cache), "NUMBA_CACHE_DIR": str(cache)}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    for _, number, rows in RUNS:
        if not (script := folder / f"program{number}.py").exists():
            script.write_text(PROGRAM.format(heading=heading, name=f"add{number}", factor=number))
        before, start = contents(cache), time.perf_counter()
        subprocess.run([sys.executable, script, str(rows)], env=environment, check=True)
        yield time.perf_counter() - start, contents(cache) != before


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def main():
    rounds = {tool: [] for tool in HEADINGS}
    for _ in range(ROUNDS):
        for tool, heading in HEADINGS.items():
            with tempfile.TemporaryDirectory() as folder:
                rounds[tool].append(list(runs(heading, Path(folder))))
    print("| process | Opsmith s | Numba s | ratio | Opsmith compiles |")
    print("| --- | ---: | ---: | ---: | --- |")
    for n, (name, *_) in enumerate(RUNS):
        ours, theirs = (statistics.median(each[n][0] for each in rounds[t]) for t in HEADINGS)
        compiles = "yes" if any(each[n][1] for each in rounds["Opsmith"]) else "no"
        print(f"| {name} | {ours:.2f} | {theirs:.2f} | {theirs / ours:.1f} | {compiles} |")
    print()


if __name__ == "__main__":
    main()
