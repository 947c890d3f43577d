"""The search for the sizes at which a kernel runs fastest."""

from __future__ import annotations

import statistics
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from opsmith.ir.statements import Knob
from opsmith.jit.compiler import Scheduled
from opsmith.passes.knobs import knobs_of, set_knobs

_SECONDS_PER_TRIAL = 0.1
_ROUNDS = 3
_CLEAR_GAIN = 0.97
"""A smaller gain may be noise, and the usual setting is the better bet for other shapes."""

Run = Callable[[], object]


class Tuning(NamedTuple):
    """The seconds that a call took before and after, and the sizes that were kept."""

    before: float
    after: float
    settings: dict[str, int]

    def __repr__(self) -> str:
        lines = (f"\n  {name}: {value}" for name, value in self.settings.items())
        return f"{_shown(self.before)} before, {_shown(self.after)} after{''.join(lines)}"


def search(
    scheduled: Scheduled,
    prepare: Callable[[Scheduled], Run],
    written: Sequence[np.ndarray[Any, Any]],
) -> tuple[Scheduled, Tuning]:
    """Turn one knob at a time. Every run starts from what `written` holds, and restores it."""
    saved = [(array, array.copy()) for array in written]

    def version(settings: dict[Knob, int]) -> Scheduled:
        return scheduled._replace(function=set_knobs(scheduled.function, settings))

    def seconds(run: Run) -> float:
        start = time.perf_counter()
        try:
            run()
            return time.perf_counter() - start
        finally:
            for array, copy in saved:
                array[...] = copy

    settings = {knob: knob.choices[0] for knob in knobs_of(scheduled.function)}
    trials = [(knob, value) for knob in settings for value in knob.choices[1:]]
    first = best = prepare(version(settings))
    for number, (knob, value) in enumerate(trials, 1):
        rival = prepare(version(settings | {knob: value}))
        old, new = _race((best, rival), seconds)
        if new < old * _CLEAR_GAIN:
            best, settings[knob] = rival, value
        print(f"[{number}/{len(trials)}] {knob.name} = {value}: {_shown(new)}", file=sys.stderr)
    before, after = _race((first, best), seconds)
    chosen = {knob.name: value for knob, value in settings.items()}
    return version(settings), Tuning(before, before if best is first else after, chosen)


def _race(runs: Sequence[Run], seconds: Callable[[Run], float]) -> list[float]:
    """Taking turns, so that a change in the machine's load falls on all."""
    rounds, end = list[list[float]](), time.perf_counter() + _SECONDS_PER_TRIAL
    while len(rounds) < _ROUNDS or time.perf_counter() < end:
        rounds.append([seconds(run) for run in runs])
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def _shown(seconds: float) -> str:
    return f"{seconds * 1e3:.3g} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.3g} µs"
