"""Times one contestant, in a process of its own: `worker.py SUITE CONTESTANT`.

Each line of input is the number of a case. The answer is a line of JSON.
"""

import importlib
import json
import statistics
import sys
import time
import timeit

import numpy as np
from cases import matches

SAMPLE_SECONDS = 0.004
SAMPLES = 9


def seconds(call):
    """The median time of a call, output allocation included."""
    timer, count = timeit.Timer(call), 1
    while (elapsed := timer.timeit(count)) < SAMPLE_SECONDS:
        count *= 2 if elapsed > SAMPLE_SECONDS / 8 else 8
    samples = SAMPLES if elapsed < 0.1 else 3
    return statistics.median(timer.repeat(samples, count)) / count


def size_of(value):
    if isinstance(value, list | tuple):
        return sum(map(size_of, value))
    if not isinstance(value, np.ndarray) or not value.size:
        return 0
    # A strided view brings whole cache lines with it.
    steps = [abs(s) for s, n in zip(value.strides, value.shape, strict=True) if n > 1 and s]
    return value.size * min(max(min(steps, default=0), value.itemsize), 64)


def main(suite, contestant):
    cases, current, call, report = list(importlib.import_module(suite).cases()), None, None, {}
    for line in sys.stdin:
        if (case := cases[int(line)]) is not current:
            current = call = None
            arguments = case.inputs()
            current, call = case, case.contestants[contestant](*arguments)
            if call is None:
                print("null", flush=True)
                continue
            result = call()
            right = matches(result, case.expected(*arguments), case.tolerance)
            report = {"right": bool(right), "read": size_of(arguments), "written": size_of(result)}
            del result
        print(json.dumps(report | {"seconds": seconds(call)}), flush=True)
        time.sleep(0.001)


if __name__ == "__main__":
    main(*sys.argv[1:])
