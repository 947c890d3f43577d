"""Calling a kernel over lists, in one launch."""

import gc
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from opsmith.jit.lists import ListKernel
from opsmith.language import Output


@ListKernel
def scale(x, factor, out: Output = None):
    result = np.empty_like(x) if out is None else out
    if result.shape != x.shape:
        raise ValueError("the shapes differ")
    for i in grid(x.shape):
        result[i] = x[i] * factor
    return result


@ListKernel
def divide(x, y, out: Output):
    """It can fail after it has begun to write."""
    for i in range(len(x)):
        out[i] = x[i] // y[i]


def ranges(*lengths, dtype=np.int64):
    return [np.arange(n, dtype=dtype) for n in lengths]


def listed(tensors):
    return [x.tolist() for x in tensors]


@pytest.mark.parametrize(
    "lengths", [(), (0, 0), (1,) * 3000, (5, 300_007, 0, 7, 40_001, 1), range(400)], ids=len
)
def test_each_cell_is_done_once_however_the_work_is_cut(lengths, thread_count):
    tensors = ranges(*lengths)
    expected = listed(x * 3 for x in tensors)
    assert listed(scale(tensors, 3)) == expected
    assert list(map(id, scale(tensors, 3, tensors))) == list(map(id, tensors))
    assert listed(tensors) == expected


def test_items_differ_in_dtype_rank_and_factor():
    tensors = (np.float32([1, 2]), np.int8([[3], [4]]), np.float32([5]))
    for run in (scale, scale.interpret):
        found = run(tensors, [0.5, 2, 3.0])
        assert listed(found) == [[0.5, 1], [[6], [8]], [15]]
        assert [x.dtype for x in found] == [x.dtype for x in tensors]


def test_an_error_midway_leaves_every_output_alone(thread_count):
    x, out = ranges(67, 67, 67), ranges(67, 67, 67)
    with pytest.raises(ZeroDivisionError):
        divide(x, [x[0] + 1, x[0][::-1].copy(), x[0] + 1], out)
    with pytest.raises(ValueError, match="the shapes differ"):
        scale(x, 2, [*out[:2], out[2][1:]])
    assert listed(out) == listed(x)
    assert divide(x, [np.full(67, 2)] * 3, out) == [None] * 3
    assert listed(out) == listed(each // 2 for each in x)


def test_nothing_leaks():
    x, y, short = ranges(1000, 1000, 999)
    factor, tensors = 1 << 40, [x, y]

    def calls():
        scale(tensors, factor)
        scale(tensors, factor, tensors)
        scale(tensors, factor, [y, x])
        for arguments in [([x, y], factor, [x, short]), (tensors, [factor]), ([x, object()], 1)]:
            with pytest.raises((ValueError, TypeError)):
                scale(*arguments)

    def state():
        gc.collect()
        sys._clear_type_cache()  # It keeps the attribute names that NumPy makes afresh.
        return list(map(sys.getrefcount, (x, y, short, factor, tensors, x.dtype)))

    calls()
    before = state()
    tracemalloc.start()
    try:
        for _ in range(200):
            calls()
        assert state() == before
        assert tracemalloc.get_traced_memory()[0] < 200 * 48
    finally:
        tracemalloc.stop()


def test_concurrent_callers(thread_count):
    tensors = ranges(200_003, 5, 70_001)

    def right(factor):
        pairs = zip(scale(tensors, factor), tensors, strict=True)
        return all((found == x * factor).all() for found, x in pairs)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(right, range(40)))


def test_rehearsing_checks_every_item_and_writes_nothing():
    tensors = ranges(67, 67)
    assert scale.rehearse(tensors, 2, tensors) is None
    assert listed(tensors) == listed(ranges(67, 67))
    with pytest.raises(ValueError, match="the shapes differ"):
        scale.rehearse(tensors, 2, ranges(67, 68))


def test_the_first_item_stands_for_the_list_in_reports():
    assert scale.explain(ranges(67), 2).loops[0].vectorised
    with pytest.raises(ValueError, match="x is empty"):
        scale.explain([], 2)
