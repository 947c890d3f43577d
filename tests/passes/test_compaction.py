"""Users' own loops that write where a condition holds, at a position that they count up."""

import numpy as np
import pytest

from opsmith import kernel


@kernel
def positives(x, out):
    n = 0
    for i in range(len(x)):
        if x[i] > 0:
            out[n] = x[i]
            n += 1
    return n


@kernel
def places(x, limit):
    count = 0
    for i, j in grid(x.shape):
        if x[i, j] > limit:
            count += 1
    out = output_tensor((count, 2), "int32")
    n = 0
    for i, j in grid(x.shape):
        if x[i, j] > limit:
            out[n, 0], out[n, 1] = i, j
            n += 1
    return out


@kernel
def flat_places(x, out, start):
    n = start
    for i in grid(x.shape):
        if x[i] > 0:
            for d in range(x.ndim):
                out[n * x.ndim + d] = i[d]
            n += 1
    return n


@kernel
def pushed_places(x, out):
    n = 0
    for i in grid(x.shape):
        if x[i] > 0:
            for index in i:
                out[n] = index
                n += 1
    return n


def sample(shape, density):
    return np.float32(np.random.default_rng(0).random(shape) - 1 + density)


@pytest.mark.parametrize("density", [0, 0.001, 0.5, 1])
def test_filters(density, thread_count):
    for length in (0, 1, 63, 64, 65, 100_003):
        x, out = sample(length, density), np.full(length + 70, -1, np.float32)
        n = positives(x, out)
        np.testing.assert_array_equal(out[:n], x[x > 0])
        assert (out[n:] == -1).all()
    for x in sample((259, 131), density), sample((1031, 7), density), sample((67, 130), density).T:
        np.testing.assert_array_equal(places(x, 0), np.argwhere(x > 0))


def test_several_cells_for_each_hit(thread_count):
    x = sample((259, 131), 0.5)
    right = np.argwhere(x > 0).ravel()
    out = np.zeros_like(right)
    assert pushed_places(x, out) == len(right)
    np.testing.assert_array_equal(out, right)
    assert flat_places(x, out, -3) == len(right) // 2 - 3
    np.testing.assert_array_equal(out, np.roll(right, -6))
    with pytest.raises(IndexError, match="index 5001 "):
        flat_places(x, out[:5001], 0)
    for report in flat_places.explain(x, out, 0), pushed_places.explain(x, out):
        assert "compacted" in str(report)


def test_both_are_vectorised_and_threaded():
    x = sample((259, 131), 0.5)
    for report in positives.explain(x[0], x[1]), places.explain(x, 0):
        assert any(loop.vectorised for loop in report.loops), report
        assert any(loop.threaded for loop in report.loops), report


def test_filtering_in_place(thread_count):
    x = sample(10_007, 0.5)
    expected = x[x > 0]
    np.testing.assert_array_equal(x[: positives(x, x)], expected)


def test_an_output_that_is_too_short(thread_count):
    x, room = np.ones(10_007, np.float32), np.zeros(10_007, np.float32)
    with pytest.raises(IndexError, match="index 5000 "):
        positives(x, room[:5000])
    assert not room[5000:].any()


@kernel
def changed_after_counting(x, value):
    count = 0
    for i in range(len(x)):
        if x[i] != 0:
            count += 1
    x[1] = value
    out = output_tensor(count, "int64")
    n = 0
    for i in range(len(x)):
        if x[i] != 0:
            out[n] = i
            n += 1
    return out


def test_an_input_that_changes_between_count_and_fill(thread_count):
    x = np.ones(10_007, np.int8)
    assert changed_after_counting(x, 0).tolist() == [0, *range(2, len(x)), 0]
    with pytest.raises(IndexError, match="index 10006 "):
        changed_after_counting(x, 1)
