import numpy as np
import pytest

import opsmith


@pytest.mark.parametrize(
    ("shapes", "launches"), [((1031, 0, 5, (37, 9), 4096, (9, 5)), 2), (range(1, 100), 4)]
)
def test_tensors_of_one_kind_share_launches(gpu, shapes, launches):
    rng = np.random.default_rng(0)
    tensors = [rng.random(n, np.float32) for n in shapes]
    found = gpu.run(opsmith.foreach.div, tensors, 3.0)
    for x, y in zip(tensors, found, strict=True):
        np.testing.assert_array_equal(y, x / np.float32(3))
    assert not gpu.bindings or gpu.bindings.count("cuLaunchKernel") <= launches


def test_a_long_list_is_joined(gpu):
    tensors = [np.arange(n % 5, dtype=np.float32) for n in range(70)]
    np.testing.assert_array_equal(gpu.run(opsmith.concatenate, tensors), np.concatenate(tensors))


def test_every_call_reads_before_any_writes(gpu):
    x, y = gpu.upload([np.full(300, 2, np.float32), np.full(300, 6, np.float32)])
    first, second = opsmith.foreach.div([x, y], 2.0, out=[y, x])
    assert first is y and second is x
    assert (gpu.download(x) == 3).all() and (gpu.download(y) == 1).all()
    opsmith.foreach.div([x, y], 0.5, out=[x, y])
    assert (gpu.download(x) == 6).all() and (gpu.download(y) == 2).all()
