"""Some processors take products of bfloat16s in pairs, which must not change their meaning."""

import ml_dtypes
import numpy as np
import pytest

import opsmith


@opsmith.kernel
def product(a, b):
    c = output_tensor((len(a), b.shape[1]), np.float32)
    for i, j in grid(c.shape):
        total = -0.0
        for k in range(len(b)):
            total += a[i, k] * b[k, j]
        c[i, j] = total
    return c


def operands(depth):
    rng = np.random.default_rng(depth)
    return [rng.normal(size=x).astype(ml_dtypes.bfloat16) for x in ((33, depth), (depth, 150))]


@pytest.mark.parametrize("depth", [5, 64, 515])
def test_each_term_counts_once(depth):
    a, b = operands(depth)
    a[0], b[:, 0] = -0.0, 1
    a[1, depth // 2], b[depth // 2, 1] = np.inf, np.inf
    with np.errstate(invalid="ignore"):
        right = (a.astype(float)[..., None] * b.astype(float)).sum(1)
    np.testing.assert_allclose(found := product(a, b), right, atol=1e-4)
    assert np.signbit(found[0, 0])


@pytest.mark.parametrize(
    ("left", "right"), [(2.0**-130, 2.0**100), (2.0**100, 2.0**-130), (2.0**-70, 2.0**-70)]
)
@pytest.mark.parametrize("place", [0, 514])
def test_subnormals_survive_and_leave_other_cells_alone(left, right, place):
    a, b = operands(515)
    before = product(a, b)
    a[-1], b[:, -1] = 0, 0
    a[-1, place], b[place, -1] = left, right
    after = product(a, b)
    assert after[-1, -1] == left * right
    assert after[:-1, :-1].tobytes() == before[:-1, :-1].tobytes()
