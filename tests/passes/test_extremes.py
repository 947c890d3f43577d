"""Loops that find where the greatest or least term lies."""

import numpy as np
import pytest

import opsmith


def first_greatest(x, start):
    best, place = x.dtype(start), -1
    for j in range(1, len(x)):
        if x[j] > best:
            best, place = x[j], j
    return best, place


def last_least(x, start):
    best, place, twice = x.dtype(start), -1, 0
    for j in range(len(x)):
        term = -x[j]
        if term <= best:
            best, place, twice = term, j, 2 * j
    return best, place, twice


def rows(rng, length):
    """With ties, both zeros, NaN, and nothing above the lowest value."""
    for choices in ([0, 1, 2], [-0.0, 0.0, -1], [np.nan, 1, 2], [np.nan], [np.nan, -np.inf]):
        yield np.float32(rng.choice(choices, length))
    for place in (0, length // 2, length - 1):
        yield np.float32(np.arange(length) == place)
        yield np.float32(np.where(np.arange(length) == place, -np.inf, np.nan))


@pytest.mark.parametrize("function", [first_greatest, last_least])
def test_the_winner_is_that_of_the_loop(function, thread_count):
    kernel, rng = opsmith.kernel(function), np.random.default_rng(0)

    class Row(list):
        dtype = np.float32

    for x in (x for length in (5, 33, 5001) for x in rows(rng, length)):
        for start in (-np.inf, 1.0, np.inf, np.nan):
            assert repr(kernel(x, start)) == repr(function(Row(x), start))
    report = kernel.explain(x, 0.0)
    assert "split into value and place" in str(report)
    assert any(loop.vectorised and loop.threaded for loop in report.loops)


@pytest.mark.parametrize("shape", [(300_007,), (301, 67)])
def test_a_search_for_the_peak_skips_blocks(shape, thread_count):
    for row in rows(np.random.default_rng(0), np.prod(shape)):
        assert opsmith.argmax(x := row.reshape(shape)) == np.argmax(x)
    assert "blocks without the peak skipped" in str(opsmith.argmax.explain(x))
