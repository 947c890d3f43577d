import math

import numpy as np
import pytest
from runtime.bindings import clear_outside

MARGIN = 128


def cleared(shape, itemsize, box):
    """Check a call against NumPy, and return the bytes inside the box."""
    memory = np.full(math.prod(shape) * itemsize + 2 * MARGIN, 255, np.uint8)
    array = memory[MARGIN:-MARGIN].reshape(*shape, itemsize)
    axes = np.array([(n, *bounds) for n, bounds in zip(shape, box, strict=True)], np.int64)
    clear_outside(memory.ctypes.data + MARGIN, itemsize, len(shape), axes.ctypes.data)
    inside = np.zeros(shape, bool)
    inside[tuple(slice(max(low, 0), max(high, 0)) for low, high in box)] = bool(shape)
    assert not array[~inside].any(), (shape, itemsize, box)
    assert memory[:MARGIN].all() and memory[-MARGIN:].all(), (shape, itemsize, box)
    return array[inside]


def test_random_boxes(thread_count, thread_settings):
    rng = np.random.default_rng(thread_count)
    for _ in range(400):
        thread_settings.set_grain(rng.choice([1, 50, 1000, thread_settings.GRAIN]))
        shape = [*rng.integers(1, 7, rng.integers(4)), rng.choice([1, 3, 70, 300])]
        box = [(rng.integers(-1, 2 + n // 4), n - rng.integers(-1, 2 + n // 4)) for n in shape]
        cleared(shape, int(rng.choice([1, 2, 4, 8, 16])), box)


@pytest.mark.parametrize(
    ("shape", "box"),
    [
        ((), []),
        ((0,), [(0, 0)]),
        ((3, 0, 2), [(1, 2), (0, 5), (0, 1)]),
        ((4, 500), [(3, 1), (0, 500)]),
        ((4, 500), [(0, 4), (600, 700)]),
        ((4, 500), [(-9, -2), (0, 500)]),
        ((4, 500), [((1 << 63) - 1, -(1 << 63)), (0, 500)]),
    ],
)
def test_an_empty_box_clears_everything(thread_count, shape, box):
    assert cleared(shape, 4, box).size == 0


@pytest.mark.parametrize(
    ("shape", "box"),
    [
        ((3, 2), [(0, 3), (0, 2)]),
        ((3, 2), [(-(1 << 63), (1 << 63) - 1), (-1, 9)]),
        ((1000,), [(1, 999)]),
        ((300, 301), [(1, 299), (1, 300)]),
        ((5, 60, 3), [(0, 5), (2, 58), (0, 3)]),
    ],
)
def test_long_runs_inside_the_box_are_not_touched(thread_count, shape, box):
    assert cleared(shape, 4, box).all()
