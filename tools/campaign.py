"""A long random campaign, made of the tests' generators and records.

    python tools/campaign.py kernels 0 20000

runs the seeds from 0 up to 20000. A seed stands alone, so a range can be split between processes
or resumed, and a failure is repeated by giving its seed alone.
"""

import argparse
import collections
import contextlib
import gc
import multiprocessing
import signal
import sys
import traceback
import warnings
from pathlib import Path
from random import Random

import numpy as np
import pytest

import opsmith
from opsmith.backends.llvm.target import runnable
from opsmith.runtime import cache, threads

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

CPU_SECONDS_PER_SEED = 120
SEEDS_PER_WORKER = 100
DRAWS_PER_SEED = 100
THREAD_COUNTS = 1, 2, 3, 7


def targets():
    found = []
    for name in ("avx512", "avx2", "x86-64", "aarch64"):
        with contextlib.suppress(ValueError):
            runnable(name)
            found.append(name)
    return ["host", *found[1:]]


def kernels():
    """A seed is one generated kernel, compared with the interpreter."""
    from passes import nests, programs, test_generated

    def run(seed, patch):
        random = Random(seed)
        test_generated.lower_thresholds(patch)
        patch.setattr(cache, "store", lambda key, data: None)
        threads.set_num_threads(random.choice(THREAD_COUNTS))
        # The interpreter takes most of the time unless one side is short.
        long = random.randint(1, random.choice([20, 40, 70]))
        shape = random.sample([long, random.randint(1, random.choice([4, 5, 6, 20]))], 2)
        writer = random.choice([programs.Writer, programs.Writer, nests.NestWriter])
        test_generated.compare(writer, random, [shape], targets())
        yield "kernels"

    return run


def formulas():
    """A seed is one generated loop of arithmetic, compared with the interpreter."""
    from language.formulas import compare

    def run(seed, patch):
        patch.setattr(cache, "store", lambda key, data: None)
        compare(Random(seed), targets())
        yield "kernels"

    return run


class Redraw:
    """A NumPy generator whose single choices come from one stream and whose arrays from another.

    With the first repeated, calls differ in values and extents, but most need no more compiling.
    """

    def __init__(self, choices, arrays):
        self._choices, self._arrays = choices, arrays

    def __getattr__(self, name):
        def draw(*args, **kwargs):
            found = getattr(self._arrays, name)(*args, **kwargs)
            is_choice = name == "permutation" or not isinstance(found, np.ndarray)
            return getattr(self._choices, name)(*args, **kwargs) if is_choice else found

        return draw


def operators():
    """A seed is many calls of one operator, compared with its reference."""
    from guards import Guarded
    from operators import inputs
    from operators.record import leaves, mapped
    from operators.records import RECORDS
    from operators.test_records import takes_out

    # The many foreach operators share their loops with the elementwise ones.
    records = [x for x in RECORDS.values() for _ in range(1 if "foreach" in x.name else 4)]

    def check(record, call, rng, out_layout):
        given = call
        if out_layout:
            shapes = mapped(np.asarray, call.to(record.reference))
            shapes = np.asarray(shapes) if isinstance(shapes, np.generic) else shapes
            out = mapped(lambda x: inputs.laid_out(rng, np.ones_like(x), out_layout), shapes)
            given = type(call)(*call.args, **call.kwargs | {"out": out})
        threads.set_num_threads(inputs.pick(rng, THREAD_COUNTS))
        threads.set_grain(inputs.pick(rng, [1, 64, threads.GRAIN]))
        guarded = Guarded(leaves([given.args, *given.kwargs.values()]), at_end=rng.random() < 0.7)
        record.check(call, given.converted(guarded).to(record.operator))
        guarded.check_gaps()

    def run(seed, patch):
        random, rng = Random(seed), np.random.default_rng([seed, 1])
        record = random.choice(records)
        opsmith.Kernel.__init__(record.operator, record.operator, target=random.choice(targets()))
        layouts = [None] * 9 + ["contiguous", "permuted", "strided", "reversed", "swapped"]
        out_layout = random.choice(layouts) if takes_out(record) else None
        pick, extents, resized = inputs.pick, inputs._EXTENTS, {}

        def pick_resized(source, choices):
            """Tiny extents are compiled in, so only the others change."""
            found = pick(source, choices)
            if choices is not extents or found < 7:
                return found
            return resized.setdefault(found, int(rng.integers(max(found // 2, 7), found + 3)))

        patch.setattr(inputs, "pick", pick_resized)
        for _ in range(DRAWS_PER_SEED):
            resized.clear()
            call = record.draw(Redraw(np.random.default_rng(seed), rng))
            try:
                check(record, call, rng, out_layout)
            except Exception as error:
                error.add_note(f"{record} {call}, out {out_layout}")
                raise
            yield "operator calls"

    return run


def mutants():
    """A seed is one kernel with random edits."""
    from language.mutants import check

    def run(seed, patch):
        patch.setattr(cache, "store", lambda key, data: None)
        yield check(Random(seed))

    return run


def acl():
    """A seed is one sequence of valid and invalid ACL calls."""
    from acl import sequences

    return lambda seed, patch: sequences.run(seed, operators=10)


KINDS = {kind.__name__: kind for kind in (kernels, formulas, operators, mutants, acl)}


def work(run, seeds, pipe):
    for seed in seeds:
        counts = collections.Counter(seeds=1)
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS_PER_SEED)
        try:
            with pytest.MonkeyPatch.context() as patch:
                counts.update(run(seed, patch))
        except Exception:
            counts["failures"] = 1
            print(f"FAILED seed {seed}\n{traceback.format_exc()}", flush=True)
        pipe.send(counts)


def supervise(run, seeds):
    """Seeds run in another process, so that a crash or a hang costs only its own."""
    totals, forking = collections.Counter(seeds=0, failures=0), multiprocessing.get_context("fork")
    while batch := seeds[totals["seeds"] :][:SEEDS_PER_WORKER]:
        results, pipe = forking.Pipe(duplex=False)
        worker = forking.Process(target=work, args=(run, batch, pipe))
        worker.start()
        pipe.close()
        with contextlib.suppress(EOFError):
            while True:
                totals.update(results.recv())
        worker.join()
        if worker.exitcode:
            print(f"FAILED seed {seeds.start + totals['seeds']}: exit status {worker.exitcode}")
            totals.update(seeds=1, failures=1)
        summary = ", ".join(f"{count} {name}" for name, count in totals.items())
        print(f"from {seeds.start} up to {seeds.start + totals['seeds']}: {summary}", flush=True)
    return totals["failures"]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("kind", choices=KINDS)
    parser.add_argument("start", type=int)
    parser.add_argument("stop", type=int, nargs="?")
    options = parser.parse_args()
    warnings.simplefilter("ignore", RuntimeWarning)
    run = KINDS[options.kind]()
    opsmith.kernel(lambda x: x).explain(0)  # Workers then start with the compiler loaded.
    gc.freeze()
    gc.set_threshold(100_000)
    sys.exit(supervise(run, range(options.start, options.stop or options.start + 1)) > 0)


if __name__ == "__main__":
    main()
