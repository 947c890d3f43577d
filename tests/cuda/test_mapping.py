"""Each way of mapping loops, at sizes on both sides of its thresholds."""

import numpy as np
import pytest
from cuda import kernels

import opsmith
from opsmith.passes.gpu import contractions


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_packets_with_ragged_ends_and_any_alignment(gpu, rng):
    x, y = rng.random((2, 1100), np.float32)
    for part in (np.s_[:0], np.s_[:1], np.s_[:1027], np.s_[1:], np.s_[4:1028]):
        found = gpu.run(kernels.axpy, 0.3, x[part], y[part])
        # Exactly, so the product is not fused with the sum.
        np.testing.assert_array_equal(found, np.float32(0.3) * x[part] + y[part])


def test_teams_of_every_width(gpu, rng):
    for columns in (5, 17, 40, 100, 200, 515, 4100):
        a = rng.standard_normal((11, columns), np.float32)
        e = np.exp(a.astype(float))
        found = gpu.run(kernels.softmax, a)
        np.testing.assert_allclose(found, e / e.sum(1, keepdims=True), 2e-6)


@pytest.mark.parametrize("axis", [None, 0, 1])
def test_sums_are_accurate_and_ignore_addresses(gpu, rng, axis):
    for shape in ((0, 8), (9, 7), (3001, 24), (5, 20_004)):
        room = rng.random(np.prod(shape) + 1, np.float32)
        shifted = room[1:].reshape(shape)
        found = gpu.run(opsmith.sum, shifted, axis)
        np.testing.assert_allclose(found, shifted.sum(axis, float), 1e-6)
        assert gpu.run(opsmith.sum, shifted.copy(), axis).tobytes() == found.tobytes()


def test_nan_survives_in_any_lane(gpu):
    x = np.ones((70, 70), np.float32)
    np.fill_diagonal(x[:-1], np.nan)
    assert np.isnan(gpu.run(opsmith.max, x, 1)).tolist() == [True] * 69 + [False]


def test_contractions_in_tiles_and_not(gpu, rng, monkeypatch):
    monkeypatch.setattr(contractions, "_MANY_RESULTS", 20_000)
    for rows, terms, columns in ((131, 37, 129), (131, 19, 161), (128, 0, 128), (5, 300, 7)):
        a, b = (rng.integers(-9, 9, x).astype("f4") for x in ((rows, terms), (terms, columns)))
        np.testing.assert_array_equal(gpu.run(kernels.matmul, a, b), a @ b)


def test_nonzero_is_in_order(gpu, rng):
    for density in (0, 0.003, 0.5, 1):
        x = rng.random((53, 131)) < density
        np.testing.assert_array_equal(gpu.run(opsmith.nonzero, x), np.argwhere(x))


def test_premultiply_for_every_pair(gpu):
    colour, alpha = (x.astype("u1") for x in np.divmod(np.arange(65536 + 5), 256))
    rgb = np.stack([colour, ~colour, colour ^ 85], -1)
    expected = rgb.astype(int) * alpha[:, None] // 255
    np.testing.assert_array_equal(gpu.run(opsmith.premultiply_alpha, rgb, alpha), expected)


def test_integer_cells_are_shared_safely(gpu, rng):
    keys = rng.integers(0, 7, 3000)
    np.testing.assert_array_equal(gpu.run(kernels.histogram, keys, 7), np.bincount(keys))


def test_a_scatter_of_rows_is_one_launch(gpu):
    @opsmith.kernel
    def place(out, rows, keys):
        for i, j in grid(rows.shape):
            out[keys[i], j] = rows[i, j]
        return out

    rows, keys = np.arange(20 * 9).reshape(20, 9), np.arange(20) % 4
    assert (gpu.run(place, np.zeros((4, 9), int), rows, keys) == rows[-4:]).all()
    assert not gpu.bindings or gpu.bindings.count("cuLaunchKernel") == 1


def test_a_total_passes_between_launches(gpu):
    x = gpu.upload(np.full(4096, 2, np.float32))
    same, total = kernels.normalise(x)
    assert same is x
    assert gpu.download(total) == 8192 and (gpu.download(x) == 2**-12).all()


def test_the_first_bad_subscript_is_reported(gpu):
    table, keys = np.float32([5, 6, 7]), np.zeros(2000, np.int64)
    keys[[700, 701, 1900]] = -(2**40), 3, 9
    for backwards in (False, True):
        if gpu.bindings:
            gpu.bindings.backwards = backwards
        with pytest.raises(IndexError) as raised:
            gpu.run(kernels.gather, table, keys)
        with pytest.raises(IndexError) as expected:
            kernels.gather(table, keys)
        assert str(raised.value) == str(expected.value)
    assert gpu.run(kernels.gather, table, np.int64([2, -3])).tolist() == [7, 5]


def test_a_kernel_with_no_parallel_loop_is_refused(gpu):
    @opsmith.kernel
    def running_sum(x):
        for i in range(1, len(x)):
            x[i] += x[i - 1]

    with pytest.raises(opsmith.KernelError, match=r"(?s)no parallel loop.*cell of x.*for i in"):
        running_sum(gpu.upload(np.ones(9)))


def test_the_library_scans_a_single_row(gpu):
    assert gpu.run(opsmith.cumsum, np.arange(5)).tolist() == [0, 1, 3, 6, 10]


def test_explain_shows_the_mapping(gpu):
    report = kernels.softmax.explain(gpu.upload(np.ones((9, 9), np.float32)))
    assert report.loops[0].threaded and "shared by a team of threads" in report.loops[1].remarks
