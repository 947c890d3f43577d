"""What may be regrouped is accurate, and the same on any number of threads."""

import mmap
import resource

import numpy as np
import pytest

from opsmith import kernel
from opsmith.ir.dtypes import BF16, F16
from opsmith.language import Constant


@kernel
def into_cells(x, axes: Constant):
    kept = [d for d in range(x.ndim) if d not in axes]
    out = output_tensor([x.shape[d] for d in kept], x.dtype)
    for i in grid(x.shape):
        out[tuple(i[d] for d in kept)] += x[i]
    return out


@kernel
def into_a_variable(x, axes: Constant):
    terms = x.transpose(*[d for d in range(x.ndim) if d not in axes], *axes)
    out = output_tensor(terms.shape[: -len(axes)], x.dtype)
    for i in grid(out.shape):
        s = 0.0
        for j in grid(terms[i].shape):
            s += terms[i, j]
        out[i] = s
    return out


both_ways = pytest.mark.parametrize("summed", [into_cells, into_a_variable], ids=repr)


@both_ways
@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((3_000_017,), (0,)),
        ((7, 300_007), (1,)),
        ((70_001, 37), (0,)),
        ((700_001, 3), (0,)),
        ((1031, 7, 259), (0, 2)),
    ],
    ids=str,
)
def test_float32_sums_are_accurate_and_repeatable(summed, shape, axes, thread_settings):
    # Equal terms are the hardest, because their rounding errors do not cancel.
    for x in np.full(shape, 0.1, np.float32), np.random.default_rng(0).random(shape, np.float32):
        first = summed(x, axes)
        np.testing.assert_allclose(first, x.sum(axes, float), rtol=1e-6)
        moved = np.empty(x.size + 1, x.dtype)[1:].reshape(shape)
        moved[...] = x
        for count in (1, 2, 7):
            thread_settings.set_num_threads(count)
            assert summed(moved, axes).tobytes() == first.tobytes()


@both_ways
@pytest.mark.parametrize(("dtype", "axis"), [(F16, 0), (BF16, 1)])
def test_halves_accumulate_in_float32(summed, dtype, axis, thread_count):
    x = np.ones((4096, 37) if axis == 0 else (37, 4096), dtype.numpy)
    assert summed(x, (axis,)).tolist() == [4096] * 37


@kernel
def some_and_every(x):
    some = False
    for i in range(len(x)):
        some |= x[i] > 0
    every = True
    for i in range(len(x)):
        every = every and x[i] <= 0
    return some, every


def test_one_value_anywhere_decides_any_and_all(thread_count):
    x = np.zeros(300_007, np.float32)
    assert some_and_every(x) == (False, True)
    for place in [*range(70), *range(71, len(x), 4099), *range(-70, 0)]:
        x[place] = 1
        assert some_and_every(x) == (True, False), place
        x[place] = 0


def test_any_and_all_stop_early(thread_count):
    """Reading a fresh page faults, so the faults count the pages that are read."""
    some_and_every(np.ones(300_007, np.float32))
    memory = mmap.mmap(-1, 1 << 30, mmap.MAP_PRIVATE)
    if hasattr(mmap, "MADV_NOHUGEPAGE"):
        memory.madvise(mmap.MADV_NOHUGEPAGE)
    x = np.frombuffer(memory, np.float32)
    x[5] = 1
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    assert some_and_every(x) == (True, False)
    faults = resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before
    assert faults < len(memory) / mmap.PAGESIZE / 2
