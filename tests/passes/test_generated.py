"""Generated programs give the same results compiled as interpreted."""

import functools
from random import Random

import numpy as np
import pytest
from guards import Guarded
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from passes import nests, programs

import opsmith
from opsmith.backends.llvm.target import host
from opsmith.jit import compiler
from opsmith.passes import (
    abreast,
    block,
    crowds,
    extremes,
    owners,
    pipeline,
    polls,
    shadows,
    specialise,
    tiles,
    turning,
)
from opsmith.runtime import threads

TARGETS = ["host", "host", "x86-64", "avx2"] if host().has("avx2") else ["host"]


def lower_thresholds(patch):
    """Small inputs then take the paths that are meant for large ones."""
    threads.set_grain(1)
    opsmith.set_num_threads(3)
    patch.setattr(specialise, "_WORTH_SPECIALISING", 32)
    patch.setattr(tiles, "_FEW_CELLS", 0)
    patch.setattr(tiles, "_TILE_BYTES", 0)
    patch.setattr(block, "_LEAST_WORK", 0)
    patch.setattr(block, "_TERMS", 16)
    patch.setattr(extremes, "_FEWEST_TERMS", 0)
    patch.setattr(extremes, "_TERMS_IN_A_BLOCK", 2)
    patch.setattr(owners, "_SHORTEST_ROW", 1)
    patch.setattr(polls, "_HUGE", 150)
    patch.setattr(polls, "_RUN", 20)
    patch.setattr(turning, "_ROW", 7)
    patch.setattr(abreast, "_FEWEST_ROWS", 2)
    patch.setattr(crowds, "_MAX_TOTALS", 2)
    patch.setattr(shadows, "_WORK_PER_CELL", 1)
    patch.setattr(compiler, "optimise", functools.partial(pipeline.optimise, checked=True))


def outcome(run, arguments):
    try:
        return [*run(*arguments), arguments[5]]
    except (IndexError, ZeroDivisionError):
        return []


def compare(writer, random, shapes=programs.SHAPES, targets=TARGETS):
    source = writer(random).program()
    kernel = opsmith.Kernel(programs.define(source), target=random.choice(targets))
    seed = random.randrange(1 << 30)
    try:
        expected = outcome(kernel.interpret, programs.arguments(Random(seed), shapes))
        arguments = programs.arguments(Random(seed), shapes)
        for at_end in (True, False):
            guarded = Guarded(arguments, at_end=at_end)
            actual = outcome(kernel, [*map(guarded, arguments)])
            assert len(actual) == len(expected)
            for x, y in zip(actual, expected, strict=True):
                assert type(x) is type(y)
                assert np.asarray(x).dtype == np.asarray(y).dtype
                np.testing.assert_array_equal(*(np.asarray(z, np.longdouble) for z in (x, y)))
            guarded.check_gaps()
    except Exception as error:
        error.add_note(source)
        raise


@pytest.mark.parametrize(
    ("batch", "writer"), enumerate([programs.Writer] * 4 + [nests.NestWriter] * 2)
)
@settings(
    max_examples=10,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(seed=st.integers(0, 1 << 32))
def test_compiled_matches_interpreted(writer, batch, thread_settings, monkeypatch, seed):
    lower_thresholds(monkeypatch)
    compare(writer, Random(seed * 6 + batch))
