"""Runs a suite's contestants in alternating rounds, and gives Opsmith's ratio to the best peer."""

import importlib
import json
import os
import re
import signal
import statistics
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).parent
ROUNDS, CLOSE_ROUNDS, CLOSE = 2, 5, 1.25
BEYOND_CACHE = 64 << 20


class Row(NamedTuple):
    name: str
    size: str
    seconds: dict[str, float]
    ratio: float
    floor_share: float | None


class Worker:
    """Its process is stopped between turns, so that its idle threads cannot slow another's."""

    def __init__(self, suite, contestant, stack):
        python = os.environ.get(f"{contestant.upper()}_PYTHON", sys.executable)
        command = [python, HERE / "worker.py", suite, contestant]
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        stack.callback(self.process.kill)

    def time(self, number):
        self.process.send_signal(signal.SIGCONT)
        print(number, file=self.process.stdin, flush=True)
        answer = json.loads(self.process.stdout.readline())
        self.process.send_signal(signal.SIGSTOP)
        return answer


def memory_floor():
    """Seconds per byte read, and per byte written besides."""
    outputs = [
        subprocess.check_output([sys.executable, HERE / "floor.py", tool], text=True).split()
        for tool in ("numba", "opsmith")
    ]
    read, copy = (min(map(float, rates)) for rates in zip(*outputs, strict=True))
    print(f"Memory floor: reads {1e-9 / read:.1f} GB/s, copies {1e-9 / copy:.1f} GB/s\n")
    return read, copy - read


def measure(case, number, workers, ours, peers, floor):
    present = [name for name in workers if name in case.contestants]
    best, wrong = {}, set()
    for done in range(1, CLOSE_ROUNDS + 1):
        for name in (
            present if done == 1 else [n for n in best if n in ours or best[n] < 2 * fastest]
        ):
            if (answer := workers[name].time(number)) is None:
                continue
            best[name] = min(best.get(name, answer["seconds"]), answer["seconds"])
            wrong |= set() if answer["right"] else {name}
            if name == "opsmith":
                read, written = answer["read"], answer["written"]
        if wrong & {*ours}:
            raise SystemExit(f"wrong result for {case.name}, {case.size}")
        fastest = min(best[name] for name in present if name in peers)
        if done >= ROUNDS and fastest / best["opsmith"] > CLOSE:
            break
    least = read * floor[0] + written * floor[1]
    share = least / best["opsmith"] if read + written >= BEYOND_CACHE else None
    return Row(case.name, case.size, best, fastest / best["opsmith"], share), wrong


def compare(suite, pattern):
    module = importlib.import_module(suite)
    ours = ["opsmith", *getattr(module, "OURS", ())]
    names = [*ours, *module.PEERS, *module.BESIDE]
    floor, rows = memory_floor(), []
    print("| case | size | " + " | ".join(f"{name} µs" for name in names) + " | ratio | of floor |")
    print("| --- | --- |" + " ---: |" * (len(names) + 2))
    with ExitStack() as stack:
        workers = {name: Worker(suite, name, stack) for name in names}
        for number, case in enumerate(module.cases()):
            if re.search(pattern, f"{case.name}, {case.size}"):
                row, wrong = measure(case, number, workers, ours, module.PEERS, floor)
                rows.append(row)
                times = [
                    microseconds(row.seconds.get(name)) + "†" * (name in wrong) for name in names
                ]
                share = "" if row.floor_share is None else f"{row.floor_share:.0%}"
                cells = row.name, row.size, *times, f"{row.ratio:.2f}", share
                print(f"| {' | '.join(cells)} |", flush=True)
    print()
    for name in ours:
        timed = [row for row in rows if name in row.seconds]
        ratios = [row.ratio * row.seconds["opsmith"] / row.seconds[name] for row in timed]
        if ratios:
            worst, mean = timed[ratios.index(min(ratios))], statistics.geometric_mean(ratios)
            print(f"{name}: geometric mean {mean:.2f}x over {len(timed)} cases.", end=" ")
            print(f"Worst {min(ratios):.2f}x ({worst.name}, {worst.size}).\n")
    return rows


def microseconds(seconds):
    if seconds is None:
        return ""
    return f"{seconds * 1e6:.{2 if seconds < 1e-5 else 1 if seconds < 1e-3 else 0}f}"
