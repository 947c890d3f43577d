"""Generated programs give the same results on a GPU as interpreted."""

import functools
import os
from random import Random

import numpy as np
import pytest
from operators.record import mapped
from passes import nests, programs

import opsmith
from opsmith.jit.gpu import compiler
from opsmith.passes import pipeline, shadows, specialise
from opsmith.passes.gpu import contractions, hits, launches, parallelism, split, teams

PROGRAMS = int(os.environ.get("OPSMITH_TEST_DRAWS", 0))
SEED = int(os.environ.get("OPSMITH_TEST_SEED", 0))


def lower_thresholds(patch, random):
    """Small inputs then take the paths that are meant for large ones. Serial programs run too."""
    patch.setattr(specialise, "_WORTH_SPECIALISING", 32)
    patch.setattr(shadows, "_WORK_PER_CELL", random.choice([1, 1024]))
    patch.setattr(contractions, "_FEWEST", 1)
    patch.setattr(contractions, "_LEAST_RESULTS", 0)
    patch.setattr(hits, "_LEAST_WORDS", 2)
    patch.setattr(launches, "_FILLS_A_BLOCK", random.choice([4, 128]))
    patch.setattr(launches, "_MAX_TEAMS", random.choice([3, 1 << 30]))
    patch.setattr(split, "_TEAM", random.choice([2, 256]))
    patch.setattr(teams, "_LIGHT_ITERATIONS", random.choice([2, 16]))
    patch.setattr(compiler, "optimise", functools.partial(pipeline.optimise, checked=True))
    passes = [each for each in compiler.PASSES if each is not parallelism.require_parallelism]
    patch.setattr(compiler, "PASSES", passes)


def outcome(run, arguments):
    try:
        return [*run(*arguments), arguments[5]]
    except (IndexError, ZeroDivisionError):
        return []


def compare(gpu, writer, random):
    source = writer(random).program()
    kernel = opsmith.kernel(programs.define(source))
    arguments = mapped(gpu.adapted, programs.arguments(random))
    try:
        actual = gpu.download(outcome(kernel, gpu.upload(arguments)))
        expected = outcome(kernel.interpret, arguments)
        assert len(actual) == len(expected)
        for x, y in zip(actual, map(np.asarray, expected), strict=True):
            assert x.dtype == y.dtype
            np.testing.assert_array_equal(x.astype(np.longdouble), y.astype(np.longdouble))
    except Exception as error:
        error.add_note(source)
        raise


@pytest.mark.parametrize("writer", [programs.Writer, nests.NestWriter])
def test_compiled_matches_interpreted(gpu, writer, monkeypatch):
    for number in range(PROGRAMS or (2 if gpu.bindings else 100)):
        lower_thresholds(monkeypatch, random := Random(SEED << 20 | number))
        if gpu.bindings:
            gpu.bindings.backwards = bool(number % 2)
        compare(gpu, writer, random)
