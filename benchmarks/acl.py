"""The aclnn operators timed from C, beside the same work called from Python."""

import subprocess
import sys
import tempfile
import time
import timeit
from functools import partial
from pathlib import Path

import numpy as np

import opsmith
from opsmith.acl.sdk.program import place_program

SOURCE = Path(__file__).with_name("acl.c")
OPERATORS = ("ReduceSum", "Nonzero", "NonzeroV2", "MrgbaCustom", "ForeachDivScalar")
TINY, LARGE, LIST = 4, 4096, 4
ROUNDS = 3


def from_c(program, *arguments):
    command = [*program, *map(str, arguments)]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return {name: float(value) for name, value in map(str.split, printed.splitlines())}


def from_python(name, side):
    """The same inputs as in acl.c, with `out` given where the function takes one."""
    x = np.resize(np.float32([0, 1]), (side, side))
    if name == "ReduceSum":
        call = partial(opsmith.sum, x, (1,), True, np.empty((side, 1), np.float32))
    elif name == "MrgbaCustom":
        rgb, alpha, out = (np.full((side * side, n), 200, np.uint8) for n in (3, 1, 3))
        call = partial(opsmith.premultiply_alpha, rgb, alpha, "down", out)
    elif name == "ForeachDivScalar":
        inputs, outputs = ([part.copy() for part in np.split(x, LIST)] for _ in range(2))
        call = partial(opsmith.foreach.div, inputs, np.float32([[1]]), outputs)
    else:
        call = partial(opsmith.nonzero, x, name == "NonzeroV2")
    call()
    return min(timeit.repeat(call, number=3, repeat=15)) / 3


def start_up(program):
    def once():
        start = time.perf_counter()
        from_c(program, "ReduceSum", TINY, 0)
        return time.perf_counter() - start

    return min(once() for _ in range(5))


def main():
    with tempfile.TemporaryDirectory() as folder:
        program = [place_program(SOURCE, Path(folder))]
        print(f"| {TINY} x {TINY} | both phases and synchronise, us | relaunch, us |")
        print("| --- | ---: | ---: |")
        for name in OPERATORS:
            times = from_c(program, name, TINY, 1000)
            print(f"| {name} | {times['whole'] * 1e6:.1f} | {times['relaunch'] * 1e6:.1f} |")
        print(f"\n| {LARGE} x {LARGE} | from C, ms | from Python, ms | ratio |")
        print("| --- | ---: | ---: | ---: |")
        for name in OPERATORS:
            rounds = [
                (from_c(program, name, LARGE, 3)["whole"], from_python(name, LARGE))
                for _ in range(ROUNDS)
            ]
            c, python = map(min, zip(*rounds, strict=True))
            print(f"| {name} | {c * 1e3:.2f} | {python * 1e3:.2f} | {c / python:.2f} |")
        command = [sys.executable, "-m", "opsmith", "run", SOURCE]
        more = from_c(program, "ReduceSum", TINY, 1000, "more")
        print("\n| measure | value |\n| --- | ---: |")
        print(f"| a built program with one operator, start to exit | {start_up(program):.2f} s |")
        print(f"| the same through `opsmith run`, cached | {start_up(command):.2f} s |")
        print(f"| peak memory gained in two million launches | {more['growth'] / 1024:.0f} KiB |")
        for name, label in (("described", "the same memory"), ("moving", "a new address")):
            print(f"| ReduceSum with new descriptors, at {label} | {more[name] * 1e6:.1f} us |")


if __name__ == "__main__":
    main()
